"""Every call of a run, kept on disk by superstep, so that it can be read backwards.

Causes are sought from the last superstep to the first, but a run only goes forwards. Repeating it
for each step back would cost the square of its length, and all its calls may not fit in memory.
"""

from __future__ import annotations

import functools
import pickle
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from graft.plugins.captures import Capture
from graft.plugins.encoding import same
from graft.reproducer.why.fields import part_of
from graft.runtime.events import Answer, Calls, EdgeLists, Events, Lists, Sent, Site
from graft.runtime.program import Edge
from graft.runtime.values.arrays import Array
from graft.runtime.values.layouts import Layouts, seal, unseal

_FEW = 64  # A superstep with no more calls has them listed by vertex, and is not read in vain.
_SCANS = 16  # that cost as much as an index
_MOST_HELD = 20_000  # small supersteps that stay in memory, at some 2 kB each


class Delivery(NamedTuple):
    """A message as it was sent, before any combiner."""

    sender: Any
    message: Any
    site: Site


class _Superstep(NamedTuple):
    vertices: Array
    before: Array
    after: Array
    halted: Array
    sent: Sent
    sites: list[Site]
    answers: dict[int, list[Answer]]
    aggregated: dict[str, Lists]


class _Finder:
    """Finds an id in an array. A long chain of causes asks often, and then gets an index."""

    def __init__(self, ids: Array) -> None:
        self._ids, self._asked = ids, 0

    @functools.cached_property
    def _index(self) -> tuple[Array, Array]:
        keys = self._ids
        if keys.dtype == object:
            keys = np.fromiter(map(hash, keys.tolist()), np.int64, len(keys))
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    def rows(self, wanted: Any) -> list[int]:
        """Rising."""
        ids = self._ids
        if len(ids) <= _FEW:
            return [row for row, each in enumerate(ids.tolist()) if each == wanted]
        self._asked += 1
        if self._asked <= _SCANS or not (ids.dtype == object or _fits(wanted)):
            return list(np.flatnonzero(_among(ids, [wanted])).tolist())
        (keys, order), key = self._index, hash(wanted) if ids.dtype == object else wanted
        rows = order[keys.searchsorted(key) : keys.searchsorted(key, "right")].tolist()
        return [row for row in rows if ids.item(row) == wanted]  # Two ids may share a hash.


class _Edges(NamedTuple):
    since: int
    lists: EdgeLists
    sources: _Finder
    targets: _Finder


