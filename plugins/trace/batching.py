"""Turns a superstep's events into the rows and columns that a trace stores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graft.plugins.encoding import encode
from graft.plugins.trace import exceptions
from graft.plugins.trace.columns import call_columns
from graft.plugins.trace.journal import Batch
from graft.plugins.trace.schema import COUNTS
from graft.plugins.trace.values import Tagger
from graft.runtime.events import Calls, Events, MasterCall, Notes, Site
from graft.runtime.failures import Failure, facts_of
from graft.runtime.values.arrays import Array
from graft.runtime.values.layouts import Layouts
from graft.runtime.watch import Check

Rows = dict[str, list[tuple[Any, ...]]]

_NO_FAILURES = (0,) * len(COUNTS)


class Batcher:
    """Captures and sending lines are numbered across supersteps, from `rows` and after `sites`."""

    def __init__(
        self, layouts: Layouts, checks: Sequence[Check], rows: int = 0, sites: Iterable[Site] = ()
    ) -> None:
        self.rows = rows
        self.sites = {site: number for number, site in enumerate(sites)}
        self._layouts = layouts
        self._checks = checks
        self._tagger = Tagger(layout.shape for layout in layouts)
        self._last_sites: tuple[Site, ...] = ()
        self._renumbering: Array | None = None

    def batch(self, events: Events) -> Batch:
        calls = events.calls
        if not calls:
            return Batch(self.totals(events, 0, 0))
        count, superstep = len(calls.vertices), events.superstep
        rows = self.totals(events, int(np.count_nonzero(calls.ran)), count)
        return self.calls(calls, superstep, rows)

    def calls(self, calls: Calls, superstep: int, rows: Rows) -> Batch:
        """The batch of `calls`, with whatever is in `rows` already."""
        for row in sorted(calls.notes):
            owner = self.rows + int(row), superstep, calls.vertices.item(row)
            self._add_notes(rows, calls.notes[row], owner)
        columns, written = call_columns(calls, self._site_numbers(calls, rows), self._layouts)
        header = superstep, self.rows, written
        self.rows += len(calls.vertices)
        return Batch(rows, header, columns)

    def totals(self, events: Events, captures: int, count: int) -> Rows:
        """The rows of the superstep and its master. `captures` of the `count` recorded ran."""
        superstep, counts = events.superstep, events.counts
        aggregators = self._tagger.by_name(events.aggregators)
        summary = (
            superstep,
            int(events.total_vertices),
            int(events.total_edges),
            int(events.active),
            int(events.messages),
            captures,
            count,
            bool(events.capped),
            aggregators,
            *([int(counts.get(outcome, 0)) for outcome in COUNTS] if counts else _NO_FAILURES),
        )
        rows: Rows = {"supersteps": [summary]}
        if events.digest is not None:
            rows["digests"] = [(superstep, events.digest)]
        if events.master:
            _add_master(rows, events.master, superstep, self._tagger)
        return rows

    def number(self, sites: Sequence[Site], rows: Rows) -> list[int]:
        """Their positions in the trace's table, which gains any that are new."""
        for site in sites:
            if site not in self.sites:
                rows.setdefault("sites", []).append((len(self.sites), *site))
                self.sites[site] = len(self.sites)
        return [self.sites[site] for site in sites]

    def _site_numbers(self, calls: Calls, rows: Rows) -> Array:
        if (sites := tuple(calls.sites)) != self._last_sites:
            numbers = self.number(sites, rows)
            unchanged = numbers == list(range(len(sites)))
            self._renumbering = None if unchanged else np.array(numbers, np.int32)
            self._last_sites = sites
        positions = calls.sent.sites
        return positions if self._renumbering is None else self._renumbering[positions]

    def _add_notes(self, rows: Rows, notes: Notes, owner: tuple[int, int, Any]) -> None:
        if notes.failure:
            rows.setdefault("exceptions", []).append((*owner, *_raised(notes.failure)))
        for violation in notes.violations:
            check = self._checks[violation.check]
            what = (
                check.kind,
                check.name,
                int(violation.check),
                self._tagger.by_name(violation.arguments),
            )
            row = (*owner, *what, *(violation.site or (None, None)))
            if violation.fault:
                rows.setdefault("checker_faults", []).append((*row, _raised(violation.fault)))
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
    return tuple(exceptions.stored(facts_of(failure)).values())
