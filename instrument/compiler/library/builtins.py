"""Python's built-in functions, and a few from `operator`, `itertools` and `functools`."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import itertools
import math
import operator
import sys
import types
import typing
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from graft.instrument.compiler import attributes, calls, kinds, numbers, operators
from graft.instrument.compiler.kinds import INT, NONE, Const, Num, Value, const, known
from graft.instrument.compiler.library import memory, sequences, sets
from graft.instrument.compiler.library.primitives import (
    MISSING,
    each_option,
    packed_item,
    peek,
    refuse,
    require,
)
from graft.instrument.compiler.lowering import MODELS, Lowering, models, primitive

_COMPENSATES = sys.version_info >= (3, 12)
_COMPENSATES_INTEGERS = sys.version_info >= (3, 14)


def _conversion(kind: Num) -> Any:
    def convert(cx: Lowering, one: Value) -> Value:
        one = operators.plain(cx, one)
        if isinstance(one.kind, Const) and (one.kind.general or one == NONE):
            return numbers.folded(cx, kind.type, one.kind.value)
        if numbers.is_number(one):
            return numbers.converted(cx, one, kind)
        if method := attributes.special(one, f"__{kind.type.__name__}__"):
            return calls.call(cx, method, [one])
        if one.kind == kinds.TEXT or (kind.numpy and one != NONE) or _is_array(one):
            cx.refuse(f"it makes a number of {operators.named(one)}")
        cx.hand_back()

    def number(cx: Lowering, value: Value | None = None, /) -> Value:
        if kind.type is bool:
            return numbers.boolean(operators.truth(cx, value or NONE))
        return cx.split(value or const(0), partial(convert, cx))

    number.__name__ = kind.type.__name__
    return primitive(number)


def _is_array(value: Value) -> bool:
    return kinds.python_type(value.kind) is np.ndarray


MODELS.update({cls: _conversion(Num(cls)) for cls in kinds.NUMBER_TYPES})


def _operator(emit: Any, name: str) -> Any:
    def operation(cx: Lowering, *operands: Value) -> Any:
        return emit(cx, name, *operands)

    return primitive(operation)


for _emit, _names in (
    (operators.binary, "add sub mul truediv floordiv mod pow lshift rshift and or xor"),
    (operators.compare, "eq ne lt le gt ge"),
    (operators.unary, "neg pos invert abs"),
):
    MODELS.update({getattr(operator, f"__{n}__"): _operator(_emit, n) for n in _names.split()})


@models(operator.index)
@primitive
def _index(cx: Lowering, value: Value, /) -> Value:
    def emit(one: Value) -> Value:
        one = operators.plain(cx, one)
        if _is_array(one) or attributes.special(one, "__index__"):
            cx.refuse(f"it uses {operators.named(one)} as an index")
        if not issubclass(kinds.class_of(one.kind), int | np.integer):
            cx.hand_back()
        return const(int(known(one))) if not one.parts else numbers.converted(cx, one, INT)

    return cx.split(value, emit)


@models(len)
@primitive
def _len(cx: Lowering, value: Value, /) -> Value:
    def emit(one: Value) -> Value:
        if method := attributes.special(one, "__len__"):
            return calls.call(cx, method, [one])
        if kinds.is_tuple(one):
            return const(len(kinds.fields_of(one)))
        if isinstance(known(one), str | bytes | enum.EnumType):
            return const(len(known(one)))
        if hasattr(kinds.python_type(one.kind), "__len__"):
            cx.refuse(f"it takes the length of {operators.named(one)}")
        cx.hand_back()

    return cx.split(value, emit)


@models(type)
@primitive
def _type(cx: Lowering, value: Value, /) -> Value:
    return cx.split(value, lambda one: const(kinds.python_type(one.kind)))


@models(isinstance)
@primitive
def _isinstance(cx: Lowering, value: Value, classes: Value, /) -> Value:
    def listed(each: Value) -> Any:
        return tuple(map(listed, kinds.fields_of(each))) if kinds.is_tuple(each) else known(each)

    def emit(one: Value, wanted: Value) -> Value:
        return numbers.folded(cx, issubclass, kinds.python_type(one.kind), listed(wanted))

    return cx.split_both(value, classes, emit)


@models(getattr)
@primitive
def _getattr(cx: Lowering, value: Value, name: Value, /) -> Value:
    if not isinstance(known(name), str):
        cx.refuse("it calls getattr with a name that is not a constant")
    return attributes.get(cx, value, known(name))


@models(dataclasses.replace)
@primitive
def _replace(cx: Lowering, original: Value, /, **changes: Value) -> Value:
    return calls.replaced(cx, original, changes, named_tuple=False)


@models((tuple, "_replace"))
@primitive
def _replace_in_tuple(cx: Lowering, original: Value, /, **changes: Value) -> Value:
    return calls.replaced(cx, original, changes, named_tuple=True)


@models(typing.cast)
def _cast(declared: Any, value: Any) -> Any:
    return value


@models(abs)
def _abs(number: Any, /) -> Any:
    return operator.abs(number)


@models(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    require(type(base) is int and type(exp) is int and type(mod) is int and exp >= 0)
    result, base = 1 % mod, base % mod
    while exp:
        result = result * base % mod if exp & 1 else result
        base, exp = base * base % mod, exp >> 1
    return result


@models(divmod)
def _divmod(x: Any, y: Any, /) -> Any:
    return x // y, x % y


def _extreme(beats: Any, arguments: Any, key: Any, default: Any) -> Any:
    require(len(arguments) == 1 or (arguments and default is MISSING))
    items = arguments[0] if len(arguments) == 1 else arguments
    best: Any = MISSING
    for item in each_option(items, sets.in_any_order) if key is None and _is_set(items) else items:
        entry = item, item if key is None else key(item)
        if best is MISSING or beats(entry[1], best[1]):
            best = entry
    if best is MISSING:
        require(default is not MISSING)
        return default
    return best[0]


@primitive
def _is_set(cx: Lowering, items: Value) -> Value:
    """Whether it is certain to be one."""
    return const(kinds.python_type(items.kind) in (set, frozenset))


@models(min)
def _min(*arguments: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _extreme(operator.lt, arguments, key, default)


@models(max)
def _max(*arguments: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _extreme(operator.gt, arguments, key, default)


@models(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    if _COMPENSATES:
        return _compensated_sum(items, start)
    for item in items:
        start = start + item
    return start


def _compensated_sum(items: Any, total: Any) -> Any:
    """From Python 3.12, a run of floats is added as Neumaier does, until another type comes."""
    error, plain = 0.0, type(total) is int or type(total) is float
    for item in items:
        if plain and type(total) is float and (type(item) is float or isinstance(item, int)):
            term = float(item)
            rounded = total + term
            if type(item) is float or _COMPENSATES_INTEGERS:
                large, small = (total, term) if abs(total) >= abs(term) else (term, total)
                error += (large - rounded) + small
            total = rounded
        else:
            total, error = _corrected(total, error) + item, 0.0
            plain = plain and (type(total) is int or type(total) is float)
    return _corrected(total, error)


def _corrected(total: Any, error: float) -> Any:
    def one(each: Any) -> Any:
        return each + error if type(each) is float and error and math.isfinite(error) else each

    return each_option(total, one)


@models(any)
def _any(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@models(all)
def _all(items: Any, /) -> bool:
    return not any(not item for item in items)


@models(sorted)
def _sorted(items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    rows = memory.collected(sets.in_any_order(items) if key is None and _is_set(items) else items)
    keys = rows if key is None else memory.collected(key(item) for item in sequences.Tuple(rows))
    order = sequences.sorted_order(keys, reverse)
    return [memory.get(rows, peek(order, at)) for at in range(memory.size(rows))]


@models(reversed)
def _reversed(items: Any, /) -> Iterator[Any]:
    if isinstance(items, dict | collections.abc.MappingView):
        refuse("it reverses a dict")
    return (items[at] for at in range(len(items) - 1, -1, -1) if _is_within(at, items))


def _is_within(at: int, items: Any) -> bool:
    require(at < len(items))
    return True


@models(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Iterator[Any]:
    at = operator.index(start)
    for item in iterable:
        yield at, item
        at += 1


@primitive
def _mapped(cx: Lowering, function: Value, items: Value) -> Value:
    """A tuple of the function's results for a tuple, each of its own kind."""
    results = []
    for at, item in enumerate(kinds.fields_of(items)):
        with cx.salted(at):
            results.append(calls.call(cx, function, [item]))
    return kinds.record(tuple, results)


