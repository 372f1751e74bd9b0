"""A vertex program's part of a launch. It is given where the vertices lie, and any checkpoints."""

from __future__ import annotations

import functools
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from graft.instrument.analysis.state_warnings import state_warnings
from graft.instrument.compiler.api import FoundWrong
from graft.instrument.launch.execution import (
    BaseExecution,
    Execution,
    Settings,
    graph_reference,
)
from graft.instrument.launch.launch import RunOther, launch
from graft.instrument.launch.result import Result
from graft.instrument.launch.spec import at_hand, graph_spec, keep_graph, program_spec, with_answers
from graft.instrument.launch.surroundings import surroundings_of
from graft.instrument.loading.programs import Origin, sources_of
from graft.plugins.config import DebugConfig
from graft.plugins.constraints import Constraint
from graft.plugins.hooks import Run
from graft.plugins.planning import watch_plan
from graft.plugins.sinks import Sinks
from graft.runtime.errors import GraftError, WorkerDied
from graft.runtime.events import Observer
from graft.runtime.files.guard import Reads
from graft.runtime.files.places import is_url
from graft.runtime.files.writing import PathLike
from graft.runtime.graphs.graph import Graph
from graft.runtime.program import Computation
from graft.runtime.state.hidden import StateWarning
from graft.runtime.watch import WatchPlan

if TYPE_CHECKING:  # These import pyarrow, which a run without a trace does not need.
    from graft.instrument.launch.checkpoint_files import Checkpoint
    from graft.instrument.launch.checkpoints import Checkpoints
    from graft.plugins.answers.check import AnswerCheck
    from graft.plugins.feeding import SuperstepFeed
    from graft.plugins.trace.reader import Trace
    from graft.plugins.trace.writer import TraceSink


class Placement(Protocol):
    """Where the vertices lie: `OneMachine`, or a cluster."""

    graph: Graph  # as this process knows it
    is_whole: bool  # Otherwise `graph` has only its source, and the ids that the user named.
    is_shared: bool  # among workers, whatever state the program keeps
    notes: Sequence[str]  # on how its files were read
    bounds: Sequence[Any] | None  # the ids at which a cluster's ranks begin, from the second on

    def whole_graph(self) -> Graph:
        """For a reference, which runs in this process."""

    def plan(
        self,
        program: Computation,
        config: DebugConfig,
        constraints: Sequence[Constraint],
        seed: int,
    ) -> WatchPlan: ...

    def execution(
        self,
        program: Computation,
        plan: WatchPlan | None,
        settings: Settings,
        start: Checkpoint | None,
    ) -> BaseExecution: ...

    def share_writing(self, trace: TraceSink, feed: SuperstepFeed) -> None:
        """Called if the trace is the only sink."""

    def save_ranks(self, trace: Path, superstep: int) -> None:
        """Have a cluster's ranks write their parts of a checkpoint."""


class OneMachine:
    is_whole, is_shared = True, False
    bounds: Sequence[Any] | None = None

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.notes: Sequence[str] = graph.notes

    def whole_graph(self) -> Graph:
        return self.graph

    def plan(
        self,
        program: Computation,
        config: DebugConfig,
        constraints: Sequence[Constraint],
        seed: int,
    ) -> WatchPlan:
        return replace(watch_plan(config, constraints, self.graph, seed), digests=True)

    def execution(
        self,
        program: Computation,
        plan: WatchPlan | None,
        settings: Settings,
        start: Checkpoint | None,
    ) -> BaseExecution:
        home = sys.modules.get(type(program).__module__)
        restore = functools.partial(start.restore, home=home) if start else None
        return Execution(program, self.graph, plan, settings, restore)

    def share_writing(self, trace: TraceSink, feed: SuperstepFeed) -> None:
        """Nobody else has captures."""

    def save_ranks(self, trace: Path, superstep: int) -> None:
        """There are none."""


