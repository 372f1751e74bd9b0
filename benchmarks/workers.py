"""Two workers on one run, against two processes with a run each."""

import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from benchmarks.inputs import LARGE, Run, rmat, rmat_name
from benchmarks.timing import against, compare, duration, row, table
from graft.examples.pagerank import PageRank

# By engine: the vertices and the iterations.
_WORK = {"compiled": (LARGE, 20), "python": (LARGE, 5)}


def _pagerank(engine, size, workers):
    return Run(PageRank(iterations=_WORK[engine][1]), rmat(size), engine=engine, workers=workers)()


def two_workers(scale):
    table(
        "Two workers, on PageRank",
        *(
            "Engine",
            "Graph",
            "Iterations",
            "One worker",
            "Two workers",
            "Speed-up",
            "That of two processes",
        ),
        *("Share of it", "Control", "Target"),
    )
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in range(2)]
        for engine, (size, _) in _WORK.items():
            _compare(scale, processes, engine, scale.of(size))


def _compare(scale, processes, engine, size):
    def side_by_side():
        """The time per run, when two go on at once."""
        runs = [process.submit(_pagerank, engine, size, 1) for process in processes]
        return statistics.mean(run.result() for run in runs) / 2

    workers = {count: lambda count=count: _pagerank(engine, size, count) for count in (1, 2)}
    if engine == "compiled":  # to load the kernels, and the graph in each process
        workers[2]()
        side_by_side()
    result = compare(scale, side_by_side, workers, seconds=25, least=3)
    one, two = result.seconds.values()
    share = result.ratios[2].inverse()
    row(
        *(
            engine,
            rmat_name(size),
            _WORK[engine][1],
            duration(one),
            duration(two),
            f"{one / two:.2f}",
        ),
        *(
            f"{one / result.baseline_seconds:.2f}",
            share,
            result.control,
            against(share, least=0.85),
        ),
    )
