import enum
import multiprocessing
import os
import types
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import graft

PATH = graft.Graph.from_edges([(0, 1), (1, 2)])


def program(compute, declared=None, **members):
    base = graft.Computation[declared] if declared else graft.Computation
    members["compute"] = lambda self, vertex, messages: compute(vertex, messages)
    return types.new_class("Program", (base,), exec_body=lambda body: body.update(members))


def once(compute, declared=None, graph=PATH, **members):
    return graft.run(program(compute, declared, **members), graph, max_supersteps=1)


def stored(declared, value):
    return once(lambda vertex, _: vertex.set_value(value), (declared, None, None)).values[0]


class Pair(NamedTuple):
    count: np.int16
    share: float


@dataclass
class Open:
    name: str
    share: float


class Shade(enum.Enum):
    DARK = "dark"


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        (float, 3, 3.0),
        (float, np.float32(0.5), 0.5),
        (int, np.int8(3), 3),
        (int, True, 1),
        (np.int16, 7, np.int16(7)),
        (np.float32, 0.1, np.float32(0.1)),
        (tuple[int, float], (1, 2), (1, 2.0)),
        (Pair, Pair(1, 2), Pair(np.int16(1), 2.0)),
        (Open, Open("a", 2), Open("a", 2.0)),
        (float | None, None, None),
        (Shade, Shade.DARK, Shade.DARK),
        (list[float], [1], [1]),
    ],
)
def test_numbers_are_stored_as_declared(declared, given, expected):
    assert repr(stored(declared, given)) == repr(expected)


@pytest.mark.parametrize(
    ("declared", "given", "error"),
    [
        (int, 1.0, TypeError),
        (int, 2**63, OverflowError),
        (np.int16, 40_000, OverflowError),
        (np.uint8, -1, OverflowError),
        (np.float32, 1e300, OverflowError),
        (float, "1", TypeError),
        (Pair, Pair(1.5, 0), TypeError),
        (Pair, (1, 2.0), TypeError),
        (tuple[int, int], (1, 2, 3), TypeError),
        (Shade, "dark", TypeError),
    ],
)
def test_what_does_not_fit_raises(declared, given, error):
    with pytest.raises(error, match="declared"):
        stored(declared, given)


@pytest.mark.parametrize(
    ("declared", "value", "edge"),
    [(None, None, 1), ((float, float, int), 0.0, 1.0), ((Pair, str, int), None, None)],
)
def test_default_values(declared, value, edge):
    seen = []
    once(lambda vertex, _: seen.append((vertex.value, list(vertex.edges))), declared)
    assert repr(seen[0]) == repr((value, [graft.Edge(1, edge)]))


def test_loaded_values_start_the_run_or_go_to_initial_value():
    graph = graft.Graph.from_edges([(0, 1)], values={0: 5})
    assert once(lambda *_: None, (float, None, None), graph).values == {0: 5.0, 1: 0.0}
    both = once(lambda *_: None, None, graph, initial_value=lambda _, id, loaded: (id, loaded))
    assert both.values == {0: (0, 5), 1: (1, None)}


def test_weights_that_do_not_fit_are_refused():
    with pytest.raises(graft.GraftError, match="weights do not fit"):
        once(lambda *_: None, (int, int, int), graft.Graph.from_edges([(0, 1, 0.5)]))


def test_assigning_to_value_names_set_value():
    with pytest.raises(AttributeError, match="set_value"):
        once(lambda vertex, _: setattr(vertex, "value", 1))


def test_a_loop_over_edges_ignores_changes_made_in_it():
    def compute(vertex, _):
        for edge in vertex.edges:
            vertex.add_edge(edge.target, 7)
        vertex.set_value(vertex.edges)

    assert once(compute).values[0] == ((1, 1), (1, 7))


def test_random_depends_only_on_seed_id_and_superstep():
    draw = program(lambda v, _: v.set_value([v.random.randrange(10**9) for _ in range(200)]))

    def drawn(graph, seed=0, supersteps=1):
        return graft.run(draw, graph, seed=seed, max_supersteps=supersteps).values[2]

    assert drawn(PATH) == drawn(graft.Graph.from_edges([(2, "x")]))
    assert len({*drawn(PATH), *drawn(PATH, seed=1), *drawn(PATH, supersteps=2)}) == 600