@dataclass
class GraphRun:
    """`result` is there once the run is prepared, and says how far it came however it ends."""

    program: Computation
    placement: Placement
    settings: Settings
    origin: Origin | None = None
    checkpoints: Checkpoints | None = None
    load_seconds: float = 0.0
    output: PathLike | None = None  # The caller writes the values, if the run finishes.
    plugins: Sequence[str] = ()
    faults: Sequence[str] = ()
    check: AnswerCheck | None = None
    result: Result | None = None

    @property
    def timeout(self) -> float | None:
        return self.settings.timeout

    def run_other(self) -> RunOther:
        return graph_reference(self.program, self.settings)

    def launch(
        self,
        config: DebugConfig | None,
        plugins: Sequence[object],
        trace_folder: Callable[[], PathLike | None],
    ) -> None:
        """If compiled code turns out wrong, Python makes the whole run again."""
        trace_folder = functools.cache(trace_folder)
        try:
            launch(self, config, plugins, trace_folder)
        except FoundWrong as found:
            has_changed = self._execution.definition.hidden_state().may_change()
            if has_changed or self.checkpoints or not self.placement.is_whole:
                raise
            self.settings.notify(f"{found.args[0]} Python makes the whole run again.")
            self.settings = replace(self.settings, engine="python", compiles_delivery=False)
            launch(self, config, plugins, trace_folder)

    @contextmanager
    def prepared(
        self, config: DebugConfig | None, constraints: Sequence[Constraint]
    ) -> Iterator[Reads]:
        program, placement, settings = self.program, self.placement, self.settings
        self._plan, self._spec, start = None, graph_spec(placement.graph), None
        self._checking = 0.0  # seconds
        if config is not None:
            plan = placement.plan(program, config, constraints, settings.seed)
            self._plan = replace(plan, keeps_states=True)
            self._spec |= program_spec(program, self.origin, constraints)
            self._spec |= {"seed": settings.seed, "max_supersteps": settings.max_supersteps}
            self._spec |= {"timeout": settings.timeout, "notes": list(placement.notes)}
            self._spec = with_answers(self._spec, self.check)
        if config is not None or placement.is_shared:
            for warning in state_warnings(type(program)):
                warnings.warn_explicit(warning.message, StateWarning, warning.file, warning.line)
        if self.checkpoints and self._plan:
            where = placement.graph, placement.bounds
            start = self.checkpoints.start(program, *where, self._plan, self._spec)
        self._execution = placement.execution(program, self._plan, settings, start)
        if self._plan is not None:
            self._execution.find_cycles(stops=settings.max_supersteps is None)
        self.result = result = Result(self._execution, Reads.of_run(self._spec))
        result.notes, result.plugins = placement.notes, self.plugins
        result.given_graph, result.reports = placement.whole_graph, None if self.check else []
        yield result.reads

    def described(self, folder: PathLike | None) -> Run:
        from graft.plugins.feeding import graph_form

        assert self._plan is not None
        definition = self._execution.definition
        form = graph_form(definition.layouts, self._plan.supersteps)
        run = Run("graph", self._spec, sources_of(type(self.program)), form, folder)
        run.spec["surroundings"] = surroundings_of(hidden := definition.hidden_state())
        if self.checkpoints:
            self.checkpoints.describe(run, hidden)
        return run

    def execute(self, sinks: Sinks | None) -> None:
        result = self.result
        assert result is not None
        result.faults = self.faults
        result.stopped = self._execution.run(self._observer(sinks) if sinks else None)
        if self.check and result.has_finished:
            self.settings.progress("checking the answers...")
            started = time.perf_counter()
            data = self.placement.graph if self.check.is_fixed else result.given_graph()
            result.reports = self.check.on(data).reports(result.values)
            self._checking = time.perf_counter() - started

    def summary(self, seconds: float, error: BaseException | None) -> dict[str, Any]:
        result, execution = self.result, self._execution
        assert result is not None
        if isinstance(error, WorkerDied):
            result.stopped = "worker_died"
        # What an executor puts off until it is needed still counts as compiling or loading.
        put_off = execution.executor.set_up_seconds
        result.seconds = {
            "load": self.load_seconds + put_off.get("load", 0),
            "compile": execution.compile_seconds + put_off.get("compile", 0),
            "compute": seconds - sum(put_off.values()) - self._checking,
        }
        result.seconds |= {"check": self._checking} if self._checking else {}
        return result.to_json()

    def _observer(self, sinks: Sinks) -> Observer:
        from graft.plugins.feeding import SuperstepFeed, trace_among

        assert self._plan is not None
        mark = self.checkpoints.mark if self.checkpoints else None
        feed = SuperstepFeed(sinks, self._execution.definition.layouts, self._plan.checks, mark)
        if trace := trace_among(sinks):
            self._attach(trace, sinks.run.folder)
            if len(sinks.working) == 1:
                self.placement.share_writing(trace, feed)
            if self.checkpoints:
                self.checkpoints.follow(
                    self._execution, self.placement.save_ranks, sinks, trace, feed
                )
        elif self.checkpoints:
            raise GraftError("Checkpoints are kept in the trace, and a plugin has taken that out.")
        return feed

    def _attach(self, sink: TraceSink, folder: PathLike | None) -> None:
        graph, path, cls = self.placement.graph, sink.store.path, type(self.program)
        held = graph if self.placement.is_whole else None
        if path is not None and graph.source is None:
            keep_graph(graph, path)

        def opened() -> Trace:
            from graft.plugins.trace.reader import Trace

            trace = Trace(sink.store.store()).live(sys.modules.get(cls.__module__))
            at_hand[trace.store] = cls, held
            return trace

        assert self.result is not None
        self.result.attach(folder if is_url(folder) else path, opened)
