import math
from typing import Any

import pytest
from made_events import EVERYONE, Call, Offer, Phase, State, events_of, layouts_of, writer_of

from graft.plugins.trace.search import search


def traced(layouts, *supersteps):
    writer = writer_of(None, layouts)
    for superstep, calls in enumerate(supersteps):
        writer(events_of(superstep, calls, layouts))
    return writer.trace()


def found(trace, text, where, superstep=0):
    return [capture.vertex for capture in search(trace, trace.at(superstep), text, where)]


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("text", "where", "vertices"),
    [
        ("", "any", [1, 2, 30]),
        ("30", "id", [30]),
        ("> 1", "id", [2, 30]),
        ("30", "neighbor", [1]),
        ("30", "any", [1, 30]),
        ("busy", "value", [2]),
        ("phase = IDLE", "value", [1, 30]),
        ("count=-7", "value", [2]),
        ("count < 0", "value", [2]),
        ("-7", "value", [2]),
        ("7", "value", [1]),
        ("price >= 2.5", "value", [30]),
        ("None", "value", [1, 2]),
        ("0.33", "sent", [1]),
        ("< 0", "sent", [2]),
        ("nan", "received", [30]),
        ("4", "received", [2]),
        ("4", "sent", []),
        ("(.*", "any", []),
        ("9" * 400, "any", []),
    ],
)
def test_declared_and_undeclared_values_match_alike(declared, text, where, vertices):
    one, two = State(Phase.IDLE, 7, None), State(Phase.BUSY, -7, Offer(9, None))
    three = State(Phase.IDLE, 77, Offer(9, 2.5))
    trace = traced(
        layouts_of(State, int, float) if declared else layouts_of(Any, Any, Any),
        [
            Call(1, one, one, sent=[(EVERYONE, 1 / 3)], edges=[(2, 0), (30, 0)]),
            Call(2, two, two, incoming=[44.0, 4.0], sent=[(1, 5.0), (1, -5.0)], edges=[(1, 0)]),
            Call(30, three, three, incoming=[math.nan], edges=[]),
        ],
    )
    assert found(trace, text, where) == vertices


def test_ids_of_text_and_neighbours_that_change():
    trace = traced(
        layouts_of(),
        [Call("a", edges=[("b", 0)], sent=[("b", 5)]), Call("b", edges=[(7, 0), ("a", 0)])],
        [Call("b", edges=[])],
    )
    assert found(trace, "a", "id") == ["a"]
    assert found(trace, "7", "neighbor") == found(trace, "a", "neighbor") == ["b"]
    assert found(trace, "a", "neighbor", 1) == found(trace, "5", "sent", 1) == []
    assert found(trace, "b", "neighbor", 1) == ["a"]
