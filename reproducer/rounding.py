"""Equality that forgives what adding floats in another order does."""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from graft.plugins.encoding import fields_of, same

_NUMBERS = int | float | complex | np.number
_DIGITS_TRUSTED = 0.58  # of those that the type has: 9 of a float's, 4 of a float32's


def close(first: Any, second: Any) -> bool:
    if isinstance(first, _NUMBERS) and isinstance(second, _NUMBERS):
        inexact: list[Any] = [
            x for x in (first, second) if isinstance(x, float | complex | np.inexact)
        ]
        if first == second or not inexact:
            return bool(first == second)
        tolerance = max(float(np.finfo(type(x)).eps) for x in inexact) ** _DIGITS_TRUSTED
        near = cmath.isclose(first, second, rel_tol=tolerance, abs_tol=tolerance / 1000)
        return near or same(first, second)
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.shape == second.shape and all(map(close, first.flat, second.flat))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(close, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(close(first[k], second[k]) for k in first)
    if same(first, second):
        return True
    fields = fields_of(first) if type(first) is type(second) else {}
    return bool(fields) and close(fields, fields_of(second))
