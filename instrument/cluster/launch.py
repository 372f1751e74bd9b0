"""A `Launch` on a cluster, and its `Result`, which fetches values only when they are asked for."""

from __future__ import annotations

import copy
import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from graft.instrument.cluster.wiring import ClusterExecution, spread
from graft.instrument.launch import Folder, Launch
from graft.instrument.loading import Origin
from graft.instrument.result import Result
from graft.instrument.wiring import Execution, Settings
from graft.plugins.config import DebugConfig
from graft.plugins.constraints import Constraint
from graft.plugins.planning import random_positions, watch_plan
from graft.plugins.sinks import Sinks
from graft.plugins.trace.cluster_writer import ClusterTraceWriter
from graft.plugins.trace.writer import TraceWriter
from graft.runtime.arrays import object_array
from graft.runtime.bsp.slots import MISSING, Slots
from graft.runtime.cluster.connecting import connected
from graft.runtime.cluster.reading import GraphFiles
from graft.runtime.cluster.remains import Remains
from graft.runtime.cluster.spreading import SpreadGraph
from graft.runtime.events import Observer
from graft.runtime.files import atomic_write
from graft.runtime.graphs.graph import Graph, id_array
from graft.runtime.graphs.ids import plain_id, weight_array
from graft.runtime.graphs.inputs import COMPRESSORS, suffix_of
from graft.runtime.output import write_values
from graft.runtime.program import Computation
from graft.runtime.shapes import Nothing, Number
from graft.runtime.watch import WatchPlan


def run_on_cluster(
    target: Any,
    program: Computation,
    graph: Graph | Folder,
    config: DebugConfig | None,
    settings: Settings,
    plugins: Sequence[object],
    trace: Folder | None,
) -> Result:
    given = graph if isinstance(graph, Graph) else GraphFiles.of(graph)
    with ExitStack() as connection:
        cluster = connection.enter_context(connected(target, settings.workers))
        started = time.perf_counter()
        with spread(cluster, given, settings) as parts:
            load_seconds = time.perf_counter() - started
            for note in parts.notes:
                settings.notify(note)
            launch = ClusterLaunch(program, parts, config, settings, plugins)
            launch.result.seconds["load"] = load_seconds
            launch.run(trace)
            if launch.result.remains.detach():
                weakref.finalize(launch.result.remains, connection.pop_all().close)
    return launch.result


class ClusterLaunch(Launch):
    result: ClusterResult

    def __init__(
        self,
        program: Computation,
        graph: SpreadGraph,
        config: DebugConfig | None,
        settings: Settings,
        plugins: Sequence[object] = (),
        origin: Origin | None = None,
    ) -> None:
        self._spread = graph
        self._holds_graph = isinstance(graph.given, Graph)
        chosen = list(map(plain_id, config.vertices)) if config else []
        known = graph.given if isinstance(graph.given, Graph) else graph.excerpt(chosen)
        super().__init__(program, known, config, settings, plugins, origin)

    def _watch_plan(self, config: DebugConfig, constraints: Sequence[Constraint]) -> WatchPlan:
        seed, chosen_only = self._settings.seed, copy.copy(config)
        chosen_only.random_vertices = 0
        drawn = self._spread.ids_at(random_positions(config, self._spread.num_vertices, seed))
        return replace(watch_plan(chosen_only, constraints, self._graph, seed), random=tuple(drawn))

    def _wire(self, program: Computation) -> None:
        execution = ClusterExecution(program, self._spread, self._plan, self._settings)
        self._transport, self._execution = execution.transport, cast(Execution, execution)
        self.result = ClusterResult(execution)

    def _writer_class(self) -> type[TraceWriter]:
        return ClusterTraceWriter

    def _observer(self, plan: WatchPlan, writer: Observer, sinks: Sinks) -> Observer:
        if isinstance(writer, ClusterTraceWriter) and not sinks.working:  # Sinks run here.
            writer.enlist(self._transport)
        return super()._observer(plan, writer, sinks)


class ClusterResult(Result):
    def __init__(self, execution: ClusterExecution) -> None:
        super().__init__(cast(Execution, execution))
        self.remains = Remains(execution.transport)
        self._layouts = execution.definition.layouts

    @cached_property
    def values(self) -> dict[Any, Any]:
        values: dict[Any, Any] = {}
        for ids, column in self.remains.values():
            values.update(zip(ids.tolist(), self._layouts.value.unpack(column), strict=True))
        return values

    @cached_property
    def graph(self) -> Graph:
        layout, ids = self._layouts.edge, id_array(list(self.values))
        sources, targets, column = map(np.concatenate, zip(*self.remains.edges(), strict=True))
        sources, targets = map(Slots(ids).find_array, (sources, targets))
        kept = targets != MISSING
        column, weights = column[kept], None
        if not isinstance(layout.shape, Nothing):
            weights = weight_array(column if layout.native else object_array(layout.unpack(column)))
        return Graph.from_arrays(ids, sources[kept], targets[kept], weights, values=self.values)

    def write_values(self, path: Folder) -> None:
        """Numbers go to a text file a run at a time. Other columns' form depends on all rows."""
        layout, suffix = self._layouts.value, suffix_of(Path(path))
        has_header = suffix == ".csv"
        is_joinable = suffix != ".parquet" and not (
            has_header and Path(path).suffix.lower() in COMPRESSORS
        )
        if not (isinstance(layout.shape, Number) and is_joinable and self._state.num_vertices):
            super().write_values(path)
            return
        with (
            atomic_write(path) as temporary,
            open(temporary, "wb") as whole,
            tempfile.TemporaryDirectory(prefix="graft-") as scratch,
        ):
            piece = Path(scratch, Path(path).name)
            for ids, column in self.remains.values():
                write_values(piece, ids.tolist(), layout.unpack(column))
                with open(piece, "rb") as lines:
                    if has_header and whole.tell():
                        lines.readline()
                    shutil.copyfileobj(lines, whole)
