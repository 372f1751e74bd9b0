"""A vertex's own edges.

Removals and new values are only marked, by target, and applied in one sweep when the list is
next needed. The sweep writes a new list, so a loop over the old one goes on undisturbed.
"""

from __future__ import annotations

from typing import Any

from graft.instrument.compiler.library import digesting, ids, memory, witnessing
from graft.instrument.compiler.library.primitives import (
    at_least,
    claim,
    lane,
    load,
    model,
    move,
    peek,
    peek32,
    poke,
    poke32,
    row_size,
    setup,
    store,
    wipe,
)
from graft.instrument.compiler.library.sequences import Sequence
from graft.runtime.bsp import vertex
from graft.runtime.program import Edge

WRAPPING = True
_MANY_EDGES, _MOST_SWEEPS = 256, 64


@model(vertex.Edges)
class Edges(Sequence):
    _targets: int
    _values: int
    _stride: int
    _count: int

    def __len__(self) -> int:
        return self._count

    def _at(self, index: int) -> Edge[Any]:
        value = load(setup().layouts.edge, self._values + index * self._stride)
        return Edge(ids.id_at(peek32(self._targets, index)), value)


def begin(slot: int) -> None:
    start = peek(lane.starts, slot)
    lane._targets = lane.edge_targets + 4 * start
    lane._values = lane.edge_values + start * lane.edge_stride
    lane._stride = lane.edge_stride
    lane._degree = peek32(lane.degrees, slot)
    lane._room = lane._edited = lane._marked = lane._swept = lane._edges_digest = 0


def edited() -> Any:
    return at_least("edits", 0) and lane._edited


def current() -> Edges:
    if at_least("edits", 0) and lane._marked:
        _sweep(lane._degree)
    return Edges(lane._targets, lane._values, lane._stride, lane._degree)


def _sweep(room: int) -> None:
    if lane._marked and lane._degree > _MANY_EDGES:
        lane._swept += 1
        if lane._swept > _MOST_SWEEPS:
            raise OverflowError  # Python's way is linear, so the call is handed back.
    width = row_size(setup().layouts.edge)
    targets, values = memory.allocate(4 * room), memory.allocate(width * room)
    kept = at = lane._edges_digest = 0  # Summed here, it hides in the wait for the marks.
    while at < lane._degree:
        target, source = peek32(lane._targets, at), lane._values + at * lane._stride
        # A mark is the sweep's stamp for a new value, or one more for a removal.
        mark = peek(lane.marks, target + 1) - peek(lane.marks, 0) if lane._marked else -1
        if mark != 1:
            poke32(targets, kept, target)
            move(
                values + kept * width, lane.marked + target * width if mark == 0 else source, width
            )
            lane._edges_digest += digesting.of_edge(target, values + kept * width)
            kept += 1
        at += 1
    lane._targets, lane._values, lane._stride = targets, values, width
    lane._degree, lane._room, lane._marked = kept, room, 0


def _write(address: int, value: Any) -> None:
    wipe(address, row_size(setup().layouts.edge))
    store(setup().layouts.edge, address, value)


def add(slot: int, value: Any) -> None:
    lane._edited = at_least("edits", 1)
    if lane._marked or lane._degree >= lane._room:
        _sweep(2 * lane._degree + 4)
    poke32(lane._targets, lane._degree, slot)
    _write(row := lane._values + lane._degree * lane._stride, value)
    lane._edges_digest += digesting.of_edge(slot, row)
    lane._degree += 1


def _stamp() -> Any:
    if not lane._edited:
        witnessing.weigh(lane._degree)  # Python lists them all.
    lane._edited = at_least("edits", 1)
    if not lane._marked:
        poke(lane.marks, 0, peek(lane.marks, 0) + 2)
        lane._marked = 1
    return peek(lane.marks, 0)


def remove(slot: int) -> None:
    stamp = _stamp()
    if slot >= 0:
        poke(lane.marks, slot + 1, stamp + 1)


def set_value(slot: int, value: Any) -> None:
    stamp = _stamp()
    if slot >= 0 and peek(lane.marks, slot + 1) != stamp + 1:
        poke(lane.marks, slot + 1, stamp)
        _write(lane.marked + slot * row_size(setup().layouts.edge), value)


def finish() -> None:
    if edited():
        edges, width = current(), row_size(setup().layouts.edge)
        start, at = claim("edges", len(edges)), claim("edits", 1)
        move(lane.edges_targets + 4 * start, edges._targets, 4 * len(edges))
        move(lane.edges_values + width * start, edges._values, width * len(edges))
        poke(lane.edits_calls, at, lane.call)
        poke(lane.edits_ends, at, start + len(edges))
        digesting.add_edges(lane._edges_digest)
