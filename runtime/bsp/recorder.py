"""Follows a watch plan: picks the calls of a superstep to keep, within the cap.

It copies rows out of the columns that an executor returns, after the calls were made. So no engine
slows down for a call that is not kept, and a check at the barrier can still capture its call.
"""

from __future__ import annotations

import sys
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from graft.runtime.bsp.barrier import NO_SLOTS, Mutated
from graft.runtime.bsp.barrier_checks import BarrierChecks, Sieve
from graft.runtime.bsp.effects import Effects, VertexFailed
from graft.runtime.bsp.failure_log import FailureLog
from graft.runtime.bsp.state import State
from graft.runtime.bsp.touched import Past
from graft.runtime.bsp.transcribing import Resting, Transcriber
from graft.runtime.events import Calls, Outcome
from graft.runtime.process.garbage import collector_paused
from graft.runtime.values.arrays import Array, distinct, grown
from graft.runtime.values.layouts import Layouts
from graft.runtime.watch import Reason, WatchPlan


class Recording(NamedTuple):
    calls: Calls | None
    counts: Counter[Outcome]
    capped: bool


_BLAMED = attrgetter("blamed")
NOTHING_RECORDED = Recording(None, Counter(), False)  # shared, so never to be changed


class Recorder:
    """Call `remember` before a superstep's effects are committed, and `record` after."""

    def __init__(
        self, plan: WatchPlan, layouts: Layouts, state: State, sieve: Sieve | None = None
    ) -> None:
        self._plan = plan
        self._checks = BarrierChecks(plan.checks, layouts, sieve)
        self._transcriber = Transcriber(layouts)
        self._room = plan.max_captures
        self._kinds_kept = 0
        self._first_raisers: dict[tuple[Any, ...], int] = {}  # slots, by type and line
        state.slots_for(plan.chosen)  # A replay may choose a vertex that the run will create.
        self._reasons = np.zeros(state.slots.count, np.uint16)  # of the selection, by slot
        self._reasons[state.slots_for(plan.chosen)] |= Reason.ID.value
        self._reasons[state.slots_for(plan.random)] |= Reason.RANDOM.value
        self._centres = self._selected = np.flatnonzero(self._reasons).astype(np.int32)
        self._edge_changes = -1
        self._picked = self._idle = NO_SLOTS
        self._altered = NO_SLOTS  # followed, and changed or removed at the last barrier
        self._resting = Resting.of(state, NO_SLOTS)
        self._past = Past.of(state, NO_SLOTS)
        self._is_quiet = False  # No call of this superstep can be kept.

    def progress(self) -> dict[str, Any]:
        """JSON data from which the recorder of a resumed run can `go_on`."""
        return {
            "room": int(self._room),
            "kinds_kept": int(self._kinds_kept),
            "has_selected": self._edge_changes >= 0,
            "neighbors": np.flatnonzero(self._reasons & Reason.NEIGHBOR.value).tolist(),
            "altered": self._altered.tolist(),
            "has_checked_edges": self._checks.has_checked_edges,
        }

    def go_on(self, state: State, progress: Mapping[str, Any]) -> None:
        self._room, self._kinds_kept = progress["room"], progress["kinds_kept"]
        self._reasons[np.array(progress["neighbors"], np.int32)] |= Reason.NEIGHBOR.value
        self._selected = np.flatnonzero(self._reasons).astype(np.int32)
        self._altered = np.array(progress.get("altered", []), np.int32)
        if progress["has_selected"]:
            self._edge_changes = sys.maxsize  # Stale, but not for the first time.
        if progress["has_checked_edges"]:
            self._checks.skip_first_pass(state)

    def remember(
        self, state: State, effects: Sequence[Effects], failed: VertexFailed | None
    ) -> None:
        follows = self._plan.all_active or len(self._selected) or self._checks.wanted
        is_stale = len(self._past.calls) or self._selection_is_stale(state)
        self._is_quiet = not (follows or is_stale or failed or any(map(_BLAMED, effects)))
        if self._is_quiet:
            return
        watching = state.control.superstep in self._plan.supersteps
        self._picked = self._pick(state) if watching else NO_SLOTS
        if watching and len(self._altered):
            self._idle = distinct(self._idle, _not_running(state, self._altered))
        if len(self._idle) or len(self._resting.slots):
            self._resting = Resting.of(state, self._idle)
        if watching and self._checks.wanted:
            self._past = Past.of(state, np.arange(len(state.task.active)))
            _complete_notes(effects, self._past.calls)
            return
        blamed = [call for piece in effects for call in piece.blamed]
        if failed:
            blamed += np.flatnonzero(state.task.active == failed.slot).tolist()
        calls = distinct(self._picked, np.array(blamed)) if blamed else self._picked
        if len(calls) or len(self._past.calls):
            self._past = Past.of(state, calls)
            _complete_notes(effects, calls)

    def _pick(self, state: State) -> Array:
        """The selected calls. One more than there is room for shows that the cap was hit."""
        active = state.task.active
        if self._selection_is_stale(state):
            self._select(state)
        if self._plan.all_active:
            return np.arange(min(len(active), self._room + 1))
        if not len(self._selected):
            return NO_SLOTS
        if state.slots.in_order and len(active) == state.slots.count:
            return self._selected
        if state.slots.in_order and len(active) > 16 * len(self._selected):
            calls = active.searchsorted(self._selected)
            return np.extract(active.take(calls, mode="clip") == self._selected, calls)
        self._reasons = grown(self._reasons, state.slots.count)
        return np.flatnonzero(self._reasons[active])

    def _selection_is_stale(self, state: State) -> bool:
        return bool(len(self._centres)) and self._edge_changes != state.edges.changes

    def _neighbors(self, state: State) -> Array:
        neighbors: Array = state.edges.targets[state.edges.positions(self._centres)]
        return neighbors

    def _select(self, state: State) -> None:
        """Follow changes to the graph, and note the selected vertices that are not running."""
        first_time = self._edge_changes < 0
        self._edge_changes = state.edges.changes
        self._reasons = grown(self._reasons, state.slots.count)
        newcomers = self._selected if first_time else NO_SLOTS
        if self._plan.neighbors:
            neighbors = self._neighbors(state)
            if len(new := neighbors[self._reasons[neighbors] == 0]):
                newcomers = distinct(newcomers, new)
                self._selected = distinct(self._selected, new)
            self._reasons[neighbors] |= Reason.NEIGHBOR.value
        if len(newcomers) and len(state.task.active) < state.num_vertices:
            self._idle = _not_running(state, newcomers[state.alive[newcomers]])

    def record(
        self,
        state: State,
        effects: Sequence[Effects],
        mutated: Mutated,
        failed: VertexFailed | None,
    ) -> Recording:
        """`state.task` is still the superstep's own."""
        if self._is_quiet and not failed:
            self._first_raisers = {}
            self._ration(state, {})
            return NOTHING_RECORDED
        failure_log = FailureLog()  # keyed by slot
        if failed:
            failure_log.fail(failed.slot, failed.failure)
            failure_log.page(failed.slot).answers += failed.failure.answers
        elif self._checks.wanted and state.control.superstep in self._plan.supersteps:
            self._checks.check(state, effects, self._past, mutated, failure_log)
        counts, blamed, active = failure_log.counts, dict(failure_log.blamed), state.task.active
        for piece in effects:
            if piece.blamed:
                counts.update(piece.counts)
                slots = active[list(piece.blamed)].tolist()
                for slot, bits in zip(slots, piece.blamed.values(), strict=True):
                    blamed[slot] = blamed.get(slot, 0) | bits
        if self._plan.keeps_states and (self._plan.all_active or len(self._selected)):
            self._altered = self._followed(state, effects, mutated)
        self._first_raisers = _first_raisers(active, effects, failed) if blamed else {}
        self._ration(state, blamed)
        if not (blamed or len(self._picked) or len(self._idle)):
            return Recording(None, counts, False)
        has_all = len(effects) == 1 and len(self._picked) == len(active) and not len(self._idle)
        slots, calls, reasons, capped = self._rows(state, blamed)
        self._idle = NO_SLOTS
        if has_all and not (blamed or capped):
            whole = self._transcriber.all_calls(state, effects[0], self._past, reasons)
            return Recording(whole, counts, False)
        with collector_paused():
            self._checks.describe(slots, failure_log)
            given = state, effects, self._past, self._resting, slots, calls, reasons, failure_log
            rows = self._transcriber.calls(*given) if len(slots) else None
        return Recording(rows, counts, capped or any(piece.capped for piece in effects))

    def _followed(self, state: State, effects: Sequence[Effects], mutated: Mutated) -> Array:
        """Those for which the row of their last call no longer holds."""
        changed = [state.task.active[piece.edits.calls] for piece in effects if piece.edits]
        if not (changed or len(mutated.removed) or len(mutated.rewired)):
            return NO_SLOTS
        slots = distinct(mutated.removed, mutated.rewired[state.alive[mutated.rewired]], *changed)
        self._reasons = grown(self._reasons, state.slots.count)
        return slots if self._plan.all_active and self._room else slots[self._reasons[slots] != 0]

    def _ration(self, state: State, blamed: dict[int, int]) -> None:
        """Where several recorders share one cap, this sets the room that is left for this one."""

    def _rows(self, state: State, blamed: dict[int, int]) -> tuple[Array, Array, Array, bool]:
        """The slot, call (-1 if it did not run) and reasons of each row, and if any was cut."""
        active, past = state.task.active, self._past
        failing = self._failing_within_cap(state, blamed) if blamed else NO_SLOTS
        calls = self._picked
        if len(failing):
            calls = calls[~np.isin(active[calls], failing)]
        capped = len(failing) < len(blamed) or len(calls) > self._room
        calls = calls[: self._room]
        self._room -= len(calls)
        slots = active.take(calls)
        if len(failing) or len(self._idle):
            slots = distinct(slots, failing, self._idle)
            slots = slots[state.slots.id_order(slots)]
            calls = _calls_of(slots, active, past.calls)
        self._reasons = grown(self._reasons, state.slots.count)
        reasons = self._reasons.take(slots)
        if state.control.superstep not in self._plan.supersteps:
            reasons[:] = 0
        elif self._plan.all_active and (len(failing) or len(self._idle)):
            reasons[(calls >= 0) | np.isin(slots, self._idle)] |= Reason.ALL_ACTIVE.value
        elif self._plan.all_active:
            reasons |= Reason.ALL_ACTIVE.value
        if len(self._idle) and not self._resting.alive.all():
            reasons[np.isin(slots, self._idle[~self._resting.alive])] |= Reason.REMOVED.value
        if blamed:
            reasons |= np.array([blamed.get(slot, 0) for slot in slots.tolist()], int).astype(
                np.uint16
            )
        return slots, calls, reasons, capped

    def _failing_within_cap(self, state: State, blamed: dict[int, int]) -> Array:
        """Failures come before the selection. Even past the cap, so does the first violation of
        each check, and the first exception of each type from each line."""
        slots = np.array(list(blamed), np.int32)
        order = state.slots.id_order(slots)
        slots, reasons = slots[order], np.array(list(blamed.values()), np.int64)[order]
        kept = (np.arange(len(slots)) < self._room) | np.isin(
            slots, [*self._first_raisers.values()]
        )
        new = int(np.bitwise_or.reduce(reasons)) & ~self._kinds_kept
        for bit in range(new.bit_length()):
            if new >> bit & 1:
                kept[np.argmax(reasons >> bit & 1)] = True
        self._kinds_kept |= new
        self._room = max(0, self._room - int(kept.sum()))
        return slots[kept]


