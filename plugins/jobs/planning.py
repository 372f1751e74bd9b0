"""From a configuration to what the runtime is to watch in a job."""

import sys
from collections.abc import Iterable

from graft.plugins.config import DebugConfig
from graft.plugins.constraints import Constraint
from graft.runtime.mapreduce.watch import JobWatch, OutputCheck

_FEWEST_ALIKE = 10_000


def job_watch(config: DebugConfig, constraints: Iterable[Constraint], seed: int) -> JobWatch:
    """For a job, `vertices` are keys, `random_vertices` are lines and `all_active` is all calls."""
    cap = config.max_captures or sys.maxsize
    return JobWatch(
        tuple(OutputCheck(each.name, each.holds) for each in constraints),
        frozenset(map(str, config.vertices)),
        config.random_vertices,
        seed,
        config.all_active,
        cap,
        keep_going=True,
        most_alike=max(_FEWEST_ALIKE, cap // 10),
    )
