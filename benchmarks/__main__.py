"""Prints the figures behind docs/performance.md, beside their targets, as Markdown."""

import argparse
import os
import platform
import sys
import time
from importlib import import_module
from importlib.metadata import version

from benchmarks.timing import Scale
from graft.runtime.process.cores import available_cores

# A name, and the module and function that yield its tables.
BENCHMARKS = {
    "peers": ("peers", "against_peers"),
    "compiling": ("engines", "compiling"),
    "overhead": ("overhead", "overhead"),
    "workers": ("workers", "two_workers"),
    "plain-loop": ("engines", "against_a_plain_loop"),
    "containers": ("containers", "against_a_plain_loop"),
    "mass-failure": ("floods", "mass_failure"),
    "hubs": ("floods", "hubs"),
    "flood-growth": ("floods", "failure_growth"),
    "answer-growth": ("floods", "answer_growth"),
    "loading": ("loading", "loading"),
    "growth": ("loading", "growth"),
    "writing": ("captures", "writing"),
    "frontier": ("frontier", "small_frontier"),
    "strategies": ("jobs", "strategies"),
    "minimizing": ("jobs", "at_scale"),
    "suspects": ("suspects", "ranks"),
    "answers": ("answers", "local_bugs"),
    "job-memory": ("jobs", "memory"),
    "mrjob": ("jobs", "against_mrjob"),
    "commands": ("commands", "against_picire"),
    "spark": ("commands", "on_spark"),
    "command-memory": ("commands", "memory"),
    "cluster": ("cluster", "per_superstep"),
    "cluster-command": ("cluster", "command"),
    "cluster-traffic": ("cluster", "traffic"),
    "cluster-calls": ("cluster", "calls"),
    "cluster-memory": ("cluster", "memory"),
    "starting": ("starting", "starting"),
    "cycles": ("starting", "cycle_search"),
    "viewer": ("viewer", "viewing"),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that all runs")
    parser.add_argument(
        "--patience", type=float, default=1, help="multiplies the time given to each comparison"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from {', '.join(BENCHMARKS)}.")
    scale = Scale(options.quick, options.patience)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "llvmlite", "pyarrow"))
    print(
        f"{available_cores()} cores, {platform.machine()}, {platform.system()}, "
        f"Python {platform.python_version()}, {libraries}"
    )
    if not os.environ.get("GRAFT_TEST_DATA"):
        print("GRAFT_TEST_DATA does not name the folder of real data, so no real graph is used.")
    for name in options.names or BENCHMARKS:
        module, function = BENCHMARKS[name]
        started = time.perf_counter()
        getattr(import_module(f"benchmarks.{module}"), function)(scale)
        print(f"({name} took {time.perf_counter() - started:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
