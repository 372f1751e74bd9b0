"""The loops that move messages. Importing this starts Numba.

A kernel is compiled for each kind of *sink* or *fold* that it is given, and cached on disk. No
kernel depends on a program: a record is a row of bytes, and a custom combiner is an address.
Indices are made unsigned to spare Numba's test for negative ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload
from numpy import uint32, uint64

from graft.runtime.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])

# Nothing here allocates, so no loop needs to count references.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _kernel(function: F) -> F:
    return cast(F, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))


def _method(function: F) -> F:
    """Let kernels call the static method of this name on the class of the first argument."""

    def choose(*arguments: Any) -> Any:
        return getattr(arguments[0].instance_class, function.__name__)

    overload(function, jit_options=_OPTIONS | {"forceinline": True}, strict=False)(choose)
    return function


@_method
def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
    """Fold `messages[entry]` into `totals[at]`. True if only Python can."""


@_method
def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
    """Take `messages[entry]` for `slot`. True if this sink cannot give Python's answer."""


class AddFloats(NamedTuple):
    unused: int = 0

    @staticmethod
    def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
        totals[at] += messages[entry]
        return False


class AddIntegers(NamedTuple):
    lowest: int
    highest: int

    @staticmethod
    def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
        kept, added = totals[at], messages[entry]
        if not fold.lowest - min(added, 0) <= kept <= fold.highest - max(added, 0):
            return True
        totals[at] = kept + added
        return False


class KeepLeast(NamedTuple):
    unused: int = 0

    @staticmethod
    def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
        kept, other = totals[at], messages[entry]
        totals[at] = other if other < kept else kept
        return False


class KeepGreatest(NamedTuple):
    unused: int = 0

    @staticmethod
    def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
        kept, other = totals[at], messages[entry]
        totals[at] = other if other > kept else kept
        return False


class KeepLast(NamedTuple):
    unused: int = 0

    @staticmethod
    def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
        totals[at] = messages[entry]
        return False


def _typed_call(context: Any, function: Any, kept: Any, other: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        pointer = builder.inttoptr(arguments[0], ir.FunctionType(word, [word, word]).as_pointer())
        return builder.call(pointer, arguments[1:])

    return numba.int64(numba.int64, numba.int64, numba.int64), build


_call = intrinsic(_typed_call)


class CallCombiner(NamedTuple):
    address: int

    @staticmethod
    def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
        return _call(fold.address, totals[at:].ctypes.data, messages[entry:].ctypes.data) != 0


class Marks(NamedTuple):
    """A bit for each slot that is reached."""

    words: Array

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        sink.words[slot >> uint32(6)] |= uint64(1) << uint64(slot & uint32(63))
        return False


class Extremes(NamedTuple):
    """Totals that start from the fold's identity. For messages that have a total order."""

    fold: Any
    totals: Array

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        return combine(sink.fold, sink.totals, slot, messages, entry)


class Totals(NamedTuple):
    """Left folds. `reached[:found[0]]` are the slots that have one."""

    fold: Any
    totals: Array
    seen: Array
    reached: Array
    found: Array

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        if sink.seen[slot]:
            return combine(sink.fold, sink.totals, slot, messages, entry)
        sink.seen[slot] = True
        sink.totals[slot] = messages[entry]
        sink.reached[sink.found[0]] = slot
        sink.found[0] += 1
        return False


class Counts(NamedTuple):
    counts: Array

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        sink.counts[slot] += 1
        return False


class Rows(NamedTuple):
    """Each message at its receiver's cursor."""

    cursors: Array
    rows: Array

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        cursor = sink.cursors[slot]
        sink.rows[cursor] = messages[entry]
        sink.cursors[slot] = cursor + 1
        return False


class Receivers(NamedTuple):
    """The receiver of each message, in `slots[:found[0]]`."""

    slots: Array
    found: Array

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        sink.slots[sink.found[0]] = slot
        sink.found[0] += 1
        return False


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
    for call in range(len(senders)):
        for entry in range(uint64(offsets[call]), uint64(offsets[call + 1])):
            if targets[entry] >= 0:
                if receive(sink, uint32(targets[entry]), messages, entry):
                    return True
                continue
            sender = uint32(senders[call])
            for edge in range(uint64(starts[sender]), uint64(starts[sender] + degrees[sender])):
                if receive(sink, uint32(edge_targets[edge]), messages, entry):
                    return True
    return False


@_kernel
def list_marks(lanes: Array, slots: Array) -> int:
    """Put in `slots` those that any lane marked, and clear the marks."""
    found = 0
    for at in range(lanes.shape[1]):
        word = uint64(0)
        for lane in range(len(lanes)):
            word |= lanes[lane, at]
            lanes[lane, at] = 0
        for bit in range(64 if word else 0):
            slots[uint64(found)] = 64 * at + bit
            found += np.int64(word >> uint64(bit) & uint64(1))
    return found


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
    for at in range(len(totals)):
        totals[at] = posted[uint32(sources[uint64(offsets[at])])]
        for edge in range(uint64(offsets[at] + 1), uint64(offsets[at + 1])):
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
    for at in range(len(totals)):
        started = False
        for edge in range(uint64(offsets[at]), uint64(offsets[at + 1])):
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
