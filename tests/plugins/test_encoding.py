import collections
import dataclasses
import datetime
import json
import math
import pickle
import sys
import threading
import types

import numpy as np
import pytest
from hypothesis import given, settings
from odd_values import Color, Frozen, Pair, Plain, Scaled, Slotted, values

from graft import GraftError
from graft.plugins import encoding
from graft.plugins.encoding import Omitted, decode, describe, dumps, encode, loads, same


@settings(max_examples=300)
@given(values)
def test_any_value_survives_as_strict_json(value):
    text = dumps(value)
    json.dumps(json.loads(text.encode("utf-8")), allow_nan=False)
    assert not encoding.omissions(encode(value))
    real, inert = loads(text, live=True), loads(text)
    assert type(real) is type(value)
    assert dumps(real) == dumps(inert) == dumps(pickle.loads(pickle.dumps(inert))) == text
    assert same(real, value) and same(inert, value)
    short = describe(value, 40)
    assert len(short) <= 40 and short.isprintable() and short == describe(inert, 40)


def test_plain_data_stays_plain():
    value = {"a": [1, 2.5, -0.0, None, True, "é"], "b": {}}
    assert dumps(value) == '{"a":[1,2.5,-0.0,null,true,"é"],"b":{}}'


def test_a_dict_that_looks_like_a_tag_stays_a_dict():
    assert loads(dumps({"$set": [1]})) == {"$set": [1]}


def test_sets_are_canonical():
    assert list({0, 8}) != list({8, 0})
    assert dumps({0, 8}) == dumps({8, 0})


def test_constructors_do_not_run_again():
    assert decode(encode(Scaled(1.0)), live=True).amount == 2.0


def test_stand_ins_act_like_the_real_objects():
    real = [Frozen(1), Pair(1, "a"), Color.RED, Plain({2}), Slotted(3)]
    frozen, pair, color, plain, slotted = inert = decode(encode(real))
    assert inert == real
    assert repr(inert[:3]) == repr(real[:3])
    assert (frozen.part, pair.right, pair[0], tuple(pair)) == (1, "a", 1, (1, "a"))
    assert (color.name, color.value, plain.kept, slotted.part) == ("RED", 1, {2}, 3)
    assert frozen != Frozen(2)
    assert encoding.fields_of(pair) == {"left": 1, "right": "a"}


def test_inert_decoding_imports_and_calls_nothing(project, monkeypatch):
    project.write("never_imported.py", "def make(): raise AssertionError")
    monkeypatch.syspath_prepend(project.folder)
    call = {"$name": "never_imported:make"}
    value = decode({"$object": {"class": "never_imported:Thing", "call": call, "args": [1]}})
    assert repr(value) == "Thing(1)"
    assert "never_imported" not in sys.modules


def test_local_classes_are_found_in_this_process():
    @dataclasses.dataclass
    class Local:
        part: int

    assert decode(encode(Local(1)), live=True) == Local(1)


def test_a_scripts_classes_are_found_in_the_programs_module():
    home = types.ModuleType("script")
    home.Frozen = Frozen
    tagged = {"$dataclass": {"class": "__main__:Frozen", "fields": {"part": 1}}}
    assert type(decode(tagged, live=True, home=home)) is Frozen
    with pytest.raises(GraftError, match="needs Frozen"):
        decode(tagged, live=True)


def test_what_cannot_be_stored_is_marked_and_the_rest_kept():
    cyclic = [1]
    cyclic.append(cyclic)
    deep = []
    for _ in range(5000):
        deep = [deep]
    kept = loads(dumps([cyclic, threading.Lock(), deep, "rest"]))
    assert describe(kept[:2]) == "[[1, <list: contains itself>], <lock: cannot be stored>]"
    assert encoding.omissions(encode(kept[2])) == ["list, nested too deeply"]
    assert kept[3] == "rest"


def test_a_value_too_large_is_marked_but_still_told_apart():
    first, second = ([number] * (encoding.MAX_PARTS + 1) for number in (1, 2))
    assert isinstance(decode(encode(first)), Omitted)
    assert not same(first, second)


def test_a_large_array_is_exact():
    array = np.random.default_rng(0).random((50, 60)).T
    assert np.array_equal(loads(dumps(array)), array)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([math.nan], [float("nan")], True),
        (np.int16(3), 3, True),
        ({"a": 1, "b": 2}, collections.Counter(b=2, a=1), True),
        (np.arange(3), np.arange(3), True),
        (Plain(1), Plain(1), True),
        (Plain(1), Plain(2), False),
        (np.arange(3), np.arange(4), False),
        ([1], (1,), False),
        ("nan", math.nan, False),
        (Color.RED, 1, False),
    ],
)
def test_same(first, second, expected):
    assert same(first, second) is expected


def test_descriptions_read_like_python():
    value = [np.float32(0.1), Color.RED, (1,), {2: {3}}, Pair(math.inf, "\x1b\n"), np.arange(2)]
    assert describe(value, None) == (
        r"[0.1, Color.RED, (1,), {2: {3}}, Pair(left=inf, right='\x1b\n'), array([0, 1])]"
    )
    assert describe(list(range(100)), 12) == "[0, 1, 2,..."
    assert describe(datetime.time(6, tzinfo=datetime.UTC)) == "time(6, 0, 0, 0, UTC)"