def _not_running(state: State, slots: Array) -> Array:
    active = state.task.active
    if not (state.slots.in_order and len(active)):
        return slots[~np.isin(slots, active)]
    calls = active.searchsorted(slots.astype(active.dtype))  # or it would convert the long side
    others: Array = slots[active.take(calls, mode="clip") != slots]
    return others


def _first_raisers(
    active: Array, effects: Sequence[Effects], failed: VertexFailed | None
) -> dict[tuple[Any, ...], int]:
    raised = [(active.item(at), p.notes[at].failure) for p in effects for at in p.raised]
    firsts: dict[tuple[Any, ...], int] = {}
    for slot, failure in [*raised, *([(failed.slot, failed.failure)] if failed else [])]:
        assert failure is not None
        firsts.setdefault((failure.type, failure.file, failure.line), slot)
    return firsts


def _complete_notes(effects: Sequence[Effects], calls: Array) -> None:
    for piece in effects:
        if piece.recall and (recalled := piece.recall(calls)):
            piece.notes = ChainMap(cast(Any, recalled), cast(Any, piece.notes))


def _calls_of(slots: Array, active: Array, known: Array) -> Array:
    """The call of each slot, among the calls `known`, or -1."""
    if not len(known):
        return np.full(len(slots), -1)
    order = np.argsort(active[known], kind="stable")
    calls = known[order].take(active[known][order].searchsorted(slots), mode="clip")
    return np.where(active[calls] == slots, calls, -1)
