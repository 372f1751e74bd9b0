"""Calls that hung or crashed in the run, which a replay must not simply make again."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from graft.plugins.captures import Raised
from graft.runtime.bsp.timeouts import Timeout
from graft.runtime.errors import GraftError
from graft.runtime.losses import overdue


def hung(raised: Raised | None) -> bool:
    return raised is not None and raised.type == "Timeout" and raised.message.startswith("the call")


def crashed(raised: Raised | None) -> bool:
    return (
        raised is not None and raised.type == "Crash" and raised.message.startswith("the process")
    )


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    if seconds is None:
        yield
        return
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
