"""Joins a program, a spread graph and a plan into a run. The loop and the master stay here."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from graft.instrument.cluster.shipping import Shipment
from graft.instrument.wiring import BaseExecution, Settings, executor_for, limited
from graft.runtime.arrays import Array
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.edges import EdgeRows
from graft.runtime.bsp.effects import Executor
from graft.runtime.bsp.interpreter import Interpreter
from graft.runtime.bsp.lookout import Lookout
from graft.runtime.bsp.starting import blank_control
from graft.runtime.bsp.state import State
from graft.runtime.cluster.connecting import Cluster
from graft.runtime.cluster.crew import Crew
from graft.runtime.cluster.lookout import ClusterLookout
from graft.runtime.cluster.reading import GraphFiles
from graft.runtime.cluster.remains import Remains
from graft.runtime.cluster.spreading import SpreadGraph
from graft.runtime.cluster.station import Seat
from graft.runtime.cluster.transport import ClusterTransport, Equipment
from graft.runtime.graphs.graph import Graph
from graft.runtime.processes import allow_children
from graft.runtime.program import Computation
from graft.runtime.watch import WatchPlan


@contextmanager
def spread(
    cluster: Cluster, graph: Graph | GraphFiles, settings: Settings
) -> Iterator[SpreadGraph]:
    """While this lasts, the workers hold the graph, for one run."""
    with closing(Crew(cluster, settings.notify)) as crew:
        settings.progress("The workers are reading the graph")
        yield SpreadGraph(crew, graph)


class ClusterExecution(BaseExecution):
    """Making one has the workers compile the program."""

    executor: ClusterTransport

    def __init__(
        self, program: Computation, graph: SpreadGraph, plan: WatchPlan | None, settings: Settings
    ) -> None:
        super().__init__(Definition(program), plan, settings)
        started = time.perf_counter()
        shipment = Shipment((program, plan), type(program), rewrite=plan is not None)
        size, control = graph.num_vertices + graph.num_edges, blank_control(self.definition)
        outfit = _Outfit(shipment, settings.engine, settings.timeout, size)
        self.executor = ClusterTransport(graph, outfit, control)
        self.compile_seconds = time.perf_counter() - started
        for note in self.executor.notes:
            settings.notify(note)
        self.remains = Remains(self.executor)
        self._drive(self.executor, control)

    @property
    def totals(self) -> tuple[int, int]:
        return self.executor.totals

    def values(self) -> Iterator[tuple[Array, Array]]:
        return self.remains.values()

    def edges(self) -> Iterator[EdgeRows]:
        return self.remains.edges()

    def _lookout(self) -> Lookout:
        return ClusterLookout(self.executor)


@dataclass(frozen=True)
class _Outfit:
    """The worker's side. `size` is the whole graph's, so that all ranks choose one engine."""

    shipment: Shipment
    engine: str
    timeout: float | None
    size: int

    def __call__(self, seat: Seat) -> Equipment:
        seat.bring(self.shipment.installed)
        allow_children()
        program, plan = self.shipment.open()
        definition, opener = Definition(program), self._interpreting
        notes: list[str] = []
        settings = Settings(seat.threads, self.engine, notify=notes.append, timeout=self.timeout)

        def executor(state: State) -> Executor:
            with self.shipment.readable():
                return executor_for(definition, plan, state, settings, self.size, opener, False)

        return Equipment(definition, plan, executor, partial(limited, program, self.timeout), notes)

    def _interpreting(self) -> AbstractContextManager[Interpreter]:
        """In a child of the worker. What was shipped is already rewritten."""
        program, plan = self.shipment.open_for_good()
        return nullcontext(Interpreter(Definition(program), plan))
