"""The one task runner: independent tasks in worker processes, where a hang or a crash is an answer.

A job's tasks and the candidates of a minimization run here, and a cluster runs one on each of its
threads. Each task starts from a host that has never run the user's code, so nothing that one leaves
on `self`, in a module or in a library reaches another. That takes a fork for each task, or a new
worker where there is no fork. `concurrent.futures` can neither do that, nor kill one task and say
where it was.
"""

from __future__ import annotations

import functools
import gc
import os
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from graft.runtime.errors import WorkerDied
from graft.runtime.process import forking
from graft.runtime.process.cores import available_cores
from graft.runtime.process.forking import Ended
from graft.runtime.process.heartbeat import (
    KILL,
    OURS,
    PART,
    PID,
    POLL_SECONDS,
    POSITION,
    CallClock,
    Heartbeat,
    Stack,
)
from graft.runtime.process.losses import whereabouts
from graft.runtime.process.workers import Worker, flush_output

T = TypeVar("T")

_HASH_SEEDS = (1, 2, 3)


class Host(Protocol):
    """Made once in each worker. Only a task that keeps the heartbeat can be timed and placed."""

    is_reusable: bool  # Its tasks provably leave nothing behind, so they need no fork.

    def __call__(self, task: Any, heartbeat: Heartbeat, /) -> Any: ...


MakeHost = Callable[[Path], Host]  # given a scratch folder


class Lost(NamedTuple):
    """A task that hung or crashed, and where it was."""

    code: int | None
    hung: bool
    part: int
    position: int
    stack: Stack


class Runner(Protocol):
    """This machine's `TaskRunner`, or a cluster of them."""

    def run(
        self, tasks: Iterable[T], is_needed: Callable[[T], bool], tick: Callable[[], None], /
    ) -> Iterator[tuple[T, Any]]:
        """The host's answers, or `Lost`, as they come. A task no longer needed is ended."""

    def close(self) -> None: ...


class TaskRunner:
    """Workers start when there is work for them, and serve one `run` after another."""

    def __init__(
        self,
        make_host: MakeHost,
        scratch: Path,
        workers: int | None,
        timeout: float | None = None,
        hash_seed: int | None = None,
    ) -> None:
        count = workers or available_cores()
        self._slots = [_Slot(make_host, scratch, at, timeout, hash_seed) for at in range(count)]

    def start_now(self) -> None:
        """For a caller that is about to run the user's code itself, before any task."""
        for slot in self._slots:
            slot.started()

    def run(
        self, tasks: Iterable[T], is_needed: Callable[[T], bool], tick: Callable[[], None]
    ) -> Iterator[tuple[T, Any]]:
        waiting = filter(is_needed, tasks)
        idle, busy = self._slots[::-1], dict[Any, _Slot]()
        while True:
            while idle and (task := next(waiting, None)) is not None:
                slot = idle.pop()
                slot.begin(task)
                busy[slot.started().connection] = slot
            if not busy:
                return
            try:
                ready = wait(list(busy), POLL_SECONDS)
            except KeyboardInterrupt as interrupt:
                _note_a_call_in_progress(interrupt, busy.values())
                raise
            for connection in ready:
                slot = busy.pop(connection)
                idle.append(slot)
                answer = slot.answer()
                if is_needed(slot.task):
                    yield slot.task, answer
            for slot in busy.values():
                slot.watch_clock() if is_needed(slot.task) else slot.kill_task()
            tick()

    def close(self) -> None:
        for slot in self._slots:
            slot.close()


class SeededRunner:
    """Runs tasks in turn, under hash seeds that differ as on a cluster's machines.

    A seed is fixed when Python starts, so each takes a process. `number` says which a task gets.
    """

    def __init__(
        self,
        make_host: MakeHost,
        scratch: Path,
        timeout: float | None,
        number: Callable[[Any], int],
    ) -> None:
        self._runners = [TaskRunner(make_host, scratch, 1, timeout, seed) for seed in _HASH_SEEDS]
        self._number = number

    def run(
        self, tasks: Iterable[T], is_needed: Callable[[T], bool], tick: Callable[[], None]
    ) -> Iterator[tuple[T, Any]]:
        for task in tasks:
            runner = self._runners[self._number(task) % len(self._runners)]
            yield from runner.run([task], is_needed, tick)

    def close(self) -> None:
        for runner in self._runners:
            runner.close()


class _Done(NamedTuple):
    answer: Any
    spent_worker: bool  # It ran in the worker itself, and may have left something there.


class _Slot:
    """A worker, and the task that it is running."""

    def __init__(
        self,
        make_host: MakeHost,
        scratch: Path,
        number: int,
        timeout: float | None,
        hash_seed: int | None,
    ) -> None:
        self.heartbeat = Heartbeat(str(scratch / f"heartbeat-{number}-{hash_seed}"))
        self._server = functools.partial(
            _Server, make_host, scratch, self.heartbeat.path, forking.CAN_FORK
        )
        self._timeout, self._hash_seed = timeout, hash_seed
        self._worker: Worker | None = None

    def started(self) -> Worker:
        self._worker = self._worker or Worker(self._server, self._hash_seed)
        return self._worker

    def begin(self, task: Any) -> None:
        self.heartbeat.reset()
        self.task, self._hung, self._killed = task, False, False
        self._clock = CallClock()
        self.started().send(task)

    def watch_clock(self) -> None:
        self._hung = self._hung or self._clock.kill_if_hung(self.heartbeat, self._timeout)

    def kill_task(self) -> None:
        self._killed = True
        self.heartbeat.signal(KILL)

    def answer(self) -> Any:
        cells, process = self.heartbeat.cells, self.started().process
        try:
            ending: _Done | Ended = self.started().receive()
        except WorkerDied:
            if cells[PID] != process.pid:  # Then it was not the task that died.
                raise
            ending = Ended(process.exitcode)
        was_in_worker, cells[PID] = cells[PID] == process.pid, 0
        if isinstance(ending, Ended):
            place = cells[PART], cells[POSITION], self.heartbeat.stack()
            ending = _Done(Lost(ending.code, self._hung, *place), True)
        # A kill may come after the answer.
        if was_in_worker and (ending.spent_worker or self._hung or self._killed):
            self.close()
        return ending.answer

    def close(self) -> None:
        self.kill_task()
        self.heartbeat.reset()
        if self._worker is not None:
            self._worker.close()
            self._worker = None


class _Server:
    """The worker's side."""

    def __init__(self, make_host: MakeHost, scratch: Path, heartbeat: str, can_fork: bool) -> None:
        self._host = make_host(scratch)
        self._heartbeat = Heartbeat(heartbeat)
        self._forks = can_fork and not self._host.is_reusable
        gc.freeze()  # A collection would touch, and so copy, every inherited object.

    def __call__(self, task: Any) -> _Done | Ended:
        return forking.in_fork(lambda: self._run(task)) if self._forks else self._run(task)

    def _run(self, task: Any) -> _Done:
        forking.be_killed_with_parent()
        self._heartbeat.cells[PID] = os.getpid()
        try:
            answer = self._host(task, self._heartbeat)
        finally:
            flush_output()
        return _Done(answer, not (self._forks or self._host.is_reusable))


def _note_a_call_in_progress(interrupt: KeyboardInterrupt, busy: Iterable[_Slot]) -> None:
    for slot in busy:  # The task that began first is the likeliest to be stuck.
        if slot.heartbeat.cells[PART] != OURS:
            if note := whereabouts(slot.heartbeat.ask_for_stack()):
                interrupt.add_note(note)
            return
