"""Calls that hung or crashed in the run, which a replay must not simply make again."""

from __future__ import annotations

from graft.runtime.failures import ExceptionFacts


def hung(raised: ExceptionFacts | None) -> bool:
    return _is(raised, "Timeout", "the call")


def crashed(raised: ExceptionFacts | None) -> bool:
    return _is(raised, "Crash", "the process")


def _is(raised: ExceptionFacts | None, name: str, opening: str) -> bool:
    """The program may have an exception of the same name."""
    return raised is not None and raised.type == name and raised.message.startswith(opening)
