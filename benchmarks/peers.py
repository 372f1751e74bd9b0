"""The compiled engine against NetworKit, igraph and SciPy, each on its own ready-made graph."""

import math
from importlib.metadata import version

import igraph
import networkit
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from benchmarks.inputs import LARGE, Run, hub, rmat, rmat_name, web_graph
from benchmarks.timing import against, compare, duration, row, table, timed
from graft.examples.bfs import UNREACHED, BreadthFirstSearch
from graft.examples.components import Components
from graft.examples.pagerank import PageRank
from graft.examples.shortest_paths import ShortestPaths

ITERATIONS = 10
DAMPING = PageRank.damping


def against_peers(scale):
    size = scale.of(LARGE)
    graphs = {rmat_name(size): (rmat(size), rmat(size, undirected=True))}
    if web_graph() and not scale.quick:
        graphs["web-NotreDame"] = web_graph(), web_graph(undirected=True)
    versions = ", ".join(f"{name} {version(name)}" for name in ("networkit", "igraph", "scipy"))
    for name, (directed, undirected) in graphs.items():
        table(
            f"Against graph libraries, on {name} ({versions})",
            *("Program", "Graft", "Compile", "Transpose", "Peer", "Its time", "Graft / peer"),
            *("Control", "Target", "Slower peers"),
        )
        judged = name != "web-NotreDame"
        _pagerank(scale, directed, judged)
        _searches(scale, undirected, judged)


def _contest(scale, name, run, peers, most, seconds):
    """Each peer runs once, and Graft is paired with the fastest."""
    once = {peer: work() for peer, work in peers.items()}
    fastest, *others = sorted(once, key=once.get)
    result = compare(scale, peers[fastest], {name: run}, seconds=seconds, least=3)
    set_up, ratio = run.facts["seconds"], result.ratios[name]
    row(
        *(name, duration(result.seconds[name]), duration(set_up["compile"])),
        duration(set_up["load"]) if set_up["load"] else "none",
        *(fastest, duration(result.baseline_seconds), ratio, result.control),
        against(ratio, most=most) if most else "",
        ", ".join(f"{peer} {duration(once[peer])}" for peer in others),
    )


def _checked(program, graph, is_right):
    """A run whose answer has been compared with SciPy's. That also warms it up."""
    run = Run(program, graph, engine="compiled")
    if not is_right(np.array(list(run.result().values.values()))):
        raise AssertionError(f"{type(program).__name__} and SciPy disagree")
    return run


def _matrix(graph, weights):
    shape = (graph.num_vertices,) * 2
    return sparse.csr_array((weights, graph.targets.copy(), graph.offsets.astype(np.int32)), shape)


def _pagerank(scale, graph, judged):
    count, degrees = graph.num_vertices, np.diff(graph.offsets)
    shares = _matrix(graph, np.repeat(1 / np.maximum(degrees, 1), degrees)).T.tocsr()
    ends = graph.sources().astype(np.uint64), graph.targets.astype(np.uint64)
    theirs = networkit.GraphFromCoo(ends, count, directed=True)

    def with_networkit():
        ranking = networkit.centrality.PageRank(theirs, DAMPING, tol=0)
        ranking.maxIterations = ITERATIONS
        ranking.run()

    ranks = uniform = np.full(count, 1 / count)
    for _ in range(ITERATIONS):
        ranks = (1 - DAMPING) / count + DAMPING * (shares @ ranks + ranks @ (degrees == 0) / count)
    run = _checked(
        PageRank(iterations=ITERATIONS), graph, lambda ours: np.allclose(ours / ranks, 1)
    )
    products = timed(lambda: [shares @ uniform for _ in range(ITERATIONS)])
    name = f"PageRank, {ITERATIONS} iterations"
    _contest(scale, name, run, {"NetworKit": timed(with_networkit)}, judged and 0.5, 8)
    _contest(scale, name, run, {"SciPy's products": products}, judged and 1.0, 8)


def _searches(scale, graph, judged):
    source, count = hub(graph), graph.num_vertices
    matrix = _matrix(graph, graph.weights.copy())
    simple = matrix.copy()
    simple.sum_duplicates()  # SciPy mislabels components where there are parallel edges.
    one_way = graph.sources() <= graph.targets
    ends = graph.sources()[one_way].astype(np.uint64), graph.targets[one_way].astype(np.uint64)
    weights = graph.weights[one_way]
    kit = networkit.GraphFromCoo((weights, ends), count, weighted=True)
    theirs = igraph.Graph(count, zip(*(each.tolist() for each in ends), strict=True))
    theirs.es["weight"] = weights.tolist()

    def of_networkit(algorithm, *arguments, **options):
        return timed(lambda: algorithm(kit, *arguments, **options).run())

    def are_hops(ours):
        hops = csgraph.dijkstra(matrix, indices=source, unweighted=True)
        return np.array_equal(np.where(ours == UNREACHED, math.inf, ours), hops)

    def are_components(ours):
        _, labels = csgraph.connected_components(simple, connection="strong")
        return np.array_equal(ours, graph.ids[np.unique(labels, return_index=True)[1][labels]])

    def are_distances(ours):
        return np.allclose(ours, csgraph.dijkstra(matrix, indices=source))

    start = graph.ids.item(source)
    contests = {
        "BFS": (
            _checked(BreadthFirstSearch(source=start), graph, are_hops),
            of_networkit(networkit.distance.BFS, source, storePaths=False),
            timed(theirs.bfs, source),
            timed(csgraph.breadth_first_order, simple, source, return_predecessors=False),
        ),
        "Shortest paths": (
            _checked(ShortestPaths(source=start), graph, are_distances),
            of_networkit(networkit.distance.Dijkstra, source, storePaths=False),
            timed(theirs.distances, source, weights="weight"),
            timed(csgraph.dijkstra, matrix, indices=source),
        ),
        "Weak components": (
            _checked(Components(), graph, are_components),
            of_networkit(networkit.components.ConnectedComponents),
            timed(theirs.connected_components),
            # On a symmetric matrix these are the weak ones, and SciPy finds them sooner.
            timed(csgraph.connected_components, simple, connection="strong"),
        ),
    }
    for name, (run, *works) in contests.items():
        peers = dict(zip(("NetworKit", "igraph", "SciPy"), works, strict=True))
        if name == "Weak components":
            parallel = networkit.components.ParallelConnectedComponents
            peers["NetworKit (parallel)"] = of_networkit(parallel)
        _contest(scale, name, run, peers, judged and 1.0, 8 if judged else 2)
