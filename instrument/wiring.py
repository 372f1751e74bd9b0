"""The one place that joins a program, a graph, an engine and a watch plan into a run."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass

from graft.instrument.loading import instrumented
from graft.runtime.bsp.cycles import CycleFinder, SuperstepUse
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import Executor
from graft.runtime.bsp.loop import Loop, Stopped
from graft.runtime.bsp.partition import Partition, Report
from graft.runtime.bsp.python_engine import PythonExecutor
from graft.runtime.bsp.starting import blank_state
from graft.runtime.bsp.state import State
from graft.runtime.bsp.timeouts import calls_limited
from graft.runtime.errors import GraftError
from graft.runtime.events import MasterCall, Observer
from graft.runtime.graphs.graph import Graph
from graft.runtime.layouts import Layouts
from graft.runtime.program import Computation
from graft.runtime.progress import Progress, silent
from graft.runtime.text import printable
from graft.runtime.watch import WatchPlan

ENGINES = ("auto", "python", "compiled")
# Vertices and edges from which starting the compiled engine pays for itself.
_COMPILED_GRAPH = 100_000
# A kernel has no clock. It hands a call that has looped this often to Python, which has one.
_ROUNDS_A_SECOND = 200_000_000


def to_standard_error(note: str) -> None:
    print(printable(note), file=sys.stderr)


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

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise GraftError(f"There is no engine {self.engine!r}. Choose {', '.join(ENGINES)}.")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise GraftError(f"timeout must be a positive number of seconds, not {self.timeout}.")
        for name, least in (("workers", 1), ("max_supersteps", 0)):
            if (number := getattr(self, name)) is not None and number < least:
                raise GraftError(f"{name} must be at least {least}, not {number}.")


class Execution:
    """Making one compiles the program. `plan` is None for a run of the source as written.

    `restore` turns the blank state into that of some later barrier, to go on from.
    """

    def __init__(
        self,
        program: Computation,
        graph: Graph,
        plan: WatchPlan | None,
        settings: Settings,
        restore: Callable[[State, Layouts], None] | None = None,
    ) -> None:
        self.definition = Definition(program)
        self.state: State = blank_state(self.definition, graph)
        if restore:
            restore(self.state, self.definition.layouts)
        self._plan = plan
        self._settings = settings
        started = time.perf_counter()
        size = graph.num_vertices + graph.num_edges
        self.executor = executor_for(self.definition, plan, self.state, settings, size)
        self.compile_seconds = time.perf_counter() - started
        loaded = None if restore else graph.values or {}
        partition = Partition(self.definition, self.state, self.executor, plan, loaded)
        self.recorder = partition.recorder
        self.loop = Loop(
            self.definition,
            partition,
            self.state.control,
            seed=settings.seed,
            max_supersteps=settings.max_supersteps,
            monitors=[self._show_progress],
        )
        self.cycles: CycleFinder | None = None

    def find_cycles(self, stops: bool) -> CycleFinder:
        """Look for proof that the run never ends. The plan's rewriting tells of random draws."""
        plan = self._plan
        assert plan is not None

        def judge() -> SuperstepUse:
            from graft.instrument.endless.proof import superstep_use

            return superstep_use(self.definition.program, plan.checks)

        self.cycles = CycleFinder(self.state, judge, self._settings.notify, plan.supersteps, stops)
        self.loop.monitors.append(self.cycles)
        return self.cycles

    def run(self, observer: Observer | None = None) -> Stopped:
        """However it ends, also by an exception from the observer, no worker is left."""
        self.loop.observer = observer
        with ExitStack() as stack:
            stack.enter_context(closing(self.executor))
            if self._plan is not None:
                stack.enter_context(instrumented(type(self.definition.program)))
            package = type(self.definition.program).__module__.partition(".")[0]
            stack.enter_context(calls_limited(self._settings.timeout, package))
            return self.loop.run()

    def _show_progress(self, report: Report, master: MasterCall | None) -> None:
        superstep = self.state.control.superstep
        self._settings.progress(f"superstep {superstep}, {report.awake:,} active")


def executor_for(
    definition: Definition,
    plan: WatchPlan | None,
    state: State,
    settings: Settings,
    size: int,
    pooled: bool = True,
) -> Executor:
    """`size` counts vertices and edges. Unless `pooled`, no other process is started."""
    if settings.engine == "compiled" or (settings.engine == "auto" and size >= _COMPILED_GRAPH):
        from graft.instrument.compiler.errors import NotCompilable

        try:
            settings.progress("compiling...")
            from graft.instrument.compiler.executor import CompiledExecutor

            compiled = CompiledExecutor(definition, plan, state, settings.workers, settings.notify)
            if settings.timeout:
                compiled.fuel = min(int(settings.timeout * _ROUNDS_A_SECOND) + 1, sys.maxsize)
            settings.progress("starting...")
            return compiled
        except NotCompilable as obstacle:
            if settings.engine == "compiled":
                raise
            settings.notify(f"Running on the Python engine. {obstacle}")
    setting = nullcontext if plan is None else instrumented
    workers = settings.workers if pooled else 1
    return PythonExecutor(definition, plan, workers, setting, settings.progress, settings.timeout)
