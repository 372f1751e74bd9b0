"""Turns the Python engine's buffers into columns."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, compress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.bsp.effects import BROADCAST, Contributions, Edits, Effects, Outbox
from graft.runtime.bsp.slots import MISSING, Slots
from graft.runtime.bsp.vertex import Buffers
from graft.runtime.events import Site
from graft.runtime.values.arrays import Array, object_array, offsets_of
from graft.runtime.values.layouts import Layouts

_BROADCAST = np.array([BROADCAST], np.int32)


class Attempt(NamedTuple):
    """What a call had done when it raised. `row` is its place in the batch."""

    row: int
    value: Any
    halted: bool
    sends: tuple[list[Any], list[Any], list[Site]]  # as in `Buffers`
    contributions: list[Any]


def roll_back(
    buffers: Buffers, call: int, num_sent: int
) -> tuple[tuple[list[Any], list[Any], list[Site]], list[Any]]:
    """Take out what the last call put in. It gives the sends and the contributions."""
    sends = buffers.targets[num_sent:], buffers.messages[num_sent:], buffers.sites[num_sent:]
    del buffers.targets[num_sent:], buffers.messages[num_sent:], buffers.sites[num_sent:]
    kept = len(buffers.contributions)
    while kept and buffers.contributions[kept - 3] == call:
        kept -= 3
    contributions = buffers.contributions[kept:]
    del buffers.contributions[kept:]
    while buffers.requests and buffers.requests[-1][0] == call:
        buffers.requests.pop()
    buffers.edits.pop(call, None)
    buffers.lent.clear()
    return sends, contributions


def with_attempts(
    values: Sequence[Any],
    halted: Sequence[bool],
    sent: Sequence[int],
    buffers: Buffers,
    attempts: Sequence[Attempt],
) -> tuple[list[Any], list[bool], Array, Buffers]:
    """A batch's lists as they would be if these had not been rolled back."""
    values, halted, lengths, done = list(values), list(halted), np.diff(sent), 0
    old, new = (buffers.targets, buffers.messages, buffers.sites), Buffers()
    lists: tuple[list[Any], ...] = new.targets, new.messages, new.sites
    given = buffers.contributions.copy()
    for row, values[row], halted[row], sends, contributions in attempts:
        given += contributions
        if sends[0]:
            for into, before, own in zip(lists, old, sends, strict=True):
                into += [*before[done : sent[row]], *own]
            done, lengths[row] = sent[row], len(sends[0])
    for into, before in zip(lists, old, strict=True):
        into += before[done:]
    triples = sorted(zip(given[::3], given[1::3], given[2::3], strict=True), key=itemgetter(0))
    new.contributions = list(chain.from_iterable(triples))
    return values, halted, offsets_of(lengths), new


def pack(
    first: int,
    values: Sequence[Any],
    halted: Sequence[bool],
    sent: Sequence[int] | Array,
    buffers: Buffers,
    layouts: Layouts,
    slots: Slots,
) -> Effects:
    strangers: dict[Any, int] = {}
    sites, site_numbers = _numbered(buffers.sites)
    outbox = Outbox(
        np.array(sent, np.int64),
        _addresses(buffers.targets, slots, strangers),
        layouts.message.pack(buffers.messages),
        site_numbers if len(site_numbers) == len(buffers.targets) else None,
    )
    edits = None
    if buffers.edits:
        edges = [edge for own in buffers.edits.values() for edge in own.listed()]
        edits = Edits(
            np.array(list(buffers.edits), np.int64),
            offsets_of([own.count for own in buffers.edits.values()]),
            _addresses([edge[0] for edge in edges], slots, strangers),
            layouts.edge.pack([edge[1] for edge in edges]),
        )
    return Effects(
        first,
        layouts.value.pack(values),
        np.frombuffer(bytearray(halted), np.bool_),
        outbox,
        _contributions(buffers.contributions),
        edits,
        [request for _, request in buffers.requests],
        list(strangers),
        sites=sites,
    )


def _numbered(sites: list[Site]) -> tuple[list[Site], Array]:
    if not sites or (sites[0] is sites[-1] and sites.count(sites[0]) == len(sites)):
        return sites[:1], np.zeros(len(sites), np.int32)
    numbers = {site: number for number, site in enumerate(dict.fromkeys(sites))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, sites), np.int32, len(sites))


def _addresses(targets: list[Any], slots: Slots, strangers: dict[Any, int]) -> Array:
    if not targets or (targets[0] is None and targets.count(None) == len(targets)):
        return _BROADCAST.repeat(len(targets))
    named = [target for target in targets if target is not None]
    found = slots.find(named)
    for at in np.flatnonzero(found == MISSING).tolist():
        found[at] = -2 - strangers.setdefault(named[at], len(strangers))
    if len(named) == len(targets):
        return found
    addresses = np.full(len(targets), BROADCAST, np.int32)
    addresses[[target is not None for target in targets]] = found
    return addresses


def _contributions(given: list[Any]) -> dict[str, Contributions]:
    if not given:
        return {}
    calls, names, values = np.array(given[::3], np.int64), given[1::3], given[2::3]
    if len(distinct := dict.fromkeys(names)) == 1:
        return {names[0]: Contributions(calls, _column(values))}
    by_name = {}
    for name in distinct:
        own = [each == name for each in names]
        by_name[name] = Contributions(calls[own], _column(list(compress(values, own))))
    return by_name


def _column(values: Sequence[Any]) -> Array:
    kinds = set(map(type, values))
    if kinds in ({float}, {bool}) or (kinds == {int} and max(map(abs, values)) < 1 << 63):
        return np.array(values, np.int64 if kinds == {int} else None)
    return object_array(values)
