"""The loops that move messages, cached on disk.

Numba's cache notices a change to this file only, so touch it after one to `delivery_sinks`.
Indices are made unsigned to spare Numba's test for negative ones.
"""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numpy import uint32, uint64

from graft.instrument.compiler.delivery_sinks import OPTIONS, F, combine, expect, prefetch, receive
from graft.runtime.arrays import Array

# How many messages ahead a loop asks for the memory that it will need.
_AHEAD = uint64(48)


def _kernel(function: F) -> F:
    kernel = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # There is no folder that Numba can write to.
        kernel.enable_caching()
    return cast(F, kernel)


@_kernel
def survey(senders: Array, offsets: Array, targets: Array, degrees: Array) -> tuple[int, bool]:
    """How many messages these calls sent, and whether none did more than broadcast once."""
    broadcasts = 0
    for entry in range(len(targets)):
        broadcasts += targets[entry] < 0
    sent, most = len(targets) - broadcasts, 0
    if broadcasts == len(targets):
        for call in range(len(senders)):
            entries = offsets[call + 1] - offsets[call]
            sent += entries * degrees[uint32(senders[call])]
            most = max(most, entries)
    elif broadcasts:
        for call in range(len(senders)):
            for entry in range(offsets[call], offsets[call + 1]):
                sent += degrees[senders[call]] if targets[entry] < 0 else 0
    return sent, most == 1


@_kernel
def all_are(messages: Array, value: Any) -> bool:
    for entry in range(len(messages)):  # noqa: SIM110
        if messages[entry] != value:
            return False
    return True


@_kernel
def ordered(messages: Array, identity: Any) -> bool:
    """Whether there is no NaN, no -0.0, and nothing that a total would hide."""
    odd = False
    for entry in range(len(messages)):
        message = messages[entry]
        odd |= (message != message) | (message == identity)
        odd |= (message == 0) & (math.copysign(1.0, message) < 0)
    return not odd


@_kernel
def push(
    sink: Any,
    senders: Array,
    offsets: Array,
    targets: Array,
    messages: Array,
    starts: Array,
    degrees: Array,
    edge_targets: Array,
) -> bool:
    """Give `sink` the messages in the order of sending. True if it gave up."""
    last_entry, last_edge = uint64(len(targets) - 1), uint64(len(edge_targets) - 1)
    for call in range(len(senders)):
        for entry in range(uint64(offsets[call]), uint64(offsets[call + 1])):
            if targets[entry] >= 0:
                expect(sink, uint32(targets[min(entry + _AHEAD, last_entry)]))
                if receive(sink, uint32(targets[entry]), messages, entry):
                    return True
                continue
            sender = uint32(senders[call])
            for edge in range(uint64(starts[sender]), uint64(starts[sender] + degrees[sender])):
                expect(sink, uint32(edge_targets[min(edge + _AHEAD, last_edge)]))
                if receive(sink, uint32(edge_targets[edge]), messages, entry):
                    return True
    return False


@_kernel
def list_marks(lanes: Array, slots: Array) -> int:
    """Put in `slots` those that any lane marked, and clear the marks."""
    found: Any = 0
    for at in range(lanes.shape[1]):
        word = uint64(0)
        for lane in range(len(lanes)):
            word |= lanes[lane, at]
            lanes[lane, at] = 0
        for bit in range(64 if word else 0):
            slots[uint64(found)] = 64 * at + bit
            found += np.int64(word >> uint64(bit) & uint64(1))
    return int(found)


@_kernel
def list_extremes(
    fold: Any, lanes: Array, identity: Any, first: int, stop: int, slots: Array, totals: Array
) -> int:
    """Merge the lanes' totals of the slots `first:stop`, list those reached, and clear them."""
    merged = lanes[0, first:stop]
    for lane in range(1, len(lanes)):
        other = lanes[lane, first:stop]
        for at in range(len(merged)):
            combine(fold, merged, at, other, at)
            other[at] = identity
    found = uint64(0)
    for at in range(len(merged)):
        slots[found], totals[found] = first + at, merged[at]
        found += uint64(merged[at] != identity)
        merged[at] = identity
    return int(found)


@_kernel
def set_cursors(lanes: Array, candidates: Array, receivers: Array, offsets: Array) -> int:
    """Turn each lane's counts into cursors, and list the candidates that have messages."""
    found, cursor = 0, 0
    for slot in candidates:
        receivers[found], offsets[found] = slot, cursor
        for lane in range(len(lanes)):
            count = lanes[lane, uint32(slot)]
            lanes[lane, uint32(slot)] = cursor
            cursor += count
        found += cursor > offsets[found]
    offsets[found] = cursor
    return found


@_kernel
def stage(senders: Array, offsets: Array, messages: Array, posted: Array, sending: Array) -> None:
    """Put each call's one broadcast, if it has one, under its slot."""
    for call in range(len(senders)):
        sender = uint32(senders[call])
        posted[sender] = messages[uint64(min(offsets[call], len(messages) - 1))]
        sending[sender] = offsets[call + 1] > offsets[call]


@_kernel
def pull_all(fold: Any, offsets: Array, sources: Array, posted: Array, totals: Array) -> bool:
    """Fold what the sources of each receiver posted. True if the fold gave up."""
    last = uint64(len(sources) - 1)
    for at in range(len(totals)):
        totals[at] = posted[uint32(sources[uint64(offsets[at])])]
        for edge in range(uint64(offsets[at] + 1), uint64(offsets[at + 1])):
            prefetch(posted, uint32(sources[min(edge + _AHEAD, last)]))
            if combine(fold, totals, at, posted, uint32(sources[edge])):
                return True
    return False


@_kernel
def pull_some(
    fold: Any,
    offsets: Array,
    sources: Array,
    posted: Array,
    sending: Array,
    totals: Array,
    reached: Array,
) -> bool:
    """As `pull_all`, from the sources that are `sending`."""
    last = uint64(len(sources) - 1)
    for at in range(len(totals)):
        started = False
        for edge in range(uint64(offsets[at]), uint64(offsets[at + 1])):
            prefetch(posted, uint32(sources[min(edge + _AHEAD, last)]))
            source = uint32(sources[edge])
            if not sending[source]:
                continue
            if not started:
                totals[at], started = posted[source], True
            elif combine(fold, totals, at, posted, source):
                return True
        reached[at] = started
    return False


@_kernel
def pull_rows(sources: Array, posted: Array, rows: Array) -> None:
    for edge in range(len(rows)):
        rows[edge] = posted[uint32(sources[edge])]
