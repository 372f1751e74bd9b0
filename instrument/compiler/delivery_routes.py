"""Picks the cheapest exact way to deliver one superstep's messages, and shares out the work.

A *lane* is one thread's own array over all slots. Lanes are clean between supersteps, so that a
superstep with few messages costs nothing for the slots that it does not reach.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba.core import event

from graft.instrument.compiler import delivery_kernels as kernels
from graft.instrument.compiler import delivery_sinks as sinks
from graft.instrument.compiler.delivery_folds import Folding, folding_of
from graft.runtime.arrays import Array, offsets_of
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.delivery import no_mail
from graft.runtime.bsp.effects import BROADCAST, Effects, Mail
from graft.runtime.bsp.state import State

T = TypeVar("T")

_THREADED = 100_000  # calls and messages that pay for waking another thread
_PARTS_PER_THREAD = 8
_DENSE_SHARE = 1 / 8  # of the slots: more messages than this pay for a pass over all slots
_PULLED_SHARE = 3 / 4  # of the edges: more messages than this pay for a pass over all edges
_NUMBA_AT_WORK = "numba:compiler_lock"  # held to compile, and to read the cache


class Sends(NamedTuple):
    """Some calls' outbox. `offsets` need not start from 0."""

    senders: Array
    offsets: Array
    targets: Array
    messages: Array


class InEdges(NamedTuple):
    """`receivers[i]` has edges from `sources[offsets[i]:offsets[i + 1]]`, in id order."""

    receivers: Array
    offsets: Array
    sources: Array
    parts: list[tuple[int, int]]  # ranges of receivers with about as many edges each
    by_slot: Array  # as in `Mail`, when every edge carries a message


