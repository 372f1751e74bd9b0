"""Picks the cheapest exact way to deliver one superstep's messages, and shares out the work.

A *lane* is one thread's own array over all slots. Lanes are clean between supersteps, so that a
superstep with few messages costs nothing for the slots that it does not reach.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graft.instrument.compiler.execution.addressing import GraphRegisters
from graft.instrument.compiler.execution.delivery_loops import Loops
from graft.instrument.compiler.execution.lanes import addresses
from graft.instrument.compiler.execution.transposing import even_parts, transposed
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.delivery import no_mail
from graft.runtime.bsp.effects import Effects, Mail
from graft.runtime.bsp.state import State
from graft.runtime.program import AND, MAX, MIN, OR, OVERWRITE
from graft.runtime.values.arrays import Array, distinct, offsets_of
from graft.runtime.values.recycling import Recycler
from graft.runtime.values.shapes import Number

T = TypeVar("T")

_THREADED = 100_000  # calls and messages that pay for waking another thread
_PARTS_PER_THREAD = 8
_DENSE_SHARE = 1 / 8  # of the slots: more messages than this pay for a pass over all slots
_PULLED_SHARE = 3 / 4  # of the edges: more messages than this pay for a pass over all edges
_MOST_ROWS = 1 << 32  # that a cursor can count
_PICKERS = (MIN, MAX, min, max, AND, OR, OVERWRITE)  # combiners that give one of their arguments


class Sends(NamedTuple):
    """Some calls' outbox. `offsets` need not start from 0."""

    senders: Array
    offsets: Array
    targets: Array
    messages: Array


class InEdges(NamedTuple):
    """`receivers[i]` has edges from `sources[offsets[i]:offsets[i + 1]]`, as in `Transposed`."""

    places: Array
    receivers: Array
    offsets: Array
    sources: Array
    parts: list[tuple[int, int]]  # ranges of receivers with about as many edges each
    by_slot: Array | None  # as in `Mail`, when every edge carries a message


