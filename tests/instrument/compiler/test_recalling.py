from both_engines import agree, module_of, small_graph

import graft

PRUNING = """
class Pruning(graft.Computation[int, float, int]):
    def compute(self, vertex, messages):
        for edge in vertex.edges:
            if edge.value > 4:
                vertex.remove_edges(edge.target)
            else:
                vertex.set_edge_value(edge.target, edge.value + 1)
        if vertex.id % 500 == 5:
            print(end="")  # which hands the call back
        vertex.set_value(vertex.id)
"""


def test_chosen_and_blamed_calls_far_apart_have_their_mutations():
    graph = small_graph(2000, 9000, name=lambda number: number)
    config = graft.DebugConfig(vertices=[4, 5, 6, 1500], value_constraint="value != 900")
    result = agree(module_of(PRUNING).Pruning, graph, config, max_supersteps=2)
    assert {each.vertex for each in result.captures if each.mutations} == {4, 5, 6, 900, 1500}
