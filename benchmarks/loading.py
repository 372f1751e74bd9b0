"""Reading a text edge list, and how a whole command's time and memory grow with the graph."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import graft
from benchmarks.inputs import EDGES_PER_VERTEX, LARGE, hub, rmat, rmat_file, rmat_name
from benchmarks.timing import against, compare, duration, row, table, timed

# A child inherits its parent's peak, so a small process stands between this one and the command.
_WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else peak * 1024)
"""


def loading(scale):
    import networkit

    size = scale.of(LARGE)
    path = rmat_file(size)
    with open(path) as file:
        separator = "\t" if "\t" in file.readlines(1000)[-1] else " "
    reader = networkit.graphio.EdgeListReader(separator, 0, "#", continuous=True, directed=True)
    # Graft is the baseline, since that is the one to run twice.
    theirs = {"theirs": timed(reader.read, str(path))}
    result = compare(scale, timed(graft.read_graph, path), theirs, seconds=15, least=3)
    table(
        f"Reading {rmat_name(size)} from {path.stat().st_size / 1e6:.0f} MB of text",
        *("NetworKit", "Graft", "Speed-up", "Control", "Target"),
    )
    row(
        *(duration(result.seconds["theirs"]), duration(result.baseline_seconds)),
        *(result.ratios["theirs"], result.control, against(result.ratios["theirs"], least=2)),
    )


class _Command:
    """Call it for the seconds of loading and computing. It keeps its highest peak of memory."""

    def __init__(self, program, path, *options):
        self._arguments = ["run", program, path, "--engine", "compiled", "--json", *options]
        self.peak = 0

    def __call__(self):
        command = [sys.executable, "-c", _WITH_PEAK, sys.executable, "-m", "graft"]
        with tempfile.TemporaryDirectory() as folder:
            printed = subprocess.check_output([*command, *self._arguments], cwd=folder, text=True)
        facts, peak = printed.rstrip().rsplit("\n", 1)
        self.facts, self.peak = json.loads(facts), max(self.peak, int(peak))
        return self.facts["seconds"]["load"] + self.facts["seconds"]["compute"]


def growth(scale):
    large = scale.of(LARGE)
    table(
        f"`graft run` on {large * EDGES_PER_VERTEX:,} edges, and on a tenth of them",
        *("Program", "Peak", "On ten edges", "Bytes an edge", "Target"),
        *("Time", "On a tenth", "Ratio", "Control", "Target"),
    )
    with tempfile.TemporaryDirectory() as folder:
        ten_edges = Path(folder, "ten.txt")
        ten_edges.write_text("".join(f"{n} {n + 1} 1.5\n" for n in range(10)))
        _grow(scale, "PageRank", "graft.examples.pagerank:PageRank", ten_edges, search=False)
        program = "graft.examples.shortest_paths:ShortestPaths"
        _grow(scale, "Shortest paths", program, ten_edges, search=True)


def _grow(scale, name, program, ten_edges, search):
    def command(size):
        options = ["--undirected", "--set", f"source={hub(rmat(size))}"] if search else []
        return _Command(program, rmat_file(size, weighted=search), *options)

    tiny = _Command(program, ten_edges)
    tiny(), tiny()
    tenth, whole = command(scale.of(LARGE) // 10), command(scale.of(LARGE))
    result = compare(scale, tenth, {name: whole}, seconds=15, least=3)
    per_edge = (whole.peak - tiny.peak) / whole.facts["num_edges"]
    row(
        *(name, f"{whole.peak / 1e6:.0f} MB", f"{tiny.peak / 1e6:.0f} MB", f"{per_edge:.1f}"),
        against(per_edge, most=40),
        *(duration(result.seconds[name]), duration(result.baseline_seconds)),
        *(result.ratios[name], result.control, against(result.ratios[name], most=15)),
    )