def test_random_is_uniform_from_one_vertex_to_the_next():
    graph = graft.Graph.from_edges([], range(4000))
    values = once(lambda v, _: v.set_value(v.random.random()), graph=graph).values
    assert all(340 < count < 460 for count in np.histogram(list(values.values()), 10, (0, 1))[0])


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_drops_its_call_and_lets_the_others_finish(workers):
    def compute(vertex, _):
        vertex.set_value(5)
        vertex.send_message("new", 1)
        vertex.aggregate("n", 1)
        vertex.set_value(6 // (vertex.id - 1))

    failing = program(compute, aggregators={"n": graft.Aggregator(graft.SUM, 0)})
    result = graft.run(failing, PATH, graft.DebugConfig, workers=workers)
    assert (result.stopped, result.supersteps, result.aggregators) == ("exception", 1, {"n": 2})
    assert result.values == {0: -6, 1: None, 2: 6, "new": None}
    [capture] = result.captures
    assert (capture.vertex, capture.value_after, capture.outgoing[0].target) == (1, 5, "new")
    assert "6 // (vertex.id - 1)" in capture.exception.traceback
    with pytest.raises(ZeroDivisionError) as raised:
        graft.run(failing, PATH, workers=workers)
    assert "vertex 1 in superstep 0" in raised.value.__notes__[0]


def test_an_exception_that_does_not_unpickle_still_arrives():
    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def compute(vertex, _):
        raise Awkward(1, 2)

    with pytest.raises(Exception, match="1 and 2"):
        graft.run(program(compute), PATH, workers=2)


def fail(*_):
    raise LookupError("planted")


def to_zero(vertex, _):
    vertex.send_message(0, 2**62)
    vertex.aggregate("n", 1)


@pytest.mark.parametrize(
    ("members", "during", "error"),
    [
        ({"initial_value": fail}, "initial_value", "LookupError"),
        ({"master_compute": fail}, "master_compute", "LookupError"),
        ({"combiner": fail}, "combiner", "LookupError"),
        ({"combiner": graft.SUM}, "combiner", "OverflowError"),
        ({"aggregators": {"n": graft.Aggregator(fail, 0)}}, "aggregator", "LookupError"),
        ({"aggregators": {"n": graft.Aggregator(graft.SUM, "")}}, "aggregator", "TypeError"),
        ({"aggregators": {}}, "compute", "KeyError"),
    ],
)
def test_exceptions_outside_compute_are_captured(members, during, error):
    members = {"aggregators": {"n": graft.Aggregator(graft.SUM, 0)}} | members
    result = graft.run(program(to_zero, (int, int, int), **members), PATH, graft.DebugConfig)
    assert result.stopped == "exception"
    assert (result.exceptions[0].during, result.exceptions[0].type) == (during, error)


def test_min_keeps_pythons_answer_for_nan():
    def compute(vertex, messages):
        vertex.set_value(messages[0] if messages else 0.0)
        vertex.send_message(0, [2.0, float("nan"), 1.0][vertex.id])

    least = program(compute, (float, None, float), combiner=graft.MIN)
    assert graft.run(least, PATH, max_supersteps=2).values[0] == 1.0


def test_a_small_graph_starts_a_pool_only_when_asked():
    pid = program(lambda vertex, _: vertex.set_value(os.getpid()))
    assert set(graft.run(pid, PATH, max_supersteps=1).values.values()) == {os.getpid()}
    pids = set(graft.run(pid, PATH, max_supersteps=1, workers=2).values.values())
    assert len(pids - {os.getpid()}) == 2
    assert not multiprocessing.active_children()


def test_edges_that_change_in_every_superstep_outlast_compaction():
    def compute(vertex, _):
        for target in range(3):
            vertex.remove_edges(target)
        for _ in range(50):
            vertex.add_edge(vertex.superstep % 3, [vertex.superstep])

    debug = graft.DebugConfig(vertices=[1])
    result = graft.run(program(compute), PATH, debug, max_supersteps=40, workers=2)
    for capture in result.captures[1:]:
        before = capture.superstep - 1
        assert capture.edges == [(before % 3, [before])] * 50


def test_an_empty_graph_runs_no_superstep():
    result = graft.run(program(fail), graft.Graph.from_edges([]), graft.DebugConfig)
    assert (result.values, result.supersteps, result.stopped) == ({}, 0, "halted")


def test_vertices_created_by_a_message_are_counted():
    assert "created 3 vertices" in str(once(lambda v, _: v.send_message(v.id + 10, 0)))


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"combiner": lambda self, a, b: a}, "two values, with no self"),
        ({"aggregators": {"n": graft.SUM}}, "must be a graft.Aggregator"),
        ({"__annotations__": {"source": int}}, "--set source=VALUE"),
    ],
)
def test_a_malformed_program_is_refused(members, complaint):
    with pytest.raises(graft.GraftError, match=complaint):
        once(fail, **members)
