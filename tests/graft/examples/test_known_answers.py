from collections import Counter

import pytest

import graft
from graft.examples.bfs import BreadthFirstSearch
from graft.examples.clustering import ClusteringCoefficient
from graft.examples.components import Components, WeakComponents
from graft.examples.label_propagation import LabelPropagation
from graft.examples.pagerank import PageRank
from graft.examples.shortest_paths import ShortestPaths

# Program, input, whether to add reverse edges, expected output, relative error allowed.
GRAPHALYTICS = [
    (BreadthFirstSearch(source=1), "bfs/dir-input", False, "bfs/dir-output", 0),
    (BreadthFirstSearch(source=1), "bfs/undir-input", False, "bfs/undir-output", 0),
    (PageRank(iterations=14), "pr/dir-input", False, "pr/dir-output", 1e-4),
    (PageRank(iterations=26), "pr/undir-input", False, "pr/undir-output", 1e-4),
    (ShortestPaths(source=1), "sssp/dir-input.e", False, "sssp/dir-output", 1e-4),
    (ShortestPaths(source=1), "sssp/undir-input.e", True, "sssp/undir-output", 1e-4),
] + [
    (program, f"{stem}.e", source == 2, f"{stem}-{algorithm}", error)
    for stem, source in [("example/example-directed", 1), ("example/example-undirected", 2)]
    for program, algorithm, error in [
        (BreadthFirstSearch(source=source), "BFS", 0),
        (ShortestPaths(source=source), "SSSP", 1e-4),
        (WeakComponents(), "WCC", 0),
        (LabelPropagation(iterations=2), "CDLP", 0),
        (ClusteringCoefficient(), "LCC", 1e-4),
        (PageRank(iterations=2), "PR", 1e-12),
    ]
]


@pytest.mark.parametrize("case", GRAPHALYTICS, ids=lambda case: case[3])
def test_graphalytics(data, case):
    program, given, undirected, answers, error = case
    form = None if given.endswith(".e") else "adjacency"
    graph = graft.read_graph(data / "graphalytics" / given, form, undirected)
    rows = map(str.split, (data / "graphalytics" / answers).read_text().splitlines())
    expected = {int(vertex): (float if error else int)(value) for vertex, value in rows}
    if error:
        expected = pytest.approx(expected, rel=error, abs=0)
    assert graft.run(program, graph).values == expected


@pytest.mark.parametrize(
    ("name", "count", "largest"),
    [
        ("soc-Epinions1.txt.gz", 2, 75_877),
        ("web-NotreDame.txt.gz", 1, 325_729),
        ("wiki-Vote.txt.gz", 24, 7_066),
        ("ca-GrQc.txt", 355, 4_158),
        ("soc-sign-bitcoinotc.csv.gz", 4, 5_875),
    ],
)
def test_components_of_real_graphs(data, name, count, largest):
    graph = graft.read_graph(data / "snap" / name, undirected=True)
    sizes = Counter(graft.run(Components, graph).values.values())
    assert (len(sizes), max(sizes.values())) == (count, largest)
