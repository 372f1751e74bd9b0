from collections import Counter
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from graph_files import content
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from graft.runtime.errors import GraftError
from graft.runtime.graphs import building
from graft.runtime.graphs.graph import Graph, id_array, id_key

ID_POOLS = [range(4), [-(2**63), 0, 10**12, 2**63 - 1], [2**70, 3, "a", "3"]]
pairs = st.sampled_from(ID_POOLS).flatmap(
    lambda pool: st.lists(st.tuples(st.sampled_from(pool), st.sampled_from(pool)), max_size=30)
)


def with_reverses(edges):
    listed, seen = Counter(edge[:2] for edge in edges), Counter()
    for source, target, weight in edges:
        yield source, target, weight
        seen[source, target] += 1
        if seen[source, target] > listed[target, source]:
            yield target, source, weight


@given(pairs, st.booleans())
def test_equals_a_plain_reference_across_block_borders(pairs, undirected):
    edges = [(*pair, row) for row, pair in enumerate(pairs)]
    with mock.patch.object(building, "BLOCK", 4):
        graph = Graph.from_edges(edges, undirected=undirected)
    expected = with_reverses(edges) if undirected else edges
    assert list(graph.edges()) == sorted(expected, key=lambda edge: id_key(edge[0]))
    assert graph.ids.tolist() == sorted({end for pair in pairs for end in pair}, key=id_key)
    assert (graph.offsets.dtype, graph.targets.dtype) == (np.int64, np.int32)


def test_vertices_and_values_add_isolated_vertices():
    graph = Graph.from_edges([(1, 2)], [7], values={np.int32(9): "x"})
    assert (graph.ids.tolist(), graph.values) == ([1, 2, 7, 9], {9: "x"})
    assert repr(graph) == "<Graph: 4 vertices, 1 edge>"


@pytest.mark.parametrize(
    ("weights", "dtype"),
    [([2, 3], "int64"), ([2, 0.5], "float64"), ([2**60 + 1, 0.5], "O"), ([(1, 2), "a"], "O")],
)
def test_weights_lose_nothing(weights, dtype):
    graph = Graph.from_edges([(0, 1, weights[0]), (0, 1, weights[1]), (0, 1)])
    assert (graph.weights.tolist(), graph.weights.dtype) == ([*weights, 1], dtype)


def test_numpy_ids_become_python_ones():
    assert [type(x) for x in id_array([np.str_("a"), np.uint64(2**63)])] == [str, int]


@pytest.mark.parametrize("edge", [(True, 1), (1.0, 2), (None, 1), (1,), "ab", ("x" * 5000, 1)])
def test_bad_edges_are_refused(edge):
    with pytest.raises(GraftError):
        Graph.from_edges([edge])


def test_arrays_are_read_only_and_the_callers_are_untouched():
    ids, ends = np.arange(2), np.array([0, 1], np.int32)
    graph = Graph.from_arrays(ids, ends, ends)
    ids[0] = ends[0] = 1
    assert list(graph.edges()) == [(0, 0), (1, 1)]
    with pytest.raises(ValueError, match="read-only"):
        graph.targets[0] = 1


def test_networkx_round_trip():
    graph = Graph.from_edges([("a", "b", 2), ("a", "b", 3), ("b", "b", 1)], values={"c": 5})
    assert content(Graph.from_networkx(graph.to_networkx())) == content(graph)
    assert type(Graph.from_edges([(1, 2)]).to_networkx()) is nx.DiGraph
    assert Graph.from_networkx(nx.karate_club_graph()).num_edges == 156


def test_pandas_round_trip_and_names():
    graph = Graph.from_edges([(2**60 + 1, 2, 0.5), (2, 3, 1.0)])
    assert content(Graph.from_pandas(graph.to_pandas())) == content(graph)
    frame = pd.DataFrame({"km": [3, None], "DST": ["b", "c"], "Src": ["a", "b"]})
    assert list(Graph.from_pandas(frame, weight="km").edges()) == [("a", "b", 3), ("b", "c", 1)]
    with pytest.raises(GraftError, match="Row 1 has no 'km'"):
        Graph.from_pandas(frame, "Src", "km")


def test_scipy_round_trip():
    matrix = sparse.csr_array([[0, 2.5, 0], [1, 0, 0], [0, 0, 0]])
    graph = Graph.from_scipy(matrix)
    assert (graph.num_vertices, list(graph.edges())) == (3, [(0, 1, 2.5), (1, 0, 1.0)])
    assert (graph.to_scipy() != matrix).nnz == 0
    with pytest.raises(GraftError, match="square"):
        Graph.from_scipy(sparse.csr_array((2, 3)))
