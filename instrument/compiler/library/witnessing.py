"""The kernel's side of `witnesses`: whether Python is to check the call that has just ended."""

from __future__ import annotations

from typing import Any

from graft.instrument.compiler.library.primitives import (
    lane,
    peek,
    poke,
    rarely,
    row_size,
    setup,
    store,
)
from graft.instrument.compiler.witnesses import COUNT_BITS, LIGHT

WRAPPING = True
_COUNT = (1 << COUNT_BITS) - 1


def begin() -> None:
    lane._probe, lane._weight = 0, -lane._spent


def weigh(work: int) -> None:
    """For work that Python would have, and that no loop of the kernel counts."""
    lane._weight += work


def _is_witness(sampled: Any) -> bool:
    if not (lane._probe or sampled) or lane.num_witnesses >= lane.witness_room:
        return False
    work = lane._weight + lane._spent
    if work > LIGHT:
        # Half is always left, for a branch that only large calls take.
        if not lane._probe or 2 * work > peek(lane.probes, 0):
            return False
        poke(lane.probes, 0, peek(lane.probes, 0) - work)
    if lane._probe:
        rest = lane._probe - 1
        poke(lane.probes, rest >> COUNT_BITS, rest if rest & _COUNT else 0)
    return True


def offer_call() -> None:
    if not (rarely(lane._probe) or rarely(lane.call >= lane.next_sample)):
        return
    if sampled := lane.call >= lane.next_sample:
        lane.next_sample = lane.call + lane.sample_step
    if _is_witness(sampled):
        poke(lane.witnesses, lane.num_witnesses, lane.call)
        lane.num_witnesses += 1


def offer_fold(first: Any, second: Any, result: Any, sampled: bool) -> None:
    """Such a witness is three rows of messages."""
    if _is_witness(sampled):
        layout = setup().layouts.message
        start = lane.witnesses + 3 * lane.num_witnesses * row_size(layout)
        store(layout, start, first)
        store(layout, start + row_size(layout), second)
        store(layout, start + 2 * row_size(layout), result)
        lane.num_witnesses += 1