def _indexable(items: Any) -> Any:
    if isinstance(items, types.GeneratorType):
        refuse("it zips an iterator that is not the first argument; make it a list")
    return items if isinstance(items, collections.abc.Sequence | np.ndarray) else list(items)


@models(zip)
def _zip(first: Any, /, *others: Any, strict: Any = False) -> Iterator[Any]:
    rest, at = _mapped(_indexable, others), 0
    for item in first:
        if any(at >= len(other) for other in rest):
            require(not strict)
            return
        yield (item, *_mapped(lambda other: other[at], rest))  # noqa: B023
        at += 1
    require(not strict or all(len(other) == at for other in rest))


@models(map)
def _map(function: Any, first: Any, /, *others: Any) -> Iterator[Any]:
    return (function(*items) for items in zip(first, *others, strict=False))


@models(filter)
def _filter(function: Any, items: Any, /) -> Iterator[Any]:
    return (item for item in items if (item if function is None else function(item)))


@models(iter)
def _iter(items: Any, /) -> Iterator[Any]:
    return (item for item in items)


@models(next)
def _next(items: Any, default: Any = MISSING, /) -> Any:
    require(isinstance(items, types.GeneratorType))
    for item in items:
        return item
    require(default is not MISSING)
    return default


@models(functools.reduce)
def _reduce(function: Any, items: Any, total: Any = MISSING, /) -> Any:
    for item in items:
        total = item if total is MISSING else function(_present(total), item)
    return _present(total)


