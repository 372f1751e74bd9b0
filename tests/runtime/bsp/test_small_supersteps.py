"""What a small superstep is spared changes nothing that a run gives or records."""

import gc
import math
import sys
import weakref

import pytest
from both_engines import small_graph

import graft
from graft.runtime.bsp import digesting, recorder


class Mixed(graft.Computation[tuple[float, int], float, float]):
    aggregators = {"total": graft.Aggregator(graft.SUM, 0)}

    def initial_value(self, vertex_id):
        return 0.0, 0

    def compute(self, vertex, messages):
        step, degree = vertex.superstep, len(vertex.edges)
        vertex.set_value((-math.nan if step == 2 else sum(messages) - 0.5, -len(messages)))
        vertex.aggregate("total", degree)
        if (step + degree) % 3:
            vertex.send_message_to_all_edges(vertex.random.random())
        for edge in vertex.edges[:1]:
            vertex.send_message(edge.target, edge.value)
            if step == 3:
                vertex.remove_edges(edge.target)
        if step == 1 and degree == 1:
            print("one edge")
        if degree % 2:
            vertex.vote_to_halt()


def recorded(name, engine):
    graph, config = small_graph(6, 14, name=name), graft.DebugConfig(all_active=True)
    result = graft.run(Mixed, graph, config, engine=engine, max_supersteps=6)
    digests = list(result.trace.store.rows("digests"))
    return [repr(each.to_json()) for each in result.captures], digests


@pytest.mark.parametrize("engine", ["python", "compiled"])
@pytest.mark.parametrize("name", [int, "v{}".format], ids=["numbers", "strings"])
def test_captures_and_digests_are_those_of_the_general_way(name, engine, monkeypatch):
    shortly = recorded(name, engine)

    def picked(self, state, piece, past, reasons):
        resting = recorder.Resting.of(state, recorder.NO_SLOTS)
        given = state.task.active, past.calls, reasons, recorder.FailureLog()
        return self.calls(state, [piece], past, resting, *given)

    monkeypatch.setattr(recorder.Transcriber, "all_calls", picked)
    monkeypatch.setattr(digesting, "_FEW_CALLS", 0)
    assert len(shortly[0]) > 20 and len(shortly[1]) == 6
    assert recorded(name, engine) == shortly


class Counting(graft.Computation[int, None, int]):
    def compute(self, vertex, messages):
        if vertex.superstep % 2:
            vertex.set_value(-vertex.superstep)
        if vertex.superstep == 4:
            print("four")


def test_nothing_of_one_superstep_shows_in_the_next():
    config = graft.DebugConfig(vertices=[0], value_constraint="value >= 0", supersteps=range(2, 6))
    result = graft.run(Counting, graft.Graph.from_edges([(0, 0)]), config, max_supersteps=8)
    assert [each.superstep for each in result.violations] == [2, 3, 4, 5]
    assert [each.printed for each in result.captures] == ["", "", "four\n", ""]


class Logging(graft.Computation[int, None, int]):
    stream = None

    def master_compute(self, master):
        if self.stream:
            self.stream.write("master\n")

    def compute(self, vertex, messages):
        self.stream = self.stream or sys.stdout
        if vertex.id or vertex.superstep > 1:
            vertex.vote_to_halt()


@pytest.mark.filterwarnings("ignore::graft.runtime.state.hidden.StateWarning")
def test_what_goes_to_a_kept_stream_later_is_in_no_call(capsys):
    ring = graft.Graph.from_edges([(n, (n + 1) % 5) for n in range(5)])
    result = graft.run(Logging, ring, graft.DebugConfig(all_active=True))
    assert [each.printed for each in result.captures] == [""] * 7
    assert capsys.readouterr().out == "master\n" * 2


@pytest.mark.parametrize("engine", ["python", "compiled"])
def test_a_finished_run_does_not_keep_its_program_alive(engine):
    program, loop = Counting(), graft.Graph.from_edges([(0, 0)])
    program.result = graft.run(program, loop, graft.DebugConfig, engine=engine, max_supersteps=2)
    alive = weakref.ref(program)
    del program
    gc.collect()
    assert alive() is None
