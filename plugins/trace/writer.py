"""Writes the trace of a vertex program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graft.plugins.encoding import encode
from graft.plugins.trace.columns import call_columns
from graft.plugins.trace.journal import Batch
from graft.plugins.trace.manifest import Status
from graft.plugins.trace.reader import Trace
from graft.plugins.trace.schema import COUNTS, TABLES
from graft.plugins.trace.store_writer import StoreWriter
from graft.plugins.trace.values import Tagger, form_of
from graft.runtime.arrays import Array
from graft.runtime.events import Calls, Events, MasterCall, Notes, Site
from graft.runtime.failures import Failure
from graft.runtime.files import PathLike
from graft.runtime.layouts import Layouts
from graft.runtime.watch import ALL_SUPERSTEPS, Check

Rows = dict[str, list[tuple[Any, ...]]]

_NO_FAILURES = (0,) * len(COUNTS)
_BYTES_AN_OBJECT = 32


class TraceWriter:
    """The `Observer` that keeps every superstep. With no folder, it keeps them in memory.

    `watched` is the plan's range of supersteps. Outside it, a vertex that has no capture may
    still have run.
    """

    def __init__(
        self,
        folder: PathLike | None,
        spec: Mapping[str, Any],
        sources: Mapping[str, str],
        layouts: Layouts,
        checks: Sequence[Check],
        watched: range = ALL_SUPERSTEPS,
        mark: Mapping[str, Any] | None = None,
    ) -> None:
        self._store = StoreWriter(
            folder,
            "graph",
            spec,
            sources,
            TABLES,
            mark["parts"] if mark else None,
            shapes={name: form_of(layout.shape) for name, layout in layouts._asdict().items()},
            watched=[watched.start, watched.stop, watched.step],
        )
        self.path = self._store.path
        self._layouts = layouts
        self._tagger = Tagger(layout.shape for layout in layouts)
        self._checks = checks
        self._rows: int = mark["rows"] if mark else 0
        self._site_numbers = {
            Site(*site): n for n, site in enumerate(mark["sites"] if mark else ())
        }
        self._last_sites: tuple[Site, ...] = ()
        self._renumbering: Array | None = None

    def __call__(self, events: Events) -> None:
        calls, superstep, counts = events.calls, events.superstep, events.counts
        count = len(calls.vertices) if calls else 0
        aggregators = self._tagger.by_name(events.aggregators)
        summary = (
            superstep,
            int(events.total_vertices),
            int(events.total_edges),
            int(events.active),
            int(events.messages),
            int(np.count_nonzero(calls.ran)) if calls else 0,
            count,
            bool(events.capped),
            aggregators,
            *([int(counts.get(outcome, 0)) for outcome in COUNTS] if counts else _NO_FAILURES),
        )
        rows: Rows = {"supersteps": [summary]}
        if events.master:
            _add_master(rows, events.master, superstep, self._tagger)
        if not calls:
            self._store.add(Batch(rows))
            return
        for row in sorted(calls.notes):
            owner = self._rows + int(row), superstep, calls.vertices.item(row)
            self._add_notes(rows, calls.notes[row], owner)
        columns, written = call_columns(calls, self._sites(calls, rows), self._layouts)
        size = sum([_BYTES_AN_OBJECT * len(c) if type(c) is list else c.nbytes for c in columns])
        self._store.add(Batch(rows, (superstep, self._rows, written), columns), size)
        self._rows += count

    def mark(self) -> dict[str, Any]:
        """JSON data from which a later writer goes on, dropping whatever came after."""
        return {"parts": self._store.cut(), "rows": self._rows, "sites": list(self._site_numbers)}

    def close(self, status: Status, summary: Mapping[str, Any] | None = None) -> None:
        self._store.close(status, summary)

    def trace(self) -> Trace:
        return Trace(self._store.store())

    def _sites(self, calls: Calls, rows: Rows) -> Array:
        """The sends' sites as positions in the trace's table, which gains any that are new."""
        sites, known = tuple(calls.sites), self._site_numbers
        if sites != self._last_sites:
            for site in sites:
                if site not in known:
                    rows.setdefault("sites", []).append((len(known), *site))
                    known[site] = len(known)
            numbers = [known[site] for site in sites]
            unchanged = numbers == list(range(len(sites)))
            self._renumbering = None if unchanged else np.array(numbers, np.int32)
            self._last_sites = sites
        positions = calls.sent.sites
        return positions if self._renumbering is None else self._renumbering[positions]

    def _add_notes(self, rows: Rows, notes: Notes, owner: tuple[int, int, Any]) -> None:
        if notes.failure:
            rows.setdefault("exceptions", []).append((*owner, *_raised(notes.failure)))
        for breach in notes.breaches:
            check = self._checks[breach.check]
            what = check.kind, check.name, int(breach.check), self._tagger.by_name(breach.arguments)
            row = (*owner, *what, *(breach.site or (None, None)))
            if breach.fault:
                rows.setdefault("checker_faults", []).append((*row, _raised(breach.fault)))
            else:
                rows.setdefault("violations", []).append(row)
        if notes.printed or notes.mutation_runs or notes.answers:
            mutations = [
                [run.action, self._tagger.tag_all(run.arguments), run.site, run.width]
                for run in notes.mutation_runs
            ]
            rows.setdefault("notes", []).append((*owner, notes.printed, mutations, _answers(notes)))


def _add_master(rows: Rows, call: MasterCall, superstep: int, tagger: Tagger) -> None:
    notes = call.notes
    aggregators = tagger.by_name(call.aggregators_before), tagger.by_name(call.written)
    states = tagger.tag(call.state_before), tagger.tag(call.state_after)
    rest = bool(call.halted), notes.printed, _answers(notes)
    rows["masters"] = [(superstep, *aggregators, *states, *rest)]
    if notes.failure:
        rows["exceptions"] = [(-1, superstep, None, *_raised(notes.failure))]


def _answers(notes: Notes) -> list[Any]:
    return [[function, encode(result)] for function, result in notes.answers]


def _raised(failure: Failure) -> tuple[Any, ...]:
    place = failure.file, failure.line, failure.during
    return failure.type, failure.message, failure.traceback, *place
