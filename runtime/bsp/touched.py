"""Which edges a superstep touched, so that only those are checked again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.bsp.barrier import Mutated
from graft.runtime.bsp.effects import Effects
from graft.runtime.bsp.state import State
from graft.runtime.values.arrays import Array, distinct, offsets_of, take_lists
from graft.runtime.watch import Check


class Past(NamedTuple):
    """What some calls' vertices held before the superstep was committed."""

    calls: Array
    values: Array
    starts: Array
    degrees: Array

    @classmethod
    def of(cls, state: State, calls: Array) -> Past:
        slots, edges = state.task.active.take(calls), state.edges
        values = state.values.take(slots)
        return cls(calls, values, edges.starts.take(slots), edges.degrees.take(slots))


def edges_of(state: State, slots: Array) -> tuple[Array, Array]:
    return np.repeat(slots, state.edges.degrees[slots]), state.edges.positions(slots)


def pair_keys(sources: Array, targets: Array) -> Array:
    keys: Array = sources.astype(np.int64) << 32 | targets
    return keys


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


class Senders:
    """For each vertex, at least all those that have an edge to it."""

    def __init__(self, state: State) -> None:
        sources, edges = edges_of(state, state.living())
        keys = np.sort(pair_keys(state.edges.targets[edges], sources))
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
            touched |= np.isin(pair_keys(sources, targets), pair_keys(pairs[:, 0], pairs[:, 1]))
        return sources[touched], edges[touched]
