"""How the terminal and the viewer put a trace into words."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from graft.plugins.encoding import describe
from graft.plugins.trace.schema import COUNTS
from graft.runtime.events import Mutation, Outcome
from graft.runtime.failures import ExceptionFacts
from graft.runtime.text import counted

if TYPE_CHECKING:
    from graft.plugins.captures import Capture, Violation
    from graft.plugins.trace.store import Store

_LONGEST_MESSAGE = 200
_REASONS = {
    "id": "chosen by id",
    "random": "chosen at random",
    "neighbor": "neighbour of a chosen vertex",
    "all_active": "one of all the active vertices",
    "message": "broke a message constraint",
    "value": "broke a value constraint",
    "edge": "broke an edge constraint",
    "delivery": "broke a delivery constraint",
    "exception": "raised an exception",
    "checker_fault": "a checker raised",
}
_ENDINGS = {
    "halted": "all vertices halted",
    "master": "the master halted it",
    "max_supersteps": "it reached --max-supersteps",
    "exception": "the program raised an exception",
    "never_ends": "it would never end",
    "interrupted": "it was interrupted",
    "worker_died": "a worker died",
}
_LOST = {"hang": "a call ran past --timeout", "crash": "a call crashed its process"}


def ending(facts: Mapping[str, Any]) -> str:
    """Why a vertex program's run stopped."""
    stopped: str = facts["stopped"]
    return _LOST.get(facts.get("failure_kind", "")) or _ENDINGS.get(stopped, stopped)


def reasons(names: list[str]) -> str:
    return "; ".join(_REASONS.get(name, name) for name in names if name != "removed")


def rest(capture: Capture) -> str:
    """Of a vertex that did not run."""
    after = capture.removed_after
    return "did not run" if after is None else f"removed after superstep {after}"


def offence(violation: Violation, limit: int | None = 80) -> str:
    """What the vertex did, as in "sent -5 to 7"."""
    said = {name: describe(value, limit) for name, value in violation.arguments.items()}
    message, target, value = (said.get(name, "?") for name in ("message", "target", "target_value"))
    if violation.kind == "value":
        return f"took the value {said.get('value', '?')}"
    if violation.kind == "message":
        return f"sent {message} to {target}"
    if violation.kind == "delivery":
        return f"sent {message} to {target}, whose value is {value}"
    edge = said.get("edge_value")
    if back := violation.arguments.get("reverse_values"):
        values = " and ".join(describe(each, limit) for each in back)
        return f"has an edge of value {edge} to {target}, but {values} the other way"
    carrying = "" if edge in (None, "None") else f" of value {edge}"
    own = said.get("source_value", "?")
    return f"holds {own}, with an edge{carrying} to {target}, which holds {value}"


def raised(failure: ExceptionFacts) -> str:
    """As in "ValueError: bad date", on one line."""
    message = " ".join(failure.message.split())
    shown = message[:_LONGEST_MESSAGE] + "..." * (len(message) > _LONGEST_MESSAGE)
    return failure.type + (message and f": {shown}")


def mutation(change: Mutation, limit: int | None = 80) -> str:
    return f"{change.action}({', '.join(describe(each, limit) for each in change.arguments)})"


def place(file: str | None, line: int | None) -> str:
    """As in "walk.py:12". A file under the working directory is named from there."""
    if not file:
        return ""
    return file.removeprefix(os.getcwd() + os.sep) + (f":{line}" if line else "")


def source_lines(text: str) -> list[str]:
    """Split as Python numbers them: `splitlines` also breaks at a form feed."""
    return re.split(r"\r\n|\r|\n", text.rstrip("\r\n"))


def source_line(sources: Mapping[str, str], file: str | None, line: int | None) -> str:
    lines = source_lines(sources.get(file or "", ""))
    return lines[line - 1].strip() if line and 0 < line <= len(lines) else ""


def failure_counts(store: Store) -> dict[Outcome, int]:
    """Of a vertex program's whole run, past the cap too."""
    totals = {kind: int(store.numbers("supersteps", name).sum()) for kind, name in COUNTS.items()}
    return {kind: total for kind, total in totals.items() if total}


def failures(counts: Mapping[Outcome, int]) -> str:
    nouns = {"exception": "exception", "checker_fault": "checker fault"}
    said = [counted(total, nouns.get(kind, f"{kind} violation")) for kind, total in counts.items()]
    return ", ".join(said) or "no failures"


def program_name(spec: Mapping[str, Any]) -> str:
    return str((spec.get("program") or {}).get("qualname", "program"))


def input_names(spec: Mapping[str, Any]) -> str:
    inputs = spec.get("inputs") or []
    paths = [str(each.get("path", "")) if isinstance(each, dict) else str(each) for each in inputs]
    names = [os.path.basename(path) for path in paths if path]
    return ", ".join(names[:2]) + (f" and {len(names) - 2:,} more" if len(names) > 2 else "")


def title(spec: Mapping[str, Any]) -> str:
    """As in "RandomWalk on web.txt"."""
    return " on ".join(filter(None, [program_name(spec), input_names(spec)]))


def started(manifest: Mapping[str, Any]) -> str:
    """In local time."""
    try:
        local = datetime.datetime.fromisoformat(manifest["started"]).astimezone()
    except ValueError:
        return "?"
    return f"{local:%Y-%m-%d %H:%M:%S}"


def unchecked(summary: Mapping[str, Any]) -> Iterator[str]:
    if checks_nothing(summary):
        last = summary["supersteps"] - 1
        yield f"Nothing was checked: the last superstep was {last}, before any of --supersteps."
    else:
        for name in summary.get("unchecked", ()):
            yield f"`{name}` was never checked, since the run had nothing for it to check."


def checks_nothing(summary: Mapping[str, Any]) -> bool:
    """Whether the constraints were limited to supersteps that the run did not have."""
    return (
        bool(summary.get("unchecked") and summary["supersteps"])
        and not summary["watched_supersteps"]
    )


def caveat(store: Store) -> str | None:
    """Why a trace is not the whole run, if it is not."""
    if store.damage:
        return f"This trace is damaged: {store.damage}. Only what came before that is shown."
    if lost := store.lost_source():
        return f"This trace is damaged: {lost}. Its lines are not shown."
    return {
        "running": "The run is still going. This is what it has finished so far.",
        "interrupted": "The run was interrupted. This is what it had finished.",
    }.get(store.status)


def plugins(facts: Mapping[str, Any]) -> list[str]:
    """A line, if any but Graft's own were active."""
    return [f"Plugins: {', '.join(facts['plugins'])}."] if facts.get("plugins") else []
