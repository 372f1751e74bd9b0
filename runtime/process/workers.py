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
from collections.abc import Callable, Iterator
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from graft.runtime.errors import WorkerDied
from graft.runtime.process.lifetimes import end_with_writer
from graft.runtime.process.losses import describe_death
from graft.runtime.process.shipping import Parcel, main_hidden

_GRACE_SECONDS = 2


def workers_fork() -> bool:
    """On Linux they do, under any Python, unless the program has chosen another start method.

    Otherwise they are spawned. A fork server's children would have the environment of its start.
    """
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen == "fork" or (chosen is None and sys.platform == "linux")


class Worker:
    """A process that calls `make_handler()` once, and then the handler on each request.

    It ignores Ctrl-C, which is its parent's to act on, and it ends when its parent does.
    What a handler raises is raised again by `receive`. One with a `hash_seed` is spawned.
    """

    def __init__(
        self, make_handler: Callable[[], Callable[[Any], Any]], hash_seed: int | None = None
    ) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        forks = workers_fork() and hash_seed is None
        context: Any = multiprocessing.get_context("fork" if forks else "spawn")
        # A spawned child opens the parcel only once it can report what goes wrong.
        work = make_handler if forks else Parcel(make_handler)
        self.process = context.Process(target=_serve, args=(work, theirs))
        flush_output()  # or a forked child would print it again
        with warnings.catch_warnings(), contextlib.nullcontext() if forks else main_hidden():
            # The only other threads are libraries' idle pools and the progress display.
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            with (
                contextlib.nullcontext() if hash_seed is None else _seeding(hash_seed),
                _interrupts_held(forks),
            ):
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


@contextlib.contextmanager
def _seeding(hash_seed: int) -> Iterator[None]:
    before, os.environ["PYTHONHASHSEED"] = os.environ.get("PYTHONHASHSEED"), str(hash_seed)
    try:
        yield
    finally:
        del os.environ["PYTHONHASHSEED"]
        os.environ.update({} if before is None else {"PYTHONHASHSEED": before})


@contextlib.contextmanager
def _interrupts_held(forks: bool) -> Iterator[None]:
    """A child inherits this, and so prints no traceback for a Ctrl-C while it starts."""
    if sys.platform == "win32":
        yield
        return
    if not forks:
        resource_tracker.ensure_running()  # Its start would let the signal through again.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def allow_children() -> None:
    """A Dask worker is a daemon, which may have none. Ours end when it does."""
    multiprocessing.current_process().daemon = False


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


def by_name_if_possible(answer: Any) -> bytes:
    """A class sent by value would replace the methods of the parent's own."""
    try:
        return pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError):
        return bytes(cloudpickle.dumps(answer))


def _serve(work: Any, connection: Connection[Any, Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # and not a handler that came with a fork
    end_with_parent()
    handler = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv_bytes()
            try:
                handler = handler or (work.open() if isinstance(work, Parcel) else work)()
                answer = by_name_if_possible((False, handler(pickle.loads(request))))
            except Exception as error:
                answer = by_name_if_possible((True, error))
            flush_output()
            connection.send_bytes(answer)
