"""Large arrays in memory that an earlier one has left, since fresh pages cost more than filling."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from graft.runtime.values.arrays import Array

_LEAST = 1 << 20  # bytes, below which malloc does the same
_MOST_WASTE = 4


class Recycler:
    """It keeps the memory of one array, once neither that nor any view of it is left."""

    def __init__(self) -> None:
        self._spare: list[Array] = []

    def empty(self, count: int, dtype: np.dtype[Any]) -> Array:
        size = count * dtype.itemsize
        memory = self._spare.pop() if self._spare else None
        self._spare.clear()
        if size < _LEAST:
            return np.empty(count, dtype)
        if memory is None or not size <= len(memory) <= _MOST_WASTE * size:
            del memory
            memory = np.empty(size + size // 8, np.uint8)
        # A view names this array as its base, and not `memory`, as that is behind a memoryview.
        array = np.frombuffer(memory.data, dtype, count)
        weakref.finalize(array, self._spare.append, memory).atexit = False
        return array

    def close(self) -> None:
        self._spare = []
