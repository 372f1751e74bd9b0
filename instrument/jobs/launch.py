"""The one place that wires a job's run: its spec, its debugging, its trace and its output."""

from __future__ import annotations

import codecs
import gzip
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from graft.instrument.jobs.spec import JobSpec
from graft.instrument.loading import sources_of
from graft.instrument.spec import program_spec
from graft.plugins.jobs.captures import JobCapture, JobRaised, OutputViolation
from graft.plugins.jobs.debugging import Debug, JobDebugging, by_step
from graft.plugins.jobs.phrases import subject
from graft.runtime.errors import GraftError
from graft.runtime.files import PathLike, atomic_write, require_writable
from graft.runtime.mapreduce.execution import Launcher, Outcome, launcher
from graft.runtime.mapreduce.hosting import Recipe
from graft.runtime.mapreduce.inputs import SPLIT_SIZE
from graft.runtime.mapreduce.tasks import Settings
from graft.runtime.mapreduce.watch import Call, JobWatch
from graft.runtime.places import is_url
from graft.runtime.progress import Progress, silent
from graft.runtime.text import counted

Inputs = PathLike | Sequence[PathLike]


@dataclass(frozen=True, repr=False)
class JobResult:
    """`stopped` is "finished", "exception", "hang" or "crash". Only a finished job has output."""

    output: list[tuple[Any, Any]]  # as yielded; empty if it was written elsewhere
    captures: list[JobCapture]
    _summary: dict[str, Any]
    trace: Path | None
    faults: list[str]  # of sinks

    @property
    def stopped(self) -> str:
        return str(self._summary["stopped"])

    @property
    def counters(self) -> dict[str, dict[str, int]]:
        """By group, then by name."""
        return dict(self._summary["counters"])

    def to_json(self) -> dict[str, Any]:
        """What `graft run --json` prints. The counts include what the cap left out."""
        return self._summary | {"trace": self.trace and str(self.trace)}

    def __repr__(self) -> str:
        lines = counted(self._summary["num_records"], "line")
        pairs = counted(self._summary["num_outputs"], "pair")
        return f"<JobResult: {self.stopped}, {lines} in, {pairs} out>"

    @property
    def exceptions(self) -> list[JobRaised]:
        return [capture.exception for capture in self.captures if capture.exception]

    @property
    def violations(self) -> list[OutputViolation]:
        return [violation for capture in self.captures for violation in capture.violations]

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return iter(self.output)


def run_job(
    job: Any,
    inputs: Inputs,
    debug: Debug = None,
    *,
    output: PathLike | IO[bytes] | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    reducers: int = 1,
    split_size: int = SPLIT_SIZE,
    encoding: str = "utf-8",
    seed: int = 0,
    trace: PathLike | None = None,
    cluster: Any = None,
    plugins: Sequence[object] = (),
    progress: Progress = silent,
) -> JobResult:
    """Run a `MapReduce` or mrjob job, or its class, over files or folders of lines.

    The pairs go to `output`, or without one into the result. What the job raised is raised
    again, unless there is a `debug` configuration to capture it.
    """
    settings = job_settings(workers, timeout, reducers, split_size, encoding, cluster)
    debugging = JobDebugging(debug, plugins, seed)
    job_run = JobRun(JobSpec.of(job), as_paths(inputs), settings, debugging)
    result = job_run.run(output, lambda: trace, progress)
    if debug is None and (fatal := job_run.fatal) and fatal.failure:
        what = subject(JobCapture.of(fatal))
        raise fatal.failure.exception(f"of step {fatal.step}" + (what and f", on {what}"))
    return result


@dataclass
class JobRun:
    spec: JobSpec
    paths: list[str]
    settings: Settings
    debugging: JobDebugging
    fatal: Call | None = None

    def run(
        self,
        output: PathLike | IO[bytes] | None,
        trace_folder: Callable[[], PathLike | None],
        progress: Progress,
    ) -> JobResult:
        """The trace's folder is asked for only once the job and its input have proved usable."""
        spec, debugging = self.spec, self.debugging
        if isinstance(output, str | os.PathLike):
            require_writable(output, [*self.paths, spec.origin.file])
        settings = replace(self.settings, keeps_pairs=output is None)
        with ExitStack() as stack:
            launch = stack.enter_context(launched(spec, settings, debugging.watch))
            splits = launch.splits(self.paths)
            sinks = stack.enter_context(debugging.sinks())
            described = spec_json(spec, self.paths, settings, debugging)
            folder = trace_folder()
            finish = stack.enter_context(_tracing(folder, spec, described))
            started = time.perf_counter()
            outcome = launch.run(splits, progress=progress)
            self.fatal = outcome.fatal
            captures = list(map(JobCapture.of, outcome.calls))
            for batch in by_step(captures):
                sinks.write(batch)
            summary = _summary(outcome, time.perf_counter() - started)
            finish(captures, summary)
            pairs = list(outcome.pairs()) if output is None else []
            if output is not None and not outcome.fatal:
                _write(outcome, output)
        trace: Any = folder if folder is None or is_url(folder) else Path(folder)
        return JobResult(pairs, captures, summary, trace, sinks.faults)


