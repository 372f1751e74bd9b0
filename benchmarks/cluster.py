"""PageRank on a local Dask cluster: time against shared memory, and who holds how much."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import graft
from benchmarks.inputs import EDGES_PER_VERTEX, LARGE, Run, rmat, rmat_file, rmat_name
from benchmarks.overhead import configurations
from benchmarks.timing import against, compare, duration, row, table
from graft.examples.pagerank import PageRank
from graft.runtime.cluster.connecting import local_client

_SUPERSTEPS = 20
# A process's own high-water mark, which unlike getrusage's is not inherited from its parent.
_PEAK = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024"
_CLIENT = f"""
import os, sys
from graft.cli.run import run
from graft.cli.options import RunOptions
out = os.fdopen(os.dup(1), 'w')  # --json points standard output elsewhere
try:
    options = RunOptions(cluster=sys.argv[2], engine="compiled", max_supersteps=3)
    run.__wrapped__(sys.argv[3], [sys.argv[1]], options, "values.tsv", as_json=True)
finally:
    print({_PEAK}, file=out, flush=True)
"""


class _Uncombined(PageRank):
    combiner = None


def per_superstep(scale):
    size = scale.of(LARGE)
    graph, settings = rmat(size), {"engine": "compiled", "max_supersteps": _SUPERSTEPS}
    full = configurations(graph, "message >= 0", "value >= 0")["DC-full"]
    table(
        f"PageRank on {rmat_name(size)}, on 2 workers: time for a superstep",
        *("Run", "Time", "Against", "Its time", "Ratio", "Control", "Target"),
    )
    with local_client(2) as client:

        def on_cluster(config=None):
            with tempfile.TemporaryDirectory() as folder:
                trace = config and Path(folder, "trace")
                result = graft.run(PageRank, graph, config, cluster=client, trace=trace, **settings)
            return result.seconds["compute"]

        shared = Run(PageRank(), graph, workers=2, **settings)
        on_cluster(full), shared()
        pairs = [
            ("Cluster", on_cluster, "shared memory", shared, 3),
            ("Cluster, DC-full", lambda: on_cluster(full), "cluster", on_cluster, 1.1),
        ]
        for name, contender, other, baseline, most in pairs:
            result = compare(scale, baseline, {name: contender}, seconds=50, least=3)
            row(
                *(name, duration(result.seconds[name] / _SUPERSTEPS), other),
                duration(result.baseline_seconds / _SUPERSTEPS),
                *(result.ratios[name], result.control, against(result.ratios[name], most=most)),
            )


def memory(scale):
    size = scale.of(LARGE)
    edges, path = EDGES_PER_VERTEX * size, rmat_file(size)
    table(
        f"Peak memory of `graft run --cluster` on a file of {edges:,} edges, over that on "
        f"{EDGES_PER_VERTEX * scale.of(LARGE >> 6):,}",
        *("Program", "Workers", "Largest worker", "Bytes an edge, all workers"),
        *("Share of one worker's", "Target", "Largest whole process"),
        *("Client", "Client on the small graph"),
    )
    combined, alone = "graft.examples.pagerank:PageRank", None
    for name, program, workers in [
        ("PageRank", combined, 1),
        ("PageRank", combined, 4),
        ("Without its combiner", f"{__file__}:_Uncombined", 4),
    ]:
        with local_client(workers) as client:
            small = _client_peak(client, program, rmat_file(scale.of(LARGE >> 6)))
            before = client.run(eval, _PEAK)
            large = _client_peak(client, program, path)
            peaks = client.run(eval, _PEAK)
        grown = [peak - before[worker] for worker, peak in peaks.items()]
        alone = alone or max(*grown, 1)
        share = max(grown) / alone
        judged = [f"{share:.2f}", against(share, most=0.4)]
        row(
            *(name, workers, f"{max(grown) / 1e6:.0f} MB", f"{sum(grown) / edges:.1f}"),
            *(judged if workers > 1 and program == combined else ["", ""]),
            *(f"{each / 1e6:.0f} MB" for each in (max(peaks.values()), large, small)),
        )


def _client_peak(client, program, path):
    command = [sys.executable, "-c", _CLIENT, str(path), client.scheduler.address, program]
    with tempfile.TemporaryDirectory() as folder:
        facts, peak = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    assert json.loads(facts)["supersteps"] == 3
    return int(peak)
