"""Runs the calls that a kernel handed back, as one batch, and puts their effects in place."""

from __future__ import annotations

from collections import ChainMap, Counter
from dataclasses import replace
from typing import Any, cast

import numpy as np

from graft.runtime.bsp.effects import Contributions, Edits, Effects, Globals, Outbox
from graft.runtime.bsp.folding import joined
from graft.runtime.bsp.interpreter import Batch, Interpreter
from graft.runtime.bsp.lost import CallLost
from graft.runtime.bsp.state import State
from graft.runtime.values.arrays import Array, offsets_of, take_lists


def interpreted(
    calls: Array, interpreter: Interpreter, state: State, shared: Globals, *, has_cap: bool = True
) -> Effects:
    """Its columns have a row for each of `calls`, which rise."""
    active, offsets, messages = state.task
    slots = active[calls]
    offsets, positions = take_lists(offsets, calls)
    batch = Batch(0, slots, state.values[slots], offsets, messages[positions])
    try:
        effects = interpreter.run_batch(state.slots, state.edges, shared, batch, has_cap=has_cap)
        return _renumbered(effects, calls)
    except CallLost as lost:
        raise CallLost(calls.item(lost.call), lost.failure) from None


def completed(
    native: Effects, calls: Array, interpreter: Interpreter, state: State, shared: Globals
) -> Effects:
    """`native` has nothing from `calls`, which rise."""
    python = interpreted(calls, interpreter, state, shared)
    if python.attempted:
        twin = replace(native, values=native.values.copy(), halted=native.halted.copy())
        python.attempted = _merged(twin, python.attempted, calls)
    return _merged(native, python, calls)


def _merged(native: Effects, python: Effects, calls: Array) -> Effects:
    rows = calls - native.first
    native.values[rows], native.halted[rows] = python.values, python.halted
    contributions = dict(native.contributions)
    for name, given in python.contributions.items():
        both = joined([contributions[name], given]) if name in contributions else given
        order = np.argsort(both.calls, kind="stable")
        contributions[name] = Contributions(both.calls[order], both.values[order])
    return replace(
        python,
        first=native.first,
        values=native.values,
        halted=native.halted,
        outbox=_outbox(native.outbox, python.outbox, rows, len(native.sites)),
        contributions=contributions,
        edits=_edits(native.edits, python.edits),
        recall=native.recall,
        drew_random=native.drew_random or python.drew_random,
        sites=[*native.sites, *python.sites],
        notes=ChainMap(cast(Any, python.notes), cast(Any, native.notes)),
        blamed={**native.blamed, **python.blamed},
        counts=Counter(native.counts) + Counter(python.counts),
    )


def _renumbered(effects: Effects, calls: Array) -> Effects:
    """From positions in a batch to positions in the task."""
    edits = effects.edits
    return replace(
        effects,
        first=calls.item(effects.first),
        contributions={
            name: Contributions(calls[given.calls], given.values)
            for name, given in effects.contributions.items()
        },
        edits=edits and edits._replace(calls=calls[edits.calls]),
        notes={calls.item(at): notes for at, notes in effects.notes.items()},
        blamed={calls.item(at): reasons for at, reasons in effects.blamed.items()},
        raised=calls[list(effects.raised)].tolist(),
        attempted=effects.attempted and _renumbered(effects.attempted, calls),
    )


def _outbox(native: Outbox, python: Outbox, rows: Array, num_sites: int) -> Outbox:
    if not len(python.targets):
        return native
    lengths, added = np.diff(native.offsets), np.diff(python.offsets)
    places = np.repeat(native.offsets[rows], added)
    lengths[rows] = added
    sites = None
    if native.sites is not None and python.sites is not None:
        sites = np.insert(native.sites.astype(np.int32), places, python.sites + num_sites)
    targets = np.insert(native.targets, places, python.targets)
    messages = np.insert(native.messages, places, python.messages)
    return Outbox(offsets_of(lengths), targets, messages, sites)


def _edits(native: Edits | None, python: Edits | None) -> Edits | None:
    if native is None or python is None:
        return native or python
    calls = np.concatenate([native.calls, python.calls])
    order = np.argsort(calls)
    ends = np.concatenate([native.offsets, python.offsets[1:] + native.offsets[-1]])
    offsets, positions = take_lists(ends, order)
    targets = np.concatenate([native.targets, python.targets])
    values = np.concatenate([native.values, python.values], dtype=native.values.dtype)
    return Edits(calls[order], offsets, targets[positions], values[positions])
