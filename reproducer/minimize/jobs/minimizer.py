"""From a job and an input that it fails on, to the few lines that cause the failure.

Many candidates share one execution, kept apart by taints. Each line stays in the map task that it
had, since a failure may depend on that. What the user gets is a plain file, though, so the answer
is confirmed by a plain run, and its lines are joined into one file only if they fail there too.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graft.instrument.launch.job_answers import InputRecords, job_reference
from graft.instrument.launch.job_execution import (
    Inputs,
    as_paths,
    job_settings,
    launched,
    spec_json,
)
from graft.instrument.launch.job_spec import JobSpec
from graft.instrument.launch.launch import Debug, plugins_for
from graft.instrument.launch.spec import with_answers
from graft.plugins.answers.check import AnswerCheck, Report
from graft.plugins.config import DebugConfig, as_config
from graft.plugins.jobs.planning import job_watch
from graft.plugins.reporting.job_phrases import failure_in_words
from graft.reproducer.minimize.frugal import FrugalSearch
from graft.reproducer.minimize.jobs.answers import (
    judge_of,
    needs_header,
    regions_of,
    reports_on,
    without_baseline,
)
from graft.reproducer.minimize.jobs.lines import InputLines
from graft.reproducer.minimize.jobs.parts import Parts
from graft.reproducer.minimize.jobs.subject import JobSubject
from graft.reproducer.minimize.ledger import Ledger
from graft.reproducer.minimize.minimizer import (
    Minimizer,
    NothingToMinimize,
    by_priority,
    heading,
    nothing_wrong,
)
from graft.reproducer.minimize.results import MOST_LISTED, Bug, Minimized
from graft.reproducer.minimize.search import NOTHING, Leads, Search, Verdict
from graft.reproducer.perturb.jobs import KeyDifference
from graft.reproducer.reproduce.jobs import job_code, lines_test
from graft.reproducer.reproduce.whole_runs import whole_run_test
from graft.reproducer.suspects.subject import Subject
from graft.reproducer.writing.answers import Expectation
from graft.reproducer.writing.functions import TestFunction
from graft.reproducer.writing.module import TestModule
from graft.runtime.errors import GraftError
from graft.runtime.failures import Signature
from graft.runtime.mapreduce.execution import Outcome
from graft.runtime.mapreduce.provenance import provenance
from graft.runtime.mapreduce.records import header_size
from graft.runtime.mapreduce.streaming import Streaming
from graft.runtime.mapreduce.watch import Call, JobWatch
from graft.runtime.progress import Progress, to_standard_error
from graft.runtime.records.formats import Record, can_be_joined, raw_records
from graft.runtime.records.lines import Piece, Split
from graft.runtime.records.subsets import Subset
from graft.runtime.text import counted

Cause = Call | Report | KeyDifference
Causes = dict[Signature, Cause]

_REPEATS = 4
_SAMPLES = 12


def _failures(outcome: Outcome) -> Causes:
    """Each failure's first call, as far as the one that ends the run, which comes first."""
    fatal = outcome.fatal
    found: Causes = {fatal.signatures[-1]: fatal} if fatal else {}
    for call in outcome.calls:
        for signature in call.signatures:
            if signature.kind == "violation":
                found.setdefault(signature, call)
        if call is fatal:
            break
    return found


