"""One rank's partition. Other ranks' vertices are slots that are not alive, so the ordinary
delivery combines what is sent to them, and the result is what travels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.bsp.barrier import Mutated
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.delivery import no_mail
from graft.runtime.bsp.digesting import digester_for
from graft.runtime.bsp.effects import Effects, Globals, Mail, Request, Task, VertexFailed
from graft.runtime.bsp.executor import Executor
from graft.runtime.bsp.fingerprints import StateFingerprints
from graft.runtime.bsp.partition import Partition, Report
from graft.runtime.bsp.starting import blank_state
from graft.runtime.bsp.state import State
from graft.runtime.cluster.folding import folded, is_associative
from graft.runtime.cluster.mirror import Exchange
from graft.runtime.cluster.ranges import Ranges
from graft.runtime.cluster.recording import Claim, RankRecorder
from graft.runtime.cluster.routing import Bundle, Directory, Router
from graft.runtime.events import Calls
from graft.runtime.failures import Failure
from graft.runtime.graphs.graph import Graph, id_key
from graft.runtime.process.garbage import collector_relaxed
from graft.runtime.values.arrays import Array
from graft.runtime.watch import WatchPlan


class _Parcel(NamedTuple):
    """All that one rank has for another in a superstep."""

    bundle: Bundle
    requests: list[Request]
    neighbors: Array | None
    claim: Claim
    failure: tuple[Any, Failure] | None  # of a combiner or a reducer, with its vertex id


def blank_share(definition: Definition, share: Graph, ranges: Ranges, rank: int) -> State:
    state = blank_state(definition, share)
    first, stop = ranges.cuts(share.ids)[rank : rank + 2]
    state.alive[:first] = state.alive[stop:] = False
    state.num_vertices = stop - first
    active = np.arange(first, stop, dtype=np.int32)
    state.task = Task(active, np.zeros(len(active) + 1, np.int64), state.task.messages)
    return state


class Shard(Partition):
    """`last_calls` are those recorded in the last superstep. `limited` times the user's code."""

    def __init__(
        self,
        definition: Definition,
        state: State,
        executor: Executor,
        plan: WatchPlan | None,
        loaded: Mapping[Any, Any] | None,
        directory: Directory,
        exchange: Exchange,
        limited: Callable[[], AbstractContextManager[None]],
    ) -> None:
        super().__init__(definition, state, executor, None, loaded)
        self.definition, self.executor, self.plan = definition, executor, plan
        self._digester = digester_for(definition, plan)
        self.first_call = 0  # among those of all ranks, in the superstep to come
        self.last_calls: Calls | None = None
        self.fingerprints = StateFingerprints(state)
        self._recorder: RankRecorder | None = None
        if plan is not None:
            self._recorder = RankRecorder(
                plan, definition.layouts, state, directory, exchange, executor.suspects
            )
        self._directory, self._trade, self._limited = directory, exchange, limited
        self._router = Router(definition, state, directory)

    @cached_property
    def survivors(self) -> Array:
        """The slots of its vertices in id order, once the run has ended."""
        return self.state.living()

    def start(self) -> Report:
        state = self.state
        report = Report(state.num_vertices, state.edges.count, len(state.task.active))
        if self._loaded is None:
            return report
        failed = None
        try:
            with self._limited():
                values = self._executor.initial_values(state, self._loaded)
        except VertexFailed as error:
            failed = error
        self._loaded = None
        failures = self._trade([self._named(failed)] * self._directory.size)
        if any(failures):
            self._conclude(report, [], Mutated(), self._first(failures))
        elif len(values) == len(state.values):
            state.values = values
        else:
            state.values[state.task.active] = values
        return report

    def superstep(self, shared: Globals) -> Report:
        self.state.control.superstep = shared.superstep
        with self._limited(), collector_relaxed():
            return super().superstep(shared)

    def _aggregates(self, effects: Sequence[Effects]) -> dict[str, list[Any]]:
        """Each aggregator's `Folded`, alone in its list."""
        shares, active = {}, self.state.task.active
        for name, aggregator in self._definition.aggregators.items():
            if pieces := [piece for piece in effects if name in piece.contributions]:
                shares[name] = [folded(aggregator.reduce, name, pieces, active, self.first_call)]
        return shares

    def _exchange(
        self,
        effects: Sequence[Effects],
        mail: Mail,
        requests: list[Request],
        failed: VertexFailed | None,
    ) -> tuple[Mail, list[Request], VertexFailed | None]:
        directory = self._directory
        by_owner: list[list[Request]] = [[] for _ in range(directory.size)]
        for request in requests:
            by_owner[directory.ranges.owner(request.source)].append(request)
        neighbors: Sequence[Array | None] = [None] * directory.size
        claim = Claim(0, 0)
        if self._recorder:
            neighbors = self._recorder.neighbors_by_rank(self.state)
            claim = self._recorder.claim(self.state, effects, neighbors)
        outgoing = zip(self._router.split(mail), by_owner, neighbors, strict=True)
        parcels: list[_Parcel] = self._trade(
            [_Parcel(*own, claim, self._named(failed)) for own in outgoing]
        )
        if self._recorder:
            self._recorder.select([parcel.neighbors for parcel in parcels])
            self._recorder.settle([parcel.claim for parcel in parcels])
        received = [request for parcel in parcels for request in parcel.requests]
        if any(failures := [parcel.failure for parcel in parcels]):
            return no_mail(self._definition), received, self._first(failures)
        try:
            merged = self._router.merge([parcel.bundle for parcel in parcels])
        except VertexFailed as error:
            failed = error
        failures = [self._named(failed)]
        combiner = self._definition.combiner
        if combiner is not None and not is_associative(combiner):  # It has only now been called.
            failures = self._trade(failures * directory.size)
        if any(failures):
            return no_mail(self._definition), received, self._first(failures)
        return merged._replace(sent=mail.sent), received, None

    def _named(self, failed: VertexFailed | None) -> tuple[Any, Failure] | None:
        return None if failed is None else (self.state.slots.ids.item(failed.slot), failed.failure)

    def _first(self, failures: Sequence[tuple[Any, Failure] | None]) -> VertexFailed | None:
        """The failure that one machine would have met, if its vertex is this rank's."""
        vertex, failure = min(filter(None, failures), key=lambda each: id_key(each[0]))
        if self._directory.ranges.owner(vertex) != self._directory.rank:
            return None
        return VertexFailed(int(self.state.slots_for([vertex])[0]), failure)
