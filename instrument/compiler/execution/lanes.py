"""The buffers that a kernel writes in, and running it over a range of calls."""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from graft.instrument.compiler.execution.brakes import Brake, new_control
from graft.instrument.compiler.execution.kernel import Kernel
from graft.runtime.values.arrays import Array, mapped_zeros

# What one call may ask of a stream, in entries, and of the arena, in bytes. Python gets the rest.
_MOST_FOR_ONE_CALL = 1 << 28
_SMALLEST = 1 << 10
_MOST_WITNESSES = 1 << 12
_MAPPED = 1 << 18  # entries: malloc would keep the smaller arrays that such a one outgrew
_LARGE = 1 << 22  # entries
_OBJECT_HEAD, _word_at = object.__basicsize__, ctypes.c_size_t.from_address


def address_of(array: Array) -> int:
    """The first field of numpy's C struct, which its ABI fixes. `array.ctypes` is far slower."""
    return _word_at(id(array) + _OBJECT_HEAD).value


def addresses(registers: Mapping[str, Any]) -> dict[str, int]:
    """With each array's address in its place. The caller keeps the arrays alive."""
    return {
        name: address_of(each) if isinstance(each, np.ndarray) else each
        for name, each in registers.items()
    }


class Buffers:
    """Arrays that last from one superstep to the next, each under the name of its register."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.registers: dict[str, int] = {}

    def provide(self, name: str, dtype: Any, length: int, kept: int = 0) -> int:
        """Make sure of `length` entries, and return how many there are."""
        old = self.arrays.get(name)
        if old is None or len(old) < length:
            zeros = mapped_zeros if length > _MAPPED else np.zeros
            new = self.arrays[name] = zeros(max(length + length // 2, _SMALLEST), dtype)
            self.registers[name] = address_of(new)
            if old is not None:
                new[:kept] = old[:kept]
        return len(self.arrays[name])


class Lane(Buffers):
    """The output of one range of calls. `streams` has the dtype of each stream's columns."""

    def __init__(self, kernel: Kernel, streams: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__()
        self._kernel = kernel
        self._streams = streams
        names, self._written = kernel.lowered.registers, list(kernel.lowered.written)
        self._context = (ctypes.c_int64 * len(names))()
        self._words = struct.Struct(f"{len(names)}q")
        self._zeros = dict.fromkeys(names, 0)
        self._in_order = operator.itemgetter(*names)
        self._written_of = operator.itemgetter(*map(names.__getitem__, self._written))
        self._calls = 0  # for which `compute` has made room
        self.final: dict[str, int] = {}  # the registers after the last run
        self._control = new_control()
        self.registers["control"] = address_of(self._control)
        self.registers["witness_room"] = self.provide("witnesses", np.int64, _MOST_WITNESSES)

    @property
    def witnesses(self) -> Array:
        """The calls of the last run that Python is to check."""
        return self.arrays["witnesses"][: self.final.get("num_witnesses", 0)]

    @property
    def is_large(self) -> bool:
        """Whether the last run wrote enough for its memory to be worth giving back."""
        return any(self.final.get(f"{stream}_used", 0) > _LARGE for stream in self._streams)

    def column(self, stream: str, name: str) -> Array:
        return self.arrays[f"{stream}_{name}"][: self.final.get(f"{stream}_used", 0)]

    def grow(self, stream: str, length: int, kept: int = 0) -> None:
        for name, dtype in self._streams[stream].items():
            self.registers[f"{stream}_room"] = self.provide(f"{stream}_{name}", dtype, length, kept)

    def compute(
        self, shared: Mapping[str, int], scratch: Buffers, first: int, stop: int, brake: Brake
    ) -> Array:
        """As `run`, with room for what calls of compute() write."""
        if (count := stop - first) > self._calls:
            self.provide("new_values", self._kernel.setup.layouts.value.dtype, count)
            self.provide("halted", np.bool_, count)
            self.provide("sent", np.int64, count + 1)
            self.grow("sends", count)
            self._calls = count
        return self.run(shared, scratch, first, stop, brake)

    def run(
        self, shared: Mapping[str, int], scratch: Buffers, first: int, stop: int, brake: Brake
    ) -> Array:
        """Run the calls `first:stop`, and return those that Python must make."""
        self.provide("handed", np.int64, stop - first)
        progress = self.final = {**self._zeros, **shared, **scratch.registers, **self.registers}
        progress["first"] = progress["call"] = first
        progress["stop"], progress["hopeless"] = stop, -1
        progress["next_sample"] = first + (shared["sample_start"] - first) % shared["sample_step"]
        enter = brake.run_briefly
        while True:
            self._words.pack_into(self._context, 0, *self._in_order(progress))
            enter(self._kernel.native, self._context, self._control)
            written = self._written_of(self._words.unpack(self._context))
            progress.update(zip(self._written, written, strict=True))
            if progress.get("braked") and not brake.pulled:
                enter = brake.run_watched
            elif not progress.get("short") or not self._make_room(progress, scratch):
                break
            progress.update(scratch.registers, **self.registers, short=0, braked=0)
        handed = self.arrays["handed"][: progress.get("num_handed", 0)]
        if progress["call"] < stop:  # The brake was pulled, or the inputs could not be built.
            return np.concatenate([handed, np.arange(progress["call"], stop)])
        return handed

    def _make_room(self, progress: dict[str, int], scratch: Buffers) -> bool:
        stream = list(self._kernel.lowered.streams)[progress["short"] - 1]
        wanted, kept = progress["wanted"], progress.get(f"{stream}_kept", 0)
        if wanted - kept > _MOST_FOR_ONE_CALL * (4 if stream == "arena" else 1):
            again, progress["hopeless"] = progress["hopeless"], progress["call"]
            return again != progress["call"]
        if stream == "arena":
            scratch.registers["arena_room"] = scratch.provide("arena", np.uint8, 2 * wanted)
        else:
            # Expect the other calls to be like those so far, and copy less often.
            share = (progress["call"] + 1 - progress["first"]) / (
                progress["stop"] - progress["first"]
            )
            expected = min(int(wanted / share), 16 * wanted, _MOST_FOR_ONE_CALL)
            self.grow(stream, max(2 * wanted, expected), kept)
        return True
