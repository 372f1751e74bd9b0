import networkx as nx
import numpy as np
import pytest
from graph_files import content
from hypothesis import given
from hypothesis import strategies as st

from graft.runtime.errors import GraftError
from graft.runtime.graphs.generators import bipartite, generate, rmat, with_weights


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("path", nx.path_graph(6)),
        ("cycle", nx.cycle_graph(6)),
        ("star", nx.star_graph(5)),
        ("clique", nx.complete_graph(6)),
        ("grid", nx.convert_node_labels_to_integers(nx.grid_2d_graph(2, 3))),
    ],
)
def test_regular_shapes(kind, expected):
    assert sorted(generate(kind, vertices=6).edges()) == sorted(expected.to_directed().edges)


@given(st.integers(1, 12), st.integers(0, 12), st.integers())
def test_bipartite_is_regular_and_simple(half, degree, seed):
    degree = min(degree, half)
    graph = bipartite(2 * half, degree, seed)
    edges = set(graph.edges())
    assert np.diff(graph.offsets).tolist() == [degree] * 2 * half
    assert len(edges) == graph.num_edges
    assert all((v, u) in edges and (u < half) != (v < half) for u, v in edges)


def test_bipartite_has_the_short_paths_of_a_random_graph():
    assert nx.eccentricity(bipartite(4000).to_networkx(), 0) < 20


def test_rmat_is_seeded_skewed_and_shuffled():
    graph = rmat(1000, 16_000, seed=1)
    degrees = np.diff(graph.offsets)
    assert (graph.num_vertices, graph.num_edges) == (1000, 16_000)
    assert degrees.max() > 30 * 16 and degrees.argmax() != 0
    assert content(graph) == content(rmat(1000, 16_000, 1)) != content(rmat(1000, 16_000, 2))


@pytest.mark.parametrize(("fraction", "pairs"), [(0, 0), (0.01, 15), (1, 1500)])
def test_the_asked_fraction_is_asymmetric(fraction, pairs):
    graph = with_weights(bipartite(1000), 1, 2, asymmetric=fraction)
    weight = {(u, v): w for u, v, w in graph.edges()}
    assert sum(weight[u, v] != weight[v, u] for u, v in weight) == 2 * pairs
    assert set(weight.values()) == {1, 2}


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("tree", {}),
        ("bipartite", {"vertices": 7}),
        ("bipartite", {"vertices": 4, "degree": 3}),
        ("path", {"degree": 3}),
        ("cycle", {"vertices": -1}),
        ("clique", {"vertices": 10**6}),
        ("grid", {"vertices": 7, "rows": 2}),
    ],
)
def test_impossible_requests_are_refused(kind, sizes):
    with pytest.raises(GraftError):
        generate(kind, **sizes)
