"""Hands what a run records to its sinks: a superstep at a time, or a job's step."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from graft.plugins.sinks import Sinks
from graft.plugins.trace.batching import Batcher
from graft.plugins.trace.journal import Batch
from graft.plugins.trace.schema import TABLES
from graft.plugins.trace.values import form_of
from graft.plugins.trace.writer import Columns, TraceSink
from graft.runtime.events import Events, Site
from graft.runtime.process.garbage import collector_paused
from graft.runtime.values.layouts import Layouts
from graft.runtime.watch import Check

if TYPE_CHECKING:
    from graft.plugins.jobs.captures import JobCapture
    from graft.plugins.live import LiveCaptures


def trace_among(sinks: Sinks) -> TraceSink | None:
    """None only if a plugin's wrapper has taken it out."""
    return next((sink for sink in sinks.working if isinstance(sink, TraceSink)), None)


def graph_form(layouts: Layouts, watched: range) -> dict[str, Any]:
    """Outside the supersteps `watched`, a vertex that has no capture may still have run."""
    return {
        "tables": TABLES,
        "shapes": {name: form_of(layout.shape) for name, layout in layouts._asdict().items()},
        "watched": [watched.start, watched.stop, watched.step],
    }


class SuperstepFeed:
    """The `Observer` of a vertex program's run. A resumed one goes on from a `mark`."""

    # For calls that a cluster's workers hold, which only happens if the trace is the one sink.
    write_held: Callable[[Events], None]

    def __init__(
        self,
        sinks: Sinks,
        layouts: Layouts,
        checks: Sequence[Check],
        mark: Mapping[str, Any] | None = None,
    ) -> None:
        self._sinks, self._layouts, self._checks = sinks, layouts, checks
        rows, sites = (mark["rows"], mark["sites"]) if mark else (0, ())
        self.batcher = Batcher(layouts, checks, rows, map(Site._make, sites))

    @cached_property
    def _live(self) -> LiveCaptures:
        from graft.plugins.live import LiveCaptures  # The trace alone needs no objects.

        return LiveCaptures(self._layouts, self._checks)

    def __call__(self, events: Events) -> None:
        if events.held:
            self.write_held(events)
        elif events.calls and events.calls.notes:
            with collector_paused():
                self._write(events)
        else:
            self._write(events)

    def _write(self, events: Events) -> None:
        columns = Columns(self.batcher.batch(events), self._sinks.run.form)
        self._sinks.write(columns, lambda: self._live.captures_of(events))

    def mark(self, trace: TraceSink) -> dict[str, Any]:
        """JSON data from which a later run goes on, dropping whatever came after."""
        batcher = self.batcher
        return {"parts": trace.store.cut(), "rows": batcher.rows, "sites": list(batcher.sites)}


def feed_steps(sinks: Sinks, captures: Iterable[JobCapture]) -> None:
    for _, group in itertools.groupby(captures, lambda capture: capture.step):
        own = list(group)
        batch = Batch({"calls": [capture.to_row() for capture in own]})
        sinks.write(Columns(batch, sinks.run.form), own.copy)
