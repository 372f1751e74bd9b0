"""Runs that take turns on the machine, a tenth of a second at a time.

A shared machine's speed drifts by a third from one second to the next. Runs that alternate this
finely all meet the same drift. Each is a process group that is stopped outside its turns, and its
clocks stand still meanwhile.
"""

import multiprocessing
import os
import signal
import time
from contextlib import ExitStack, suppress

_TURN_SECONDS = 0.1
_FORK = multiprocessing.get_context("fork")


def in_turns(runs):
    """Each run is a function that returns its own time. This gives those times."""
    with ExitStack() as stack:
        players = [stack.enter_context(_Player(run)) for run in runs]
        while waiting := [player for player in players if player.seconds is None]:
            for player in waiting:
                player.take_turn()
    return [player.seconds for player in players]


class _Player:
    def __init__(self, run):
        self.seconds = None
        self._paused = _FORK.RawValue("d")
        self._answer, theirs = _FORK.Pipe(duplex=False)
        self._process = _FORK.Process(target=self._play, args=(run, theirs))
        self._process.start()
        theirs.close()
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)
        self._stopped = time.perf_counter()

    def _play(self, run, answer):
        os.setpgrp()
        clock = time.perf_counter
        time.perf_counter = time.monotonic = lambda: clock() - self._paused.value
        os.kill(os.getpid(), signal.SIGSTOP)
        answer.send(run())

    def take_turn(self):
        self._paused.value += time.perf_counter() - self._stopped
        os.killpg(self._process.pid, signal.SIGCONT)
        if self._answer.poll(_TURN_SECONDS):
            self.seconds = self._answer.recv()
            self._process.join()
            return
        # It is not waited for: a process that is starting another stops only after that one has.
        os.killpg(self._process.pid, signal.SIGSTOP)
        self._stopped = time.perf_counter()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.seconds is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.join()
