"""Checks what compiled code did against Python, before any of it is committed.

A kernel hands back every call that prints, warns, raises or changes anything outside, so making
one of its own calls again shows nowhere. If the kernel was wrong about that, the output is dropped
and counts as the difference.
"""

from __future__ import annotations

import enum
import marshal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

import numpy as np

from graft.instrument.compiler.errors import FoundWrong
from graft.instrument.compiler.execution import handback
from graft.instrument.compiler.language import host, kinds
from graft.instrument.compiler.language.strictness import numpy_raising
from graft.runtime.bsp.effects import Effects, Globals
from graft.runtime.bsp.interpreter import Interpreter
from graft.runtime.bsp.state import State
from graft.runtime.events import Notes
from graft.runtime.values.arrays import Array
from graft.runtime.values.layouts import unseal

Account = dict[str, Any]  # of one call, by the names that a message gives its parts

_NO_REFERENCES = 2  # the version of `marshal` whose bytes do not depend on identities
_MOST_RECALLED = 8  # Each takes another run of the kernel.


class Trust:
    """Whether a run still uses compiled code. One difference ends that for all its kernels,
    since a fault of the compiler is seldom in one alone.

    Python cannot vouch for calls that were committed unchecked before a difference showed. If
    there were any, the run cannot go on, and must begin anew.
    """

    def __init__(self, notify: Callable[[str], None] = lambda note: None) -> None:
        self.intact = True
        self.unchecked = False  # whether there were such calls
        self._notify = notify

    def lose(self, superstep: int, difference: str) -> None:
        self.intact = False
        note = f"In superstep {superstep}, compiled code and Python differ in {difference}."
        note += " That is a fault in Graft."
        if self.unchecked:
            raise FoundWrong(note)
        self._notify(f"{note} Python does that work again, and all the rest.")


class _Muted:
    """A stream that keeps what one thread writes. Another rank may share this process."""

    def __init__(self, stream: Any, kept: list[str]) -> None:
        self.stream, self._kept = stream, kept
        self.thread: int | None = threading.get_ident()

    def write(self, text: str) -> Any:
        if threading.get_ident() != self.thread:
            return self.stream.write(text)
        self._kept.append(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def unseen() -> Iterator[list[str]]:
    """Gives what is printed inside it, be it a warning."""
    printed: list[str] = []
    streams = {name: _Muted(getattr(sys, name), printed) for name in ("stdout", "stderr")}
    vars(sys).update(streams)
    try:
        with numpy_raising():
            yield printed
    finally:
        for name, muted in streams.items():
            muted.thread = None
            if getattr(sys, name) is muted:
                setattr(sys, name, muted.stream)


def first_unlike(found: Array, expected: Callable[[int], Any]) -> int | None:
    """The first row of a column for which Python raises, prints or stores another row."""
    with unseen() as printed:
        for row in range(len(found)):
            try:
                if repr(expected(row).tolist()) != repr(found[row : row + 1].tolist()) or printed:
                    return row
            except Exception:
                return row
    return None


def difference_in_calls(
    witnesses: Sequence[tuple[int, Effects]],
    interpreter: Interpreter,
    state: State,
    shared: Globals,
) -> str | None:
    """Of some rising calls of compute(), each with the kernel's effects that hold it."""
    calls = np.array([call for call, _ in witnesses], np.int64)
    with unseen() as printed:
        python = handback.interpreted(calls, interpreter, state, shared, has_cap=False)
    found: list[Account] = []
    for _, group in groupby(witnesses, lambda witness: witness[1].first):
        own, pieces = zip(*group, strict=True)
        found += _accounts(pieces[0], own, [call - pieces[0].first for call in own])
    expected = _accounts(python, calls.tolist(), range(len(calls)))
    recalls = _MOST_RECALLED
    for (call, native), ours, theirs in zip(witnesses, found, expected, strict=True):
        if native.recall and "edges" in ours and recalls:
            recalls -= 1
            ours["mutations"] = _mutations(native.recall(np.array([call])).get(call))
            theirs["mutations"] = _mutations(python.notes.get(call))
        if part := _differing_part(ours, theirs):
            return f"the {part} of vertex {state.slots.ids.item(state.task.active[call])!r}"
    if printed or python.requests:
        return "what compute() prints" if printed else "what compute() requests"
    return None


def _accounts(effects: Effects, calls: Sequence[int], rows: Sequence[int]) -> list[Account]:
    """All that each call did, such that `repr` tells any two apart but for the bits of a NaN.

    A part that is empty is left out, since most calls have few.
    """
    at, outbox = np.array(rows, np.int64), effects.outbox
    columns = effects.values[at].tolist(), effects.halted[at].tolist()
    spans = zip(outbox.offsets[at].tolist(), outbox.offsets[at + 1].tolist(), strict=True)
    accounts, lines = [], list(map(tuple, effects.sites))
    for call, value, halted, (start, stop) in zip(calls, *columns, spans, strict=True):
        account: Account = {"exception": True} if call in effects.raised else {}
        account["value"], account["vote to halt"] = value, halted
        if start < stop:
            sent = slice(start, stop)
            sites = [] if outbox.sites is None else outbox.sites[sent].tolist()
            account["messages"] = outbox.targets[sent].tolist(), outbox.messages[sent].tolist()
            account["lines that send"] = list(map(lines.__getitem__, sites))
        if (notes := effects.notes.get(call)) and notes.violations:
            account["broken constraints"] = [
                (each.check, each.site, each.fault, list(map(_spelt, each.arguments.values())))
                for each in notes.violations
            ]
        accounts.append(account)
    for name, given in effects.contributions.items():
        for row, start, stop in _entries_of(calls, given.calls):
            own = given.values[start:stop].tolist()
            accounts[row][f"contribution to {name!r}"] = [_spelt(unseal(each)) for each in own]
    if edits := effects.edits:
        for row, start, stop in _entries_of(calls, edits.calls):
            edges = slice(edits.offsets[start], edits.offsets[stop])
            accounts[row]["edges"] = edits.targets[edges].tolist(), edits.values[edges].tolist()
    return accounts


def _entries_of(calls: Sequence[int], owners: Array) -> list[tuple[int, int, int]]:
    """For each call that is among the rising `owners`: its row, and where it is there."""
    starts, stops = (owners.searchsorted(calls, side).tolist() for side in ("left", "right"))
    return [
        each for each in zip(range(len(calls)), starts, stops, strict=True) if each[1] < each[2]
    ]


def _differing_part(found: Account, expected: Account) -> str | None:
    with suppress(ValueError):  # This tells apart all that `repr` does, and far sooner.
        if marshal.dumps(found, _NO_REFERENCES) == marshal.dumps(expected, _NO_REFERENCES):
            return None
    parts = {**expected, **found}
    return next((p for p in parts if repr(found.get(p)) != repr(expected.get(p))), None)


def _mutations(notes: Notes | None) -> list[Any]:
    mutations = notes.mutations if notes else []
    return [(each.action, each.site, _spelt(each.arguments)) for each in mutations]


def _spelt(value: Any) -> Any:
    """With its type, and without calling any method of the user's."""
    cls = type(value)
    if isinstance(value, enum.Enum):
        return cls.__name__, _spelt(value._value_) if isinstance(value, enum.Flag) else value._name_
    if kinds.is_record_type(cls):
        return cls.__name__, list(map(_spelt, host.parts_of(value)))
    if isinstance(value, np.generic):
        return value.dtype.name, value.item()
    return value if value is None or cls in (bool, int, float, str) else cls.__name__
