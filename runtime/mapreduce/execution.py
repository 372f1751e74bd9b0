"""One execution of a job, over one input or over several subsets of it at once.

Every task, and every run in the shuffle, carries the *taint* of the subset that it works for. The
shuffle partitions by taint before key, so equal keys of two subsets never meet, and the job's
own code never sees a taint. A plain run is an execution with one subset.
"""

from __future__ import annotations

import functools
import itertools
import os
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graft.runtime.errors import GraftError, WorkerDied
from graft.runtime.events import Site
from graft.runtime.failures import FATAL, Signature
from graft.runtime.mapreduce.lost_calls import lost_call
from graft.runtime.mapreduce.plans import Plan
from graft.runtime.mapreduce.protocols import Kept
from graft.runtime.mapreduce.recorder import RecordedCalls
from graft.runtime.mapreduce.records import RecordLines
from graft.runtime.mapreduce.streams import show_held
from graft.runtime.mapreduce.surroundings import TaskPlace
from graft.runtime.mapreduce.tasks import INIT_POSITION, Settings, Task, TaskResult
from graft.runtime.mapreduce.told import Told
from graft.runtime.mapreduce.watch import Call, JobWatch
from graft.runtime.process.garbage import collector_paused
from graft.runtime.process.heartbeat import MAIN, OURS
from graft.runtime.process.losses import describe_exit
from graft.runtime.process.task_runner import Lost, Runner
from graft.runtime.progress import Progress
from graft.runtime.records.lines import (
    LineNumbers,
    Piece,
    Split,
)

_Input = Piece | Sequence[str]
_Answer = tuple[Task, TaskResult | Lost]
_SLOW_SECONDS = 20  # with no task finished
_LOOK_SECONDS = 0.5  # between looks at what the running tasks have recorded


@dataclass
class Outcome:
    """What became of one subset. It is the same for any number of workers."""

    calls: list[Call] = field(default_factory=list)
    counts: Counter[Signature] = field(default_factory=Counter)  # also of those past the cap
    counters: Counter[tuple[str, str]] = field(default_factory=Counter)
    num_records: int = 0
    num_outputs: int = 0
    capped: bool = False
    output: list[str] = field(default_factory=list)  # files, which last as long as the `Launcher`
    tasks: dict[int, Task] = field(default_factory=dict)
    splits: Sequence[Split] = ()  # of a plain run, as its map tasks were given them

    @property
    def fatal(self) -> Call | None:
        """The first call that raised, hung or crashed."""
        return next((call for call in self.calls if call.failure), None)

    def kept(self) -> Iterator[Kept]:
        """The output as it was yielded, of a run whose settings keep pairs."""
        for path in self.output:
            with open(path, "rb") as part:
                yield from map(Kept.of, part)

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        return ((each.key, each.value) for each in self.kept())


@dataclass(eq=False)
class ReadyJob:
    """What all executions of a job share.

    If the pool `may_repeat` a task, what that has recorded is sure only once it has ended.
    """

    plan: Plan
    settings: Settings
    watch: JobWatch
    pool: Runner
    uploads: str  # the folder that has the copies of the job's files
    may_repeat: bool
    # By `Plan.chain`, the state that was found where input was cut.
    carried: dict[int, str] = field(default_factory=dict)

    def may_cut(self, chain: int) -> bool:
        """Ask when the input of these stages is large enough to be cut."""
        if chain not in self.carried and (found := self.plan.evident_state(chain)):
            self.carried[chain] = found
        return self.settings.always_splits or chain not in self.carried


class Carried(Exception):
    """A task that had only a part of its input carried state."""


def _by_taint(answers: Iterable[_Answer]) -> dict[int, list[_Answer]]:
    by_taint = defaultdict(list)
    for task, answer in sorted(answers, key=lambda pair: pair[0].number):
        by_taint[task.taint].append((task, answer))
    return by_taint


@dataclass
class _StageRun:
    """How far the tasks of one stage have come."""

    stage: int
    total: int
    room: int  # for captures
    begun: list[Task] = field(default_factory=list)
    answers: list[_Answer] = field(default_factory=list)
    last: dict[int, int] = field(default_factory=dict)  # by taint, the partition that ended it
    has_carried: bool = False
    answered: float = field(default_factory=time.monotonic)
    looked: float = field(default_factory=time.monotonic)

    def is_needed(self, task: Task) -> bool:
        return not self.has_carried and task.partition <= self.last.get(task.taint, task.partition)

    def needed(self) -> Iterator[Task]:
        return filter(self.is_needed, self.begun)


