"""Copies of the state at a barrier, to tell whether a later barrier has exactly the same."""

from __future__ import annotations

import enum
import pickle
import zlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from graft.runtime.bsp.state import Control, State
from graft.runtime.values.arrays import Array, grown, object_array, spans
from graft.runtime.values.layouts import seal

_SAMPLED = 64
_CHUNK = 1 << 16


class Fingerprints(Protocol):
    """Watches the vertices, wherever they are. It keeps one fingerprint, one snapshot and marks."""

    def take_fingerprint(self) -> None:
        """A sample that costs the same for any graph, and tells most healthy states apart."""

    def matches_fingerprint(self) -> bool: ...

    def runs_sampled_vertices(self) -> bool: ...

    def take_snapshot(self) -> None:
        """Values, edges, votes and messages, bit for bit."""

    def matches_snapshot(self) -> bool: ...

    def mark_running(self) -> None: ...

    def marked(self, most: int) -> tuple[int, list[Any]]:
        """How many vertices were marked, and the first ids."""


class StateFingerprints:
    """The `Fingerprints` of one partition."""

    _fingerprint: _Fingerprint

    def __init__(self, state: State) -> None:
        self._state = state
        self._snapshot: _Snapshot | None = None
        self._marks = np.zeros(0, np.bool_)

    def take_fingerprint(self) -> None:
        self._fingerprint, self._snapshot = _Fingerprint(self._state), None

    def matches_fingerprint(self) -> bool:
        # Where few vertices run, every barrier has the same counts, and comes here.
        state, fingerprint = self._state, self._fingerprint
        return state.task.active.item(0) == fingerprint.first and fingerprint.matches(state)

    def runs_sampled_vertices(self) -> bool:
        return self._fingerprint.has_same_vertices(self._state)

    def take_snapshot(self) -> None:
        self._snapshot = _Snapshot(self._state)

    def matches_snapshot(self) -> bool:
        return self._snapshot is not None and self._snapshot.matches(self._state)

    def mark_running(self) -> None:
        self._snapshot = None
        self._marks = grown(self._marks, self._state.slots.count)
        self._marks[self._state.task.active] = True

    def marked(self, most: int) -> tuple[int, list[Any]]:
        slots, marked = self._state.slots, self._marks.nonzero()[0]
        return len(marked), slots.ids[marked[slots.id_order(marked)[:most]]].tolist()


class ControlSnapshot:
    """The aggregators and the master's state, bit for bit."""

    def __init__(self, control: Control) -> None:
        self._sealed = _sealed(control)

    def matches(self, control: Control) -> bool:
        now = _sealed(control)
        return now is not None and self._sealed is not None and _same(now, self._sealed)


def fingerprint_digests(state: State, pickled: Callable[[Any], bytes]) -> tuple[int, int]:
    """A fingerprint small enough to travel: of who runs, and of their values and messages."""
    active = _sample(state.task.active)
    columns = state.values[active], _sample(state.task.messages)
    rows = [pickled(row) for column in columns for row in column.tolist()]
    return zlib.crc32(active.tobytes()), zlib.crc32(b"".join(rows))


class _Fingerprint:
    """A few of the running vertices, with their values, and a few messages."""

    def __init__(self, state: State) -> None:
        self._active = _sample(state.task.active).copy()
        self._values = state.values[self._active]
        self._messages = _sample(state.task.messages).copy()
        self.first, self._probe = self._active.item(0), _probe(state)

    def has_same_vertices(self, state: State) -> bool:
        return _sample(state.task.active).tobytes() == self._active.tobytes()

    def matches(self, state: State) -> bool:
        return (
            _probe(state) == self._probe
            and _same(state.values[self._active], self._values)
            and self.has_same_vertices(state)
            and _same(_sample(state.task.messages), self._messages)
        )


class _Snapshot:
    def __init__(self, state: State) -> None:
        self._columns = [column.copy() for column in _columns(state)]
        edges = state.edges
        # Edge lists are never overwritten, so these arrays go on holding the lists of now.
        self._starts = edges.starts[: state.slots.count].copy()
        self._lists = edges.targets, edges.values
        self._changes, self._generation = edges.changes, edges.generation
        self._witness = 0, 0  # the column and row that differed last, and likely will again

    def matches(self, state: State) -> bool:
        columns = _columns(state)
        if list(map(len, columns)) != list(map(len, self._columns)):
            return False
        which, row = self._witness
        if not _same(columns[which][row : row + 1], self._columns[which][row : row + 1]):
            return False
        for which, (now, then) in enumerate(zip(columns, self._columns, strict=True)):
            if (differing := _first_difference(now, then)) is not None:
                self._witness = which, differing
                return False
        return self._has_same_edges(state)

    def _has_same_edges(self, state: State) -> bool:
        edges = state.edges
        if edges.changes == self._changes:
            return True
        moved = np.arange(len(self._starts))
        if edges.generation == self._generation:
            moved = np.flatnonzero(edges.starts[: len(moved)] != self._starts)
        now, then = edges.positions(moved), spans(self._starts[moved], edges.degrees[moved])
        pairs = zip((edges.targets, edges.values), self._lists, strict=True)
        return all(_same(new[now], old[then]) for new, old in pairs)


def _probe(state: State) -> tuple[int, bytes]:
    """One running vertex and, if it is a number, its value."""
    active, values = state.task.active, state.values
    slot = active.item(len(active) // 2)
    return slot, values[slot : slot + 1].tobytes() if values.dtype.kind in "biuf" else b""


def _sample(column: Array) -> Array:
    return column[:: len(column) // _SAMPLED + 1]


def _columns(state: State) -> list[Array]:
    count, (active, offsets, messages) = state.slots.count, state.task
    by_slot = state.values, state.alive, state.edges.degrees
    return [*(column[:count] for column in by_slot), active, offsets, messages]


def _sealed(control: Control) -> Array | None:
    """None if the master keeps something that cannot be copied, and so cannot be compared."""
    pairs = [*control.aggregated.items(), *control.master_state.items()]
    try:
        return object_array([seal(part) for pair in pairs for part in pair])
    except Exception:
        return None


def _same(first: Array, second: Array) -> bool:
    return len(first) == len(second) and _first_difference(first, second) is None


def _first_difference(first: Array, second: Array) -> int | None:
    """Stricter than `!=`: a program can tell 0.0 from -0.0, and 1 from True."""
    if first.dtype == object:
        pairs = enumerate(zip(first, second, strict=True))
        return next((at for at, (a, b) in pairs if a is not b and _objects_differ(a, b)), None)
    if first.dtype.names:  # field by field, since the bytes between them are arbitrary
        rows = (_first_difference(first[name], second[name]) for name in first.dtype.names)
        return next((row for row in rows if row is not None), None)
    for start in range(0, len(first), _CHUNK):
        a, b = first[start : start + _CHUNK].tobytes(), second[start : start + _CHUNK].tobytes()
        if a != b:
            differs = np.frombuffer(a, np.uint8) != np.frombuffer(b, np.uint8)
            return start + int(differs.argmax()) // first.itemsize
    return None


def _objects_differ(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return True
    if isinstance(first, bytes | str | int | enum.Enum):
        return bool(first != second)
    return pickle.dumps(first) != pickle.dumps(second)
