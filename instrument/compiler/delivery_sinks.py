"""What the delivery kernels do with one message. Importing this starts Numba.

A *fold* combines two messages, and a *sink* takes a message for a slot. A kernel is compiled for
each class that it is given, with that class's methods inlined. None depends on a program: a record
is a row of bytes, and a custom combiner is an address.

Numba's cache goes by the kernels' own file, so touch `delivery_kernels.py` after a change here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
from llvmlite import ir
from numba.extending import intrinsic, overload
from numpy import uint32, uint64

from graft.runtime.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])

# Nothing allocates, so no loop needs to count references.
OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _method(function: F) -> F:
    """Let kernels call the static method of this name on the class of the first argument."""

    def choose(*arguments: Any) -> Any:
        return getattr(arguments[0].instance_class, function.__name__)

    overload(function, jit_options=OPTIONS | {"forceinline": True}, strict=False)(choose)
    return function


@_method
def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
    """Fold `messages[entry]` into `totals[at]`. True if only Python can."""


@_method
def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
    """Take `messages[entry]` for `slot`. True if this sink cannot give Python's answer."""


@_method
def expect(sink: Any, slot: Any) -> None:
    """A hint that `slot`, which need not exist, will soon receive."""


def _typed_prefetch(context: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.intp)
        address = builder.bitcast(builder.gep(data, [offset]), ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(prefetch, [address, flag(0), flag(3), flag(1)])  # to read, and keep, data

    return numba.void(array, index), build


prefetch = intrinsic(_typed_prefetch)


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
        if messages[entry] < totals[at]:
            totals[at] = messages[entry]
        return False


class KeepGreatest(NamedTuple):
    unused: int = 0

    @staticmethod
    def combine(fold: Any, totals: Array, at: Any, messages: Array, entry: Any) -> Any:
        if messages[entry] > totals[at]:
            totals[at] = messages[entry]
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
    def expect(sink: Any, slot: Any) -> None:
        pass

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        sink.words[slot >> uint32(6)] |= uint64(1) << uint64(slot & uint32(63))
        return False


class Extremes(NamedTuple):
    """Totals that start from the fold's identity. For messages that have a total order."""

    fold: Any
    totals: Array

    @staticmethod
    def expect(sink: Any, slot: Any) -> None:
        prefetch(sink.totals, slot)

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
    def expect(sink: Any, slot: Any) -> None:
        prefetch(sink.totals, slot)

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
    def expect(sink: Any, slot: Any) -> None:
        prefetch(sink.counts, slot)

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        sink.counts[slot] += 1
        return False


class Rows(NamedTuple):
    """Each message at its receiver's cursor."""

    cursors: Array
    rows: Array

    @staticmethod
    def expect(sink: Any, slot: Any) -> None:
        prefetch(sink.cursors, slot)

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
    def expect(sink: Any, slot: Any) -> None:
        pass

    @staticmethod
    def receive(sink: Any, slot: Any, messages: Array, entry: Any) -> Any:
        sink.slots[sink.found[0]] = slot
        sink.found[0] += 1
        return False
