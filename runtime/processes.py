"""Child processes that serve requests over a pipe, under any start method."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from graft.runtime.errors import WorkerDied
from graft.runtime.lifetimes import end_with_writer
from graft.runtime.pulse import KILL

_GRACE_SECONDS = 2


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was killed by {signal.Signals(-code).name}"
    return f"exited with status {code}"


def describe_death(who: str, code: int | None, place: str = "") -> str:
    hint = " If nobody killed it, the system ran out of memory." * (code == -KILL)
    return f"{who} {describe_exit(code)}{place}.{hint}"


class Worker:
    """A process that calls `make_handler()` once, and then the handler on each request.

    It ignores Ctrl-C, which is its parent's to act on, and it ends when its parent does.
    What a handler raises is raised again by `receive`.
    """

    def __init__(self, make_handler: Callable[[], Callable[[Any], Any]]) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=_serve, args=(_Parcel(make_handler), theirs))
        flush_output()  # or a forked child would print it again
        with warnings.catch_warnings():
            # The only other threads are libraries' idle pools and the progress display.
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            self.process.start()
        theirs.close()

    def send(self, request: Any) -> None:
        try:
            self.connection.send_bytes(cloudpickle.dumps(request))
        except OSError:
            raise self._died() from None

    def receive(self) -> Any:
        try:
            data = self.connection.recv_bytes()
        except (EOFError, OSError):
            raise self._died() from None
        failed, answer = pickle.loads(data)
        if failed:
            raise answer
        return answer

    def close(self) -> None:
        self.connection.close()
        self.process.kill()
        self.process.join()

    def _died(self) -> WorkerDied:
        self.process.join(_GRACE_SECONDS)
        return WorkerDied(describe_death("A worker process", self.process.exitcode))


class _Parcel:
    """A forked child inherits the contents. A spawned one gets them by cloudpickle, and opens
    them only once it can report what goes wrong."""

    def __init__(self, contents: Any) -> None:
        self._contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (cloudpickle.dumps(self._contents),)

    def open(self) -> Any:
        return pickle.loads(self._contents) if type(self._contents) is bytes else self._contents


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):  # closed, or None
            stream.flush()


def end_with_parent() -> None:
    """Make this child of `multiprocessing` end as soon as its parent has."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    if os.name == "posix":
        end_with_writer(parent.sentinel)
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(parcel: _Parcel, connection: Connection[Any, Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # and not a handler that came with a fork
    end_with_parent()
    handler = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv_bytes()
            try:
                handler = handler or parcel.open()()
                answer = cloudpickle.dumps((False, handler(pickle.loads(request))))
            except Exception as error:
                answer = cloudpickle.dumps((True, error))
            flush_output()
            connection.send_bytes(answer)
