"""How a run of any kind ended: in a word or two, and in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from graft.plugins.reporting import phrases
from graft.plugins.reporting.cycles import cycle_in_words
from graft.runtime.text import counted

if TYPE_CHECKING:
    from graft.plugins.trace.store import Store

_FATAL = {
    "exception": ("raised", "the program raised an exception"),
    "hang": ("hung", "a call ran out of time"),
    "crash": ("crashed", "a call took its process down"),
    "worker_died": ("crashed", "its process died"),
    "never_ends": ("never ends", "it would never end"),
}
_FOUND = {
    "num_exceptions": "exception",
    "num_violations": "violation",
    "num_wrong": "wrong answer",
    "num_checker_faults": "checker fault",
}


class Verdict(NamedTuple):
    words: str
    is_bad: bool


def verdict(status: str, summary: Mapping[str, Any]) -> Verdict:
    """As in "hung" or "3 violations". It needs no table, so that a long list of runs is cheap."""
    if status in ("running", "interrupted"):
        return Verdict(status, False)
    if summary.get("stopped") in _FATAL:
        return Verdict(_FATAL[summary["stopped"]][0], True)
    if status == "failed":
        return Verdict(status, True)
    if "original_records" in summary:
        if not summary.get("is_cut", True):
            return Verdict("not cut", False)
        return Verdict(f"minimized to {size_left(summary)}", False)
    found = _found(summary)
    return Verdict(found or "finished", bool(found))


def _found(summary: Mapping[str, Any]) -> str:
    return ", ".join(
        counted(summary[key], noun) for key, noun in _FOUND.items() if summary.get(key)
    )


def size_left(found: Mapping[str, Any]) -> str:
    """Of a minimization's summary, as in "2 vertices and 1 edge"."""
    left = counted(found["num_records"], found["unit"])
    if "num_vertices" in found:
        return f"{counted(found['num_vertices'], 'vertex', 'vertices')} and {left}"
    return left


def ending_lines(store: Store) -> Iterator[str]:
    """Why the run stopped, and what it found. Nothing for one that is still going."""
    summary, stopped = store.summary, store.summary.get("stopped")
    if stopped in _FATAL:
        yield f"It stopped because {_FATAL[stopped][1]}."
    elif store.status == "failed":
        yield "It did not finish."
    elif store.kind == "graph" and stopped and stopped != "interrupted":
        yield f"It stopped because {phrases.ending(summary)}."
    elif stopped == "finished":
        yield "It ran to its end."
    yield from (summary[key] for key in ("cause", "error") if summary.get(key))
    if summary.get("cycle"):
        yield from cycle_in_words(summary["cycle"])
    if (found := _found(summary)) and (stopped, found) != ("exception", "1 exception"):
        yield f"It had {found}."
