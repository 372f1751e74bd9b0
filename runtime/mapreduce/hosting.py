"""A worker's side of the pool: it holds a job that has never run, and gives each task a copy.

The copy is a forked process, so nothing that a task leaves on `self`, in a module or in a library
reaches another task. Where there is no fork, a worker runs one task and is replaced.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import multiprocessing
import os
import random
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from graft.runtime.errors import GraftError
from graft.runtime.mapreduce.plans import Plan, plan_of
from graft.runtime.mapreduce.pulse import Pulse
from graft.runtime.mapreduce.tasks import Settings, Task, TaskResult, TaskRun, with_combiner_passes
from graft.runtime.mapreduce.watch import JobWatch
from graft.runtime.processes import end_with_parent, flush_output

CAN_FORK = hasattr(os, "fork")
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to run tasks."""

    make_job: Callable[[], Any]
    settings: Settings
    watch: JobWatch
    # Where `random` stood, if the job's module seeded it. A fork would seed it anew.
    random_state: Any = None

    def plan(self, scratch: str) -> Plan:
        return with_combiner_passes(
            plan_of(self.make_job(), scratch), self.settings.combiner_passes
        )


class Ended(NamedTuple):
    """A task's process gave no result. A negative code is a signal's."""

    code: int | None
    hung: bool = False


class Host:
    def __init__(self, recipe: Recipe, scratch: str, pulse: str, forks: bool) -> None:
        self._recipe, self._forks = recipe, forks
        self._plan = recipe.plan(scratch)
        self._pulse = Pulse(pulse)
        self._prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        gc.freeze()  # A collection would touch, and so copy, every inherited object.

    def __call__(self, task: Task) -> TaskResult | Ended:
        if not self._forks:
            return self._run(task)
        ours, theirs = multiprocessing.Pipe(duplex=False)
        host = os.getpid()
        if not (child := os.fork()):
            self._in_child(task, theirs.send, host)
        theirs.close()
        answer = None
        with ours, contextlib.suppress(EOFError, OSError):
            answer = ours.recv()
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if isinstance(answer, Exception):
            raise answer
        return Ended(code) if answer is None else answer

    def _in_child(self, task: Task, send: Callable[[Any], None], host: int) -> NoReturn:
        try:
            if self._prctl:  # Unlike a thread, this also ends a call that is stuck in C.
                self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            else:
                end_with_parent()
            if os.getppid() == host:
                send(self._run(task))
        except GraftError as error:
            send(error)
        except Exception as error:
            send(RuntimeError(f"A task could not run: {error!r}"))
        finally:
            os._exit(1)

    def _run(self, task: Task) -> TaskResult:
        self._pulse.begin()
        self._seed()
        _redirect_output(shown=task.wanted)
        recipe = self._recipe
        try:
            return TaskRun(self._plan, recipe.settings, recipe.watch, task, self._pulse).run()
        finally:
            flush_output()

    def _seed(self) -> None:
        """Random numbers as in a new process, as on a cluster."""
        if self._recipe.random_state is not None:
            random.setstate(self._recipe.random_state)
        elif "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()


def _redirect_output(*, shown: bool) -> None:
    """Standard output is for the job's pairs, so what it prints goes to standard error."""
    if not shown:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.stderr = open(os.devnull, "w", errors="replace")  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = sys.stderr
