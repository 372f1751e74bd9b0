"""The one place that wires a job's run: its spec, its debugging, its trace and its output."""

from __future__ import annotations

import codecs
import gzip
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from graft.instrument.job_spec import JobSpec
from graft.instrument.loading import sources_of
from graft.plugins.job_captures import JobCapture, JobRaised, OutputViolation
from graft.plugins.job_debugging import JobDebugging
from graft.plugins.job_phrases import subject
from graft.runtime.errors import GraftError
from graft.runtime.files import PathLike, atomic_write
from graft.runtime.mapreduce.execution import Launcher, Outcome, launcher
from graft.runtime.mapreduce.hosting import Recipe
from graft.runtime.mapreduce.inputs import SPLIT_SIZE
from graft.runtime.mapreduce.tasks import Settings
from graft.runtime.mapreduce.watch import JobWatch
from graft.runtime.progress import Progress, silent

Inputs = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class JobResult:
    """`stopped` is "finished", "exception", "hang" or "crash". Only a finished job has output."""

    output: list[tuple[Any, Any]] = field(repr=False)  # empty if it was written elsewhere
    stopped: str
    counters: dict[str, dict[str, int]]
    captures: list[JobCapture] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    trace: Path | None = None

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
    debug: Any = None,
    *,
    output: PathLike | IO[bytes] | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    reducers: int = 1,
    split_size: int = SPLIT_SIZE,
    encoding: str = "utf-8",
    seed: int = 0,
    trace: PathLike | None = None,
    progress: Progress = silent,
) -> JobResult:
    """Run a `MapReduce` or mrjob job, or its class, over files or folders of lines.

    The pairs go to `output`, or without one into the result. What the job raised is raised
    again, unless there is a `debug` configuration to capture it.
    """
    spec, paths = JobSpec.of(job), as_paths(inputs)
    debugging = JobDebugging.of(debug, seed)
    settings = job_settings(workers, timeout, reducers, split_size, encoding)
    require_other_file(output, paths)
    with ExitStack() as stack:
        launch = stack.enter_context(launched(spec, settings, debugging.watch))
        splits = launch.splits(paths)
        described = spec_json(spec, paths, settings) | debugging.to_json()
        finish = stack.enter_context(_tracing(trace, spec, described))
        started = time.perf_counter()
        outcome = launch.run(splits, progress=progress)
        captures = list(map(JobCapture.of, outcome.calls))
        summary = _summary(outcome, time.perf_counter() - started)
        finish(captures, summary)
        debugging.deliver(captures)
        if (fatal := outcome.fatal) and fatal.failure and debug is None:
            what = subject(JobCapture.of(fatal))
            raise fatal.failure.exception(f"of step {fatal.step}" + (what and f", on {what}"))
        pairs = [] if outcome.fatal else _deliver(launch, outcome, output)
    folder = None if trace is None else Path(trace)
    return JobResult(pairs, summary["stopped"], summary["counters"], captures, summary, folder)


def as_paths(inputs: Inputs) -> list[str]:
    return list(map(os.fspath, [inputs] if isinstance(inputs, str | os.PathLike) else inputs))


def job_settings(
    workers: int | None = None,
    timeout: float | None = None,
    reducers: int = 1,
    split_size: int = SPLIT_SIZE,
    encoding: str = "utf-8",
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
    return Settings(workers, timeout, split_size, reducers, codecs.lookup(encoding).name)


@contextmanager
def launched(spec: JobSpec, settings: Settings, watch: JobWatch) -> Iterator[Launcher]:
    with launcher(Recipe(spec.make, settings, watch, spec.random_state())) as launch:
        yield launch


def spec_json(spec: JobSpec, paths: Sequence[str], settings: Settings) -> dict[str, Any]:
    names = ("timeout", "reducers", "split_size", "encoding")
    inputs = [{"path": path} for path in paths]
    return spec.to_json() | {"inputs": inputs} | {name: getattr(settings, name) for name in names}


def require_other_file(output: object, inputs: Sequence[str]) -> None:
    if not isinstance(output, str | os.PathLike):
        return
    if os.path.isdir(output):
        raise GraftError(f"{output} is a folder. Name a file to write.")
    for path in filter(os.path.isfile, inputs):
        if os.path.isfile(output) and os.path.samefile(output, path):
            raise GraftError(f"{output} is also an input. Write to another file.")


@contextmanager
def lines_file(path: PathLike) -> Iterator[IO[bytes]]:
    """Written whole or not at all, and compressed if its name says so."""
    with atomic_write(path) as temporary, open(temporary, "wb") as file:
        if not os.fspath(path).endswith(".gz"):
            yield file
            return
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed:
            yield compressed  # type: ignore[misc]


def _deliver(
    launch: Launcher, outcome: Outcome, output: PathLike | IO[bytes] | None
) -> list[tuple[Any, Any]]:
    if output is None:
        return list(output_pairs(launch, outcome))
    with ExitStack() as stack:
        is_path = isinstance(output, str | os.PathLike)
        target: Any = stack.enter_context(lines_file(output)) if is_path else output  # type: ignore[arg-type]
        for path in outcome.output:
            with open(path, "rb") as part:
                shutil.copyfileobj(part, target)
    return []


def output_pairs(launch: Launcher, outcome: Outcome) -> Iterator[tuple[Any, Any]]:
    for path in outcome.output:
        with open(path, "rb") as part:
            yield from (launch.plan.read_output(line.removesuffix(b"\n")) for line in part)


_Finish = Callable[[Sequence[JobCapture], dict[str, Any]], None]


@contextmanager
def _tracing(
    folder: PathLike | None, spec: JobSpec, described: dict[str, Any]
) -> Iterator[_Finish]:
    if folder is None:
        yield lambda captures, summary: None
        return
    from graft.plugins.job_trace import job_trace_writer

    writer = job_trace_writer(folder, described, sources_of(spec.cls))

    def finish(captures: Sequence[JobCapture], summary: dict[str, Any]) -> None:
        writer.append({"calls": [capture.to_row() for capture in captures]})
        writer.close("finished" if summary["stopped"] == "finished" else "failed", summary)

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
