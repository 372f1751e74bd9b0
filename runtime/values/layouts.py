"""How values sit in a numpy array, a *column*: as rows of numbers, or as sealed objects."""

from __future__ import annotations

import enum
import functools
import math
import pickle
from collections.abc import Callable, Sequence
from itertools import repeat
from operator import countOf
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from graft.runtime.values.arrays import Array, object_array
from graft.runtime.values.shapes import ANYTHING, Number, Shape

ATOMS = frozenset({int, float, bool, str, bytes, complex, type(None)})
_CONTAINERS = frozenset({list, dict, set})
_CONSTANTS = (np.number, np.bool_, enum.Enum)


class _Sealed(bytes):
    """The pickle of a value that could be changed in place."""

    __slots__ = ()


def seal(value: Any) -> Any:
    """`value` as it is now, out of reach of later changes. Each `unseal` gives a fresh copy."""
    kind = type(value)
    if kind not in _CONTAINERS:
        if kind in ATOMS or (kind is tuple and ATOMS.issuperset(map(type, value))):
            return value
        if (
            kind is np.ndarray
            and value.flags.carray
            and (start := _opening(value.dtype, value.shape))
        ):
            return _Sealed(b"".join((start, value.tobytes(), _CLOSING)))
        if isinstance(value, _CONSTANTS):
            return value
    try:
        return _Sealed(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    except (pickle.PicklingError, AttributeError):  # A class from a notebook or a function.
        return _Sealed(cloudpickle.dumps(value))


_ARRAY = pickle.PROTO + b"\x05" + pickle.GLOBAL + b"numpy\nndarray\n"
_SMALL_ARRAY = 1024  # bytes, up to which loading the pickle costs more than two copies do
_CLOSING = pickle.TUPLE3 + pickle.REDUCE + pickle.STOP


@functools.lru_cache(maxsize=256)
def _opening(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes | None:
    """Of a pickle of `ndarray(shape, dtype, bytearray)`. numpy's own takes ten times as long."""
    size = math.prod(shape) * dtype.itemsize
    if dtype.kind not in "biufc" or not (dtype.isnative and size):
        return None
    arguments = b"".join(pickle.dumps(each, 2)[2:-1] for each in (shape, dtype.char))
    return _ARRAY + arguments + pickle.BYTEARRAY8 + size.to_bytes(8, "little")


def unseal(stored: Any) -> Any:
    return pickle.loads(stored) if type(stored) is _Sealed else stored


def unseal_all(stored: list[Any]) -> list[Any]:
    if not all_sealed(stored):
        return list(map(unseal, stored)) if has_sealed(stored) else stored
    if len(stored) > 1 and stored[0].startswith(_ARRAY) and len(stored[0]) <= _SMALL_ARRAY:
        first = pickle.loads(stored[0])
        start = stored[0][: -first.nbytes - len(_CLOSING)]
        if first.ndim and all(map(bytes.startswith, stored, repeat(start))):
            shape, strides = (len(stored), *first.shape), (len(stored[0]), *first.strides)
            rows = np.ndarray(shape, first.dtype, b"".join(stored), len(start), strides)
            return list(map(np.ndarray.copy, rows))
    return list(map(pickle.loads, stored))


def has_sealed(stored: Sequence[Any]) -> bool:
    return _Sealed in map(type, stored)


def all_sealed(stored: Sequence[Any]) -> bool:
    return 0 < len(stored) == countOf(map(type, stored), _Sealed)


def copied(value: Any) -> Any:
    return unseal(seal(value))


class Layout:
    """A flat shape gets a number dtype, or a structured one with a field (f0, f1...) a leaf.

    Any other shape gets `object`. `store` checks one value and makes it safe to keep, `pack`
    makes a column of such stored values, and `unpack` gives a column's Python values.
    """

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.flat = shape.leaves is not None
        self.store: Callable[[Any], Any] = shape.coerce
        if not self.flat:
            self.store = seal if shape is ANYTHING else self._coerce_and_seal
        # Whether a column's buffer reads back as the right Python values.
        self.native = isinstance(shape, Number) and shape.type in (bool, int, float)
        # The commonest type that `store` would give back unchanged, whatever its value.
        self.plain: type | None = float if shape is ANYTHING else None
        if isinstance(shape, Number) and shape.type is not int:
            self.plain = shape.type
        self.dtype: np.dtype[Any]
        if isinstance(shape, Number):
            self.dtype = shape.dtype
        elif shape.leaves is None:
            self.dtype = np.dtype(object)
        else:
            leaves = shape.leaves or (np.dtype(np.bool_),)  # numpy mishandles empty rows
            self.dtype = np.dtype([(f"f{at}", leaf) for at, leaf in enumerate(leaves)], align=True)

    def _coerce_and_seal(self, value: Any) -> Any:
        return seal(self.shape.coerce(value))

    def pack(self, stored: Sequence[Any]) -> Array:
        if not self.flat:
            return object_array(stored)
        if self.dtype.names is None:
            return np.fromiter(stored, self.dtype, len(stored))
        column = np.zeros(len(stored), self.dtype)
        for name, leaf in zip(self.dtype.names, self.shape.split(stored), strict=False):
            column[name] = leaf
        return column

    def unpack(self, column: Array) -> list[Any]:
        if self.native:
            return column.tolist()  # type: ignore[no-any-return]
        if not self.flat:
            return unseal_all(column.tolist())
        leaves = [column[name] for name in self.dtype.names] if self.dtype.names else [column]
        return self.shape.join(iter(leaves), len(column))

    def column(self, values: Sequence[Any]) -> Array:
        return self.pack(list(map(self.store, values)))


class Layouts(NamedTuple):
    """A program's three declared types."""

    value: Layout
    edge: Layout
    message: Layout
