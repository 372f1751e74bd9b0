"""Declared types, as trees that can check a value and flatten it into numbers.

A shape is *flat* if every value of it fits a fixed row of numbers, its `leaves`. `coerce` gives a
value as it is stored. `split` and `join` turn a list of coerced values into one list per leaf,
and back.
"""

from __future__ import annotations

import dataclasses
import enum
import itertools
import numbers
import operator
import types
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graft.runtime.annotations import unaliased
from graft.runtime.values.arrays import Array

Leaves = tuple[np.dtype[Any], ...]


class Shape:
    """Any value, unchecked."""

    leaves: Leaves | None = None

    def coerce(self, value: Any) -> Any:
        return value

    def split(self, values: Sequence[Any]) -> list[Sequence[Any]]:
        raise NotImplementedError

    def join(self, columns: Iterator[Array], count: int) -> list[Any]:
        raise NotImplementedError


ANYTHING = Shape()


class Nothing(Shape):
    """The type `None`."""

    leaves = ()

    def coerce(self, value: Any) -> None:
        if value is not None:
            raise _mismatch(value, "None")

    def split(self, values: Sequence[Any]) -> list[Sequence[Any]]:
        return []

    def join(self, columns: Iterator[Array], count: int) -> list[Any]:
        return [None] * count


class Number(Shape):
    """`bool`, `int`, `float`, or a numpy scalar type of one of those kinds."""

    def __init__(self, declared: type) -> None:
        self.type = declared
        self.dtype = np.dtype(np.int64 if declared is int else declared)
        self.leaves = (self.dtype,)

    def split(self, values: Sequence[Any]) -> list[Sequence[Any]]:
        return [values]

    def join(self, columns: Iterator[Array], count: int) -> list[Any]:
        column = next(columns)
        return list(column if issubclass(self.type, np.generic) else column.tolist())


class Boolean(Number):
    def coerce(self, value: Any) -> Any:
        if not isinstance(value, bool | np.bool_):
            raise _mismatch(value, "bool")
        return self.type(value)


class Integer(Number):
    def __init__(self, declared: type) -> None:
        super().__init__(declared)
        limits = np.iinfo(self.dtype.name)
        self.lowest, self.highest = limits.min, limits.max

    def coerce(self, value: Any) -> Any:
        if type(value) is not int:
            if not isinstance(value, numbers.Integral | np.bool_):
                raise _mismatch(value, self.type.__name__)
            value = int(value)
        if not self.lowest <= value <= self.highest:
            raise OverflowError(
                f"{value} does not fit the declared type {self.type.__name__}, "
                f"which holds {self.lowest} to {self.highest}"
            )
        return value if self.type is int else self.type(value)


class Real(Number):
    def coerce(self, value: Any) -> Any:
        if type(value) is self.type:
            return value
        if not isinstance(value, int | float | numbers.Real | np.bool_):
            raise _mismatch(value, self.type.__name__)
        wide = float(value)
        if self.type is float:
            return wide
        with np.errstate(over="ignore"):
            narrow = self.type(wide)
        if np.isinf(narrow) and not np.isinf(wide):
            raise OverflowError(f"{value} does not fit the declared type {self.type.__name__}")
        return narrow


class Choice(Shape):
    """An enum, stored as the member's position."""

    leaves = (np.dtype(np.int32),)

    def __init__(self, declared: type[enum.Enum]) -> None:
        self.type = declared
        self.members = list(declared)
        self._positions = {member._name_: at for at, member in enumerate(self.members)}

    def coerce(self, value: Any) -> Any:
        if type(value) is not self.type:
            raise _mismatch(value, self.type.__name__)
        return value

    def split(self, values: Sequence[Any]) -> list[Sequence[Any]]:
        positions = self._positions
        return [[positions[member._name_] for member in values]]

    def join(self, columns: Iterator[Array], count: int) -> list[Any]:
        return list(map(self.members.__getitem__, next(columns).tolist()))


class Maybe(Shape):
    """`T | None`, stored as a flag and then the leaves of `T`, which are zero for `None`."""

    def __init__(self, inner: Shape) -> None:
        self.inner = inner
        self.leaves = None if inner.leaves is None else (np.dtype(np.bool_), *inner.leaves)

    def coerce(self, value: Any) -> Any:
        return None if value is None else self.inner.coerce(value)

    def split(self, values: Sequence[Any]) -> list[Sequence[Any]]:
        flags = [value is not None for value in values]
        if all(flags):
            return [flags, *self.inner.split(values)]
        present = self.inner.split([value for value in values if value is not None])
        padded = ([next(leaf) if flag else 0 for flag in flags] for leaf in map(iter, present))
        return [flags, *padded]

    def join(self, columns: Iterator[Array], count: int) -> list[Any]:
        flags = next(columns)
        if flags.all():
            return self.inner.join(columns, count)
        kept = (next(columns)[flags] for _ in self.inner.leaves or ())
        present = iter(self.inner.join(kept, int(flags.sum())))
        return [next(present) if flag else None for flag in flags.tolist()]