class Router:
    def __init__(
        self, definition: Definition, loops: Loops, workers: int, seconds: dict[str, float]
    ) -> None:
        self._definition = definition
        self._workers = workers
        self._seconds = seconds
        self._loops = loops
        layout, combiner = definition.layouts.message, definition.combiner
        self._dtype = layout.dtype
        self._picks = isinstance(layout.shape, Number) and any(combiner is c for c in _PICKERS)
        self._identity = _identity(combiner, layout.dtype) if self._picks else None
        self._pool = ThreadPoolExecutor(max(workers - 1, 1), "graft-delivery")
        self._buffers: dict[str, Array] = {}
        self._rows = Recycler()
        self._counting = np.arange(0)
        self._in_edges: InEdges | None = None
        self._could_pull = False

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail | None:
        """None if Python must do it."""
        self._slots, self._edges, graph = state.slots.count, state.edges, GraphRegisters()
        self._graph = graph.registers(state)
        self._all_alive = state.num_vertices == self._slots
        if state.edges.changes:
            self._in_edges = None
        outboxes = [
            Sends(
                np.ascontiguousarray(state.task.active[piece.first : piece.stop], np.int32),
                np.ascontiguousarray(piece.outbox.offsets, np.int64),
                np.ascontiguousarray(piece.outbox.targets, np.int32),
                np.ascontiguousarray(piece.outbox.messages, self._dtype),
            )
            for piece in effects
            if len(piece.outbox.targets)
        ]
        return self._route(outboxes)

    def close(self) -> None:
        self._pool.shutdown()
        self._rows.close()

    def _route(self, outboxes: list[Sends]) -> Mail | None:
        work = sum(len(each.senders) + len(each.targets) for each in outboxes)
        self._threads = min(self._workers, 1 + work // _THREADED)
        surveys = self._share(lambda _, each: self._over(each, "survey"), outboxes)
        sizes = [each["sent"] for each in surveys]
        if not (sent := sum(sizes)):
            return no_mail(self._definition)
        # A lane costs a pass over the slots, so each needs its share of messages.
        self._threads = min(self._workers, 1 + sent // max(_THREADED, self._slots // 2))
        if self._picks and (mail := self._in_any_order(outboxes, sent)):
            return mail
        broadcasts = all(each["most"] == 1 for each in surveys) and not self._edges.changes
        if self._definition.combiner is not None:
            pulls = broadcasts and sent >= _PULLED_SHARE * self._edges.count
            return (self._pulled_totals if pulls else self._pushed_totals)(outboxes, sent)
        if broadcasts and sent == self._edges.count:
            # Transposing costs as much as one push, so wait to see that it will be used again.
            if self._could_pull:
                return self._pulled_rows(outboxes)
            self._could_pull = True
        if sent >= _MOST_ROWS:
            return None
        return self._pushed_rows(outboxes, sizes)

    def _in_any_order(self, outboxes: list[Sends], sent: int) -> Mail | None:
        """For a minimum or maximum, where the messages are such that order changes no bit."""
        if sent < _DENSE_SHARE * self._slots / 16:
            return None
        first = outboxes[0].messages[:1]
        if all(_all_are(each.messages, first) for each in outboxes):
            return self._marked(outboxes, first, sent)
        if self._identity is None or sent < _DENSE_SHARE * self._slots:
            return None
        identity = self._identity
        lanes = self._lanes("extremes", self._dtype, self._slots, identity[0])

        def push(lane: int, sends: Sends) -> int:
            return self._over(sends, "push_extremes", totals=lanes[lane], identity=identity)["done"]

        def collect(_: int, part: tuple[int, int]) -> tuple[Array, Array]:
            slots, merged = (np.empty(part[1] - part[0], t) for t in (np.int32, self._dtype))
            given = {"identity": identity, "first": part[0], "stop": part[1], "merged": merged}
            found = self._listed("list_extremes", lanes, totals=lanes, slots=slots, **given)
            return slots[:found], merged[:found]

        done = all(self._share(push, self._split(outboxes)))
        slots, totals = zip(*self._share(collect, _ranges(self._slots, self._threads)), strict=True)
        return self._one_each(np.concat(slots), np.concat(totals), sent) if done else None

    def _marked(self, outboxes: list[Sends], message: Array, sent: int) -> Mail:
        """Everyone sent `message`, so all that is left to find is who gets it."""
        lanes = self._lanes("marks", np.uint32, self._slots // 32 + 1)
        self._share(
            lambda lane, each: self._over(each, "push_marks", marks=lanes[lane]),
            self._split(outboxes),
        )
        slots = np.empty(min(sent, self._slots) + 1, np.int32)
        found = self._listed("list_marks", lanes, marks=lanes, slots=slots)
        return self._one_each(slots[:found], np.full(found, message[0]), sent)

    def _pushed_totals(self, outboxes: list[Sends], sent: int) -> Mail | None:
        """On one thread: to skip the messages for another's slots costs more than it saves."""
        totals = self._buffer("totals", self._dtype, self._slots)
        seen = self._buffer("seen", np.bool_, self._slots)
        slots, done = self._reached(
            outboxes, min(sent, self._slots), "push_totals", totals=totals, seen=seen
        )
        slots.sort()
        seen[slots] = False
        return self._one_each(slots, totals.take(slots), sent) if done else None

    def _reached(
        self, outboxes: list[Sends], most: int, loop: str, **registers: Any
    ) -> tuple[Array, bool]:
        """The slots that a loop lists, and whether it came to its end."""
        slots, found = np.empty(most, np.int32), 0
        for each in outboxes:
            final = self._over(each, loop, slots=slots, found=found, **registers)
            found = final.get("found", found)
            if not final["done"]:
                return slots[:found], False
        return slots[:found], True

    def _pushed_rows(self, outboxes: list[Sends], sizes: list[int]) -> Mail:
        """A counting sort. Each lane has a run of senders, which keeps the messages in order."""
        sent, runs = sum(sizes), self._runs(outboxes, sizes)
        lanes = self._lanes("cursors", np.uint32, self._slots)

        def push(loop: str, **more: Array) -> None:
            self._share(
                lambda _, at: [self._over(s, loop, cursors=lanes[at], **more) for s in runs[at]],
                range(len(runs)),
            )

        push("push_counts")
        among: dict[str, Any] = {"count": self._slots}
        if sent < _DENSE_SHARE * self._slots:
            candidates = distinct(self._reached(outboxes, sent, "push_receivers")[0])
            among = {"count": len(candidates), "candidates": candidates}
        room = min(sent, among["count"]) + 1
        slots, offsets = np.empty(room, np.int32), np.empty(room, np.int64)
        found = self._listed(
            "set_cursors", lanes, cursors=lanes, slots=slots, offsets=offsets, **among
        )
        rows = self._rows.empty(sent, self._dtype)
        push("push_rows", rows=rows)
        lanes[:, among.get("candidates", slice(None))] = 0
        return Mail(slots[:found], offsets[: found + 1], rows, sent)

    def _pulled_totals(self, outboxes: list[Sends], sent: int) -> Mail | None:
        edges, everyone = self._transposed(), sent == self._edges.count
        # Where a row is more than its fields, the rest must be zero too.
        totals = (np.zeros if self._dtype.names else np.empty)(len(edges.receivers), self._dtype)
        reached = np.empty(0 if everyone else len(totals), np.bool_)
        loop = "pull_all" if everyone else "pull_some"
        if not self._pull(outboxes, edges, edges.parts, loop, totals=totals, reached=reached):
            return None
        if everyone:
            return self._one_each(edges.receivers, totals, sent)._replace(by_slot=edges.by_slot)
        return self._one_each(edges.receivers[reached], totals[reached], sent)

    def _pulled_rows(self, outboxes: list[Sends]) -> Mail:
        edges = self._transposed()
        rows = self._rows.empty(len(edges.sources), self._dtype)
        self._pull(outboxes, edges, _ranges(len(rows), len(edges.parts)), "pull_rows", rows=rows)
        return Mail(edges.receivers, edges.offsets, rows, len(rows), edges.by_slot)

    def _pull(
        self,
        outboxes: list[Sends],
        edges: InEdges,
        parts: list[tuple[int, int]],
        loop: str,
        **registers: Any,
    ) -> bool:
        """Post each sender's broadcast at its place, then run the loop over the parts."""
        registers["posted"] = self._buffer("posted", self._dtype, self._slots)
        registers["sending"] = self._buffer("sending", np.bool_, self._slots)
        if loop == "pull_some":
            registers["sending"][:] = False
        given = addresses(registers | {"places": edges.places})
        self._share(lambda _, each: self._over(each, "stage", **given), outboxes)
        given |= addresses({"offsets": edges.offsets, "sources": edges.sources})

        def pull(_: int, part: tuple[int, int]) -> int:
            return self._loops.run(loop, first=part[0], stop=part[1], **given)["done"]

        return all(self._share(pull, parts))

    def _transposed(self) -> InEdges:
        if self._in_edges is None:
            started = time.perf_counter() - self._seconds["compile"]
            # Unchanged edges all leave from loaded slots, and those are in id order.
            degrees = self._edges.degrees[: self._slots]
            places, of_all, sources = transposed(
                self._loops, self._graph, degrees, self._share, self._threads
            )
            reached = of_all[1:] > of_all[:-1]
            receivers = reached.nonzero()[0]
            offsets = np.append(of_all.take(receivers), len(sources))
            receivers, by_slot = receivers.astype(np.int32), None
            if self._all_alive:  # or not all slots can run, and it would be of no use
                by_slot = of_all if self._definition.combiner is None else offsets_of(reached)
            # Many parts, because a receiver costs more than an edge, and hubs are not cut.
            count = min(4 * _PARTS_PER_THREAD * self._threads, 1 + len(sources) // _THREADED)
            parts = even_parts(offsets, count)
            self._in_edges = InEdges(places, receivers, offsets, sources, parts, by_slot)
            self._seconds["load"] += time.perf_counter() - self._seconds["compile"] - started
        if (known := len(self._in_edges.places)) < self._slots:  # Messages have made vertices.
            more = np.arange(known, self._slots, dtype=np.int32)
            self._in_edges = self._in_edges._replace(
                places=np.concat([self._in_edges.places, more])
            )
        return self._in_edges

    def _over(self, sends: Sends, loop: str, **registers: Any) -> dict[str, int]:
        counts = {"calls": len(sends.senders), "entries": len(sends.targets)}
        given = self._graph | sends._asdict() | counts | registers
        return self._loops.run(loop, edges=len(self._edges.targets), **given)

    def _listed(self, loop: str, lanes: Array, **registers: Any) -> int:
        """How many slots a loop finds in the lanes."""
        return self._loops.run(loop, lanes=len(lanes), length=lanes.shape[1], **registers)["found"]

    def _one_each(self, receivers: Array, messages: Array, sent: int) -> Mail:
        return Mail(receivers, self._numbers(len(receivers) + 1), messages, sent)

    def _numbers(self, count: int) -> Array:
        if len(self._counting) < count:
            self._counting = np.arange(max(count, min(2 * count, self._slots + 1)))
        return self._counting[:count]

    def _buffer(self, name: str, dtype: Any, size: int, fill: Any = 0) -> Array:
        if len(self._buffers.get(name, ())) < size:
            self._buffers[name] = np.full(size, fill, dtype) if fill else np.zeros(size, dtype)
        return self._buffers[name][:size]

    def _lanes(self, name: str, dtype: Any, length: int, fill: Any = 0) -> Array:
        return self._buffer(name, dtype, self._threads * length, fill).reshape(-1, length)

    def _split(self, outboxes: list[Sends]) -> list[Sends]:
        """Enough parts for the threads to finish together."""
        if self._threads == 1:
            return outboxes
        cuts = -(-_PARTS_PER_THREAD * self._threads // len(outboxes))
        return [part for each in outboxes for part in _cut(each, cuts)]

    def _runs(self, outboxes: list[Sends], sizes: list[int]) -> list[list[Sends]]:
        """A run of consecutive senders for each thread, with about as many messages each."""
        if self._threads == 1:
            return [outboxes]
        runs: list[list[Sends]] = [[] for _ in range(self._threads)]
        share, before = (sum(sizes) + 1) / self._threads, 0.0
        for each, size in zip(outboxes, sizes, strict=True):
            parts = _cut(each, 1 + int(_PARTS_PER_THREAD * size / share))
            for part in parts:
                runs[int((before + size / len(parts) / 2) / share)].append(part)
                before += size / len(parts)
        return runs

    def _share(self, work: Callable[[int, Any], T], items: Sequence[Any]) -> list[T]:
        """`work(lane, item)` for each item. A thread takes the next item when it is free."""
        results: list[Any] = [None] * len(items)
        waiting = enumerate(items)

        def take(lane: int) -> None:
            for at, item in waiting:
                results[at] = work(lane, item)

        # A loop may be compiled on any of them, and must see the caller's error state of numpy.
        lanes = range(1, min(self._threads, len(items)))
        others = [self._pool.submit(copy_context().run, take, lane) for lane in lanes]
        try:
            take(0)
        except BaseException:
            self._loops.brake.pulled = True
            raise
        finally:  # The arrays must outlive every thread that reads them.
            for other in others:
                if not other.cancel():
                    other.result()
        return results


def _identity(combiner: Any, dtype: np.dtype[Any]) -> Array | None:
    """For a minimum or a maximum: a row with the number that every other one beats."""
    keeps_least = combiner is MIN or combiner is min
    if not (keeps_least or combiner is MAX or combiner is max) or dtype in (np.bool_, np.uint64):
        return None
    limits = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array([limits[keeps_least]], dtype)


def _all_are(numbers: Array, first: Array) -> bool:
    """Bit for bit. A look at a few settles most cases."""
    bits, wanted = (each.view(f"u{each.itemsize}") for each in (numbers, first))
    return all((part == wanted).all() for part in (bits[:: len(bits) // 64 + 1], bits))


def _ranges(count: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise(sorted({count * part // parts for part in range(parts + 1)})))


def _cut(sends: Sends, parts: int) -> list[Sends]:
    return [
        Sends(sends.senders[first:stop], sends.offsets[first : stop + 1], *sends[2:])
        for first, stop in _ranges(len(sends.senders), parts)
    ]
