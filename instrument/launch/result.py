"""What a run of a vertex program gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from graft.instrument.launch.cycles import cycle_json
from graft.instrument.launch.execution import BaseExecution
from graft.plugins.reporting.answers import answers_json
from graft.plugins.reporting.summary import summary
from graft.runtime.bsp.loop import Stopped
from graft.runtime.bsp.slots import MISSING, Slots
from graft.runtime.files.guard import Reads, guard
from graft.runtime.files.redaction import hidden
from graft.runtime.files.writing import PathLike
from graft.runtime.graphs.graph import Graph, id_array
from graft.runtime.graphs.ids import weight_array
from graft.runtime.graphs.results import values_frame, write_values, write_values_in_runs
from graft.runtime.values.arrays import object_array
from graft.runtime.values.shapes import Nothing, Number
from graft.runtime.watch import CHECK_ARGUMENTS

if TYPE_CHECKING:
    from graft.plugins.answers.check import Report
    from graft.plugins.captures import Capture, Raised, Violation
    from graft.plugins.trace.reader import Trace


class Result:
    """`stopped` says why the run ended; `print(result)` says it in words."""

    given_graph: Callable[[], Graph]  # as the run began with it

    def __init__(self, execution: BaseExecution, reads: Reads) -> None:
        self._execution = execution
        self._control = execution.loop.control
        self._folder: PathLike | None = None
        self._open_trace: Callable[[], Trace] | None = None
        self.stopped: Stopped = "interrupted"
        self.seconds = {"load": 0.0, "compile": execution.compile_seconds, "compute": 0.0}
        self.notes: Sequence[str] = ()  # on how the graph's files were read
        self.faults: Sequence[str] = ()  # of sinks
        self.reads = reads
        self.plugins: Sequence[str] = ()
        self.reports: Sequence[Report] | None = ()  # None if the answers could not be checked

    def attach(self, folder: PathLike | None, open_trace: Callable[[], Trace]) -> None:
        self._folder, self._open_trace = folder, open_trace

    @cached_property
    def values(self) -> dict[Any, Any]:
        """Each vertex's value, in id order."""
        return self._execution.values_by_id()

    @property
    def has_finished(self) -> bool:
        """Whether its values are its answers: it ended, or ran the supersteps that were asked."""
        return self.stopped in ("halted", "master", "max_supersteps")

    @property
    def wrong(self) -> dict[Any, str]:
        """The first vertices whose answers are wrong, each with a sentence that says how."""
        return {each: text for report in self.reports or () for each, text in report.told.items()}

    @property
    def supersteps(self) -> int:
        """How many supersteps ran their vertices."""
        return self._control.superstep

    @property
    def aggregators(self) -> dict[str, Any]:
        return dict(self._control.aggregated)

    @property
    def engine(self) -> str:
        return self._execution.executor.engine

    @cached_property
    def trace(self) -> Trace | None:
        """None for a run without `debug`."""
        return self._open_trace() if self._open_trace else None

    @property
    def captures(self) -> Sequence[Capture]:
        return self.trace.captures if self.trace else []

    @property
    def violations(self) -> Sequence[Violation]:
        return self.trace.violations if self.trace else []

    @property
    def exceptions(self) -> Sequence[Raised]:
        return self.trace.exceptions if self.trace else []

    @cached_property
    def graph(self) -> Graph:
        """The graph as the run left it, with its values. Edges into no vertex are left out."""
        layout, ids = self._execution.definition.layouts.edge, id_array(list(self.values))
        sources, targets, column = map(np.concatenate, zip(*self._execution.edges(), strict=True))
        sources, targets = map(Slots(ids).find_array, (sources, targets))
        kept = targets != MISSING
        column, weights = column[kept], None
        if not isinstance(layout.shape, Nothing):
            weights = weight_array(column if layout.native else object_array(layout.unpack(column)))
        return Graph.from_arrays(ids, sources[kept], targets[kept], weights, values=self.values)

    def to_pandas(self) -> Any:
        """A row for each vertex, with a record's fields as columns."""
        return values_frame(list(self.values), list(self.values.values()))

    def write_values(self, path: PathLike) -> None:
        """As TSV, CSV, JSON Lines or Parquet, by the extension."""
        guard(replace(self.reads, trace=self._folder), path)
        layout = self._execution.definition.layouts.value
        if isinstance(layout.shape, Number) and self._execution.totals[0]:
            runs = self._execution.values()
            write_values_in_runs(path, ((ids.tolist(), layout.unpack(each)) for ids, each in runs))
        else:
            write_values(path, list(self.values), list(self.values.values()))

    def to_json(self) -> dict[str, Any]:
        """What `graft run --json` prints. The counts include what the cap left out."""
        loop, (vertices, edges) = self._execution.loop, self._execution.totals
        return {
            "engine": self.engine,
            "stopped": self.stopped,
            "failure_kind": loop.failure[0].kind if loop.failure else None,
            "supersteps": self.supersteps,
            "num_vertices": int(vertices),
            "num_edges": int(edges),
            "num_captures": loop.captures,
            "num_violations": sum(loop.counts[kind] for kind in CHECK_ARGUMENTS),
            "num_exceptions": loop.counts["exception"],
            "failure_counts": dict(sorted(loop.counts.items())),
            **answers_json(self.reports, loop.counts["checker_fault"]),
            "num_created_by_message": self._control.created_by_message,
            "num_handed_back": self._execution.executor.handed_back,
            "capped": loop.capped,
            "watched_supersteps": self._execution.watched_supersteps(),
            "unchecked": self._execution.unchecked(),
            "plugins": list(self.plugins),
            "notes": list(self.notes),
            "cycle": cycle_json(self._execution.cycles),
            "trace": self._folder and str(self._folder),
            "seconds": dict(self.seconds),
        }

    def raise_exception(self) -> None:
        """Raise the program's first exception, if it had one."""
        if self._execution.loop.failure:
            failure, where = self._execution.loop.failure
            error = failure.exception(where)
            if isinstance(error, SystemExit):  # which would end the caller without a word
                raise RuntimeError(f"The program called sys.exit({failure.message}).") from error
            raise error

    def __repr__(self) -> str:
        name = type(self._execution.definition.program).__name__
        opened = (lambda: self.trace) if self._open_trace else None
        return hidden(summary(name, self.to_json(), opened, self._execution.loop.failure))
