"""What a `DebugConfig` and the plugins ask of a job's run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graft.plugins.job_captures import JobCapture
from graft.runtime.mapreduce.watch import JobWatch, OutputCheck


@dataclass(frozen=True)
class JobDebugging:
    watch: JobWatch

    @classmethod
    def of(cls, debug: Any, seed: int = 0) -> JobDebugging:
        if debug is None:
            return cls(JobWatch())
        checks = ()
        if hasattr(debug, "output_constraint"):
            checks = (OutputCheck("output_constraint", debug.output_constraint),)
        return cls(JobWatch(checks, max_captures=100_000, keep_going=True))

    def to_json(self) -> dict[str, Any]:
        return {}

    def deliver(self, captures: Sequence[JobCapture]) -> None:
        pass
