"""Runs of a vertex program on candidate graphs, and what went wrong in each.

The candidates of one execution share the workers and the rewritten program. Each has its own
state, totals, aggregators and master, in a fork of a worker that has never run the program.
"""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from graft.instrument.loading import instrumented
from graft.instrument.wiring import Execution, Settings
from graft.plugins.captures import Violation
from graft.plugins.encoding import describe
from graft.plugins.trace.phrases import offence, place
from graft.runtime import forking
from graft.runtime.bsp.cycles import CycleFinder, SuperstepUse
from graft.runtime.bsp.timeouts import Timeout
from graft.runtime.events import Events, Notes
from graft.runtime.graphs.graph import Graph
from graft.runtime.processes import Worker, available_cores, describe_exit
from graft.runtime.program import Computation
from graft.runtime.progress import Progress, silent
from graft.runtime.text import counted
from graft.runtime.watch import ALL_SUPERSTEPS, WatchPlan

_MOST_BLAMED = 8
_POLL_SECONDS = 0.1


class Symptom(NamedTuple):
    """What two failures share when they are the same failure."""

    kind: str  # exception, hang, violation, checker_fault, crash or never_ends
    name: str = ""  # of the exception's type, or of the check
    file: str | None = None
    line: int | None = None


NEVER_ENDS = Symptom("never_ends")


@dataclass
class Finding:
    description: str
    superstep: int
    blamed: list[list[Any]] = field(default_factory=list)  # the ids in each of its first instances


Findings = dict[Symptom, Finding]


class _Found(Exception):
    """The run has shown what it was watched for."""


@dataclass
class Trial:
    """Without a `target`, a run stops at its first failure of any kind."""

    program: Computation
    plan: WatchPlan
    settings: Settings
    fails_at_limit: bool  # Still running at `max_supersteps` counts as never ending.
    target: Symptom | None = None
    use: SuperstepUse | None = None  # Reading the source is slow, so it is done once if at all.

    def run(self, graph: Graph) -> Findings:
        findings: Findings = {}
        execution = Execution(self.program, graph, self.plan, self.settings)
        state = execution.state
        watched = self.plan.supersteps if self.plan.checks else ALL_SUPERSTEPS
        finder = CycleFinder(state, self._superstep_use, self.settings.notify, watched)
        execution.loop.monitors.append(finder)
        with contextlib.suppress(_Found):
            stopped = execution.run(functools.partial(self._observe, findings))
            superstep = state.control.superstep
            if cycle := finder.cycle:
                said = f"The run never ends: it repeats every {counted(cycle.length, 'superstep')}"
                active = state.slots.ids[cycle.active.nonzero()[0]].tolist()
                findings[NEVER_ENDS] = Finding(said, superstep, [active])
            elif stopped == "max_supersteps" and self.fails_at_limit:
                said = f"The run is still going after {counted(superstep, 'superstep')}"
                active = state.slots.ids[state.task.active].tolist()
                findings[NEVER_ENDS] = Finding(said, superstep, [active])
        return findings

    def _superstep_use(self) -> SuperstepUse:
        if self.use is None:
            from graft.instrument.endless.proof import superstep_use

            self.use = superstep_use(self.program, self.plan.checks)
        return self.use

    def _observe(self, findings: Findings, events: Events) -> None:
        noted = [(None, events.master.notes)] if events.master else []
        if calls := events.calls:
            noted += [(calls.vertices.item(row), calls.notes[row]) for row in sorted(calls.notes)]
        for vertex, notes in noted:
            for symptom, description, ids in self._failures(notes, vertex, events.superstep):
                finding = findings.setdefault(symptom, Finding(description, events.superstep))
                if ids and len(finding.blamed) < _MOST_BLAMED and ids not in finding.blamed:
                    finding.blamed.append(ids)
        if self.target in findings or (self.target is None and first_failure(findings)):
            raise _Found

    def _failures(
        self, notes: Notes, vertex: Any, superstep: int
    ) -> Iterator[tuple[Symptom, str, list[Any]]]:
        who = "the master" if vertex is None else f"vertex {describe(vertex)}"
        own = [] if vertex is None else [vertex]
        if failure := notes.failure:
            what = " ".join(f"{failure.type}: {failure.message}".split()).removesuffix(":")[:300]
            said = f"{what}, in {who} in superstep {superstep}{_at(failure.file, failure.line)}"
            if failure.type == Timeout.__name__:  # It may be caught on any line of its loop.
                yield Symptom("hang", failure.during), said, own
            else:
                yield Symptom("exception", failure.type, failure.file, failure.line), said, own
        for breach in notes.breaches:
            check = self.plan.checks[breach.check]
            violation = Violation.of(breach, check.kind, check.name, vertex, superstep)
            where = violation.file, violation.line
            if breach.fault:
                said = f"the check {check.name} raised {breach.fault.type}: {breach.fault.message}"
                yield Symptom("checker_fault", check.name), said, own
                continue
            said = f"In superstep {superstep}, {who} {offence(violation)}{_at(*where)}"
            ids = own + [violation.target] * (violation.target is not None)
            symptom = Symptom("violation", f"{check.kind} {check.name}", *where)
            yield symptom, f"{said}, which breaks {check.name}", ids


