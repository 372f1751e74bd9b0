"""`graft.run_job`, and a job's part of a launch."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from graft.instrument.launch.job_answers import InputRecords, job_reference
from graft.instrument.launch.job_execution import (
    Inputs,
    as_paths,
    job_settings,
    launched,
    spec_json,
)
from graft.instrument.launch.job_result import JobResult, summary_of
from graft.instrument.launch.job_spec import JobSpec
from graft.instrument.launch.launch import Debug, RunOther, config_of, launch
from graft.instrument.launch.spec import with_answers
from graft.instrument.launch.surroundings import job_surroundings
from graft.instrument.loading.programs import sources_of
from graft.plugins.config import DebugConfig
from graft.plugins.constraints import Constraint
from graft.plugins.hooks import Run
from graft.plugins.jobs.captures import JobCapture
from graft.plugins.jobs.planning import job_watch
from graft.plugins.reporting.answers import answers_json
from graft.plugins.reporting.job_phrases import subject
from graft.plugins.sinks import Sinks
from graft.runtime.files.guard import Reads, guard
from graft.runtime.files.writing import PathLike
from graft.runtime.mapreduce.execution import Outcome
from graft.runtime.mapreduce.launcher import Launcher
from graft.runtime.mapreduce.outputs import blocks_of, takes_pairs, write_output, write_pairs
from graft.runtime.mapreduce.tasks import Settings
from graft.runtime.mapreduce.watch import Call, JobWatch
from graft.runtime.process.garbage import collector_paused
from graft.runtime.progress import Progress, silent, to_standard_error
from graft.runtime.records.lines import Piece
from graft.runtime.state.hidden import warn_of_sharing

if TYPE_CHECKING:
    from graft.plugins.answers.check import AnswerCheck, Report
    from graft.plugins.trace.store_writer import StoreWriter


def run_job(
    job: Any,
    inputs: Inputs,
    debug: Debug = None,
    *,
    output: PathLike | IO[bytes] | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    reducers: int = 1,
    split_size: int | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    seed: int = 0,
    trace: PathLike | None = None,
    cluster: Any = None,
    plugins: Sequence[object] = (),
    progress: Progress = silent,
) -> JobResult:
    """Run a `MapReduce`, mrjob or `Streaming` job, or its class, over files or folders.

    The pairs go to `output`, or without one into the result. What the job raised is raised
    again, unless there is a `debug` configuration to capture it.
    """
    settings = job_settings(workers, timeout, reducers, split_size, encoding, cluster, format)
    job_run = JobRun(JobSpec.of(job), as_paths(inputs), settings, output, seed, progress)
    launch(job_run, config_of(debug, trace, plugins), plugins, lambda: trace)
    if debug is None and (fatal := job_run.outcome.fatal) and fatal.failure:
        what = subject(JobCapture.of(fatal))
        raise fatal.failure.exception(f"of step {fatal.step}" + (what and f", on {what}"))
    return job_run.result


class JobRun:
    """The pairs go to `target`, a file or a stream, or without one into the `result`."""

    outcome: Outcome
    result: JobResult  # once it has run

    def __init__(
        self,
        spec: JobSpec,
        paths: list[str],
        settings: Settings,
        target: PathLike | IO[bytes] | None,
        seed: int = 0,
        progress: Progress = silent,
    ) -> None:
        self.program = spec.make()
        self.output = target if isinstance(target, str | os.PathLike) else None
        self.plugins: Sequence[str] = ()
        self.faults: Sequence[str] = ()
        self._spec, self._paths, self._target = spec, paths, target
        self._settings, self._takes_pairs = settings, takes_pairs(target, spec.has_own_lines())
        self.check: AnswerCheck | None = None
        self._reports: Sequence[Report] | None = ()
        self._checking = 0.0  # seconds
        self._seed, self._progress = seed, progress
        self._folder: PathLike | None = None
        self._written: StoreWriter | None = None

    @property
    def timeout(self) -> float | None:
        return self._settings.timeout

    def run_other(self) -> RunOther:
        return job_reference(self._spec, self._settings)

    @contextmanager
    def prepared(
        self, config: DebugConfig | None, constraints: Sequence[Constraint]
    ) -> Iterator[Reads]:
        watch = JobWatch() if config is None else job_watch(config, constraints, self._seed)
        settings = replace(self._settings, keeps_pairs=self._takes_pairs or bool(self.check))
        with launched(self._spec, settings, watch) as self._launcher:
            self._splits = self._launcher.splits(self._paths)
            described = spec_json(self._spec, self._paths, settings, constraints)
            self._described = with_answers(described, self.check)
            yield Reads.of_run(self._described)
            self._deliver()

    def described(self, folder: PathLike | None) -> Run:
        from graft.plugins.jobs.trace import TABLES  # pyarrow is slow to import

        self._folder, cls = folder, self._spec.cls
        spec = self._described | {"surroundings": job_surroundings(cls)}
        return Run("job", spec, sources_of(cls), {"tables": TABLES}, folder)

    def execute(self, sinks: Sinks | None) -> None:
        self._captures: list[JobCapture] = []
        feed = partial(self._feed, sinks)
        so_far = feed if sinks else None
        self.outcome = self._launcher.run(self._splits, progress=self._progress, so_far=so_far)
        _tell_of_state(self._spec, self._launcher)
        feed(self.outcome.calls)
        if self.check:
            self._reports = None if self.outcome.fatal else self._judged(self.check)

    def _judged(self, check: AnswerCheck) -> Sequence[Report]:
        self._progress("Checking the answers...")
        started, pieces = time.perf_counter(), list(map(Piece, self.outcome.splits))
        lines = [] if check.is_fixed else InputRecords(pieces, self._settings.encoding)
        reports = check.on(lines).reports(self.outcome.pairs())
        self._checking = time.perf_counter() - started
        return reports

    @collector_paused()
    def _feed(self, sinks: Sinks | None, calls: Sequence[Call]) -> None:
        """`calls` start with those that it has had."""
        new = list(map(JobCapture.of, calls[len(self._captures) :]))
        self._captures += new
        if sinks:
            from graft.plugins.feeding import feed_steps, trace_among

            self._written = trace.store if (trace := trace_among(sinks)) else None
            feed_steps(sinks, new)

    def summary(self, seconds: float, error: BaseException | None) -> dict[str, Any]:
        if error is not None:
            return {"error": str(error)}
        self._summary = summary_of(self.outcome, seconds - self._checking)
        self._summary |= answers_json(self._reports, self._summary["num_checker_faults"])
        self._summary |= {"plugins": list(self.plugins)}
        return self._summary

    def _deliver(self) -> None:
        """While the tasks' files are still there."""
        outcome = self.outcome
        pairs = list(outcome.pairs()) if self._target is None else []
        if self.check:
            guard(Reads(), self.output)  # The reference may have read it.
        if self.output is not None and self._takes_pairs and not outcome.fatal:
            write_pairs(outcome.pairs(), self.output)
        elif self._target is not None and not outcome.fatal:
            lines = (each.line + b"\n" for each in outcome.kept())
            write_output(lines if self.check else blocks_of(outcome.output), self._target)
        wrong = {key: text for each in self._reports or () for key, text in each.told.items()}
        trace = self._spec.cls, self._written, self._folder if self._written else None
        self.result = JobResult(
            pairs, self._captures, self._summary, list(self.faults), wrong, *trace
        )


def _tell_of_state(spec: JobSpec, launcher: Launcher) -> None:
    for finding in [] if spec.is_streaming else list(launcher.carried.values())[:1]:
        if launcher.settings.always_splits:
            remedy = "Without --split-size, a mapper gets each file whole."
            warn_of_sharing(spec.cls, finding, remedy)
        else:
            to_standard_error(f"Each mapper gets its input whole, since the job {finding}.")