class JobMinimizer(Minimizer):
    if_flaky = (
        "The failure is flaky, and too rare to search for: it did not come again ({}). "
        "Seed the job's random numbers, and keep it from the clock and from files that change."
    )

    def __init__(
        self,
        program: Any,
        data: Inputs,
        debug: Debug,
        plugins: Sequence[object],
        progress: Progress,
        *,
        keep_header: int = 0,
        **options: Any,
    ) -> None:
        """`options` are those of `run_job`: workers, timeout, reducers, split_size and so on."""
        job = self._job = JobSpec.of(program)
        self._data, self._settings = as_paths(data), job_settings(**options)
        if keep_header < 0:
            raise GraftError(f"--keep-header is {keep_header}. Give a number of lines.")
        self._keep_header: int | Callable[[Split], int] = keep_header
        if self._settings.format == "csv" and not keep_header:
            self._keep_header = partial(header_size, encoding=self._settings.encoding)
        config = as_config(DebugConfig if debug is None else debug)
        manager = plugins_for(config, plugins, job.make(), job_reference(job, self._settings))
        self._constraints = manager.constraints()
        self.check = manager.answer_check(self._settings.timeout)
        self._settings = replace(self._settings, keeps_pairs=bool(self.check))
        self._watch = JobWatch(job_watch(config, self._constraints, 0).checks, keep_going=True)
        self._confirmed: tuple[Subset, Cause] | None = None
        self._parts = Parts()
        given = "nothing but its header" if self._keep_header else "empty input"
        self.if_fails_on_nothing = (
            f"The job fails even on {given}, so no line is to blame: {{}}. "
            "Look at its set-up and its options."
        )
        spec = spec_json(job, self._data, self._settings, self._constraints)
        super().__init__(
            job.cls, job.origin, with_answers(spec, self.check), Ledger(progress, "line")
        )

    def start(self) -> None:
        if issubclass(self._job.cls, Streaming):
            to_standard_error(
                "The job's commands will be run many times. Whatever they do besides printing, "
                "such as writing to a database, they will do each time."
            )
        launcher = self.scratch.enter_context(launched(self._job, self._settings, self._watch))
        self.workers.callback(launcher.pool.close)
        self._launcher, self._splits = launcher, launcher.splits(self._data)

    def first_run(self) -> None:
        launcher, splits = self._launcher, self._splits
        self._first = launcher.run(splits, traced=True, wanted=False, progress=self.ledger.report)
        self._lines = InputLines(self._first.splits, self._keep_header, launcher.scratch)
        causes = _failures(self._first) or self._first_answers()
        if not causes:
            raise self._no_failure()
        self._begin(causes)
        self._note_other_bugs(self._first, self._lines.size)

    def _first_answers(self) -> Causes:
        if self.check is None:
            return {}
        self.ledger.report("Checking the answers")
        pieces, encoding = list(map(Piece, self._first.splits)), self._settings.encoding
        self._judge_of_data = judge_of(self.check, pieces, encoding)
        reports = self._judge_of_data.reports(self._first.pairs())
        if not (wrong := [each for each in by_priority(self.check, reports) if each.ids]):
            raise nothing_wrong(reports)
        self.check = check = self.check.only(wrong[0].check)
        if not check.is_fixed:
            if check.constraints[0].knows_answers and (empty := self._report_on(check, NOTHING)):
                self.check = check = without_baseline(check, wrong[0], empty)
            if not self._keep_header:
                self._keep_needed_header(check)
        return {wrong[0].signature: wrong[0]}

    def _report_on(self, check: AnswerCheck, lines: Subset) -> Report | None:
        """Before the search. None if the job fails on them."""
        pieces = self._lines.pieces(lines)
        with self._launcher.discarding():
            (outcome,) = self._launcher.run_subsets([pieces])
            encoding = self._settings.encoding
            return None if outcome.fatal else reports_on(check, outcome, pieces, encoding)[0]

    def _keep_needed_header(self, check: AnswerCheck) -> None:
        """Unless the job is wrong on just that line, as one is that takes it for data."""
        splits = self._first.splits
        if needs_header(check, splits[0], self._settings.encoding):
            alone = self._report_on(check, Subset.span(0, 1))
            if alone is None or not alone.ids:
                first, scratch = next(raw_records(Piece(splits[0]))), self._launcher.scratch
                self._lines = InputLines(splits, partial(_starts_with, first), scratch)

    def _begin(self, causes: Causes) -> None:
        """The first of the whole input's failures is the target."""
        self.target, self._cause = next(iter(causes.items()))
        self.ledger.judge(self.target, [causes], [self._lines.size], self._first.num_records)
        self._all_lines = self._lines  # also after what is left has been joined in one file
        self._in_all_lines: Callable[[Subset], Subset] = lambda subset: subset
        self._search = self._new_search()

    def searches(self) -> Iterator[Search]:
        yield self._search

    def _new_search(self) -> Search:
        if self._job.is_streaming:  # Each candidate starts processes of its own.
            return FrugalSearch(self._evaluate, self._one_by_one, self._lines.whole)
        is_slow = self.target.kind in ("hang", "wrong_answer", "perturbed")
        return Search(self._evaluate, self._lines.whole, 1 if is_slow else _REPEATS)

    def _one_by_one(self, candidates: Iterable[Subset]) -> Iterator[tuple[Subset, Verdict]]:
        for candidate in candidates:
            (verdict,) = self._evaluate([candidate])
            yield candidate, verdict
            if verdict is Verdict.FAILED:
                return

    def _no_failure(self) -> GraftError:
        for call in self._first.calls:
            for violation in call.violations:
                if fault := violation.fault:
                    return GraftError(
                        f"The job does not fail, but the check {violation.check} raised "
                        f"{fault.type}: {' '.join(fault.message.split())}. Correct the check."
                    )
        return NothingToMinimize(
            f"The job does not fail on these {counted(self._lines.size, 'line')}, so there is "
            "nothing to minimize. If its output is wrong, say what is right with --reference, or "
            "what should hold with --check-output. If it depends on order, give --perturbed."
        )

    def try_first(self, search: Search) -> None:
        self.ledger.report("Tracing the failure back to its lines")
        launcher, cause = self._launcher, self._cause
        if isinstance(search, FrugalSearch):  # A command's pairs lead back to no line.
            search.follow([])
        elif isinstance(cause, Call):
            suspect, region = map(self._lines.subset, provenance(launcher, self._first, cause))
            search.isolate(Leads(suspect, region, is_likely=cause.record is not None))
        elif isinstance(cause, Report):
            # A line that was wrongly dropped is not behind the key, so several keys are tried.
            regions = regions_of(cause.ids, launcher, self._first, self._lines)
            search.fails(each for each in regions if 2 * len(each) <= len(search.smallest))
            search.isolate(Leads())

    def samples(self) -> list[Verdict]:
        lines, size = self._all_lines, len(self._search.smallest)
        parts = lines.whole.chunks(min(_SAMPLES, len(lines.whole) // size))
        return self._run_together(lines, [part.pick(Subset.span(0, size)) for part in parts])

    def _evaluate(self, candidates: Sequence[Subset]) -> list[Verdict]:
        if len(candidates) > 1:
            return self._run_together(self._lines, candidates)
        pieces = self._lines.pieces(self._lines.with_headers(candidates[0]))
        return [self._run_plainly(candidates[0], pieces)]

    def _run_together(self, lines: InputLines, candidates: Sequence[Subset]) -> list[Verdict]:
        subsets = list(map(lines.with_headers, candidates))
        lines.focus(Subset.union(subsets))
        pieces = list(map(lines.pieces, subsets))
        with self._launcher.discarding():
            outcomes = self._launcher.run_subsets(pieces, self.ledger.report)
            causes = list(map(self._causes, outcomes, pieces))
        return self._judge(outcomes, causes, list(map(len, subsets)))

    def _run_plainly(self, candidate: Subset, pieces: Sequence[Piece]) -> Verdict:
        """As `graft run` would, on files that hold just these lines."""
        files = [self._lines.copied([piece]) for piece in pieces]
        with self._launcher.discarding(files):
            outcome = self._launcher.run(files, wanted=False, progress=self.ledger.report)
            causes = self._causes(outcome, list(map(Piece, files)))
        size = sum(len(piece.lines or ()) for piece in pieces)
        (verdict,) = self._judge([outcome], [causes], [size])
        if verdict is Verdict.FAILED:
            self._confirmed = candidate, causes[self.target]
        return verdict

    def _causes(self, outcome: Outcome, pieces: Sequence[Piece]) -> Causes:
        """Ask while the outcome's files are there. A reference's fault leaves it unresolved."""
        causes, check = _failures(outcome), self.check
        if check is None or self.target.kind != "wrong_answer" or outcome.fatal:
            return causes
        if not (outcome.num_records or check.constraints[0].knows_answers):
            return causes  # A check may well say False of no answers.
        (report,) = reports_on(check, outcome, pieces, self._settings.encoding)
        return causes | ({report.signature: report} if report.ids or report.fault else {})

    def _judge(
        self, outcomes: Sequence[Outcome], causes: Sequence[Causes], sizes: Sequence[int]
    ) -> list[Verdict]:
        for outcome, size in zip(outcomes, sizes, strict=True):
            self._note_other_bugs(outcome, size)
        records = sum(outcome.num_records for outcome in outcomes)
        return self.ledger.judge(self.target, causes, sizes, records)

    def _note_other_bugs(self, outcome: Outcome, size: int) -> None:
        for call in outcome.calls:
            for signature in call.signatures:
                if signature != self.target and signature.kind != "checker_fault":
                    # Only the first run's line numbers are those of the user's files.
                    bug = _bug(signature, call, size, with_record=outcome is self._first)
                    self.ledger.met(signature, bug)

    def confirm(self) -> bool:
        self._merge()
        return self._is_confirmed() or self._evaluate([self._search.smallest]) == [Verdict.FAILED]

    def _is_confirmed(self) -> bool:
        return self._confirmed is not None and self._confirmed[0] == self._search.smallest

    def _merge(self) -> None:
        """Lines from several map tasks go into one file, if they fail there too."""
        old, smallest, earlier = self._lines, self._search.smallest, self._in_all_lines
        if len(old.pieces(old.with_headers(smallest))) == 1:
            return
        lines = old.with_headers(smallest, only_first=True)
        if not can_be_joined([piece.split for piece in old.pieces(lines)]):
            return
        file = old.copied(old.pieces(lines))
        if os.path.getsize(file.path) > self._launcher.settings.split_size:
            return
        merged = InputLines([file], len(lines) - len(smallest), self._launcher.scratch)
        piece = Piece(file, Subset.span(0, len(lines)))
        if self._run_plainly(merged.whole, [piece]) is not Verdict.FAILED:
            return
        self._lines, self._in_all_lines = merged, lambda subset: earlier(lines.pick(subset))
        chance, self._search = self._search.chance, self._new_search()
        self._search.chance = chance
        self._search.run("auto")

    def bug(self) -> Bug:
        cause = self._confirmed[1] if self._confirmed else self._cause
        return _bug(self.target, cause, len(self._lines.with_headers(self._search.smallest)))

    def report(self) -> Report | None:
        cause = self._confirmed[1] if self._confirmed else self._cause
        return cause if isinstance(cause, Report) else None

    def result(self, strategy: str, interrupted: bool) -> Minimized:
        if self.is_fixed:
            return super().result(strategy, interrupted)
        smallest = self._lines.with_headers(self._search.smallest)
        pieces = self._lines.pieces(smallest)
        is_one = not self._is_confirmed() and can_be_joined([piece.split for piece in pieces])
        groups = [pieces] if is_one else [[piece] for piece in pieces]
        self._parts = Parts(list(map(self._lines.copied, groups)))
        if (form := self._parts.files[0].format) != "lines":  # A test's files have other names.
            self.spec = {**self.spec, "format": form}
        texts = itertools.islice(self._parts.texts(self._settings.encoding), MOST_LISTED)
        records = [
            Record(*self._all_lines.place(at), text)
            for at, text in zip(self._in_all_lines(smallest), texts, strict=False)
        ]
        return replace(super().result(strategy, interrupted), records=records)

    def subject(self, *, whole_only: bool) -> Subject | None:
        assert self.check
        if not self.sources:  # of a Streaming job, whose commands are not edited
            return None
        lines = self._all_lines
        smallest = lines.whole if whole_only else self._in_all_lines(self._search.smallest)
        return JobSubject(
            self._job,
            self._settings,
            self.check,
            lines,
            smallest,
            self._judge_of_data,
            self.seen(whole_only),
        )

    def files_beside(self, output: Path) -> list[Path]:
        return self._parts.beside(output)

    def write_input(self, output: Path) -> list[str]:
        return self._parts.write(output)

    def test(self, module: TestModule, result: Minimized) -> tuple[str, TestFunction]:
        if self.check and result.wrong and not result.is_cut:
            made, said = job_code(module, self._job), result.failure.portable
            expectation = Expectation.of(self.check, result.wrong)
            return whole_run_test(module, self.spec, made, expectation, said)
        return heading(self.spec, result), self._test_function(module, result)

    def _test_function(self, module: TestModule, result: Minimized) -> TestFunction:
        broken = next((c for c in self._constraints if c.name == self.target.name), None)
        test = lines_test(module, self._job, self.spec, self._parts.for_a_test(), broken)
        test.about = (
            f"Fails {'while' if broken or result.wrong else 'with'} {result.failure.portable}."
        )
        if self.check and result.wrong:
            lines = list(InputRecords(self._parts.pieces(), self._settings.encoding))
            expectation = Expectation.of(self.check, result.wrong)
            data = None if expectation.check is None else module.items(lines, name="LINES")
            test.asserts = [expectation.condition(module, data)]
        return test


def _starts_with(record: bytes, file: Split) -> bool:
    return next(raw_records(Piece(file)), None) == record


def _bug(signature: Signature, call: Cause, size: int, *, with_record: bool = False) -> Bug:
    if not isinstance(call, Call):
        said = call.description if isinstance(call, Report) else call.text()
        return Bug(signature.kind, said, None, None, size)
    file, line = signature.file, signature.line
    if signature.kind == "hang" and call.failure:
        file, line = call.failure.file, call.failure.line
    description = failure_in_words(signature, call)
    if with_record and call.record:
        description += f", given line {call.record.line} of {call.record.file}"
    return Bug(signature.kind, description, file, line, size)