class Execution:
    def __init__(
        self,
        job: ReadyJob,
        folder: Path,
        splits: Sequence[Split] | None,  # of a plain run
        traced: bool,
        wanted: bool,
        progress: Progress,
        told: Told,
    ) -> None:
        self._told = told
        self._readers: dict[int, RecordedCalls] = {}  # by task
        self._places: dict[tuple[int, int], TaskPlace] = {}  # by taint and partition
        self._job, self._plan, self._folder = job, job.plan, str(folder)
        self._traced, self._wanted, self._progress = traced, wanted, progress
        self._lines = LineNumbers(splits or ())
        self._record_lines = RecordLines(self._lines)
        self._is_plain = splits is not None
        self._keep_going = self._is_plain and job.watch.keep_going
        self._chosen = self._random_records(splits) if splits else {}
        self._room = job.watch.max_captures if self._is_plain else 0
        self._numbers = itertools.count()
        self._cut = {0} if any(split.start for split in splits or ()) else set()  # chains

    def _random_records(self, splits: Sequence[Split]) -> dict[int, frozenset[int]]:
        watch = self._job.watch
        if not watch.random_records or self._plan.whole_files:
            return {}
        starts = [0, *itertools.accumulate(map(self._lines.count, splits))]
        count = min(watch.random_records, starts[-1])
        chosen = random.Random(watch.seed).sample(range(starts[-1]), count)
        return {
            number: frozenset(line - start for line in chosen if start <= line < stop)
            for number, (start, stop) in enumerate(itertools.pairwise(starts))
        }

    def run(self, subsets: Sequence[Sequence[Piece]]) -> list[Outcome]:
        outcomes = [Outcome() for _ in subsets]
        inputs: dict[int, Sequence[_Input]] = dict(enumerate(subsets))
        for stage in range(len(self._plan.stages)) if subsets else ():
            answers, inputs = self._run_stage(stage, inputs, outcomes[0]), {}
            for taint, finished in answers.items():
                for task, answer in finished:
                    self._collect(outcomes[taint], task, answer)
                results = [answer for _, answer in finished if isinstance(answer, TaskResult)]
                if outcomes[taint].fatal:
                    continue
                if stage + 1 < len(self._plan.stages):
                    inputs[taint] = self._shuffled(stage + 1, results)
                else:
                    outcomes[taint].output = [path for each in results for _, path in each.files]
                    outcomes[taint].num_outputs = sum(each.num_outputs for each in results)
        return outcomes

    def _run_stage(
        self, number: int, inputs: dict[int, Sequence[_Input]], first: Outcome
    ) -> dict[int, list[_Answer]]:
        """Each subset's answers in order, up to the one that ends it."""
        run = _StageRun(number, sum(map(len, inputs.values())), self._room)
        tick = functools.partial(self._tick, run, first)
        try:
            for task, answer in self._job.pool.run(self._tasks(run, inputs), run.is_needed, tick):
                self._note(run, task, answer)
        except BaseException:
            for task in run.needed() if self._told.so_far else ():
                self._take_calls(first, task)
            self._told.tell(first.calls)
            raise
        finally:
            for task in run.needed():
                if task.held_output:
                    show_held(task.held_output)
        if run.has_carried:
            self._told.stages = max(number, self._told.stages)
            raise Carried
        return _by_taint(pair for pair in run.answers if run.is_needed(pair[0]))

    def _tasks(self, run: _StageRun, inputs: dict[int, Sequence[_Input]]) -> Iterator[Task]:
        stage, phase = run.stage, self._plan.stages[run.stage].phase
        for taint, sources in inputs.items():
            for partition, source in enumerate(sources):
                task = Task(
                    *(next(self._numbers), taint, stage, partition, source, self._folder),
                    uploads=self._job.uploads,
                    traced=self._traced,
                    wanted=self._wanted,
                    keep_going=self._keep_going,
                    max_captures=max(run.room, 0),
                    chosen=frozenset() if stage else self._chosen.get(partition, frozenset()),
                    is_cut=self._plan.chain(stage) in self._cut and phase != "reducer",
                    is_muted=stage < self._told.stages,
                    place=self._place(phase, taint, partition, source),
                )
                run.begun.append(task)
                yield task

    def _note(self, run: _StageRun, task: Task, answer: TaskResult | Lost) -> None:
        if isinstance(answer, Lost) and answer.part == OURS:  # not in the job's code
            raise WorkerDied(f"A task's process {describe_exit(answer.code)}.")
        run.answered = time.monotonic()
        run.answers.append((task, answer))
        if self._ends_its_subset(answer):
            run.last[task.taint] = task.partition
        if isinstance(answer, TaskResult):
            run.room -= answer.num_recorded
            if answer.carried:
                self._job.carried.setdefault(self._plan.chain(run.stage), answer.carried)
                run.has_carried = not self._job.settings.always_splits

    def _tick(self, run: _StageRun, first: Outcome) -> None:
        stage, now = self._plan.stages[run.stage], time.monotonic()
        if self._told.so_far and now - run.looked > _LOOK_SECONDS:
            self._look_ahead(run, first)
            run.looked = now
        activity = f"Running the {stage.phase}s"
        if self._plan.stages[-1].step > 1:
            activity += f" of step {stage.step}"
        if self._job.settings.timeout is None and now - run.answered > _SLOW_SECONDS:
            activity += " (if a call hangs, Ctrl-C shows it and --timeout captures it)"
        self._progress(activity, len(run.answers), run.total)

    def _place(self, phase: str, taint: int, partition: int, source: _Input) -> TaskPlace:
        if phase == "combiner":
            return self._places[taint, partition]
        place = TaskPlace(partition)
        if isinstance(source, Piece):
            split = source.split
            stop = os.path.getsize(split.path) if split.stop is None else split.stop
            place = TaskPlace(partition, split.name, split.start, stop - split.start)
        elif phase == "mapper":
            place = TaskPlace(partition, f"part-{partition:05}")
        self._places[taint, partition] = place
        return place

    def _look_ahead(self, run: _StageRun, outcome: Outcome) -> None:
        """A run that has raised may be killed before its stage ends, so its calls are told now.

        They are taken in their final order, which is known as far as the first running task.
        """
        count = len(outcome.calls)
        ended = {task.number for task, answer in run.answers if isinstance(answer, TaskResult)}
        for task in run.needed():
            if task.number in ended or not self._job.may_repeat:
                self._take_calls(outcome, task)
            if task.number not in ended:
                break
        if len(outcome.calls) > count and outcome.fatal:
            self._told.tell(outcome.calls)

    def _take_calls(self, outcome: Outcome, task: Task) -> None:
        reader = self._readers.setdefault(task.number, RecordedCalls(f"{task.prefix}-calls"))
        with collector_paused():
            for call in reader.new():
                self._keep(outcome, task, call)

    def _ends_its_subset(self, answer: TaskResult | Lost) -> bool:
        if isinstance(answer, Lost) or answer.undecodable:
            return True
        return not self._keep_going and any(each.kind in FATAL for each in answer.counts)

    def _collect(self, outcome: Outcome, task: Task, answer: TaskResult | Lost) -> None:
        self._take_calls(outcome, task)
        if isinstance(answer, Lost):
            lost = lost_call(self._plan, self._job.settings, task, answer)
            self._keep(outcome, task, lost)
            calls = [*RecordedCalls(f"{task.prefix}-calls").new(), lost]
            answer = TaskResult(
                num_calls=answer.position + 1 if answer.part == MAIN else 0,
                counts=Counter(signature for call in calls for signature in call.signatures),
            )
        if answer.undecodable:
            position, cause = answer.undecodable
            file, line = self._record(task, position)
            raise GraftError(f"{file}, line {line}: {cause}. Name the encoding with --encoding.")
        outcome.counts.update(answer.counts)
        outcome.counters.update(answer.counters)
        outcome.capped |= answer.capped
        outcome.num_records += answer.num_calls if task.stage == 0 else 0
        if self._traced:
            outcome.tasks[task.number] = task
        elif not isinstance(task.source, Piece):
            for run in task.source:
                os.remove(run)

    def _keep(self, outcome: Outcome, task: Task, call: Call) -> None:
        is_first = any(signature not in outcome.counts for signature in call.signatures)
        outcome.counts.update(dict.fromkeys(call.signatures, 0))
        if not is_first and self._room <= 0:
            outcome.capped = True
            return
        self._room -= 1
        is_line = task.stage == 0 and call.position < INIT_POSITION and not self._plan.whole_files
        if is_line and self._is_plain:
            call.record = self._record(task, call.position)
        call.place = task.place
        outcome.calls.append(call)

    def _record(self, task: Task, position: int) -> Site:
        assert isinstance(task.source, Piece)
        split = task.source.split
        return Site(split.name, self._record_lines.line(split, position))

    def _shuffled(self, reader: int, results: Sequence[TaskResult]) -> Sequence[_Input]:
        """The inputs of the next stage's tasks. There is always one, for `_init` and `_final`."""
        phase = self._plan.stages[reader].phase
        if phase == "combiner":
            return [[path for _, path in result.files] for result in results]
        files = [file for result in results for file in result.files]
        if phase == "mapper":
            chain = self._plan.chain(reader)
            if any(len(each.files) > 1 for each in results) and self._job.may_cut(chain):
                self._cut.add(chain)
                return [[path] for _, path in files]
            return [[path for _, path in each.files] for each in results if each.files] or [[]]
        partitions = range(self._job.settings.reducers)
        return [[path for home, path in files if home == partition] for partition in partitions]