class History:
    """The observer of a run that captures all active vertices. `file` is an empty scratch file."""

    def __init__(self, layouts: Layouts, file: IO[bytes]) -> None:
        self._layouts = layouts
        self._file = file
        self._places: dict[int, tuple[int, int] | _Superstep] = {}  # in the file, or here
        self._room = _MOST_HELD if layouts.value.flat and layouts.message.flat else 0
        self._shared: dict[int, tuple[int, int, Any]] = {}
        self._edges: list[_Edges] = []
        self._busy: list[int] = []  # the supersteps that have more than a few calls
        self._calls: dict[Any, list[int]] = defaultdict(list)  # in the others, by vertex
        self._end = 0
        self._removed: list[tuple[int, Array]] = []
        self.written: dict[int, Any] = {}  # by superstep, what the master set, sealed
        self._load = functools.lru_cache(maxsize=4)(self._read)
        self._finder = functools.lru_cache(maxsize=4)(lambda at: _Finder(self._load(at).vertices))
        self._row = functools.lru_cache(maxsize=8)(self._find_row)  # A step asks several times.

    def __call__(self, events: Events) -> None:
        if len(events.removed):
            self._removed.append((events.superstep, np.asarray(events.removed)))
        if events.master and events.master.written:
            self.written[events.superstep] = seal(dict(events.master.written))
        calls = events.calls
        if calls is None:
            return
        totals = events.total_vertices, events.total_edges
        self._shared[events.superstep] = *totals, seal(dict(events.aggregators))
        if len(calls.edges.vertices):
            finders = _Finder(calls.edges.vertices), _Finder(calls.edges.targets)
            self._edges.append(_Edges(events.superstep, calls.edges, *finders))
        if len(calls.vertices) > _FEW:
            self._busy.append(events.superstep)
        else:
            for vertex in calls.vertices.tolist():
                self._calls[vertex].append(events.superstep)
        kept = _kept(calls)
        if self._room and _is_small(kept):
            self._places[events.superstep] = kept
            self._room -= 1
        else:
            size = self._file.write(seal(kept))
            self._places[events.superstep] = self._end, size
            self._end += size

    def _read(self, superstep: int) -> _Superstep:
        if isinstance(place := self._places[superstep], _Superstep):
            return place
        start, size = place
        self._file.seek(start)
        kept: _Superstep = pickle.loads(self._file.read(size))  # written above, in this process
        return kept

    def _find_row(self, vertex: Any, superstep: int) -> int | None:
        if superstep not in self._places:
            return None
        return next(iter(self._finder(superstep).rows(vertex)), None)

    def _may_have_run(self, vertex: Any, within: range) -> list[int]:
        return sorted(at for at in (*self._busy, *self._calls.get(vertex, ())) if at in within)

    def values(self, vertex: Any, superstep: int) -> tuple[Any, Any] | None:
        """Before and after the vertex's call. None if it did not run."""
        row = self._row(vertex, superstep)
        if row is None:
            return None
        kept, unpack = self._load(superstep), self._layouts.value.unpack
        return unpack(kept.before[row : row + 1])[0], unpack(kept.after[row : row + 1])[0]

    def removal(self, vertex: Any, superstep: int) -> int | None:
        """The latest superstep, up to this one, at whose barrier the vertex was removed."""
        earlier = (at for at, ids in reversed(self._removed) if _among(ids, [vertex]).any())
        return next((at for at in earlier if at <= superstep), None)

    def _life(self, vertex: Any, superstep: int) -> range:
        """The supersteps up to this one. A vertex that was removed and came back is a new one."""
        removal = self.removal(vertex, superstep - 1)
        return range(0 if removal is None else removal + 1, superstep + 1)

    def aggregated(self, superstep: int) -> dict[str, Any]:
        """As the vertices saw them."""
        return dict(unseal(self._shared[superstep][2]))

    def contributions(self, name: str, superstep: int) -> tuple[Array, list[Any], list[Any]]:
        """What was given to an aggregator, in order: each one's call, vertex and value."""
        kept = self._load(superstep) if superstep in self._places else None
        if kept is None or name not in kept.aggregated:
            return np.zeros(0, np.int64), [], []
        offsets, items = kept.aggregated[name]
        calls = np.repeat(np.arange(len(kept.vertices)), np.diff(offsets))
        return calls, kept.vertices[calls].tolist(), items.tolist()

    def last_change(self, vertex: Any, superstep: int, field: str | None = None) -> int | None:
        """The latest superstep, up to this one, in which its value, or that part, changed."""
        for earlier in reversed(self._may_have_run(vertex, self._life(vertex, superstep))):
            values = self.values(vertex, earlier)
            if values is not None and not same(*(part_of(each, field) for each in values)):
                return earlier
        return None

    def was_asleep(self, vertex: Any, superstep: int) -> bool:
        """Whether the vertex would not have run in this superstep without a message."""
        row = self._row(vertex, superstep - 1)
        return superstep > 0 and (row is None or bool(self._load(superstep - 1).halted[row]))

    def first_call(self, vertex: Any, superstep: int) -> int | None:
        calls = self._may_have_run(vertex, self._life(vertex, superstep))
        return next((at for at in calls if self._row(vertex, at) is not None), None)

    def context(self, vertex: Any, superstep: int) -> Capture:
        """What a call was given, but for its messages, and the value that it left."""
        values, row = self.values(vertex, superstep), self._row(vertex, superstep)
        assert values is not None and row is not None
        total_vertices, total_edges, aggregated = self._shared[superstep]
        return Capture(
            *(vertex, superstep, [], *values, self._edges_of(vertex, superstep), [], [], False),
            {"read": unseal(aggregated), "written": {}},
            total_vertices,
            total_edges,
            answers=self._load(superstep).answers.get(row, []),
        )

    def earlier_edges(self, vertex: Any, superstep: int) -> Iterator[tuple[int, list[Edge[Any]]]]:
        """The lists that the vertex had before, the latest first, each with its last call."""
        for since, _, sources, _ in reversed(self._edges):
            if 0 < since <= superstep and sources.rows(vertex):
                life = self._may_have_run(vertex, range(self._life(vertex, superstep).start, since))
                calls = (at for at in reversed(life) if self.values(vertex, at))
                if (call := next(calls, None)) is not None:
                    yield call, self._edges_of(vertex, call)

    def _edges_of(self, vertex: Any, superstep: int) -> list[Edge[Any]]:
        for since, lists, sources, _ in reversed(self._edges):
            if since <= superstep and (rows := sources.rows(vertex)):
                own = slice(lists.offsets[rows[0]], lists.offsets[rows[0] + 1])
                values = self._layouts.edge.unpack(lists.values[own])
                return list(map(Edge, lists.targets[own].tolist(), values))
        return []

    def deliveries(self, vertex: Any, superstep: int) -> list[Delivery]:
        """What was sent to the vertex for this superstep, in the order of arrival."""
        if superstep - 1 not in self._places:
            return []
        kept = self._load(superstep - 1)
        sent = kept.sent
        broadcasts = np.count_nonzero(sent.broadcast)
        edges_in = self._edges_into(vertex, superstep - 1) if broadcasts else Counter()
        entries = np.arange(len(sent.targets))
        senders = kept.vertices.repeat(sent.offsets[1:] - sent.offsets[:-1])
        if len(entries) > _FEW:
            reached = _among(senders, edges_in), _among(sent.targets, [vertex])
            entries = entries[np.where(sent.broadcast, *reached)]
        sends = (column[entries].tolist() for column in (senders, sent.broadcast, sent.targets))
        copies = [
            edges_in[sender] if broadcast else int(target == vertex)
            for sender, broadcast, target in zip(*sends, strict=True)
        ]
        entries = entries.repeat(copies) if copies else entries
        messages = self._layouts.message.unpack(sent.messages[entries])
        sites = [kept.sites[site] for site in sent.sites[entries].tolist()]
        return list(map(Delivery, senders[entries].tolist(), messages, sites))

    def _edges_into(self, vertex: Any, superstep: int) -> Counter[Any]:
        """How many edges each vertex had to this one."""
        counts: Counter[Any] = Counter()
        for since, lists, sources, targets in self._edges:
            if since <= superstep:
                is_few = len(lists.vertices) < len(counts)
                for source in (
                    lists.vertices.tolist() if is_few else [*filter(sources.rows, counts)]
                ):
                    del counts[source]
                if found := targets.rows(vertex):
                    rows = lists.offsets.searchsorted(found, "right") - 1
                    counts.update(lists.vertices[rows].tolist())
        return counts


def _kept(calls: Calls) -> _Superstep:
    answers = {row: notes.answers for row, notes in calls.notes.items() if notes.answers}
    columns = calls.vertices, calls.before, calls.after, calls.halted
    return _Superstep(*columns, calls.sent, list(calls.sites), answers, dict(calls.aggregated))


def _is_small(kept: _Superstep) -> bool:
    lists = [kept.vertices, kept.sent.targets, *(each.items for each in kept.aggregated.values())]
    has_objects = kept.answers or any(each.dtype == object for each in lists[2:])
    return sum(map(len, lists)) <= _FEW and not has_objects


def _among(ids: Array, wanted: Collection[Any]) -> Array:
    if ids.dtype == object:
        return np.fromiter(map(set(wanted).__contains__, ids.tolist()), np.bool_, len(ids))
    if len(numbers := _numbers(wanted)) == 1:
        return ids == numbers[0]  # type: ignore[no-any-return]
    return np.isin(ids, numbers, kind="sort")


def _numbers(ids: Collection[Any]) -> Array:
    return np.array(list(filter(_fits, ids)), np.int64)


def _fits(vertex: Any) -> bool:
    return type(vertex) is int and -(2**63) <= vertex < 2**63
