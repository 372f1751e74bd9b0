"""`vertex.random`: a SplitMix64 stream keyed by the seed, the superstep and the vertex id.

Word k (from 1) of a stream is `mix(key + k * GAMMA)`, so any engine can compute any draw.
"""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

GAMMA = 0x9E3779B97F4A7C15
MIX_FIRST = 0xBF58476D1CE4E5B9
MIX_SECOND = 0x94D049BB133111EB
_MASK = (1 << 64) - 1
_SINGLE_DRAWS = 12  # after these, a numpy batch is cheaper
_LARGEST_BATCH = 4096


def mix(word: int) -> int:
    word = (word ^ word >> 30) * MIX_FIRST & _MASK
    word = (word ^ word >> 27) * MIX_SECOND & _MASK
    return word ^ word >> 31


def superstep_key(seed: int, superstep: int) -> int:
    return mix(mix(seed + GAMMA & _MASK) + superstep * GAMMA & _MASK)


def id_digest(vertex_id: Any) -> int:
    """The 64 bits that stand for an id that is not such a number itself."""
    digest = hashlib.blake2b(ascii(vertex_id).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def stream_key(step_key: int, vertex_id: Any) -> int:
    if type(vertex_id) is not int or not -(1 << 63) <= vertex_id < 1 << 63:
        vertex_id = id_digest(vertex_id)
    return mix(step_key + vertex_id * GAMMA & _MASK)


def _words(key: int) -> Iterator[int]:
    for _ in range(_SINGLE_DRAWS):
        key = key + GAMMA & _MASK
        yield mix(key)
    size = 128
    while True:
        words = np.arange(1, size + 1, dtype=np.uint64) * np.uint64(GAMMA) + np.uint64(key)
        words = (words ^ words >> np.uint64(30)) * np.uint64(MIX_FIRST)
        words = (words ^ words >> np.uint64(27)) * np.uint64(MIX_SECOND)
        yield from (words ^ words >> np.uint64(31)).tolist()
        key = key + size * GAMMA & _MASK
        size = min(2 * size, _LARGEST_BATCH)


class VertexRandom:
    """The random numbers of one vertex in one superstep."""

    __slots__ = ("_stream",)

    def __init__(self, key: int) -> None:
        self._stream = _words(key)

    def random(self) -> float:
        """A float in [0, 1)."""
        return (next(self._stream) >> 11) * 2.0**-53

    def randrange(self, n: int) -> int:
        """An integer in [0, n), for n up to 2**64."""
        if type(n) is not int:
            n = operator.index(n)
        if not 0 < n <= 1 << 64:
            raise ValueError(f"randrange() needs a number from 1 to 2**64, not {n}")
        return next(self._stream) * n >> 64

    def choice(self, items: Sequence[T]) -> T:
        """One of `items`, such as the vertex's edges."""
        if not len(items):
            raise IndexError("Cannot choose from an empty sequence")
        return items[self.randrange(len(items))]
