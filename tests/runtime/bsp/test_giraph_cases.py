"""Cases transcribed from Apache Giraph's tests."""

import json

import pytest

import graft
from graft.examples.components import Components
from graft.examples.shortest_paths import ShortestPaths
from graft.testing import run_vertex


@pytest.fixture
def case(data, tmp_path):
    cases = json.loads((data / "giraph-cases.json").read_text())["cases"]

    def named(name):
        [found] = [each for each in cases if each["name"] == name]
        is_json = "JSON" in found["input_format"]
        path = tmp_path / ("graph.jsonl" if is_json else "graph.txt")
        path.write_text("\n".join(found["input"]))
        graph = graft.read_graph(path, None if is_json else "adjacency")
        return graph, found["parameters"], found["expected"]

    return named


def values(result):
    return {str(vertex): value for vertex, value in result.values.items()}


def test_connected_components(case):
    graph, _, expected = case("connected_components")
    assert values(graft.run(Components, graph)) == expected["values"]


def test_shortest_paths(case):
    graph, parameters, expected = case("shortest_paths_json")
    assert values(graft.run(ShortestPaths(**parameters), graph)) == expected["values"]


def test_max_value(case):
    class Largest(graft.Computation[int, None, int]):
        def initial_value(self, vertex_id):
            return vertex_id

        def compute(self, vertex, messages):
            if vertex.superstep == 0 or max(messages) > vertex.value:
                vertex.set_value(max([vertex.value, *messages]))
                vertex.send_message_to_all_edges(vertex.value)
            vertex.vote_to_halt()

    graph, _, expected = case("max_value")
    assert values(graft.run(Largest, graph)) == expected["values"]


def test_master_sets_and_halts(case):
    class Summing(graft.Computation[float, float, None]):
        aggregators = {"shown": graft.Aggregator(graft.OVERWRITE, 0.0)}

        def initial_value(self, vertex_id):
            return 0

        def master_compute(self, master):
            master.set_aggregated("shown", master.superstep / 2 + 1)
            if master.superstep == 10:
                master.halt()

        def compute(self, vertex, messages):
            vertex.set_value(vertex.value + vertex.aggregated("shown"))

    graph, _, expected = case("master_sets_and_halts")
    result = graft.run(Summing, graph)
    assert (values(result), result.stopped) == (expected["values"], "master")


def test_aggregator_timing(case):
    class Timing(graft.Computation):
        aggregators = {
            "regular": graft.Aggregator(graft.SUM, 0),
            "persistent": graft.Aggregator(graft.SUM, 0, persistent=True),
            "master": graft.Aggregator(graft.SUM, 0),
        }

        def initial_value(self, vertex_id):
            return []

        def master_compute(self, master):
            master.set_aggregated("master", 12345 * 2**master.superstep)

        def compute(self, vertex, messages):
            seen = {name: vertex.aggregated(name) for name in self.aggregators}
            vertex.value.append({"superstep": vertex.superstep, **seen})
            vertex.aggregate("regular", 2**vertex.superstep)
            vertex.aggregate("persistent", 2**vertex.superstep)
            if vertex.superstep == 10:
                vertex.vote_to_halt()

    graph, _, expected = case("aggregator_timing")
    seen = list(graft.run(Timing, graph).values.values())
    assert seen == [expected["seen_by_vertices_per_superstep"]] * 5


@pytest.mark.parametrize("debug", [None, graft.DebugConfig])
def test_max_supersteps_cap(case, debug):
    class Idle(graft.Computation):
        def compute(self, vertex, messages):
            pass

    graph, parameters, expected = case("max_supersteps_cap")
    result = graft.run(Idle, graph, debug, max_supersteps=parameters["runtime_max_supersteps"])
    assert (result.supersteps, result.stopped) == (expected["supersteps_run"], "max_supersteps")


def test_sum_combiner(case):
    class Combining(graft.Computation[float, float, int]):
        combiner = graft.SUM

        def compute(self, vertex, messages):
            assert vertex.superstep <= 3
            if vertex.id == 2:
                for message in (101, 102, 103):
                    vertex.send_message(1, message)
            if vertex.id != 1 or list(messages) == [306]:
                vertex.vote_to_halt()

    graph, _, expected = case("sum_combiner")
    inbox = expected["inbox"]
    result = graft.run(Combining, graph, graft.DebugConfig(vertices=[inbox["vertex"]]))
    assert result.stopped == "halted"
    assert result.trace.capture(inbox["vertex"], inbox["superstep"]).incoming == inbox["messages"]


@pytest.mark.parametrize("name", ["sssp_step_improves", "sssp_step_no_change"])
def test_one_call_of_shortest_paths(case, name):
    graph, parameters, expected = case(name)
    outcome = run_vertex(
        ShortestPaths(source=parameters["source"]),
        vertex_id=7,
        value=graph.values[7],
        edges=[edge[1:] for edge in graph.edges()],
        messages=parameters["messages"],
        superstep=parameters["superstep"],
    )
    assert (outcome.value, outcome.halted) == (expected["value"], expected["halted"])
    assert list(map(list, outcome.sent)) == expected["sent"]
