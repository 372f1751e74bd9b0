"""numpy's functions of single numbers, where they round as a kernel does."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from graft.instrument.compiler import kinds, numbers
from graft.instrument.compiler.kinds import Value, known
from graft.instrument.compiler.library.arrays import scalar_type
from graft.instrument.compiler.library.primitives import (
    refuse,
    require,
)
from graft.instrument.compiler.lowering import MODELS, Lowering, primitive


def _universal(on_scalar: Any) -> Any:
    def function(x: Any, /) -> Any:
        if isinstance(x, np.ndarray):
            dtype = type(on_scalar(x._type(1)))  # type: ignore[attr-defined]
            return np.fromiter((on_scalar(item) for item in x), dtype)
        return on_scalar(scalar_type(type(x))(x))

    return function


def _root(x: Any) -> Any:
    require(isinstance(x, np.floating | np.int64))
    return (np.float32 if isinstance(x, np.float32) else np.float64)(math.sqrt(x))


MODELS[np.abs] = _universal(abs)
MODELS[np.sqrt] = _universal(_root)
MODELS[np.isnan] = _universal(lambda x: np.bool_(math.isnan(x)))
MODELS[np.isinf] = _universal(lambda x: np.bool_(math.isinf(x)))
MODELS[np.isfinite] = _universal(lambda x: np.bool_(math.isfinite(x)))


def _picking(beats: Any) -> Any:
    def function(first: Any, second: Any, /) -> Any:
        if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
            refuse("it calls numpy's minimum or maximum on an array")
        scalar = scalar_type(type(type(first)(1) * type(second)(1)))
        require(not (isinstance(first, bool) and isinstance(second, bool)))
        x, y = scalar(first), scalar(second)
        # numpy's choice between 0.0 and -0.0 depends on the processor.
        require(x == x and y == y and (x != y or math.copysign(1, x) == math.copysign(1, y)))
        return y if beats(y, x) else x

    return function


MODELS[np.minimum] = _picking(operator.lt)
MODELS[np.maximum] = _picking(operator.gt)


@functools.cache
def _limits(describe: Any, dtype: Any) -> kinds.Static:
    limits, described = kinds.Static(), describe(dtype)
    for name in {"bits", "eps", "max", "min", "tiny"} & set(dir(described)):
        setattr(limits, name, getattr(described, name))
    return limits


def _limits_of(describe: Any) -> Any:
    def limits(cx: Lowering, dtype: Value, /) -> Value:
        return cx.split(dtype, lambda one: numbers.folded(cx, _limits, describe, known(one)))

    return primitive(limits)


MODELS.update({describe: _limits_of(describe) for describe in (np.iinfo, np.finfo)})
