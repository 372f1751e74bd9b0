"""The superstep loop's way to the shards. It hides a lost worker from the loop.

The client keeps what it told the shards since their last checkpoint. After a loss they go back to
that checkpoint and are told the same again, and their reports are dropped. So the master and the
trace see every superstep once.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.digesting import MODULUS
from graft.runtime.bsp.effects import Globals
from graft.runtime.bsp.executor import Executor
from graft.runtime.bsp.fingerprints import fingerprint_digests
from graft.runtime.bsp.partition import Report
from graft.runtime.bsp.recorder import Recording
from graft.runtime.bsp.state import Control, State
from graft.runtime.cluster.checkpoints import Checkpoints, Folder, saved_by
from graft.runtime.cluster.folding import is_associative, totals_of
from graft.runtime.cluster.ranges import Ranges
from graft.runtime.cluster.recording import joined_calls
from graft.runtime.cluster.routing import Directory
from graft.runtime.cluster.shard import Shard, blank_share
from graft.runtime.cluster.shard_server import ShardHost
from graft.runtime.cluster.spreading import SpreadGraph
from graft.runtime.events import Calls, HeldCalls, Site
from graft.runtime.process.workers import by_name_if_possible
from graft.runtime.state.hidden import HiddenState
from graft.runtime.values.layouts import copied
from graft.runtime.watch import WatchPlan

T = TypeVar("T")


class Equipment(NamedTuple):
    """What a worker makes of the program that it was sent."""

    definition: Definition
    plan: WatchPlan | None
    executor: Callable[[Definition, State], Executor]
    limited: Callable[[], AbstractContextManager[None]]  # times the user's code while it lasts
    notes: list[str]  # for the user, which the executor adds to
    hidden: HiddenState | None  # as it was at the start of a watched run


# Fills a rank's blank state from a checkpoint in the trace, and gives the recorder's progress and
# the count of calls handed back.
Resume = Callable[[ShardHost, State], tuple[Any, int]]


class _Told(NamedTuple):
    shared: Globals
    first_calls: list[int]  # how many vertices run on the ranks before each


class _Answer(NamedTuple):
    report: Report
    created_by_message: int
    handed_back: int
    set_up_seconds: dict[str, float]
    rows: int
    ran: int
    sites: Sequence[Site]
    fingerprint: tuple[int, int]
    notes: list[str]  # for the user


class ClusterTransport:
    """`equip` runs in each host. A rank keeps recorded calls that are larger than `most_bytes`."""

    def __init__(
        self,
        graph: SpreadGraph,
        definition: Definition,
        equip: Callable[[ShardHost], Equipment],
        control: Control,
        resume: Resume | None = None,
    ) -> None:
        self._aggregators, self._resume = definition.aggregators, resume
        self._first_calls: list[int] = []
        self.worker_group = graph.worker_group
        self.most_bytes = float("inf")
        self.handed_back = 0
        self.fingerprints: list[tuple[int, int]] = []  # of each rank, after the last superstep
        self.set_up_seconds: dict[str, float] = {}
        self.totals = graph.num_vertices, graph.num_edges
        self._graph, self._equip, self._control = graph, equip, control
        self._checkpoints = Checkpoints(self.worker_group)
        self.worker_group.held.callback(self._checkpoints.close)
        self._started = False
        self._told: list[tuple[_Told, tuple[int, ...]]] = []  # with what came of each
        (self.engine, self.notes), *_ = self.worker_group.surviving(self._begin, graph.load)

    def start(self) -> Report:
        answers = self.call(_start)
        self._started = True
        return self._merged(answers)

    def superstep(self, shared: Globals) -> Report:
        if self._told and self._checkpoints.is_due:
            self._surviving(lambda: self._checkpoints.take(shared.superstep))
            if self._checkpoints.superstep == shared.superstep:
                self._told.clear()
        answers = self.call(_superstep, _Told(shared, self._first_calls), self.most_bytes)
        self._told.append((_Told(copied(shared), self._first_calls), _outcome(answers)))
        return self._merged(answers)

    def go_back_no_further(self, resume: Resume) -> None:
        """The state as it is now has been saved in the trace."""
        self._resume = resume
        self._told.clear()
        self._checkpoints.forget()

    def call(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        return self._surviving(lambda: self.worker_group.call(function, *arguments))

    def call_one(self, rank: int, function: Callable[..., T], *arguments: Any) -> T:
        return self._surviving(lambda: self.worker_group.call_each(function, {rank: arguments}))[0]

    def kept(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._surviving(lambda: self.worker_group.kept(function, *arguments))

    def _surviving(self, action: Callable[[], T]) -> T:
        return self.worker_group.surviving(action, self._restore)

    def _begin(self) -> list[tuple[str, list[str]]]:
        saved = self._checkpoints.folder, self._checkpoints.superstep, self._resume
        return self.worker_group.call(_begin, self._equip, self._graph.ranges, *saved)

    def _restore(self) -> None:
        from_start = self._checkpoints.superstep is None
        if from_start:
            self._graph.load()
        self._begin()
        if from_start and self._started:
            self.worker_group.call(_start)
        astray = False
        for told, outcome in self._told:
            astray |= _outcome(self.worker_group.call(_superstep, told, 0)) != outcome
        if astray:
            self.worker_group.notify(
                "The supersteps that were run again came out differently, so the program reads "
                "outside state. The trace shows their first run, and the results follow the second."
            )

    def _merged(self, answers: Sequence[_Answer]) -> Report:
        for note in dict.fromkeys(note for each in answers for note in each.notes):
            self.worker_group.notify(note)
        reports = [answer.report for answer in answers]
        self._control.created_by_message = sum(each.created_by_message for each in answers)
        self.handed_back = sum(each.handed_back for each in answers)
        self.fingerprints = [each.fingerprint for each in answers]
        for answer in answers:
            for name, seconds in answer.set_up_seconds.items():
                self.set_up_seconds[name] = max(seconds, self.set_up_seconds.get(name, 0))
        aggregates = {
            name: totals_of(aggregator.reduce, shares)
            for name, aggregator in self._aggregators.items()
            if (shares := [part for each in reports for part in each.aggregates.get(name, ())])
        }
        self._first_calls = list(accumulate((each.awake for each in reports), initial=0))
        self.totals = (
            sum(each.total_vertices for each in reports),
            sum(each.total_edges for each in reports),
        )
        calls, held = _calls(answers)
        digests = [each.digest for each in reports if each.digest is not None]
        recording = Recording(
            calls,
            sum((each.recording.counts for each in reports), Counter()),
            any(each.recording.capped for each in reports),
        )
        return Report(
            *self.totals,
            sum(each.awake for each in reports),
            recording,
            sum(each.ran for each in reports),
            sum(each.sent for each in reports),
            aggregates,
            next((each.failure for each in reports if each.failure), None),
            any(each.drew_random for each in reports),
            held,
            sum(digests) % MODULUS if digests else None,
        )


def _calls(answers: Sequence[_Answer]) -> tuple[Calls | None, HeldCalls | None]:
    sent = [each.report.recording.calls for each in answers if each.rows]
    if all(sent):
        return joined_calls(list(filter(None, sent))) if sent else None, None
    sites = list(dict.fromkeys(site for each in answers for site in each.sites))
    rows, ran = [each.rows for each in answers], sum(each.ran for each in answers)
    return None, HeldCalls(rows, ran, sites)


def _outcome(answers: Sequence[_Answer]) -> tuple[int, ...]:
    return tuple(n for each in answers for n in (each.report.awake, each.report.sent, each.rows))


def _begin(
    host: ShardHost,
    equip: Callable[[ShardHost], Equipment],
    ranges: Ranges,
    folder: Folder,
    superstep: int | None,
    resume: Resume | None,
) -> tuple[str, list[str]]:
    definition, plan, make_executor, limited, notes, _ = host.equipment = equip(host)
    loaded, progress, handed_back = None, None, 0
    if superstep is not None:
        state, progress, handed_back = saved_by(host.rank, folder, superstep)
    else:
        state = blank_share(definition, host.contents, ranges, host.rank)
        if resume:
            progress, handed_back = resume(host, state)
        else:
            loaded = host.contents.values or {}
    host.contents = None
    senders = copy.copy(definition)
    if host.size > 1 and not is_associative(definition.combiner):
        senders.combiner = None  # The receiver's rank folds all of them, in the senders' order.
    executor = host.held.enter_context(closing(make_executor(senders, state)))
    if handed_back:
        executor.handed_back = handed_back
    directory = Directory(ranges, host.rank, state)
    shard = Shard(definition, state, executor, plan, loaded, directory, host.exchange, limited)
    if shard.recorder and progress:
        shard.recorder.go_on(state, progress)
    host.contents = shard
    return executor.engine, _taken(notes)


def _taken(notes: list[str]) -> list[str]:
    taken, notes[:] = notes[:], []
    return taken


def _start(host: ShardHost) -> _Answer:
    return _answer(host, host.contents.start(), float("inf"))


def _superstep(host: ShardHost, told: _Told, most_bytes: float) -> _Answer:
    host.contents.first_call = told.first_calls[host.rank]
    return _answer(host, host.contents.superstep(told.shared), most_bytes)


def _answer(host: ShardHost, report: Report, most_bytes: float) -> _Answer:
    shard: Shard = host.contents
    report.removed = ()
    calls = shard.last_calls = report.recording.calls
    if calls and _is_larger(calls, most_bytes):
        report.recording = report.recording._replace(calls=None)
    rows, ran, sites = (
        (len(calls.vertices), int(calls.ran.sum()), calls.sites) if calls else (0, 0, ())
    )
    counts = shard.state.control.created_by_message, shard.executor.handed_back
    fingerprint = fingerprint_digests(shard.state, by_name_if_possible) if shard.plan else (0, 0)
    seconds, notes = dict(shard.executor.set_up_seconds), _taken(host.equipment.notes)
    return _Answer(report, *counts, seconds, rows, ran, sites, fingerprint, notes)


def _is_larger(calls: Calls, most_bytes: float) -> bool:
    if most_bytes == float("inf"):
        return False
    columns = [calls.vertices, calls.before, calls.after, *calls.incoming, *calls.sent]
    columns += [*calls.edges, *(column for lists in calls.aggregated.values() for column in lists)]
    if sum(column.nbytes for column in columns) > most_bytes:
        return True
    # The size of objects, and of what a call printed, shows only in their pickle.
    has_objects = calls.notes or any(column.dtype == object for column in columns)
    return bool(has_objects) and len(by_name_if_possible(calls)) > most_bytes
