import math
import random
import traceback

import numpy as np
import pytest

import graft
from graft.examples.colouring import Colouring, Phase
from graft.examples.shortest_paths import ShortestPaths
from graft.testing import run_master, run_vertex


class Busy(graft.Computation[np.int16, float, list]):
    aggregators = {"total": graft.Aggregator(graft.SUM, 5)}

    def compute(self, vertex, messages):
        print(vertex.total_vertices, vertex.total_edges, vertex.aggregated("total"))
        vertex.set_value(-1)
        vertex.set_value(10 // vertex.id)
        for message in messages:
            message.append(random.random())
            vertex.send_message_to_all_edges(message)
        vertex.aggregate("total", 1)
        vertex.remove_edges(7)
        vertex.request_remove_vertex(9)


def test_the_defaults_are_a_new_vertex():
    outcome = run_vertex(ShortestPaths, vertex_id=3)
    assert (outcome.value, outcome.sent, outcome.halted) == (math.inf, [], True)


@pytest.mark.parametrize("edges", [[1, (2, 5)], {1: 1, 2: 5}, [graft.Edge(np.int64(1), 1), [2, 5]]])
def test_edges_are_targets_pairs_or_a_mapping(edges):
    assert run_vertex(ShortestPaths(source=0), edges=edges).sent == [(1, 1.0), (2, 5.0)]


def test_the_outcome_has_all_that_the_call_did():
    messages = [[]]
    answers = [("random.random", 0.25)]
    outcome = run_vertex(Busy, vertex_id=2, edges=[7, 8], messages=messages, answers=answers)
    assert outcome.value == 5 and type(outcome.value) is np.int16
    assert outcome.values == [-1, 5]
    assert outcome.sent == [(7, [0.25]), (8, [0.25])]
    assert outcome.aggregated == {"total": [1]}
    assert outcome.edges == [(8, 1.0)]
    assert outcome.mutations == [("remove_edges", 7), ("request_remove_vertex", 9)]
    assert outcome.printed == "3 2 5\n"
    assert not outcome.halted
    assert messages == [[]]


def test_an_exception_comes_without_the_engines_frames():
    with pytest.raises(ZeroDivisionError) as caught:
        run_vertex(Busy)
    assert [frame.name for frame in traceback.extract_tb(caught.tb)[1:]] == ["compute"]


def test_the_master():
    outcome = run_master(Colouring, aggregated={"phase": Phase.DRAW}, state={"kept": 1})
    assert outcome.aggregated == {"phase": Phase.NEXT_COLOUR, "colour": 1}
    assert (outcome.state, outcome.halted) == ({"kept": 1}, False)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: run_vertex(Busy, aggregated={"totl": 1}), "no aggregator 'totl'"),
        (lambda: run_vertex(dict), "not a graft.Computation"),
        (lambda: run_master(Busy), "no master_compute"),
    ],
)
def test_mistakes_are_named(mistake, said):
    with pytest.raises(graft.GraftError, match=said):
        mistake()
