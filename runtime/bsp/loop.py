"""The one superstep loop: the master, the aggregators and the decision to stop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, Protocol

from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import Globals
from graft.runtime.bsp.folding import plain
from graft.runtime.bsp.master import Master, call_master
from graft.runtime.bsp.partition import Report, Transport
from graft.runtime.bsp.state import Control
from graft.runtime.events import Events, MasterCall, Notes, Observer, Outcome
from graft.runtime.failures import Failure
from graft.runtime.values.digests import digest_of
from graft.runtime.values.layouts import copied

Stopped = Literal[
    "halted", "master", "max_supersteps", "exception", "never_ends", "interrupted", "worker_died"
]


class Monitor(Protocol):
    def __call__(self, report: Report, master: MasterCall | None) -> Stopped | None:
        """Sees the state at each barrier that the run would pass, and may stop it there."""


@dataclass
class Loop:
    """After `run` returns or raises, the fields say how far it came."""

    definition: Definition
    transport: Transport
    control: Control
    observer: Observer | None = None  # None for a run that is not watched
    seed: int = 0
    max_supersteps: int | None = None
    monitors: list[Monitor] = field(default_factory=list)
    counts: Counter[Outcome] = field(default_factory=Counter)
    captures: int = 0
    capped: bool = False
    has_sent: bool = False
    had_edges: bool = False
    failure: tuple[Failure, str] | None = None  # the first, and where it happened in words

    def run(self) -> Stopped:
        master_compute = getattr(self.definition.program, "master_compute", None)
        report = self.transport.start()
        if report.failure:
            self._tell(self._globals(report), None, report)
        while self.failure is None:
            if not report.awake:
                return "halted"
            if self.max_supersteps is not None and self.control.superstep >= self.max_supersteps:
                return "max_supersteps"
            master = self._master(master_compute, report) if master_compute else None
            shared = self._globals(report)
            if master and (master.halted or master.notes.failure):
                self._tell(shared, master, Report(shared.total_vertices, shared.total_edges, 0))
                return "exception" if self.failure else "master"
            report = self.transport.superstep(shared)
            if self.definition.aggregators:
                master = self._aggregate(report, master)
                if report.digest is not None:
                    report.digest ^= digest_of(self.control.aggregated)
            self._tell(shared, master, report)
            self.control.superstep += 1
            for monitor in self.monitors if report.awake and not self.failure else ():
                if stopped := monitor(report, master):
                    return stopped
        return "exception"

    def _globals(self, report: Report) -> Globals:
        control = self.control
        totals = report.total_vertices, report.total_edges
        return Globals(control.superstep, *totals, control.aggregated, self.seed)

    def _master(self, master_compute: Callable[[Master], None], report: Report) -> MasterCall:
        master = Master(self._globals(report), self.control.master_state)
        call = call_master(master_compute, master, watched=self.observer is not None)
        if not call.notes.failure:
            self.control.aggregated = {**self.control.aggregated, **call.written}
            self.control.master_state = master.state
        return call

    def _aggregate(self, report: Report, master: MasterCall | None) -> MasterCall | None:
        """A reducer that raises here belongs to no vertex, so the master's record carries it."""
        shown, folded = self.control.aggregated, {}
        try:
            for name, aggregator in self.definition.aggregators.items():
                start = copied(shown[name] if aggregator.persistent else aggregator.initial)
                blocks = report.aggregates.get(name, ())
                folded[name] = reduce(plain(aggregator.reduce), blocks, start)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            master = master or MasterCall(shown, {}, {}, {}, False, Notes())
            master.notes.failure = Failure.of(error, "aggregator")
        else:
            self.control.aggregated = folded
        return master

    def _tell(self, shared: Globals, master: MasterCall | None, report: Report) -> None:
        calls, counts, capped = report.recording
        if master and master.notes.failure:
            counts = counts + Counter({"exception": 1})
            self.failure = master.notes.failure, f"in superstep {shared.superstep}"
        if report.failure:
            vertex, failure = report.failure
            self.failure = failure, f"for vertex {vertex!r} in superstep {shared.superstep}"
        if counts:
            counts = +counts
            self.counts.update(counts)
        self.captures += int(calls.ran.sum()) if calls else report.held.ran if report.held else 0
        self.capped |= capped
        self.has_sent |= report.sent > 0
        self.had_edges |= report.total_edges > 0
        if self.observer is not None:
            totals = shared.superstep, shared.total_vertices, shared.total_edges
            self.observer(
                Events(
                    *totals,
                    shared.aggregated,
                    master,
                    report.ran,
                    report.sent,
                    counts,
                    capped,
                    calls,
                    report.held,
                    report.digest,
                    report.removed,
                )
            )
