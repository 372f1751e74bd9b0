"""The one place that joins a program, a graph, an engine and a watch plan into a run.

Replay, minimizing and perturbing all come through here, so what they run is what `graft run` ran.
It knows no plugin and writes no file: an observer is handed each superstep.
"""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from graft.instrument.compiler.api import NotCompilable, compiled_delivery, compiled_executor
from graft.instrument.loading.programs import instrumented
from graft.plugins.checkers import Finite
from graft.runtime.bsp.cycles import CycleDetector, SuperstepUse
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.edges import EdgeRows
from graft.runtime.bsp.executor import EngineFacts, Executor
from graft.runtime.bsp.fingerprints import Fingerprints, StateFingerprints
from graft.runtime.bsp.interpreter import Interpreter, Opener
from graft.runtime.bsp.loop import Loop, Stopped
from graft.runtime.bsp.partition import Partition, Report, Transport
from graft.runtime.bsp.python_engine import PythonExecutor
from graft.runtime.bsp.starting import blank_state
from graft.runtime.bsp.state import Control, State
from graft.runtime.errors import GraftError
from graft.runtime.events import MasterCall, Observer
from graft.runtime.graphs.building import blocks
from graft.runtime.graphs.graph import Graph
from graft.runtime.parameters import made_with
from graft.runtime.process.garbage import collector_relaxed
from graft.runtime.process.timeouts import calls_limited
from graft.runtime.program import Computation
from graft.runtime.progress import Progress, silent, to_standard_error
from graft.runtime.values.arrays import Array
from graft.runtime.values.layouts import Layouts
from graft.runtime.watch import WatchPlan

Restore = Callable[[State, Layouts], None]

ENGINES = ("auto", "python", "compiled")
# Vertices and edges from which starting the compiled engine pays for itself.
_COMPILED_GRAPH = 100_000
# And from which the Python engine gains by having only its messages moved by compiled loops.
_COMPILED_DELIVERY = 2_000_000


@dataclass(frozen=True)
class Settings:
    """How to run. Of these, only `seed` and `max_supersteps` can change a result."""

    workers: int | None = None
    engine: str = "auto"
    max_supersteps: int | None = None
    seed: int = 0
    progress: Progress = silent
    notify: Callable[[str], None] = to_standard_error
    timeout: float | None = None  # in seconds, for one call of the user's code
    isolates: bool = False  # compute() runs in workers, where a crash is captured like an exception
    compiles_delivery: bool = True  # on the Python engine

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise GraftError(f"There is no engine {self.engine!r}. Choose {', '.join(ENGINES)}.")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise GraftError(f"timeout must be a positive number of seconds, not {self.timeout}.")
        for name, least in (("workers", 1), ("max_supersteps", 0)):
            if (number := getattr(self, name)) is not None and number < least:
                raise GraftError(f"{name} must be at least {least}, not {number}.")


class BaseExecution(ABC):
    """A run that is ready to start. `plan` is None for a run of the source as written.

    The loop and the master are in this process. A subclass says where the vertices are.
    """

    executor: EngineFacts

    def __init__(self, definition: Definition, plan: WatchPlan | None, settings: Settings) -> None:
        self.definition, self._plan, self._settings = definition, plan, settings
        self.compile_seconds = 0.0
        self.cycles: CycleDetector | None = None

    @property
    @abstractmethod
    def totals(self) -> tuple[int, int]:
        """The vertices and the edges that there are now."""

    @abstractmethod
    def values(self) -> Iterator[tuple[Array, Array]]:
        """Runs of ids with the column of their values, in id order."""

    def values_by_id(self) -> dict[Any, Any]:
        layout, values = self.definition.layouts.value, dict[Any, Any]()
        for ids, column in self.values():
            values.update(zip(ids.tolist(), layout.unpack(column), strict=True))
        return values

    @abstractmethod
    def edges(self) -> Iterator[EdgeRows]: ...

    @abstractmethod
    def _fingerprints(self) -> Fingerprints: ...

    def _drive(self, transport: Transport, control: Control) -> None:
        seed, limit = self._settings.seed, self._settings.max_supersteps
        self.loop = Loop(self.definition, transport, control, seed=seed, max_supersteps=limit)
        self.loop.monitors.append(self._show_progress)

    def find_cycles(self, stops: bool) -> CycleDetector:
        """Look for proof that the run never ends. The plan's rewriting tells of random draws."""
        plan, notify = self._plan, self._settings.notify
        assert plan is not None

        def judge() -> SuperstepUse:
            from graft.instrument.analysis.endless import superstep_use

            return superstep_use(self.definition.program, plan.checks)

        control = self.loop.control
        self.cycles = CycleDetector(
            self._fingerprints(), control, judge, notify, plan.supersteps, stops
        )
        self.loop.monitors.append(self.cycles)
        return self.cycles

    def run(self, observer: Observer | None = None) -> Stopped:
        self.loop.observer = observer
        program = self.definition.program
        limit = limited(program, self._settings.timeout)
        with _as_planned(program, self._plan), limit, collector_relaxed():
            return self.loop.run()

    def watched_supersteps(self) -> int:
        """How many of those that ran were chosen for capturing and checking."""
        chosen, ran = self._plan.supersteps if self._plan else range(0), self.loop.control.superstep
        return len(range(chosen.start, min(chosen.stop, ran), chosen.step))

    def unchecked(self) -> list[str]:
        """The constraints that were never asked."""
        checks = self._plan.checks if self._plan else ()
        if not self.watched_supersteps():
            return [check.name for check in checks]
        idle = ["message", "delivery"] * (not self.loop.has_sent) + ["edge"] * (
            not self.loop.had_edges
        )
        # --check-finite is one check to the user, and its half on values has run.
        names = [check.name for check in checks if check.kind in idle]
        return [name for name in names if name != Finite.message_constraint]

    def _show_progress(self, report: Report, master: MasterCall | None) -> None:
        superstep = self.loop.control.superstep
        self._settings.progress(f"superstep {superstep}, {report.awake:,} active")


