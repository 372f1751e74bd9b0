"""Values of every kind that programs keep, and a strategy that nests them."""

import collections
import dataclasses
import datetime
import enum
import typing

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st


class Color(enum.Enum):
    RED = 1
    GREEN = "green"


class Permission(enum.Flag):
    READ = 1
    WRITE = 2


class Pair(typing.NamedTuple):
    left: typing.Any
    right: typing.Any


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    part: typing.Any


@dataclasses.dataclass
class Scaled:
    """Its constructor cannot make a given value again."""

    amount: float
    history: list = dataclasses.field(default_factory=list, init=False)

    def __post_init__(self):
        self.amount *= 2


class Plain:
    def __init__(self, part):
        self.kept = part


class Slotted:
    __slots__ = ("part",)

    def __init__(self, part):
        self.part = part


class Stack(list):
    pass


class Table(dict):
    pass


class Packed:
    def __init__(self, part):
        self.part = part

    def __getstate__(self):
        return [self.part]

    def __setstate__(self, state):
        (self.part,) = state


class Reduced:
    def __init__(self, part):
        self.part = part

    def __reduce__(self):
        return Reduced, (self.part,)


texts = st.text(st.characters(codec=None, exclude_categories=()), max_size=8) | st.sampled_from(
    ['"""', "'", "a \"b\" 'c'", "\\", "\n# x", "$set", "\ud83d\ude00", "{{ x }}", "\u2028", "\0"]
)
keys = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    texts,
    st.binary(max_size=5),
    st.sampled_from([*Color, Permission.READ | Permission.WRITE, Permission(0), 7**900]),
    st.tuples(st.integers(), texts),
    st.builds(Frozen, st.integers()),
    st.frozensets(st.integers(), max_size=3),
)
_dtypes = st.sampled_from(["?", "i2", "u8", "f2", "f4", "f8", "c8", "U3", "M8[s]", "i2,f4"]).map(
    np.dtype
)
_leaves = st.one_of(
    keys,
    st.floats(),
    st.complex_numbers(),
    st.decimals(),
    st.fractions(),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, datetime.UTC])),
    st.timedeltas(),
    st.builds(range, st.integers(0, 9)),
    st.builds(bytearray, st.binary(max_size=3)),
    st.builds(Scaled, st.floats(-9, 9)),
    _dtypes.flatmap(numpy_st.from_dtype),
    numpy_st.arrays(_dtypes, numpy_st.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)),
    st.sets(keys, max_size=4),
    st.builds(collections.Counter, st.lists(keys, max_size=3)),
)


def _containers(parts):
    lists, dicts = st.lists(parts, max_size=3), st.dictionaries(keys, parts, max_size=3)
    factories = st.sampled_from([None, int, list, collections.Counter, lambda: 0])
    return st.one_of(
        lists,
        dicts,
        *(lists.map(kind) for kind in (tuple, collections.deque, Stack)),
        *(dicts.map(kind) for kind in (collections.OrderedDict, Table)),
        *(parts.map(kind) for kind in (Frozen, Plain, Slotted, Packed, Reduced)),
        st.builds(collections.defaultdict, factories, dicts),
        st.builds(Pair, parts, parts),
    )


values = st.recursive(_leaves, _containers, max_leaves=6)
