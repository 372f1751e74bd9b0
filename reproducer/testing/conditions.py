"""What one call is given besides its arguments: recorded answers, and a time limit."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from graft.instrument.loading import instrumented
from graft.runtime.bsp.timeouts import Timeout
from graft.runtime.errors import GraftError
from graft.runtime.events import Answer
from graft.runtime.losses import overdue
from graft.runtime.program import Computation


@contextlib.contextmanager
def conditions(
    program: Computation, answers: list[Answer], timeout: float | None
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if answers:  # Only rewritten code takes them. Without any, the source runs as it is.
            stack.enter_context(instrumented(type(program)))
        if timeout is not None:
            stack.enter_context(_time_limit(timeout))
        yield


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        raise GraftError("A time limit needs the main thread of a Unix process. Use graft debug.")

    def expire(*_: Any) -> None:
        raise Timeout(overdue(seconds))

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
