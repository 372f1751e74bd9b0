"""Copies the chosen calls out of a superstep's columns, whichever engine filled them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.bsp.effects import BROADCAST, Contributions, Effects
from graft.runtime.bsp.failure_log import FailureLog
from graft.runtime.bsp.folding import joined
from graft.runtime.bsp.state import State
from graft.runtime.bsp.touched import Past
from graft.runtime.events import Calls, EdgeLists, Lists, Notes, Sent, Site, ViolationEvent
from graft.runtime.graphs.graph import id_array
from graft.runtime.values.arrays import (
    Array,
    concatenated,
    grown,
    mapped_zeros,
    offsets_of,
    take_spans,
)
from graft.runtime.values.layouts import Layouts, unseal

_MOST_VIOLATIONS = 10_000  # of one check at one line, in one capture
# Effects, some of their calls, and the rows that those calls get.
_Segment = tuple[Effects, Array, Array]


class Resting(NamedTuple):
    """Vertices that do not run in a superstep, as they were when it began."""

    slots: Array
    alive: Array
    starts: Array
    degrees: Array

    @classmethod
    def of(cls, state: State, slots: Array) -> Resting:
        return cls(slots, state.alive[slots], state.edges.starts[slots], state.edges.degrees[slots])


class Transcriber:
    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self._generation = -1
        self._given = np.zeros(0, np.int64)  # by slot, a stamp of the edge list last given

    def calls(
        self,
        state: State,
        effects: Sequence[Effects],
        past: Past,
        resting: Resting,
        slots: Array,
        calls: Array,
        reasons: Array,
        at_barrier: FailureLog,
    ) -> Calls:
        """A row for each of `slots`. Its entry in `calls` is -1 if it did not run."""
        ran = calls >= 0
        rows, calls = np.flatnonzero(ran), calls[ran]
        then = past.calls.searchsorted(calls)
        before, after = state.values[slots], state.values[slots]
        starts, degrees = state.edges.starts[slots], state.edges.degrees[slots]
        before[rows] = past.values[then]
        starts[rows], degrees[rows] = past.starts[then], past.degrees[then]
        if len(resting.slots):
            _, own, theirs = np.intersect1d(slots, resting.slots, return_indices=True)
            starts[own], degrees[own] = resting.starts[theirs], resting.degrees[theirs]
        halted = np.ones(len(slots), np.bool_)
        segments = list(_segments(effects, calls, rows))
        for piece, own, their_rows in segments:
            after[their_rows] = piece.values[own - piece.first]
            halted[their_rows] = piece.halted[own - piece.first]
        firsts = state.task.offsets[calls]
        received = state.task.offsets[calls + 1] - firsts
        (incoming,) = take_spans(firsts, received, state.task.messages)
        vertices = state.slots.ids[slots]
        sent, sites = self._sent(state, segments, vertices)
        return Calls(
            vertices,
            reasons,
            ran,
            before,
            after,
            halted,
            Lists(_spread(received, rows, len(slots)), incoming),
            sent,
            sites,
            _aggregated(segments, len(slots)),
            self._new_edges(state, slots, starts, degrees),
            _notes(effects, calls, rows, slots, at_barrier),
        )

    def all_calls(self, state: State, piece: Effects, past: Past, reasons: Array) -> Calls:
        """As `calls`, where there is nothing to pick: `piece` has every call, and none failed."""
        (active, offsets, messages), outbox = state.task, piece.outbox
        assert outbox.sites is not None
        vertices, first = state.slots.ids.take(active), offsets.item(0)
        ends = _ends(state, outbox.targets, vertices, outbox.offsets)
        sites = outbox.sites.astype(np.int32)
        return Calls(
            vertices,
            reasons,
            np.ones(len(active), np.bool_),
            past.values,
            piece.values.copy(),
            piece.halted.copy(),
            Lists(offsets - first, messages[first : offsets.item(-1)].copy()),
            Sent(outbox.offsets.copy(), *ends, outbox.messages.copy(), sites),
            list(piece.sites) if len(sites) else [],
            _aggregated([(piece, past.calls, past.calls)], len(active))
            if piece.contributions
            else {},
            self._new_edges(state, active, past.starts, past.degrees),
            dict(piece.notes),
        )

    def _sent(
        self, state: State, segments: Sequence[_Segment], vertices: Array
    ) -> tuple[Sent, list[Site]]:
        lengths = np.zeros(len(vertices), np.int64)
        numbers: dict[Site, int] = {}
        no_entries = np.zeros(0, np.int32)
        parts = [[no_entries, self._layouts.message.pack([]), no_entries]]
        strangers: list[Any] = []  # Only attempted effects still have any.
        for piece, calls, rows in segments:
            outbox, own = piece.outbox, calls - piece.first
            firsts = outbox.offsets[own]
            lengths[rows] = sends = outbox.offsets[own + 1] - firsts
            if not np.count_nonzero(sends):
                continue
            assert outbox.sites is not None
            named, sent, sites = take_spans(firsts, sends, *outbox[1:3], outbox.sites)
            if piece.strangers:
                named = np.where(named < BROADCAST, named - len(strangers), named)
                strangers += piece.strangers
            renumbered = [numbers.setdefault(site, len(numbers)) for site in piece.sites]
            if renumbered != list(range(len(renumbered))):
                sites = np.array(renumbered, np.int32)[sites]
            parts.append([named, sent, sites])
        addresses, messages, sites = map(concatenated, zip(*parts, strict=True))
        offsets = offsets_of(lengths)
        broadcast, ids = _ends(state, addresses, vertices, offsets)
        if strangers:
            pairs = zip(addresses.tolist(), ids.tolist(), strict=True)
            ids = id_array([strangers[-2 - at] if at < BROADCAST else id_ for at, id_ in pairs])
        return Sent(offsets, broadcast, ids, messages, sites), list(numbers)

    def _new_edges(self, state: State, slots: Array, starts: Array, degrees: Array) -> EdgeLists:
        edges = state.edges
        if self._generation != edges.generation:
            self._generation = edges.generation
            self._given = mapped_zeros(state.slots.count, np.int64, sparse=True)
        self._given = grown(self._given, state.slots.count)
        given, ids = self._given.take(slots), state.slots.ids
        if edges.changes or np.count_nonzero(given) < len(slots):
            stamps = np.where(degrees > 0, starts + 2, 1)
            new = (given != stamps).nonzero()[0]
            self._given[slots[new]] = stamps[new]
        else:
            new = slots[:0]
        if not len(new):
            none = ids[:0].copy()
            return EdgeLists(none, np.zeros(1, np.int64), none, edges.values[:0].copy())
        targets, values = take_spans(starts[new], degrees[new], edges.targets, edges.values)
        return EdgeLists(
            ids[slots[new]],
            offsets_of(degrees[new]),
            targets.astype(np.int64) if state.slots.dense else ids[targets],
            values,
        )


def _ends(state: State, addresses: Array, senders: Array, offsets: Array) -> tuple[Array, Array]:
    """Which sends are broadcasts, and each one's target. That of a broadcast is its sender."""
    broadcast, slots = addresses == BROADCAST, state.slots
    broadcasts = np.count_nonzero(broadcast)
    own = senders.repeat(offsets[1:] - offsets[:-1]) if broadcasts else senders[:0]
    if broadcasts == len(addresses):
        return broadcast, own
    ids = addresses.astype(np.int64) if slots.dense else slots.ids.take(addresses, mode="clip")
    if broadcasts:
        np.copyto(ids, own, where=broadcast)
    return broadcast, ids