def _at(file: str | None, line: int | None) -> str:
    return f" at {place(file, line)}" if file else ""


def first_failure(findings: Findings) -> Symptom | None:
    """Of one superstep's failures, an exception comes first."""
    failures = [symptom for symptom in findings if symptom.kind != "checker_fault"]
    return min(failures, key=lambda symptom: symptom.kind == "violation", default=None)


class TrialHost:
    def __init__(self, trial: Trial, forks: bool) -> None:
        self._trial, self._forks = trial, forks
        self._rewritten = contextlib.ExitStack()
        self._rewritten.enter_context(instrumented(type(trial.program)))  # once, for all forks
        forking.redirect_output(shown=False)
        gc.freeze()

    def __call__(self, request: tuple[dict[str, Any], Graph]) -> Findings:
        changes, graph = request
        run = functools.partial(replace(self._trial, **changes).run, graph)
        answer = forking.in_fork(run) if self._forks else run()
        if isinstance(answer, forking.Ended):
            said = f"The process that ran the program {describe_exit(answer.code)}"
            return {Symptom("crash", str(answer.code)): Finding(said, 0)}
        return answer


class TrialPool:
    """Make it before the program first runs, so that the workers' copy of it is untouched."""

    def __init__(self, trial: Trial) -> None:
        self._forks = forking.CAN_FORK
        self._settings = replace(
            trial.settings,
            workers=1,
            engine="python" if trial.settings.engine == "python" else "auto",
            progress=silent,
            notify=_unheard,
        )
        self._start(replace(trial, settings=self._settings), trial.settings.workers)

    def _start(self, trial: Trial, workers: int | None) -> None:
        self._host = functools.partial(TrialHost, trial, self._forks)
        self._workers = [Worker(self._host) for _ in range(workers or available_cores())]

    def run(
        self, graphs: Iterable[Graph], progress: Progress, max_supersteps: int, **changes: Any
    ) -> list[Findings]:
        """One execution. `changes` are to the fields of the `Trial`."""
        changes["settings"] = replace(self._settings, max_supersteps=max_supersteps)
        waiting, answers = enumerate(graphs), dict[int, Findings]()
        idle, busy = list(range(len(self._workers))), dict[Any, tuple[int, int]]()
        while True:
            while idle and (item := next(waiting, None)):
                slot = idle.pop()
                self._workers[slot].send((changes, item[1]))
                busy[self._workers[slot].connection] = slot, item[0]
            if not busy:
                return [answers[number] for number in range(len(answers))]
            for connection in wait(list(busy), _POLL_SECONDS):
                slot, number = busy.pop(connection)
                answers[number] = self._workers[slot].receive()
                if not self._forks:
                    self._workers[slot].close()
                    self._workers[slot] = Worker(self._host)
                idle.append(slot)
            progress("Running candidates", len(answers))

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _unheard(note: str) -> None:
    """The first run has said it."""