class Record(Shape):
    """A tuple of fixed length (its fields are named "0", "1"...) or a named tuple."""

    def __init__(self, declared: type, fields: dict[str, Shape]) -> None:
        self.type = declared
        self.fields = fields
        self._coercers = [field.coerce for field in fields.values()]
        if fields and all(field.leaves is not None for field in fields.values()):
            self.leaves = tuple(leaf for field in fields.values() for leaf in field.leaves or ())

    def parts(self, value: Any) -> Sequence[Any]:
        if len(value) != len(self.fields):
            raise _mismatch(value, f"a tuple of {len(self.fields)}")
        return typing.cast("Sequence[Any]", value)

    def build(self, parts: Sequence[Any]) -> Any:
        return tuple.__new__(self.type, parts)

    def coerce(self, value: Any) -> Any:
        if type(value) is not self.type and not (self.type is tuple and isinstance(value, tuple)):
            raise _mismatch(value, self.type.__name__)
        return self.build(tuple(map(operator.call, self._coercers, self.parts(value))))

    def split(self, values: Sequence[Any]) -> list[Sequence[Any]]:
        by_field = list(zip(*map(self.parts, values), strict=True)) or [()] * len(self.fields)
        return [
            leaf
            for field, parts in zip(self.fields.values(), by_field, strict=True)
            for leaf in field.split(parts)
        ]

    def join(self, columns: Iterator[Array], count: int) -> list[Any]:
        by_field = [field.join(columns, count) for field in self.fields.values()]
        return self._build_all(zip(*by_field, strict=True))

    def _build_all(self, rows: Iterator[Sequence[Any]]) -> list[Any]:
        return list(map(tuple.__new__, itertools.repeat(self.type), rows))


class FrozenRecord(Record):
    """A frozen dataclass."""

    def parts(self, value: Any) -> Sequence[Any]:
        return [getattr(value, name) for name in self.fields]

    def build(self, parts: Sequence[Any]) -> Any:
        # As pickle does: the constructor ran when the value was first made, and never runs again.
        value: Any = object.__new__(self.type)
        for name, part in zip(self.fields, parts, strict=False):
            object.__setattr__(value, name, part)
        return value

    def _build_all(self, rows: Iterator[Sequence[Any]]) -> list[Any]:
        return list(map(self.build, rows))


class OpenRecord(Shape):
    """A dataclass that may change, or hold more than its fields. It is checked in place."""

    def __init__(self, declared: type, fields: dict[str, Shape]) -> None:
        self.type = declared
        self.fields = {name: field for name, field in fields.items() if field is not ANYTHING}

    def coerce(self, value: Any) -> Any:
        if not isinstance(value, self.type):
            raise _mismatch(value, self.type.__name__)
        for name, field in self.fields.items():
            if hasattr(value, name):
                object.__setattr__(value, name, field.coerce(getattr(value, name)))
        return value


def _mismatch(value: Any, declared: str) -> TypeError:
    return TypeError(
        f"cannot store {type(value).__name__} {value!r:.80} as the declared {declared}"
    )


_NUMBERS: dict[str, type[Number]] = {"b": Boolean, "i": Integer, "u": Integer, "f": Real}
_NUMPY_SCALARS = {np.dtype(code).type for code in "?bhilqBHILQefd"}


def shape_of(declared: Any, enclosing: tuple[Any, ...] = ()) -> Shape:
    """The shape of a type annotation. What Graft does not know is `ANYTHING`."""
    if (meant := unaliased(declared)) is not declared:
        alias = typing.get_origin(declared) or declared
        return ANYTHING if alias in enclosing else shape_of(meant, (*enclosing, alias))
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if declared is None or declared is types.NoneType:
        return Nothing()
    if origin is typing.Annotated:
        return shape_of(arguments[0], enclosing)
    if isinstance(declared, typing.NewType):
        return shape_of(declared.__supertype__, enclosing)
    if origin in (typing.Union, types.UnionType):
        others = [argument for argument in arguments if argument is not types.NoneType]
        inner = shape_of(others[0], enclosing) if len(others) == 1 else ANYTHING
        return ANYTHING if inner is ANYTHING else Maybe(inner)
    if origin is tuple and arguments and ... not in arguments:
        return Record(
            tuple, {str(at): shape_of(part, enclosing) for at, part in enumerate(arguments)}
        )
    if isinstance(declared, type) and declared not in enclosing:
        return _shape_of_class(declared, enclosing)
    return ANYTHING


def _shape_of_class(declared: type, enclosing: tuple[type, ...]) -> Shape:
    if declared in (bool, int, float) or declared in _NUMPY_SCALARS:
        return _NUMBERS[np.dtype(declared).kind](declared)
    if issubclass(declared, enum.Enum):
        # Flags combine into values that are not members.
        return ANYTHING if issubclass(declared, enum.Flag) else Choice(declared)
    if issubclass(declared, tuple) and hasattr(declared, "_fields"):
        return Record(declared, _field_shapes(declared, declared._fields, enclosing))
    if dataclasses.is_dataclass(declared):
        names = [field.name for field in dataclasses.fields(declared)]
        fields = _field_shapes(declared, names, enclosing)
        closed = vars(declared).get("__dataclass_params__") and not declared.__subclasses__()
        if closed and vars(declared)["__dataclass_params__"].frozen:
            return FrozenRecord(declared, fields)
        return OpenRecord(declared, fields)
    return ANYTHING


def _field_shapes(
    record: type, names: Sequence[str], enclosing: tuple[type, ...]
) -> dict[str, Shape]:
    try:
        hints = typing.get_type_hints(record)
    except NameError:  # Names imported for the type checker only, or local to a function.
        hints = {}
    return {name: shape_of(hints.get(name, Any), (*enclosing, record)) for name in names}
