"""Ends a call of the user's code that runs too long in this very process.

A timer looks at the stack. No call has to announce itself, so the master, combiners,
`initial_value` and constraints are all covered, and none of them pays for it.
"""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from graft.runtime.errors import WorkerDied
from graft.runtime.failures import Failure, in_library
from graft.runtime.losses import overdue
from graft.runtime.pulse import BEATS, LIMIT, POLL_SECONDS, CallClock, Pulse


class Timeout(BaseException):
    """Not an `Exception`, so that a loop which retries does not swallow it."""

    __module__ = "builtins"  # A traceback then gives the bare name.

    def __reduce__(self) -> tuple[Any, ...]:
        return TimeoutError, self.args


@contextmanager
def calls_limited(timeout: float | None, package: str) -> Iterator[None]:
    """`package` is the program's, whose code is the user's even where it is installed.

    Only the main thread gets signals. Elsewhere, and on Windows, this does nothing.
    """
    on_main = threading.current_thread() is threading.main_thread()
    if not (timeout and on_main and hasattr(signal, "setitimer")):
        yield
        return
    clock, pulse = CallClock(), Pulse.own

    def tick(_: int, frame: FrameType | None) -> None:
        if pulse:
            pulse.cells[BEATS] += 1
        if clock.spent(_entry(frame, package)) >= timeout:
            clock.spent(None)
            raise Timeout(overdue(timeout))

    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
    if pulse:
        pulse.cells[LIMIT] = min(int(timeout * 1000) + 1, sys.maxsize)
    try:
        yield
    except Timeout as error:  # from a constraint at the barrier, or a plugin
        raise WorkerDied(Failure.of(error, "").traceback.rstrip()) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
        if pulse:
            pulse.cells[LIMIT] = 0


def _entry(frame: FrameType | None, package: str) -> FrameType | None:
    """The outermost frame of the user's code below the superstep loop."""
    entry = None
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module == "graft.runtime.bsp.loop" and frame.f_code.co_name == "run":
            return entry
        if module.startswith("graft."):
            entry = frame if module.startswith("graft.examples") else entry
        elif module.partition(".")[0] == package or _is_users_file(frame.f_code.co_filename):
            entry = frame
        frame = frame.f_back
    return None


def _is_users_file(file: str) -> bool:
    return not (file.startswith("<frozen") or in_library(file))
