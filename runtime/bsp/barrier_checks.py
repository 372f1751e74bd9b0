"""The checks that no single call can make: on edges, and on deliveries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.arrays import Array, distinct, offsets_of, spans, take_lists
from graft.runtime.bsp.barrier import Mutated
from graft.runtime.bsp.delivery import Route
from graft.runtime.bsp.effects import Effects
from graft.runtime.bsp.notebook import Notebook
from graft.runtime.bsp.state import State
from graft.runtime.layouts import Layout, Layouts, unseal
from graft.runtime.watch import CHECK_ARGUMENTS, Check

_CHUNK = 1 << 16  # rows unpacked into Python objects at a time
# Gives the rows on which a check may not hold, or None for all: `CompiledExecutor.suspects`.
Sieve = Callable[..., Array | None]


class Past(NamedTuple):
    """What some calls' vertices held before the superstep was committed."""

    calls: Array
    values: Array
    starts: Array
    degrees: Array

    @classmethod
    def of(cls, state: State, calls: Array) -> Past:
        slots = state.task.active[calls]
        return cls(
            calls, state.values[slots], state.edges.starts[slots], state.edges.degrees[slots]
        )


class BarrierChecks:
    """Writes its findings in a notebook keyed by slot: the sender's, or the edge's source's."""

    def __init__(
        self, checks: Sequence[Check], layouts: Layouts, sieve: Sieve | None = None
    ) -> None:
        self._layouts = layouts
        self._sieve: Sieve = sieve or (lambda *_, **__: None)
        self._on_edges = [(at, c) for at, c in enumerate(checks) if c.kind == "edge"]
        self._on_deliveries = [(at, c) for at, c in enumerate(checks) if c.kind == "delivery"]
        self.wanted = bool(self._on_edges or self._on_deliveries)
        self._senders: _Senders | None = None  # made by the first pass over all edges

    @property
    def has_checked_edges(self) -> bool:
        return self._senders is not None

    def skip_first_pass(self, state: State) -> None:
        self._senders = _Senders(state)

    def check(
        self,
        state: State,
        effects: Sequence[Effects],
        past: Past,
        mutated: Mutated,
        notebook: Notebook,
    ) -> None:
        if self._on_deliveries:
            for piece in effects:
                self._check_deliveries(state, piece, past, notebook)
        if not self._on_edges:
            return
        first_time = self._senders is None
        self._senders = self._senders or _Senders(state)
        changed = self._changed(state, past)
        fresh = fresh_edges(state, effects, past, mutated)
        self._senders.add(fresh)
        for position, check in self._on_edges:
            if first_time or "superstep" in check.reads:
                sources, edges = edges_of(state, state.living())
            else:
                looks_at_ends = check.reads & {"source_value", "target_value"}
                ends = distinct(changed, mutated.born) if looks_at_ends else mutated.born
                sources, edges = self._senders.edges_touching(state, ends, fresh, check)
            living = state.alive[state.edges.targets[edges]]
            self._check_edges(state, position, check, sources[living], edges[living], notebook)

    def _changed(self, state: State, past: Past) -> Array:
        active = state.task.active
        changed: Array = active[_differs(self._layouts.value, past.values, state.values[active])]
        return changed

    def _check_deliveries(
        self, state: State, piece: Effects, past: Past, notebook: Notebook
    ) -> None:
        calls, outbox = slice(piece.first, piece.stop), piece.outbox
        route = Route.of(outbox, past.starts[calls], past.degrees[calls])
        receivers = route.receivers(state.edges.targets)
        entries = np.repeat(np.arange(len(outbox.targets)), route.copies)
        senders = np.repeat(state.task.active[calls], np.diff(outbox.offsets))[entries]
        ids, layouts = state.slots.ids, self._layouts
        columns: list[_Column] = [
            lambda rows: layouts.message.unpack(outbox.messages[entries[rows]]),
            lambda rows: ids[senders[rows]].tolist(),
            lambda rows: ids[receivers[rows]].tolist(),
            lambda rows: _values_of(layouts.value, state, receivers[rows]),
        ]
        for position, check in self._on_deliveries:
            sent = {"messages": outbox.messages, "entries": entries, "receivers": receivers}
            suspects = self._sieve(position, state, sources=senders, **sent)
            for row, arguments, fault in _breaches(check, columns, len(entries), state, suspects):
                site = None if outbox.sites is None else piece.sites[outbox.sites[entries[row]]]
                notebook.breach(int(senders[row]), "delivery", position, arguments, site, fault)

    def _check_edges(
        self,
        state: State,
        position: int,
        check: Check,
        sources: Array,
        edges: Array,
        notebook: Notebook,
    ) -> None:
        layouts, targets = self._layouts, state.edges.targets[edges]
        columns: list[_Column] = [
            lambda rows: _values_of(layouts.value, state, sources[rows]),
            lambda rows: _values_of(layouts.value, state, targets[rows]),
            lambda rows: layouts.edge.unpack(state.edges.values[edges[rows]]),
        ]
        if check.wants_reverse:
            columns.append(_reverse_values(layouts.edge, state, sources, targets))
        suspects = self._sieve(position, state, sources=sources, edges=edges)
        for row, arguments, fault in _breaches(check, columns, len(edges), state, suspects):
            arguments["target"] = state.slots.ids.item(targets[row])
            notebook.breach(int(sources[row]), "edge", position, arguments, None, fault)


_Column = Callable[[Any], Sequence[Any]]  # the Python values at a slice or an array of rows


