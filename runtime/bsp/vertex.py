"""The vertex that compute() is handed. Its actions only fill buffers.

No call sees what another did in the same superstep, and a call that raises leaves nothing behind.
That is what lets calls be made in any process, by a kernel, or alone in a test.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, NoReturn

import numpy as np

from graft.runtime.bsp.aggregated import Aggregated, unknown_aggregator
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.edge_reading import EdgeReader, Lent
from graft.runtime.bsp.effects import Globals, Request
from graft.runtime.bsp.own_edges import OwnEdges
from graft.runtime.bsp.randomness import VertexRandom, stream_key, superstep_key
from graft.runtime.events import Site
from graft.runtime.program import E, Edge, M, V
from graft.runtime.values.layouts import seal, unseal


class Edges(Sequence[Edge[E]]):
    """A vertex's edges as the barrier left them. They are read only if asked for."""

    __slots__ = ("_degree", "_list", "_reader", "_slot")
    _degree: int
    _list: tuple[Edge[E], ...] | None
    _slot: int
    _reader: EdgeReader

    def _read(self) -> tuple[Edge[E], ...]:
        if self._list is None:
            pairs = zip(*self._reader.read(self._slot), strict=False)
            self._list = tuple(map(_new_tuple, repeat(Edge), pairs))
        return self._list

    def __len__(self) -> int:
        return self._degree

    def __iter__(self) -> Iterator[Edge[E]]:
        return iter(self._list or self._read())

    def __getitem__(self, index: Any) -> Any:
        return (self._list or self._read())[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._read() == tuple(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._read(),)


class _EditedEdges(Edges[E]):
    """A vertex's edges after `_version` changes by the call in progress."""

    __slots__ = ("_own", "_version")

    def __init__(self, own: OwnEdges) -> None:
        self._own, self._version, self._degree, self._list = own, own.version, own.count, None

    def _read(self) -> tuple[Edge[E], ...]:
        if self._list is None:
            self._list = tuple(self._own.as_of(self._version))
        return self._list

    def __getitem__(self, index: Any) -> Any:
        is_current = self._list is None and self._version == self._own.version
        edge = self._own.quickly(index) if is_current and type(index) is int else None
        return self._read()[index] if edge is None else edge


_new_tuple: Any = tuple.__new__


@dataclass
class Buffers:
    """The actions of a run of calls. A target of None is a broadcast."""

    targets: list[Any] = field(default_factory=list)
    messages: list[Any] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    contributions: list[Any] = field(default_factory=list)  # call, name, value, call, name...
    requests: list[tuple[int, Request]] = field(default_factory=list)
    edits: dict[int, OwnEdges] = field(default_factory=dict)  # with stored values
    # Of the call in progress. While it has any, the call's `edits` hold values that are not stored.
    lent: list[Lent] = field(default_factory=list)

    def clear(self) -> None:
        """In place, since the vertex holds the lists."""
        del self.targets[:], self.messages[:], self.sites[:]
        del self.contributions[:], self.requests[:]
        self.edits.clear()


def vertex_id(given: Any) -> int | str:
    if type(given) is int:
        return given
    if isinstance(given, str):
        return str(given)
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        return int(given)
    raise TypeError(f"a vertex id is an int or a str, not {type(given).__name__} {given!r:.80}")


def _has_changed(value: Any, stored: Any) -> bool:
    """Two pickles of one value may differ, unless both are of a copy."""
    now = seal(value)
    return bool(now != stored and now != seal(unseal(stored)))


def _use_set_value(vertex: Any, value: Any) -> NoReturn:
    raise AttributeError("vertex.value cannot be assigned to; call vertex.set_value(...)")


class Vertex(Generic[V, E, M]):
    """One vertex in one superstep. It is valid only until compute() returns."""

    # One object serves call after call, so an attribute of the user's would pass to the next.
    __slots__ = (
        *("_aggregated", "_buffers", "_call", "_coerce_value", "_definition", "_degree"),
        *("_checked_call", "_edges", "_edited_call", "_fixed", "_halted", "_messages"),
        *("_plain_message", "_plain_value", "_random", "_reader", "_seed", "_shown", "_slot"),
        *("_step_key", "_store_message", "_targets", "_value", "id", "superstep"),
        *("total_edges", "total_vertices"),
    )

    # The engine sets these before each call.
    id: Any
    _value: V
    _call: int
    _slot: int
    _degree: int
    _halted: bool
    _edges: Edges[E] | None
    _random: VertexRandom | None
    _checked_call: int  # in a watched run, the last call whose value was checked at set_value

    def __init__(self, definition: Definition, buffers: Buffers) -> None:
        self._definition = definition
        self._buffers = buffers
        self._targets = buffers.targets
        self._messages = buffers.messages
        self._coerce_value = definition.layouts.value.shape.coerce
        self._store_message = definition.layouts.message.store
        # A value of exactly this type needs no check.
        self._plain_value = definition.layouts.value.plain
        self._plain_message = definition.layouts.message.plain

    def _begin(self, shared: Globals, reader: EdgeReader) -> None:
        """Before each batch."""
        self.superstep = shared.superstep
        self.total_vertices = shared.total_vertices
        self.total_edges = shared.total_edges
        self._shown = shared.aggregated
        self._aggregated = Aggregated(shared.aggregated, type(self._definition.program))
        self._fixed = self._aggregated.fixed
        self._seed = shared.seed
        self._step_key: int | None = None  # until a call draws
        self._reader = reader
        self._edited_call = self._checked_call = -1

    def _end(self) -> None:
        """After each batch, or it would keep the edges of now alive."""
        self._edges = None
        del self._reader

    if TYPE_CHECKING:

        @property
        def value(self) -> V: ...

    else:
        value = property(attrgetter("_value"), _use_set_value, doc="The vertex's value.")

    @property
    def edges(self) -> Sequence[Edge[E]]:
        """The out-edges, in the order of the input. A later change does not affect this copy."""
        edges = self._edges
        if edges is None and self._edited_call == self._call:
            edges = self._edges = _EditedEdges(self._buffers.edits[self._call])
        elif edges is None:
            edges = self._edges = Edges()
            edges._degree = self._degree
            edges._slot = self._slot
            edges._reader = self._reader
            edges._list = None
        return edges

    @property
    def random(self) -> VertexRandom:
        """Random numbers that depend only on the seed, the id and the superstep."""
        if self._random is None:
            if self._step_key is None:
                self._step_key = superstep_key(self._seed, self.superstep)
            self._random = VertexRandom(stream_key(self._step_key, self.id))
        return self._random

    def aggregated(self, name: str) -> Any:
        """What was aggregated in the superstep before, or what the master has just set."""
        if name in self._fixed:
            return self._fixed[name]
        return self._aggregated.read(name, self._call, sys._getframe(1))

    def set_value(self, value: V) -> None:
        self._value = value if type(value) is self._plain_value else self._coerce_value(value)

    def send_message(self, target: Any, message: M) -> None:
        """Send `message`, as it is now, to arrive in the next superstep."""
        if type(target) is not int:
            target = vertex_id(target)
        if type(message) is not self._plain_message:
            message = self._store_message(message)
        self._targets.append(target)
        self._messages.append(message)

    def send_message_to_all_edges(self, message: M) -> None:
        if type(message) is not self._plain_message:
            message = self._store_message(message)
        if self._edited_call != self._call:
            self._targets.append(None)
            self._messages.append(message)
        else:
            own = self.edges
            self._targets.extend(edge.target for edge in own)
            self._messages.extend(repeat(message, len(own)))

    def aggregate(self, name: str, value: Any) -> None:
        if name not in self._shown:
            raise unknown_aggregator(name, self._shown)
        stored = value if type(value) is float else seal(value)
        self._buffers.contributions += self._call, name, stored

    def vote_to_halt(self) -> None:
        """Do not run again until a message arrives."""
        self._halted = True

    def add_edge(self, target: Any, value: E | None = None) -> None:
        edge = Edge(vertex_id(target), unseal(self._definition.edge_value(value)))
        self._own_edges().add(edge)

    def set_edge_value(self, target: Any, value: E) -> None:
        """Set the value of every edge to `target`."""
        target, stored = vertex_id(target), self._definition.layouts.edge.store(value)
        self._own_edges().set_value(target, stored)

    def remove_edges(self, target: Any) -> None:
        """Remove every edge to `target`."""
        target = vertex_id(target)
        self._own_edges().remove(target)

    def request_add_vertex(self, id: Any, value: V) -> None:
        """At the barrier. A vertex that exists by then keeps its value."""
        stored = self._definition.layouts.value.store(value)
        self._request(Request("request_add_vertex", vertex_id(id), None, stored))

    def request_remove_vertex(self, id: Any) -> None:
        """At the barrier. Edges into the vertex stay."""
        self._request(Request("request_remove_vertex", vertex_id(id)))

    def request_add_edge(self, source: Any, target: Any, value: E | None = None) -> None:
        """At the barrier. A missing source is created."""
        stored = self._definition.edge_value(value)
        self._request(Request("request_add_edge", vertex_id(source), vertex_id(target), stored))

    def request_remove_edges(self, source: Any, target: Any) -> None:
        """At the barrier, before any are added."""
        self._request(Request("request_remove_edges", vertex_id(source), vertex_id(target)))

    def _request(self, request: Request) -> None:
        self._buffers.requests.append((self._call, request))

    def _own_edges(self) -> OwnEdges:
        """The list to change. `edges` is rebuilt from it when next asked for."""
        if self._edited_call != self._call:
            self._buffers.edits[self._call] = OwnEdges(self.edges)
            self._edited_call = self._call
            if not self._definition.layouts.edge.flat:
                self._buffers.lent.append(Lent(self._slot, (), ()))
        self._edges = None
        return self._buffers.edits[self._call]

    def _store_edges(self) -> list[Edge[Any]]:
        """When compute() has returned. It gives the edges whose values were changed in place."""
        changed = {
            id(value)
            for slot, stored, values in self._buffers.lent
            for then, value in zip(stored, values, strict=True)
            if slot == self._slot and value is not then and _has_changed(value, then)
        }
        kept = []
        if changed or self._edited_call == self._call:
            own, store = self._own_edges().listed(), self._definition.layouts.edge.store
            kept = [edge for edge in own if id(edge.value) in changed]
            self._buffers.edits[self._call] = OwnEdges(Edge(at, store(v)) for at, v in own)
        self._buffers.lent.clear()
        return kept

    def __repr__(self) -> str:
        return f"<Vertex {self.id!r} in superstep {self.superstep}: {self._value!r}>"
