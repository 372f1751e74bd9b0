"""Sorting."""

from __future__ import annotations

from typing import Any

from graft.instrument.compiler.library import memory
from graft.instrument.compiler.library.primitives import peek, poke, require, same

WRAPPING = True


def sorted_order(keys: Any, reverse: Any) -> int:
    """The address of the positions of `keys`, by a stable merge sort."""
    count = memory.size(keys)
    order, spare = memory.allocate(8 * count), memory.allocate(8 * count)
    for at in range(count):
        key = memory.get(keys, at)
        require(same(key, key))  # With a NaN, the result would depend on the algorithm.
        poke(order, at, at)
    width = 1
    while width < count:
        start = 0
        while start < count:
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            _merge(keys, reverse, order, spare, start, middle, stop)
            start = stop
        order, spare, width = spare, order, 2 * width
    return order


def _merge(keys: Any, reverse: Any, old: int, new: int, start: int, middle: int, stop: int) -> None:
    left, right = start, middle
    while start < stop:
        take_right = left == middle
        if not take_right and right < stop:
            low, high = (left, right) if reverse else (right, left)
            take_right = bool(memory.get(keys, peek(old, low)) < memory.get(keys, peek(old, high)))
        poke(new, start, peek(old, right if take_right else left))
        left, right, start = left + (not take_right), right + take_right, start + 1