class Execution(BaseExecution):
    """On this machine. Making one compiles the program.

    `restore` turns the blank state into that of some later barrier, to go on from.
    """

    executor: Executor

    def __init__(
        self,
        program: Computation,
        graph: Graph,
        plan: WatchPlan | None,
        settings: Settings,
        restore: Restore | None = None,
    ) -> None:
        super().__init__(Definition(program), plan, settings)
        self.state: State = blank_state(self.definition, graph)
        if restore:
            restore(self.state, self.definition.layouts)
        started = time.perf_counter()
        size = graph.num_vertices + graph.num_edges
        opener = partial(interpreting, program, plan)
        self.executor = executor_for(self.definition, plan, self.state, settings, size, opener)
        self.compile_seconds = time.perf_counter() - started
        loaded = None if restore else graph.values or {}
        self.partition = Partition(self.definition, self.state, self.executor, plan, loaded)
        self.recorder = self.partition.recorder
        self._drive(self.partition, self.state.control)

    @property
    def totals(self) -> tuple[int, int]:
        return self.state.num_vertices, self.state.edges.count

    def values(self) -> Iterator[tuple[Array, Array]]:
        state, slots = self.state, self.state.living()
        for block in blocks(len(slots)):
            yield state.slots.ids[slots[block]], state.values[slots[block]]

    def edges(self) -> Iterator[EdgeRows]:
        yield self.state.edges.rows(self.state.living(), self.state.slots.ids)

    def run(self, observer: Observer | None = None) -> Stopped:
        """However it ends, also by an exception from the observer, no worker is left."""
        with closing(self.executor):
            return super().run(observer)

    def _fingerprints(self) -> Fingerprints:
        return StateFingerprints(self.state)


def graph_reference(program: Computation, settings: Settings) -> Callable[[Any, Graph], Any]:
    """The `RunOther` of a vertex program. It can go to a worker."""
    quiet = replace(settings, progress=silent, notify=silent, isolates=False)
    return partial(_final_values, dict(vars(program)), quiet)


def _final_values(parameters: dict[str, Any], settings: Settings, other: Any, graph: Graph) -> Any:
    program = made_with(other, parameters) if isinstance(other, type) else other
    execution = Execution(program, graph, WatchPlan(max_captures=0), settings)
    execution.find_cycles(stops=settings.max_supersteps is None)
    if execution.run() == "never_ends":
        raise RuntimeError("its run never ends")
    if execution.loop.failure:
        failure, where = execution.loop.failure
        raise failure.exception(where)
    return execution.values_by_id()


def _as_planned(program: Computation, plan: WatchPlan | None) -> AbstractContextManager[None]:
    return nullcontext() if plan is None else instrumented(type(program))


def limited(program: Computation, timeout: float | None) -> AbstractContextManager[None]:
    return calls_limited(timeout, type(program).__module__.partition(".")[0])


@contextmanager
def interpreting(program: Computation, plan: WatchPlan | None) -> Iterator[Interpreter]:
    """In a worker process of the Python engine."""
    with _as_planned(program, plan):
        yield Interpreter(Definition(program), plan)


def executor_for(
    definition: Definition,
    plan: WatchPlan | None,
    state: State,
    settings: Settings,
    size: int,
    opener: Opener,
    pooled: bool = True,
) -> Executor:
    """`size` counts vertices and edges. Unless `pooled`, only a timeout starts another process."""
    if settings.engine == "compiled" or (settings.engine == "auto" and size >= _COMPILED_GRAPH):
        try:
            settings.progress("compiling...")
            compiled = compiled_executor(
                definition, plan, state, settings.workers, settings.notify, settings.timeout
            )
            settings.progress("starting...")
            return compiled
        except NotCompilable as obstacle:
            if settings.engine == "compiled":
                raise
            settings.notify(f"Running on the Python engine. {obstacle}")
    courier = None
    if size >= _COMPILED_DELIVERY and settings.compiles_delivery:
        courier = compiled_delivery(definition, settings.workers, settings.notify)
    workers, progress = settings.workers if pooled else 1, settings.progress
    given = definition, plan, opener, workers, progress, settings.timeout, courier
    return PythonExecutor(*given, settings.notify, settings.isolates)