def _breaches(
    check: Check, columns: Sequence[_Column], count: int, state: State, suspects: Array | None
) -> Iterator[tuple[int, dict[str, Any], Exception | None]]:
    names = [*CHECK_ARGUMENTS[check.kind][:-1], *["reverse_values"] * check.wants_reverse]
    count = count if suspects is None else len(suspects)
    for start in range(0, count, _CHUNK):
        stop = min(start + _CHUNK, count)
        asked = np.arange(start, stop) if suspects is None else suspects[start:stop]
        given = [
            column(asked) if name in check.reads else repeat(None, stop - start)
            for name, column in zip(names, columns, strict=True)
        ]
        verdicts = map(check.holds, *given, repeat(state.control.superstep))
        faults = dict(_unless_true(verdicts, 0))
        rows = asked[list(faults)]
        found = zip(*(column(rows) for column in columns), strict=True)
        for row, fault, values in zip(rows.tolist(), faults.values(), found, strict=True):
            yield row, dict(zip(names, values, strict=True)), fault


def _unless_true(verdicts: Iterator[Any], row: int) -> Iterator[tuple[int, Exception | None]]:
    while True:  # A `map` goes on after an exception.
        try:
            for verdict in verdicts:
                if not verdict:
                    yield row, None
                row += 1
            return
        except Exception as fault:
            yield row, fault
            row += 1


def _values_of(layout: Layout, state: State, slots: Array) -> list[Any]:
    if layout.native:
        return layout.unpack(state.values[slots])
    # Neighbours mostly share a few values, and building records is the dear part.
    column = state.values[slots]
    keys = slots if not layout.flat else column.view(f"V{column.itemsize}")
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return list(map(layout.unpack(column[firsts]).__getitem__, which.tolist()))


def edges_of(state: State, slots: Array) -> tuple[Array, Array]:
    return np.repeat(slots, state.edges.degrees[slots]), state.edges.positions(slots)


def _pair_keys(sources: Array, targets: Array) -> Array:
    keys: Array = sources.astype(np.int64) << 32 | targets
    return keys


def _reverse_values(layout: Layout, state: State, sources: Array, targets: Array) -> _Column:
    owners, edges = edges_of(state, distinct(targets))
    keys = _pair_keys(owners, state.edges.targets[edges])
    order = np.argsort(keys, kind="stable")
    keys, edges = keys[order], edges[order]

    def column(rows: Any) -> list[tuple[Any, ...]]:
        wanted = _pair_keys(targets[rows], sources[rows])
        starts = keys.searchsorted(wanted)
        lengths = keys.searchsorted(wanted, side="right") - starts
        values = iter(layout.unpack(state.edges.values[edges[spans(starts, lengths)]]))
        return [tuple(next(values) for _ in range(length)) for length in lengths.tolist()]

    return column


def _differs(layout: Layout, before: Array, after: Array) -> Array:
    if not layout.flat:
        return np.fromiter(map(_objects_differ, before, after), np.bool_, len(before))
    differs = np.zeros(len(before), np.bool_)
    for name in before.dtype.names or [...]:
        old, new = before[name], after[name]
        differs |= (old != new) & ((old == old) | (new == new))  # a NaN that stays is no change
    return differs


def _objects_differ(before: Any, after: Any) -> bool:
    try:  # Equal values can have different pickles.
        return not (before is after or before == after or unseal(before) == unseal(after))
    except Exception:
        return True


def fresh_edges(
    state: State, effects: Sequence[Effects], past: Past, mutated: Mutated
) -> list[tuple[int, int]]:
    """The (source, target) slots of edges that are new or have a new value."""
    edges, fresh = state.edges, []

    def listed(start: int, degree: int) -> Iterator[tuple[int, Any]]:
        span = slice(start, start + degree)
        return zip(edges.targets[span].tolist(), edges.values[span].tolist(), strict=True)

    for piece in effects:
        for call in [] if piece.edits is None else piece.edits.calls.tolist():
            slot = int(state.task.active[call])
            old = set(listed(past.starts[call], past.degrees[call]))
            now = listed(edges.starts[slot], edges.degrees[slot])
            fresh += [(slot, edge[0]) for edge in now if edge not in old]
    return fresh + list(mutated.new_edges)


class _Senders:
    """For each vertex, at least all those that have an edge to it."""

    def __init__(self, state: State) -> None:
        sources, edges = edges_of(state, state.living())
        keys = np.sort(_pair_keys(state.edges.targets[edges], sources))
        self._offsets = offsets_of(np.bincount(keys >> 32, minlength=state.slots.count))
        self._sources = keys.astype(np.int32)
        self._later: defaultdict[int, set[int]] = defaultdict(set)

    def add(self, edges: Sequence[tuple[int, int]]) -> None:
        for source, target in edges:
            self._later[target].add(source)

    def edges_touching(
        self, state: State, ends: Array, fresh: Sequence[tuple[int, int]], check: Check
    ) -> tuple[Array, Array]:
        """The sources and positions of the fresh edges, and of those with an end in `ends`."""
        pairs = np.array(fresh, np.int32).reshape(-1, 2)
        if check.wants_reverse:
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
        _, incoming = take_lists(self._offsets, ends[ends < len(self._offsets) - 1])
        later = (
            [s for end in ends.tolist() for s in self._later.get(end, ())] if self._later else []
        )
        near = [ends, self._sources[incoming], np.array(later, np.int32), pairs[:, 0]]
        sources, edges = edges_of(state, distinct(*near))
        targets = state.edges.targets[edges]
        touched = np.isin(sources, ends) | np.isin(targets, ends)
        if len(pairs):
            touched |= np.isin(_pair_keys(sources, targets), _pair_keys(pairs[:, 0], pairs[:, 1]))
        return sources[touched], edges[touched]
