"""The kernel's side of `runtime.bsp.digesting`, which has the formula.

Each call adds its share while its rows are still in the processor's registers. A pass over the
finished columns would cost a tenth of a cheap program's run.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graft.instrument.compiler.language.kinds import Value, known
from graft.instrument.compiler.language.lowering import Lowering, primitive
from graft.instrument.compiler.language.numbers import as_word, integer
from graft.instrument.compiler.library import ids
from graft.instrument.compiler.library.primitives import (
    lane,
    setup,
    shift_right,
    signed,
)
from graft.runtime.bsp import digesting, randomness

WRAPPING = BOUNDED = True
_GAMMA, _FIRST = signed(randomness.GAMMA), signed(randomness.MIX_FIRST)


def _bits(cx: Lowering, dtype: np.dtype[Any], pointer: str) -> str:
    """A field as an unsigned word. All NaNs are one."""
    held = f"i{8 * dtype.itemsize}"
    bits = cx.emit(f"load {held}, ptr {pointer}")
    if dtype.kind == "f":
        real = "double" if dtype.itemsize == 8 else "float"
        number = cx.emit(f"bitcast {held} {bits} to {real}")
        is_nan = cx.emit(f"fcmp uno {real} {number}, {number}")
        nan = dtype.type("nan").view(f"u{dtype.itemsize}")
        bits = cx.emit(f"select i1 {is_nan}, {held} {nan}, {held} {bits}")
    return bits if held == "i64" else cx.emit(f"zext {held} {bits} to i64")


@primitive
def _word_of(cx: Lowering, layout: Value, address: Value, folded: Value) -> Value:
    """One row's part of `_total` or, if `folded`, its entry of `_words`."""
    row, word = known(layout).dtype, "0"
    for dtype, offset in (row.fields or {"": (row, 0)}).values():
        bits = _bits(cx, dtype, cx.pointer(as_word(cx, address), offset))
        if known(folded):
            bits = cx.emit(f"add i64 {bits}, {cx.emit(f'lshr i64 {bits}, 32')}")
        word = cx.emit(f"add i64 {cx.emit(f'mul i64 {word}, {_GAMMA}')}, {bits}")
    return integer(word)


def _weight(vertex_id: int) -> Any:
    word = (vertex_id + 1) * _GAMMA
    return (word ^ shift_right(word, 32)) * _FIRST | 1


def begin() -> None:
    if setup().digests:
        lane._digest = 0


def add_message(row: int) -> None:
    if setup().digests:
        lane._digest += digesting.MESSAGES * _word_of(setup().layouts.message, row, False)


def of_edge(target: int, row: int) -> Any:
    if not setup().digests:
        return 0
    value, weight = _word_of(setup().layouts.edge, row, False), _weight(ids.id_at(target))
    return digesting.EDGE_VALUES * value + digesting.EDGE_TARGETS * weight


def add_edges(total: int) -> None:
    if setup().digests:
        lane._digest += total


def finish(vertex_id: int, row: int, received: int) -> None:
    """Once the call can no longer be handed back."""
    if setup().digests:
        word = _word_of(setup().layouts.value, row, True) + _FIRST
        if not setup().combines:
            word += received * _GAMMA
        lane.digest += _weight(vertex_id) * word + lane._digest