def as_paths(inputs: Inputs) -> list[str]:
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return [os.fspath(each) for each in given]


def job_settings(
    workers: int | None = None,
    timeout: float | None = None,
    reducers: int = 1,
    split_size: int = SPLIT_SIZE,
    encoding: str = "utf-8",
    cluster: Any = None,
) -> Settings:
    given = {"workers": workers, "timeout": timeout, "reducers": reducers, "split-size": split_size}
    for name, number in given.items():
        if number is not None and not number > 0:
            raise GraftError(f"--{name} is {number}. Give a number above 0.")
    try:
        is_by_lines = b"\r\n".decode(encoding) == "\r\n"
    except (LookupError, UnicodeError):
        is_by_lines = False
    if not is_by_lines:
        raise GraftError(
            f"A job cannot read lines in the encoding {encoding!r}. Name one such as latin-1, "
            "or save the file as UTF-8."
        )
    encoding = codecs.lookup(encoding).name
    return Settings(workers, timeout, split_size, reducers, encoding, cluster=cluster)


@contextmanager
def launched(spec: JobSpec, settings: Settings, watch: JobWatch) -> Iterator[Launcher]:
    recipe = Recipe(spec.make, settings, watch, spec.random_state())
    if settings.cluster is None:
        opened = launcher(recipe)
    else:
        from graft.instrument.cluster.jobs import cluster_launcher

        opened = cluster_launcher(recipe, spec.cls)
    with opened as launch:
        yield launch


def spec_json(
    spec: JobSpec, paths: Sequence[str], settings: Settings, debugging: JobDebugging
) -> dict[str, Any]:
    names = ("timeout", "reducers", "split_size", "encoding")
    return (
        program_spec(SimpleNamespace(**spec.parameters), spec.origin, debugging.constraints)
        | {"arguments": list(spec.arguments), "inputs": [{"path": path} for path in paths]}
        | {name: getattr(settings, name) for name in names}
    )


@contextmanager
def lines_file(path: PathLike) -> Iterator[IO[bytes]]:
    """Written whole or not at all, and compressed if its name says so."""
    with atomic_write(path) as temporary, open(temporary, "wb") as file:
        if not os.fspath(path).endswith(".gz"):
            yield file
            return
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed:
            yield compressed  # type: ignore[misc]


def _write(outcome: Outcome, output: PathLike | IO[bytes]) -> None:
    is_path = isinstance(output, str | os.PathLike)
    opened: Any = lines_file(output) if is_path else nullcontext(output)  # type: ignore[arg-type]
    with opened as target:
        for path in outcome.output:
            with open(path, "rb") as part:
                shutil.copyfileobj(part, target)


_Finish = Callable[[Sequence[JobCapture], dict[str, Any]], None]


@contextmanager
def _tracing(
    folder: PathLike | None, spec: JobSpec, described: dict[str, Any]
) -> Iterator[_Finish]:
    if folder is None:
        yield lambda captures, summary: None
        return
    from graft.plugins.jobs.trace import job_trace_writer

    writer = job_trace_writer(folder, described, sources_of(spec.cls))

    def finish(captures: Sequence[JobCapture], summary: dict[str, Any]) -> None:
        writer.append({"calls": [capture.to_row() for capture in captures]})
        writer.close("finished", summary)

    try:
        yield finish
    except BaseException as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        writer.close("interrupted" if is_interrupt else "failed", {"error": str(error)})
        raise


def _summary(outcome: Outcome, seconds: float) -> dict[str, Any]:
    firsts: dict[Any, int] = {}
    for number, call in enumerate(outcome.calls):
        for signature in call.signatures:
            firsts.setdefault(signature, number)
    fatal = outcome.fatal.signatures[-1] if outcome.fatal else None
    totals: Counter[str] = Counter()
    for signature, count in outcome.counts.items():
        totals[signature.kind] += count
    counters: dict[str, dict[str, int]] = {}
    for (group, name), amount in sorted(outcome.counters.items()):
        counters.setdefault(group, {})[name] = amount
    return {
        "engine": "mapreduce",
        "stopped": fatal.kind if fatal else "finished",
        "num_records": outcome.num_records,
        "num_outputs": outcome.num_outputs,
        "num_captures": len(outcome.calls),
        "num_violations": totals["violation"],
        "num_exceptions": totals["exception"] + totals["hang"] + totals["crash"],
        "num_checker_faults": totals["checker_fault"],
        "capped": outcome.capped,
        "counters": counters,
        "failures": [
            signature._asdict() | {"count": outcome.counts[signature], "capture": firsts[signature]}
            for signature in sorted(firsts, key=lambda each: each != fatal)
        ],
        "seconds": {"load": 0.0, "compile": 0.0, "compute": seconds},
    }
