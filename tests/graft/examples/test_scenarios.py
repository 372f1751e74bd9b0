"""The paper's three programs show their bugs, and their fixes do not."""

import pytest

import graft
from graft.examples.colouring import BuggyColouring, Colouring
from graft.examples.matching import BuggyMatching, Matching
from graft.examples.random_walk import BuggyRandomWalk, RandomWalk
from graft.runtime.graphs import generators


def test_colouring():
    graph = generators.bipartite(300)
    debug = graft.DebugConfig(
        edge_constraint="source_value.colour < 0 or source_value.colour != target_value.colour"
    )
    buggy, fixed = graft.run(BuggyColouring, graph, debug), graft.run(Colouring, graph, debug)
    clashes = {(u, v) for u, v in graph.edges() if buggy.values[u] == buggy.values[v]}
    assert clashes == {(each.vertex, each.target) for each in buggy.violations} != set()
    assert not fixed.violations
    assert {state.colour for state in fixed.values.values()} <= {0, 1, 2, 3}


@pytest.mark.filterwarnings("ignore:overflow")
def test_random_walk():
    graph = graft.Graph.from_edges([(0, 2), (1, 2), (2, 3)])
    debug = graft.DebugConfig(message_constraint="message >= 0")
    [violation] = graft.run(BuggyRandomWalk(walkers=20_000), graph, debug).violations
    assert (violation.vertex, violation.superstep, violation.message) == (2, 1, 40_000 - 2**16)
    fixed = graft.run(RandomWalk(walkers=20_000), graph, debug)
    assert (fixed.values, list(fixed.violations)) == ({0: 0, 1: 0, 2: 0, 3: 80_000}, [])


@pytest.mark.parametrize(("program", "asymmetric"), [(BuggyMatching, 0), (Matching, 0.5)])
def test_matching_is_maximal(program, asymmetric):
    graph = generators.with_weights(generators.clique(15), 1, 9, asymmetric=asymmetric)
    result = graft.run(program, graph, max_supersteps=100)
    partner = {vertex: state.choice for vertex, state in result.values.items() if state.matched}
    assert (result.stopped, len(partner)) == ("halted", 14)
    assert all(partner[other] == vertex for vertex, other in partner.items())


def test_matching_on_asymmetric_weights_goes_round_for_ever():
    circle = [(v, (v + 1) % 3, 2) for v in range(3)] + [((v + 1) % 3, v, 1) for v in range(3)]
    graph = graft.Graph.from_edges(circle)
    debug = graft.DebugConfig(all_active=True, supersteps=range(500, 502), check_symmetric=True)
    result = graft.run(BuggyMatching, graph, debug, max_supersteps=510)
    assert (len(result.captures), len(result.violations)) == (6, 6)
    assert graft.run(Matching, graph).stopped == "halted"
