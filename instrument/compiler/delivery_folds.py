"""Which of the delivery kernels' folds does what a program's combiner does."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graft.instrument.compiler import delivery_sinks as sinks
from graft.runtime.bsp.definition import Definition
from graft.runtime.program import AND, MAX, MIN, OR, OVERWRITE, SUM
from graft.runtime.shapes import Number


class Folding(NamedTuple):
    dtype: np.dtype[Any]  # as which the kernels see messages
    fold: Any = None  # None without a combiner
    identity: Any = None  # only for a fold that picks an extreme
    owner: object = None  # keeps a compiled combiner's code alive


def as_rows(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """One dtype for all of a size, so that they share their kernels."""
    size = dtype.itemsize
    return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else [("bytes", np.uint8, size)])


def folding_of(definition: Definition) -> Folding | None:
    """None if only Python can run the combiner."""
    layout, combiner = definition.layouts.message, definition.combiner
    rows = as_rows(layout.dtype)
    if combiner is None:
        return Folding(rows)
    if combiner is OVERWRITE:
        return Folding(rows, sinks.KeepLast())
    if isinstance(layout.shape, Number) and (built_in := _of_numbers(combiner, layout.dtype)):
        return built_in
    from graft.instrument.compiler.combiner import compile_combiner
    from graft.instrument.compiler.errors import NotCompilable

    try:
        compiled = compile_combiner(definition)
    except NotCompilable:
        return None
    return Folding(rows, sinks.CallCombiner(compiled.address), owner=compiled)


def _of_numbers(combiner: Any, dtype: np.dtype[Any]) -> Folding | None:
    lowest: Any
    highest: Any
    if dtype.kind == "b":
        if combiner is SUM:
            return None
        combiner = MIN if combiner is AND else MAX if combiner is OR else combiner
        dtype, lowest, highest = np.dtype(np.int8), -1, 2
    elif dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif dtype in (np.float32, np.float64):
        lowest, highest = -np.inf, np.inf
    else:
        return None
    if combiner is MIN or combiner is min:
        return Folding(dtype, sinks.KeepLeast(), dtype.type(highest))
    if combiner is MAX or combiner is max:
        return Folding(dtype, sinks.KeepGreatest(), dtype.type(lowest))
    if combiner is SUM and dtype.kind == "f":
        return Folding(dtype, sinks.AddFloats())
    if combiner is SUM and dtype != np.uint64:
        return Folding(dtype, sinks.AddIntegers(lowest, highest))
    return None