def _present(value: Any) -> Any:
    def one(each: Any) -> Any:
        require(each is not MISSING)
        return each

    return each_option(value, one)


@models(itertools.chain)
def _chain(*parts: Any) -> Iterator[Any]:
    return (item for part in parts for item in part)


@models(itertools.pairwise)
def _pairwise(items: Any, /) -> Iterator[Any]:
    last = MISSING
    for item in items:
        if last is not MISSING:
            yield _present(last), item
        last = item


@models(operator.itemgetter)
def _itemgetter(*places: Any) -> Any:
    def getter(item: Any) -> Any:
        return item[places[0]] if len(places) == 1 else _mapped(lambda at: item[at], places)

    return getter


@models(operator.attrgetter)
def _attrgetter(*names: Any) -> Any:
    def getter(item: Any) -> Any:
        found = _mapped(lambda name: getattr(item, name), names)
        return found[0] if len(names) == 1 else found

    return getter


def member_with_value(cls: Any, value: Any) -> Any:
    for member in cls:
        if member.value == value or member is value:
            return member
    raise ValueError


def unpack(cls: Any, dtype: Any, kind: Any, start: int, count: int) -> Any:
    """A container among the inputs."""
    items = (packed_item(kind, start, at) for at in range(count))
    if cls is np.ndarray:
        return np.fromiter(items, dtype)
    made = (dict if cls is types.MappingProxyType else tuple if cls is range else cls)(items)
    if cls is set or cls is frozenset:
        sets.forget_order(made)
    return made
