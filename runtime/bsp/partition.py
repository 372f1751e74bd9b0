"""A part of the graph with its executor, as the superstep loop drives it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from graft.runtime.bsp import barrier
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.delivery import no_mail
from graft.runtime.bsp.digesting import digester_for
from graft.runtime.bsp.effects import Contributions, Effects, Globals, Mail, Request, VertexFailed
from graft.runtime.bsp.executor import Executor
from graft.runtime.bsp.folding import block_totals, joined
from graft.runtime.bsp.lost import CallLost
from graft.runtime.bsp.recorder import NOTHING_RECORDED, Recorder, Recording
from graft.runtime.bsp.state import State
from graft.runtime.events import HeldCalls
from graft.runtime.failures import Failure
from graft.runtime.values.arrays import Array
from graft.runtime.watch import WatchPlan


@dataclass
class Report:
    """What the loop learns of a superstep: counts, aggregates and events, never the graph."""

    total_vertices: int
    total_edges: int
    awake: int  # how many vertices will run next
    recording: Recording = NOTHING_RECORDED
    ran: int = 0
    sent: int = 0
    aggregates: Mapping[str, list[Any]] = field(default_factory=dict)  # block totals, in order
    failure: tuple[Any, Failure] | None = None  # the first, with its vertex id
    drew_random: bool = False
    held: HeldCalls | None = None
    digest: int | None = None
    removed: Sequence[Any] | Array = ()  # ids


class Transport(Protocol):
    """Reaches all partitions, carries the messages between them, and merges their reports."""

    def start(self) -> Report: ...

    def superstep(self, shared: Globals) -> Report: ...


class Partition:
    """On one machine there is one partition, and so it is its own transport.

    `loaded` holds the values that came with the graph. It is None for a state that has its values.
    """

    def __init__(
        self,
        definition: Definition,
        state: State,
        executor: Executor,
        plan: WatchPlan | None,
        loaded: Mapping[Any, Any] | None,
    ) -> None:
        self.state = state
        self._definition = definition
        self._executor = executor
        self._loaded = loaded
        # For `perturb`: gives an aggregator's contributions in another order.
        self.reorder: Callable[[Contributions], Contributions] | None = None
        self._digester = digester_for(definition, plan)
        self._recorder = (
            Recorder(plan, definition.layouts, state, executor.suspects) if plan else None
        )

    @property
    def recorder(self) -> Recorder | None:
        return self._recorder

    def start(self) -> Report:
        state = self.state
        report = Report(state.num_vertices, state.edges.count, len(state.task.active))
        if self._loaded is not None:
            try:
                state.values = self._executor.initial_values(state, self._loaded)
            except VertexFailed as failed:
                self._conclude(report, [], barrier.NO_MUTATION, failed)
        return report

    def superstep(self, shared: Globals) -> Report:
        state, definition = self.state, self._definition
        state.edges.compact()
        try:
            effects = self._executor.compute(state, shared)
        except CallLost as lost:
            effects = [lost.alone(state, self._definition.layouts)]
        drew_random, raised, requests = False, 0, list[Request]()
        for piece in effects:
            drew_random |= piece.drew_random
            raised += piece.counts.get("exception", 0)
            requests += piece.requests
        barrier.admit_strangers(state, effects)
        digest = self._digester.begin(state, effects) if self._digester else None
        mutated, aggregates, failed = barrier.NO_MUTATION, {}, None
        try:
            aggregates = self._aggregates(effects)
            mail = self._executor.deliver(state, effects)
        except VertexFailed as error:
            mail, failed = no_mail(definition), error
        mail, requests, failed = self._exchange(effects, mail, requests, failed)
        if self._recorder:
            self._recorder.remember(state, effects, failed)
        barrier.commit(state, effects)
        try:
            mutated = barrier.mutate(definition, state, requests, mail.receivers)
        except VertexFailed as error:
            failed = failed or error
        task = barrier.next_task(state, effects, mail, mutated.born)
        report = Report(state.num_vertices, state.edges.count, len(task.active))
        report.ran, report.sent = len(state.task.active), mail.sent
        report.aggregates, report.drew_random = aggregates, drew_random
        if len(mutated.removed):
            report.removed = state.slots.ids[mutated.removed]
        self._conclude(report, effects, mutated, failed, raised)
        report.digest, state.task = digest() if digest else None, task
        return report

    def _exchange(
        self,
        effects: Sequence[Effects],
        mail: Mail,
        requests: list[Request],
        failed: VertexFailed | None,
    ) -> tuple[Mail, list[Request], VertexFailed | None]:
        """What is addressed to this partition: everything, where it is the only one."""
        return mail, requests, failed

    def _aggregates(self, effects: Sequence[Effects]) -> dict[str, list[Any]]:
        aggregates = {}
        for name, aggregator in self._definition.aggregators.items():
            pieces = [piece for piece in effects if name in piece.contributions]
            if pieces and self.reorder:
                given = [self.reorder(joined([piece.contributions[name] for piece in pieces]))]
                aggregates[name] = block_totals(aggregator.reduce, given, self.state.task.active)
            elif pieces and all(name in piece.totals for piece in pieces):
                aggregates[name] = [total for piece in pieces for total in piece.totals[name]]
            elif pieces:
                given = [piece.contributions[name] for piece in pieces]
                aggregates[name] = block_totals(aggregator.reduce, given, self.state.task.active)
        return aggregates

    def _conclude(
        self,
        report: Report,
        effects: Sequence[Effects],
        mutated: barrier.Mutated,
        failed: VertexFailed | None,
        raised: int = 0,
    ) -> None:
        if self._recorder:
            report.recording = self._recorder.record(self.state, effects, mutated, failed)
        elif raised or failed:
            report.recording = Recording(None, Counter({"exception": raised + bool(failed)}), False)
        for piece in effects:
            if piece.raised:
                call = piece.raised[0]
                failure = piece.notes[call].failure
                assert failure is not None
                failed = VertexFailed(int(self.state.task.active[call]), failure)
                break
        if failed:
            report.failure = self.state.slots.ids.item(failed.slot), failed.failure