def _segments(effects: Sequence[Effects], calls: Array, rows: Array) -> Iterator[_Segment]:
    """In order. A call that raised is shown by what it attempted."""
    bounds = calls.searchsorted([end for p in effects for end in (p.first, p.stop)]).tolist()
    for piece, start, stop in zip(effects, bounds[::2], bounds[1::2], strict=True):
        if start < stop:
            yield piece.attempted or piece, calls[start:stop], rows[start:stop]


def _spread(lengths: Array, rows: Array, count: int) -> Array:
    """Offsets for `count` rows, of which all but `rows` are empty."""
    if len(rows) == count:
        return offsets_of(lengths)
    all_lengths = np.zeros(count, np.int64)
    all_lengths[rows] = lengths
    return offsets_of(all_lengths)


def _aggregated(segments: Sequence[_Segment], count: int) -> dict[str, Lists]:
    by_name: defaultdict[str, list[Contributions]] = defaultdict(list)
    for piece, calls, rows in segments:
        for name, given in piece.contributions.items():
            wanted = calls.astype(given.calls.dtype)  # or searchsorted would convert the long side
            starts = given.calls.searchsorted(wanted)
            lengths = given.calls.searchsorted(wanted, side="right") - starts
            if np.count_nonzero(lengths):
                (values,) = take_spans(starts, lengths, given.values)
                by_name[name].append(Contributions(rows.repeat(lengths), values))
    aggregated = {}
    for name in sorted(by_name):
        rows, values = joined(by_name[name])
        if values.dtype == object:
            values = np.fromiter(map(unseal, values), object, len(values))
        aggregated[name] = Lists(offsets_of(np.bincount(rows, minlength=count)), values)
    return aggregated


def _notes(
    effects: Sequence[Effects], calls: Array, rows: Array, slots: Array, at_barrier: FailureLog
) -> dict[int, Notes]:
    notes = {}
    for piece in effects:
        if piece.notes:
            own = slice(*calls.searchsorted([piece.first, piece.stop]))
            for call, row in zip(calls[own].tolist(), rows[own].tolist(), strict=True):
                if (page := piece.notes.get(call)) is not None:
                    notes[row] = page
    for row, slot in enumerate(slots.tolist() if at_barrier.notes else ()):
        if later := at_barrier.notes.get(slot):
            own_notes = notes.get(row, Notes())
            notes[row] = replace(
                own_notes,
                failure=own_notes.failure or later.failure,
                violations=own_notes.violations + later.violations,
                answers=own_notes.answers + later.answers,
            )
    for row, page in notes.items():
        if len(page.violations) > _MOST_VIOLATIONS:
            notes[row] = replace(page, violations=_thinned(page.violations))
    return notes


def _thinned(violations: list[ViolationEvent]) -> list[ViolationEvent]:
    """A hub may break a check on every edge. The first that fail in each way stand for all."""
    counts: Counter[tuple[Any, ...]] = Counter()
    kept = []
    for each in violations:
        way = each.check, each.site, each.fault is None
        if counts[way] < _MOST_VIOLATIONS:
            counts[way] += 1
            kept.append(each)
    return kept
