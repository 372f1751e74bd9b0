"""The vertex, its messages and its random numbers. `runtime.bsp.watched` is the original."""

from __future__ import annotations

import operator
from typing import Any

from graft.instrument.compiler.library import digesting, edges, ids, reporting
from graft.instrument.compiler.library.primitives import (
    MISSING,
    at_least,
    claim,
    coerce,
    high_product,
    lane,
    load,
    model,
    peek,
    peek32,
    poke8,
    poke32,
    require,
    require_storable,
    row_size,
    setup,
    shift_right,
    signed,
    store,
)
from graft.instrument.compiler.library.sequences import Sequence
from graft.runtime.bsp import randomness, vertex
from graft.runtime.bsp.effects import BROADCAST

WRAPPING = True
MOST_IN_A_BYTE = 255
_GAMMA, _FIRST, _SECOND = map(
    signed, (randomness.GAMMA, randomness.MIX_FIRST, randomness.MIX_SECOND)
)


@model(list)
class Messages(Sequence):
    _start: int
    _count: int

    def __len__(self) -> int:
        return self._count

    def _at(self, index: int) -> Any:
        layout = setup().layouts.message
        return load(layout, self._start + index * row_size(layout))

    def copy(self) -> list[Any]:
        return list(self)

    def _change(self, *arguments: Any, **keywords: Any) -> Any:
        """The next pass hands compute() a list of its own."""
        at_least("changes messages", 1)
        require(False)

    append = clear = extend = insert = pop = remove = reverse = sort = _change
    __delitem__ = __iadd__ = __imul__ = __setitem__ = _change


def _mix(word: int) -> Any:
    word = (word ^ shift_right(word, 30)) * _FIRST
    word = (word ^ shift_right(word, 27)) * _SECOND
    return word ^ shift_right(word, 31)


@model(randomness.VertexRandom)
class Random:
    _key: int

    def _word(self) -> Any:
        lane._drawn += _GAMMA
        return _mix(self._key + lane._drawn)

    def random(self) -> Any:
        return shift_right(self._word(), 11) * 2.0**-53

    def randrange(self, n: Any) -> Any:
        bound = operator.index(n)
        require(bound > 0)
        return high_product(self._word(), bound)

    def choice(self, items: Any) -> Any:
        return items[self.randrange(len(items))]


def _send(slot: int, message: Any) -> None:
    at, layout = claim("sends", 1), setup().layouts.message
    poke32(lane.sends_targets, at, slot)
    store(layout, row := lane.sends_messages + at * row_size(layout), message)
    digesting.add_message(row)
    # With one site in the whole program, there is nothing to tell.
    if setup().watched and at_least("site", site := reporting.site_number()):
        (poke8 if at_least("site", 0) <= MOST_IN_A_BYTE else poke32)(lane.sends_sites, at, site)


def _edge_value(given: Any) -> Any:
    """As `Definition.edge_value`."""
    layout = setup().layouts.edge
    if setup().ignores_weights:
        return coerce(layout, None)
    if given is MISSING or given is None:
        return coerce(layout, setup().default_weight)
    return coerce(layout, given)


@model(vertex.Vertex)
class Vertex:
    id: Any
    superstep: int
    total_vertices: int
    total_edges: int
    _slot: int
    _row: int  # of the value

    @property
    def value(self) -> Any:
        return load(setup().layouts.value, self._row)

    @property
    def edges(self) -> Any:
        return edges.current()

    @property
    def random(self) -> Random:
        lane.drew_random = 1
        number = peek(lane.id_digests, self._slot) if setup().text_ids else self.id
        return Random(_mix(lane.step_key + number * _GAMMA))

    def aggregated(self, name: Any) -> Any:
        return reporting.aggregated(name)

    def aggregate(self, name: Any, value: Any) -> None:
        reporting.aggregate(name, value)

    def vote_to_halt(self) -> None:
        lane._halted = 1

    def set_value(self, value: Any) -> None:
        value = coerce(setup().layouts.value, value)
        store(setup().layouts.value, self._row, value)
        lane._checked = 1
        reporting.check_value(value, self.id, True)

    def send_message(self, target: Any, message: Any) -> None:
        target, message = ids.plain_id(target), coerce(setup().layouts.message, message)
        _send(ids.slot_of(target), message)
        reporting.check_message(message, self.id, target)

    def send_message_to_all_edges(self, message: Any) -> None:
        message, own = coerce(setup().layouts.message, message), edges.current()
        if edges.edited():
            for at in range(len(own)):
                _send(peek32(own._targets, at), message)
        else:
            _send(BROADCAST, message)
        checked = setup().message_checks and reporting.is_checking() and len(own)
        if checked and not reporting.suits_any_target(message, self.id):
            for at in range(len(own)):
                reporting.check_message(message, self.id, ids.id_at(peek32(own._targets, at)))

    def add_edge(self, target: Any, value: Any = MISSING) -> None:
        edges.add(ids.slot_of(ids.plain_id(target)), _edge_value(value))
        if value is MISSING:
            reporting.mutation("add_edge", target)
        else:
            reporting.mutation("add_edge", target, value)

    def set_edge_value(self, target: Any, value: Any) -> None:
        edges.set_value(ids.find(ids.plain_id(target)), coerce(setup().layouts.edge, value))
        reporting.mutation("set_edge_value", target, value)

    def remove_edges(self, target: Any) -> None:
        require_storable(setup().layouts.edge)
        edges.remove(ids.find(ids.plain_id(target)))
        reporting.mutation("remove_edges", target)

    # Requests are Python objects, so Python makes the calls that have any.

    def request_add_vertex(self, id: Any, value: Any) -> None:
        require(False)

    def request_remove_vertex(self, id: Any) -> None:
        require(False)

    def request_add_edge(self, source: Any, target: Any, value: Any = None) -> None:
        require(False)

    def request_remove_edges(self, source: Any, target: Any) -> None:
        require(False)
