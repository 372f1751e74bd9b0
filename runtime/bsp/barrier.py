"""Commits a superstep's effects to the state, in the order that the semantics fix."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.edges import EdgeStore
from graft.runtime.bsp.effects import BROADCAST, Effects, Mail, Request, Task
from graft.runtime.bsp.starting import initial_values
from graft.runtime.bsp.state import State
from graft.runtime.values.arrays import Array, distinct, offsets_of, take_lists, whole_rows

NO_SLOTS = np.zeros(0, np.int32)
_DENSE_SHARE = 1 / 16
_FEW = 64
_HALTED = attrgetter("halted")


class Mutated(NamedTuple):
    """What the barrier did, by slot. `new_edges` has the source and target of each."""

    born: Array = NO_SLOTS
    new_edges: Sequence[tuple[int, int]] = ()
    removed: Array = NO_SLOTS  # Some may have been born again.
    rewired: Array = NO_SLOTS  # whose edges were to be changed


NO_MUTATION = Mutated()


def admit_strangers(state: State, effects: Sequence[Effects]) -> None:
    """Give a slot to each id that had none, and address it by that slot."""
    for piece in effects:
        if piece.strangers:
            slots = state.slots_for(piece.strangers)
            for targets in [piece.outbox.targets, *([piece.edits.targets] if piece.edits else [])]:
                strange = targets < BROADCAST
                targets[strange] = slots[-2 - targets[strange]]
            piece.strangers = ()


def commit(state: State, effects: Sequence[Effects]) -> None:
    """Values, and the changes that vertices made to their own edges."""
    active = state.task.active
    everyone = state.slots.in_order and len(active) == state.slots.count
    for piece in effects:
        calls = slice(piece.first, piece.stop)
        if everyone:
            whole_rows(state.values)[calls] = whole_rows(piece.values)
        elif len(active) <= _FEW:
            state.values.put(active[calls], piece.values)
        else:  # numpy is slower to index with narrow integers than to widen them first.
            whole_rows(state.values)[active[calls].astype(np.intp)] = whole_rows(piece.values)
        if piece.edits is not None:
            state.edges.replace(active[piece.edits.calls], *piece.edits[1:])


def mutate(
    definition: Definition, state: State, requests: Sequence[Request], receivers: Array
) -> Mutated:
    all_alive = state.num_vertices == state.slots.count
    if not requests and (all_alive or state.alive[receivers].all()):
        return NO_MUTATION

    def asked(action: str) -> list[Request]:
        return [request for request in requests if request.action == action]

    cut = _remove_edges(state, asked("request_remove_edges"))
    removed = _remove_vertices(state, asked("request_remove_vertex"))
    added = _add_vertices(definition, state, asked("request_add_vertex"))
    new_edges = asked("request_add_edge")
    sources = state.slots_for([request.source for request in new_edges])
    by_message = receivers[~state.alive[receivers]]
    created = distinct(by_message, sources[~state.alive[sources]])
    _give_life(state, created, initial_values(definition, state, created, None))
    state.control.created_by_message += len(by_message)
    targets = state.slots_for([request.target for request in new_edges])
    if new_edges:
        values = definition.layouts.edge.pack([request.value for request in new_edges])
        _add_edges(state.edges, sources, targets, values)
    pairs = list(zip(sources.tolist(), targets.tolist(), strict=True))
    return Mutated(np.concatenate([added, created]), pairs, removed, distinct(cut, sources))


def _remove_edges(state: State, requests: Sequence[Request]) -> Array:
    sources = state.slots.find([request.source for request in requests]).astype(np.int64)
    targets = state.slots.find([request.target for request in requests])
    known = (sources >= 0) & (targets >= 0)
    if not known.any():
        return NO_SLOTS
    edges, slots = state.edges, distinct(sources[known])
    positions = edges.positions(slots)
    owners = np.repeat(np.arange(len(slots)), edges.degrees[slots])
    kept = ~np.isin(
        slots[owners] << 32 | edges.targets[positions], (sources << 32 | targets)[known]
    )
    offsets = offsets_of(np.bincount(owners[kept], minlength=len(slots)))
    edges.replace(slots, offsets, edges.targets[positions[kept]], edges.values[positions[kept]])
    return slots


def _remove_vertices(state: State, requests: Sequence[Request]) -> Array:
    slots: Array = distinct(state.slots.find([request.source for request in requests]))
    slots = slots[(slots >= 0) & state.alive[slots]]
    if len(slots):
        state.alive[slots] = False
        state.num_vertices -= len(slots)
        state.edges.replace(slots, np.zeros(len(slots) + 1, np.int64), NO_SLOTS, NO_SLOTS)
    return slots


def _add_vertices(definition: Definition, state: State, requests: Sequence[Request]) -> Array:
    wanted = state.slots_for([request.source for request in requests])
    slots, firsts = np.unique(wanted, return_index=True)
    missing = ~state.alive[slots]
    added: Array = slots[missing]
    values = definition.layouts.value.pack([requests[at].value for at in firsts[missing]])
    _give_life(state, added, values)
    return added


def _give_life(state: State, slots: Array, values: Array) -> None:
    state.alive[slots] = True
    state.values[slots] = values
    state.num_vertices += len(slots)


def _add_edges(edges: EdgeStore, sources: Array, targets: Array, values: Array) -> None:
    slots = distinct(sources)
    old = edges.positions(slots)
    owners = np.concatenate([np.repeat(slots, edges.degrees[slots]), sources])
    order = np.argsort(owners, kind="stable")
    edges.replace(
        slots,
        offsets_of(np.unique(owners, return_counts=True)[1]),
        np.concatenate([edges.targets[old], targets])[order],
        np.concatenate([edges.values[old], values])[order],
    )


def next_task(state: State, effects: Sequence[Effects], mail: Mail, born: Array) -> Task:
    """Those that did not vote to halt, were sent a message or are new, with their messages."""
    active, votes = state.task.active, b"".join(map(_HALTED, effects))  # Bytes search sooner.
    if True not in votes:
        awake = active
    elif False not in votes:
        awake = NO_SLOTS
    else:
        awake = active.compress(~np.frombuffer(votes, np.bool_))
    if state.num_vertices < state.slots.count:
        awake = awake[state.alive[awake]]
    task = _merged(state, awake, born, mail)
    if state.slots.in_order:
        return task
    order = state.slots.id_order(task.active)
    offsets, positions = take_lists(task.offsets, order)
    return Task(task.active[order], offsets, task.messages[positions])


def _is_range_around(awake: Array, receivers: Array) -> bool:
    """As on a cluster, where a partition's own vertices lie between those of others."""
    within = not len(receivers) or awake[0] <= receivers[0] <= receivers[-1] <= awake[-1]
    return bool(within and awake[-1] - awake[0] == len(awake) - 1)


