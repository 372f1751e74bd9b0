"""One number for all that the calls of a superstep did, by which a replay is checked.

It is a sum over the calls and their sends, so it does not depend on how they were shared out among
batches, workers or machines, nor on the engine. A call's value and its number of messages are
weighted by its vertex's id, so it shows if they move to another vertex. Messages and edges are only
summed, since there may be hundreds for each call. Stored traces hold these numbers: the formula is
fixed. A kernel has its own copy of it, in the compiler's `library/digesting.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import Effects, Task
from graft.runtime.bsp.randomness import GAMMA, MIX_FIRST
from graft.runtime.bsp.state import State
from graft.runtime.process.garbage import collector_paused
from graft.runtime.values.arrays import Array
from graft.runtime.values.digests import digest_of, digests_of
from graft.runtime.values.layouts import unseal_all
from graft.runtime.watch import WatchPlan

MODULUS = 1 << 63
MESSAGES, EDGE_VALUES, EDGE_TARGETS = 3, 5, 7  # the factors of their sums
_HALF, _MIX = np.array(32, np.uint64), np.array(MIX_FIRST, np.uint64)  # sooner than scalars
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_FEW = 32  # numbers that Python adds sooner than numpy starts to
_FEW_CALLS = 6
_THREADED = 100_000  # calls that pay for a thread


class Digester:
    def __init__(self, combines: bool) -> None:
        self._weights = np.zeros(0, np.uint64)  # by slot
        self._combines = combines  # Then a call has one message or none, which tells little.

    def begin(self, state: State, effects: Sequence[Effects]) -> Callable[[], int]:
        """Once strangers have slots. It gives what waits for the digest."""
        total, rest = 0, []
        for piece in effects:
            if piece.digest is None:
                rest.append(piece)
            else:
                total += piece.digest
        if not rest:
            return lambda: total % MODULUS
        slots = state.slots
        if len(self._weights) < slots.count:
            new = _weights(slots.ids[len(self._weights) :])
            self._weights = np.concatenate([self._weights, new])
        if len(state.task.active) <= _FEW_CALLS and len(rest) == 1 and not rest[0].edits:
            total += self._of_few(state.task, rest[0])
            return lambda: total % MODULUS
        given = total, slots.in_order and len(state.task.active) == slots.count, state.task, rest
        if len(state.task.active) < _THREADED or state.values.dtype == object:
            digest = self._digest(*given)
            return lambda: digest
        threads = ThreadPoolExecutor(1)
        future = threads.submit(self._digest, *given)
        threads.shutdown(wait=False)
        return future.result

    def _of_few(self, task: Task, piece: Effects) -> int:
        """As `_digest`, in Python's integers."""
        total, leaves = MESSAGES * _total(piece.outbox.messages), _leaves(piece.values)
        for row in range(len(piece.values)):
            call, word = piece.first + row, 0
            for leaf in leaves:
                word = word * GAMMA + (bits := leaf.item(row)) + (bits >> 32)
            if not self._combines:
                word += (task.offsets.item(call + 1) - task.offsets.item(call)) * GAMMA
            total += self._weights.item(task.active.item(call)) * (word + MIX_FIRST)
        return total

    def _digest(self, total: int, everyone: bool, task: Task, effects: Sequence[Effects]) -> int:
        for piece in effects:
            calls = slice(piece.first, piece.stop)
            weights = self._weights[calls] if everyone else self._weights.take(task.active[calls])
            values, messages = piece.words or words_of(piece)
            total += int(weights.dot(values)) + MESSAGES * messages
            if not self._combines and len(task.messages):
                bounds = task.offsets[piece.first : piece.stop + 1]
                received = (bounds[1:] - bounds[:-1]).astype(np.int64, copy=False)
                total += int(weights.dot(received.view(np.uint64))) * GAMMA
            if piece.edits:
                total += EDGE_VALUES * _total(piece.edits.values)
                total += EDGE_TARGETS * int(self._weights.take(piece.edits.targets).sum())
        return total % MODULUS


def digester_for(definition: Definition, plan: WatchPlan | None) -> Digester | None:
    return Digester(definition.combiner is not None) if plan and plan.digests else None


def words_of(piece: Effects) -> tuple[Array, int]:
    """A number for each value, and one for all messages. For objects a worker had best do this."""
    return _words(piece.values), _total(piece.outbox.messages)


def _words(column: Array) -> Array:
    words = None
    for bits in _leaves(column):
        folded = bits >> _HALF  # A product keeps only the low bits, and a float's are often zero.
        folded += bits
        words = folded if words is None else words * np.uint64(GAMMA) + folded
    assert words is not None
    return words + _MIX


def _total(column: Array) -> int:
    total = 0
    for bits in _leaves(column):
        own = sum(bits.tolist()) if len(bits) < _FEW else int(bits.sum(dtype=np.uint64))
        total = total * GAMMA + own
    return total


def _leaves(column: Array) -> list[Array]:
    """Each field as unsigned integers."""
    dtype = column.dtype
    if dtype.kind == "O":
        stored = column.tolist()
        with collector_paused():
            digests = digests_of(unseal_all(stored))
        return [np.fromiter(digests, np.uint64, len(column))]
    if dtype.names:
        return [bits for name in dtype.names for bits in _leaves(column[name])]
    if dtype.kind == "f" and _has_nan(column):
        column = np.where(np.isnan(column), dtype.type("nan"), column)  # of either sign
    if dtype.itemsize > 8:
        return _leaves(column.astype(np.complex128).view("f8,f8"))
    return [column.view(_UNSIGNED[dtype.itemsize])]


def _has_nan(column: Array) -> bool:
    if len(column) < _FEW:
        return any(map(math.isnan, column.tolist()))
    return math.isnan(column.max())


def _weights(ids: Array) -> Array:
    """Odd, so that no bit of a word is lost."""
    if ids.dtype == object:
        plain = (
            each % (1 << 64) if type(each) is int else digest_of(each) for each in ids.tolist()
        )
        ids = np.fromiter(plain, np.uint64, len(ids))
    words = ids.astype(np.uint64)
    words += np.uint64(1)
    words *= np.uint64(GAMMA)
    words ^= words >> _HALF
    words *= np.uint64(MIX_FIRST)
    words |= np.uint64(1)
    return words
