"""The processes that run the user's code for the viewer.

Each has a process group of its own, which ends when the page says stop, when its time is up, or
when the viewer ends in any way: the child dies as the pipe to its standard input closes.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from graft.runtime.errors import GraftError
from graft.runtime.process.losses import describe_exit
from graft.runtime.process.scratch import scratch_folder

TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.05
_MOST_PRINTED = 4000
# Run with -m, its frames would pass for the user's in a traceback.
_MAIN = "from graft.viewer.making import main; main()"


class Children:
    """The page names each request by a *ticket*. A stop may overtake the request that it is for."""

    def __init__(self) -> None:
        self._stops: dict[str, threading.Event] = {}

    def stop(self, ticket: str) -> None:
        self._stops.setdefault(ticket, threading.Event()).set()

    def stop_all(self) -> None:
        for stop in list(self._stops.values()):
            stop.set()

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """What `graft.viewer.making` gives for the request."""
        ticket = str(request.get("ticket"))
        stop = self._stops.setdefault(ticket, threading.Event())
        try:
            with scratch_folder() as folder:
                (folder / "request").write_text(json.dumps(request), encoding="utf-8")
                with _started(folder) as child:
                    code = _wait(child, stop)
                return _read(folder, code)
        finally:
            self._stops.pop(ticket, None)


@contextlib.contextmanager
def _started(folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    with open(folder / "printed", "wb") as printed:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _MAIN, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=printed,
            start_new_session=True,
            # The seed is the command line's, so that sets of strings come in the run's order.
            # What a killed child leaves in TMPDIR goes with the folder.
            env={"PYTHONHASHSEED": "0", **os.environ, "TMPDIR": str(folder)},
        )
    with child:
        try:
            yield child
        finally:
            if os.name == "posix":
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
            child.kill()


def _wait(child: subprocess.Popen[bytes], stop: threading.Event) -> int:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (code := child.poll()) is None:
        if stop.wait(_POLL_SECONDS):
            raise GraftError("Stopped.")
        if time.monotonic() > deadline:
            raise GraftError(
                f"The program had not finished after {TIMEOUT_SECONDS} seconds, and was stopped."
            )
    return code


def _read(folder: Path, code: int) -> dict[str, Any]:
    if (folder / "answer").exists():
        return dict(json.loads((folder / "answer").read_bytes()))
    with open(folder / "printed", "rb") as file:
        skipped = file.seek(max(os.fstat(file.fileno()).st_size - _MOST_PRINTED, 0))
        printed = "…" * bool(skipped) + file.read().decode(errors="replace")
    raise GraftError(f"The program's process {describe_exit(code)}.\n{printed}")