def _merged(state: State, awake: Array, born: Array, mail: Mail) -> Task:
    """The task in slot order."""
    receivers, count = mail.receivers, state.slots.count
    if len(receivers) == count or not (len(awake) or len(born)):
        return Task(receivers, mail.offsets, mail.messages)
    if len(awake) == count and state.slots.in_order:
        if mail.by_slot is not None and len(mail.by_slot) == count + 1:
            return Task(awake, mail.by_slot, mail.messages)
        active, calls = awake, receivers
    elif state.slots.in_order and not len(born) and _is_range_around(awake, receivers):
        if mail.by_slot is not None and len(mail.by_slot) == count + 1:
            return Task(awake, mail.by_slot[awake[0] : awake[-1] + 2], mail.messages)
        active, calls = awake, receivers - awake[0]
    elif len(awake) + len(receivers) > _DENSE_SHARE * count:
        runs = np.zeros(count, np.bool_)
        runs[awake] = runs[born] = runs[receivers] = True
        active = np.flatnonzero(runs).astype(np.int32)
        call_of = np.empty(count, np.int32)
        call_of[active] = np.arange(len(active), dtype=np.int32)
        calls = call_of[receivers]
    else:
        active = distinct(awake, born, receivers).astype(np.int32, copy=False)
        calls = active.searchsorted(receivers)
    lengths = np.zeros(len(active), np.int64)
    lengths[calls] = np.diff(mail.offsets)
    return Task(active, offsets_of(lengths), mail.messages)
