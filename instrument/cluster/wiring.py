"""Joins a program, a spread graph and a plan into a run. The loop and the master stay here."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from graft.instrument.cluster.shipping import Shipment
from graft.instrument.loading import instrumented
from graft.instrument.wiring import Settings, executor_for
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import Executor
from graft.runtime.bsp.loop import Loop, Stopped
from graft.runtime.bsp.partition import Report
from graft.runtime.bsp.state import Control, State
from graft.runtime.cluster.connecting import Cluster
from graft.runtime.cluster.crew import Crew
from graft.runtime.cluster.reading import GraphFiles
from graft.runtime.cluster.spreading import SpreadGraph
from graft.runtime.cluster.station import Seat
from graft.runtime.cluster.transport import ClusterTransport, Equipment
from graft.runtime.errors import GraftError
from graft.runtime.events import MasterCall, Observer
from graft.runtime.graphs.graph import Graph
from graft.runtime.layouts import copied
from graft.runtime.program import Computation
from graft.runtime.watch import WatchPlan


@contextmanager
def spread(
    cluster: Cluster, graph: Graph | GraphFiles, settings: Settings
) -> Iterator[SpreadGraph]:
    """While this lasts, the workers hold the graph, for one run."""
    if settings.timeout is not None:
        raise GraftError(
            "A vertex program's calls cannot be timed on a cluster. Leave out --timeout; "
            "Ctrl-C ends a run that hangs."
        )
    with closing(Crew(cluster, settings.notify)) as crew:
        settings.progress("The workers are reading the graph")
        yield SpreadGraph(crew, graph)


class ClusterExecution:
    """In the place of an `Execution`. Its `state` has the counts and the master's part only."""

    cycles = None  # A proof that the run never ends needs the whole state in one place.

    def __init__(
        self, program: Computation, graph: SpreadGraph, plan: WatchPlan | None, settings: Settings
    ) -> None:
        self.definition = Definition(program)
        self._plan, self._settings = plan, settings
        initial = {name: copied(each.initial) for name, each in self.definition.aggregators.items()}
        control = Control(aggregated=initial)
        started = time.perf_counter()
        shipment = Shipment((program, plan), type(program), rewrite=plan is not None)
        outfit = _Outfit(shipment, settings.engine, graph.num_vertices + graph.num_edges)
        self.executor = self.transport = ClusterTransport(graph, outfit, control)
        self.compile_seconds = time.perf_counter() - started
        for note in self.transport.notes:
            settings.notify(note)
        self.state = _Totals(self.transport, control)
        self.loop = Loop(
            self.definition,
            self.transport,
            control,
            seed=settings.seed,
            max_supersteps=settings.max_supersteps,
            monitors=[self._show_progress],
        )

    def run(self, observer: Observer | None = None) -> Stopped:
        self.loop.observer = observer
        program = type(self.definition.program)
        with nullcontext() if self._plan is None else instrumented(program):
            return self.loop.run()

    def _show_progress(self, report: Report, master: MasterCall | None) -> None:
        superstep = self.state.control.superstep
        self._settings.progress(f"superstep {superstep}, {report.awake:,} active")


@dataclass
class _Totals:
    transport: ClusterTransport
    control: Control

    @property
    def num_vertices(self) -> int:
        return self.transport.totals[0]

    @property
    def edges(self) -> Any:
        return SimpleNamespace(count=self.transport.totals[1])


@dataclass(frozen=True)
class _Outfit:
    """The worker's side. `size` is the whole graph's, so that all ranks choose one engine."""

    shipment: Shipment
    engine: str
    size: int

    def __call__(self, seat: Seat) -> Equipment:
        seat.bring(self.shipment.installed)
        program, plan = self.shipment.open()
        definition = Definition(program)
        notes: list[str] = []
        settings = replace(Settings(seat.threads, self.engine), notify=notes.append)

        def executor(state: State) -> Executor:
            with self.shipment.readable():
                return executor_for(definition, plan, state, settings, self.size, pooled=False)

        return Equipment(definition, plan, executor, notes)