class Router:
    def __init__(self, definition: Definition, workers: int, seconds: dict[str, float]) -> None:
        self._definition = definition
        self._workers = workers
        self._seconds = seconds
        self._folding = folding_of(definition)
        self._pool = ThreadPoolExecutor(max(workers - 1, 1), "graft-delivery")
        self._buffers: dict[str, Array] = {}
        self._counting = np.arange(0)
        self._in_edges: InEdges | None = None
        self._could_pull = False

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail | None:
        """None if Python must do it."""
        if self._folding is None:
            return None
        self._slots, self._edges = state.slots.count, state.edges
        if state.edges.changes:
            self._in_edges = None
        outboxes = [
            Sends(
                state.task.active[piece.first : piece.stop],
                piece.outbox.offsets,
                piece.outbox.targets,
                piece.outbox.messages.view(self._folding.dtype),
            )
            for piece in effects
            if len(piece.outbox.targets)
        ]
        with event.install_timer(_NUMBA_AT_WORK, self._count_as_compiling):
            mail = self._route(outboxes, self._folding)
        dtype = self._definition.layouts.message.dtype
        return mail and mail._replace(messages=mail.messages.view(dtype))

    def close(self) -> None:
        self._pool.shutdown()

    def _count_as_compiling(self, seconds: float) -> None:
        self._seconds["compile"] += seconds

    def _route(self, outboxes: list[Sends], folding: Folding) -> Mail | None:
        work = sum(len(each.senders) + len(each.targets) for each in outboxes)
        self._threads = min(self._workers, 1 + work // _THREADED)
        surveys = self._share(
            lambda _, each: kernels.survey(each[0], each[1], each[2], self._edges.degrees), outboxes
        )
        sizes = [size for size, _ in surveys]
        if not (sent := sum(sizes)):
            return no_mail(self._definition)
        # A lane costs a pass over the slots, so each needs its share of messages.
        self._threads = min(self._workers, 1 + sent // max(_THREADED, self._slots // 2))
        if folding.identity is not None and (mail := self._in_any_order(outboxes, folding, sent)):
            return mail
        broadcasts = all(once for _, once in surveys) and not self._edges.changes
        if broadcasts and folding.fold is not None and sent >= _PULLED_SHARE * self._edges.count:
            return self._pulled_totals(outboxes, folding, sent)
        if folding.fold is not None:
            return self._pushed_totals(outboxes, folding, sent)
        if broadcasts and sent == self._edges.count:
            # Transposing costs as much as one push, so wait to see that it will be used again.
            if self._could_pull:
                return self._pulled_rows(outboxes, folding)
            self._could_pull = True
        return self._pushed_rows(outboxes, sizes)

    def _in_any_order(self, outboxes: list[Sends], folding: Folding, sent: int) -> Mail | None:
        """For a minimum or maximum, where the messages are such that order changes no bit."""
        if sent < _DENSE_SHARE * self._slots / 16:
            return None
        first = outboxes[0].messages[:1]
        bits = np.dtype(f"u{first.itemsize}")
        if all(kernels.all_are(each.messages.view(bits), first.view(bits)[0]) for each in outboxes):
            return self._marked(outboxes, first, sent)
        if sent < _DENSE_SHARE * self._slots:
            return None
        lanes = self._lanes("extremes", folding.dtype, self._slots, folding.identity)

        def push(lane: int, sends: Sends) -> bool:
            entries = sends.messages[sends.offsets[0] : sends.offsets[-1]]
            if not kernels.ordered(entries, folding.identity):
                return True
            return self._push(sinks.Extremes(folding.fold, lanes[lane]), sends)

        def collect(_: int, part: tuple[int, int]) -> tuple[Array, Array]:
            slots, totals = (np.empty(part[1] - part[0], t) for t in (np.int32, folding.dtype))
            found = kernels.list_extremes(
                folding.fold, lanes, folding.identity, *part, slots, totals
            )
            return slots[:found], totals[:found]

        gave_up = any(self._share(push, self._split(outboxes)))
        slots, totals = zip(*self._share(collect, _ranges(self._slots, self._threads)), strict=True)
        return None if gave_up else self._one_each(np.concat(slots), np.concat(totals), sent)

    def _marked(self, outboxes: list[Sends], message: Array, sent: int) -> Mail:
        """Everyone sent `message`, so all that is left to find is who gets it."""
        lanes = self._lanes("marks", np.uint64, self._slots // 64 + 1)
        self._share(
            lambda lane, each: self._push(sinks.Marks(lanes[lane]), each), self._split(outboxes)
        )
        slots = np.empty(min(sent, self._slots) + 1, np.int32)
        found = kernels.list_marks(lanes, slots)
        return self._one_each(slots[:found], np.full(found, message[0]), sent)

    def _pushed_totals(self, outboxes: list[Sends], folding: Folding, sent: int) -> Mail | None:
        """On one thread: to skip the messages for another's slots costs more than it saves."""
        totals = self._buffer("totals", folding.dtype, self._slots)
        seen = self._buffer("seen", np.bool_, self._slots)
        reached, found = np.empty(min(sent, self._slots), np.int32), np.zeros(1, np.int64)
        sink = sinks.Totals(folding.fold, totals, seen, reached, found)
        gave_up = any(self._push(sink, each) for each in outboxes)
        slots = np.sort(reached[: found[0]])
        seen[slots] = False
        return None if gave_up else self._one_each(slots, totals.take(slots), sent)

    def _pushed_rows(self, outboxes: list[Sends], sizes: list[int]) -> Mail:
        """A counting sort. Each lane has a run of senders, which keeps the messages in order."""
        sent = sum(sizes)
        dense = sent >= _DENSE_SHARE * self._slots
        runs = self._runs(outboxes, sizes)
        cursor = np.uint32 if sent < 1 << 32 else np.int64
        lanes = self._lanes(f"counts of {cursor}", cursor, self._slots)

        def push_runs(sink_of: Callable[[Array], Any]) -> None:
            self._share(
                lambda _, at: [self._push(sink_of(lanes[at]), each) for each in runs[at]],
                range(len(runs)),
            )

        push_runs(sinks.Counts)
        candidates = self._numbers(self._slots) if dense else self._receivers(outboxes, sent)
        room = min(sent, len(candidates)) + 1
        receivers, offsets = np.empty(room, np.int32), np.empty(room, np.int64)
        found = kernels.set_cursors(lanes, candidates, receivers, offsets)
        rows = np.empty(sent, outboxes[0].messages.dtype)
        push_runs(lambda cursors: sinks.Rows(cursors, rows))
        lanes[:, slice(None) if dense else candidates] = 0
        return Mail(receivers[:found], offsets[: found + 1], rows, sent)

    def _receivers(self, outboxes: list[Sends], sent: int) -> Array:
        sink = sinks.Receivers(np.empty(sent, np.int32), np.zeros(1, np.int64))
        for each in outboxes:
            self._push(sink, each)
        sink.slots.sort()
        return sink.slots[np.diff(sink.slots, prepend=-1) > 0].astype(np.int64)

    def _pulled_totals(self, outboxes: list[Sends], folding: Folding, sent: int) -> Mail | None:
        edges = self._transposed(folding)
        everyone = sent == self._edges.count
        posted, sending = self._staged(outboxes, folding, everyone)
        totals = np.empty(len(edges.receivers), folding.dtype)
        reached = np.empty(0 if everyone else len(totals), np.bool_)

        def pull(_: int, part: tuple[int, int]) -> bool:
            own = slice(*part)
            given = folding.fold, edges.offsets[own.start :], edges.sources, posted
            if everyone:
                return kernels.pull_all(*given, totals[own])
            return kernels.pull_some(*given, sending, totals[own], reached[own])

        if any(self._share(pull, edges.parts)):
            return None
        if everyone:
            return self._one_each(edges.receivers, totals, sent)._replace(by_slot=edges.by_slot)
        return self._one_each(edges.receivers[reached], totals[reached], sent)

    def _pulled_rows(self, outboxes: list[Sends], folding: Folding) -> Mail:
        edges = self._transposed(folding)
        posted, _ = self._staged(outboxes, folding, everyone=True)
        rows = np.empty(len(edges.sources), folding.dtype)
        self._share(
            lambda _, own: kernels.pull_rows(edges.sources[own], posted, rows[own]),
            [slice(*part) for part in _ranges(len(rows), len(edges.parts))],
        )
        return Mail(edges.receivers, edges.offsets, rows, len(rows), edges.by_slot)

    def _staged(
        self, outboxes: list[Sends], folding: Folding, everyone: bool
    ) -> tuple[Array, Array]:
        posted = self._buffer("posted", folding.dtype, self._slots)
        sending = self._buffer("sending", np.bool_, self._slots)
        if not everyone:
            sending[:] = False
        self._share(
            lambda _, each: kernels.stage(each[0], each[1], each.messages, posted, sending),
            outboxes,
        )
        return posted, sending

    def _transposed(self, folding: Folding) -> InEdges:
        """The in-edges are the mail that results when each slot broadcasts its own number."""
        if self._in_edges is None:
            started = time.perf_counter()
            # Unchanged edges all leave from loaded slots, and those are in id order.
            slots = np.arange(self._slots, dtype=np.int32)
            all_edges = np.full(self._slots, BROADCAST, np.int32)
            sends = Sends(slots, self._numbers(self._slots + 1), all_edges, slots.view(np.uint32))
            compiling: list[float] = []
            with event.install_timer(_NUMBA_AT_WORK, compiling.append):
                receivers, offsets, sources, *_ = self._pushed_rows([sends], [self._edges.count])
            lengths = np.zeros(self._slots, np.int64)
            lengths[receivers] = np.diff(offsets) if folding.fold is None else 1
            # Many parts, because a receiver costs more than an edge, and hubs are not cut.
            shares = np.linspace(0, len(sources), 4 * _PARTS_PER_THREAD * self._threads + 1)
            parts = list(pairwise(np.unique(offsets.searchsorted(shares)).tolist()))
            self._in_edges = InEdges(receivers, offsets, sources, parts, offsets_of(lengths))
            self._seconds["load"] += time.perf_counter() - started - sum(compiling)
        return self._in_edges

    def _push(self, sink: Any, sends: Sends) -> bool:
        edges = self._edges
        targets = edges.targets.view()
        targets.flags.writeable = False  # as the graph's own are, or Numba would compile twice
        return kernels.push(sink, *sends, edges.starts, edges.degrees, targets)

    def _one_each(self, receivers: Array, messages: Array, sent: int) -> Mail:
        return Mail(receivers, self._numbers(len(receivers) + 1), messages, sent)

    def _numbers(self, count: int) -> Array:
        if len(self._counting) < count:
            self._counting = np.arange(count + count // 2)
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

        others = [self._pool.submit(take, n) for n in range(1, min(self._threads, len(items)))]
        take(0)
        for other in others:
            if not other.cancel():
                other.result()
        return results


def _ranges(count: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise(sorted({count * part // parts for part in range(parts + 1)})))


def _cut(sends: Sends, parts: int) -> list[Sends]:
    return [
        Sends(sends.senders[first:stop], sends.offsets[first : stop + 1], *sends[2:])
        for first, stop in _ranges(len(sends.senders), parts)
    ]
