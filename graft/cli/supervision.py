"""Commands that run the user's code do so in a child, so that its crash ends in a report."""

import faulthandler
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from graft.cli.boundary import FAILED, say

_NOTES = "GRAFT_SUPERVISOR_NOTES"
_PARENT_POLL_SECONDS = 0.1
_notes: Path | None = None  # in the child: the folder where it leaves word for its supervisor


def is_supervised() -> bool:
    return _NOTES in os.environ


def supervise(arguments: list[str]) -> int:
    """Run `graft` with these arguments in a child, and give the exit status."""
    with tempfile.TemporaryDirectory(prefix="graft-") as notes:
        # A fixed hash seed makes the order of a set of strings the same in a run and its replay.
        environment = {"PYTHONHASHSEED": "0", **os.environ, _NOTES: notes}
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "graft", *arguments], env=environment
        ) as child:
            for name in (signal.SIGINT, signal.SIGTERM):
                signal.signal(name, lambda *_: child.terminate())
        if (Path(notes) / "ended").exists():
            return child.returncode
        _report_crash(Path(notes), child.returncode)
        return FAILED


def _report_crash(notes: Path, code: int) -> None:
    from graft.runtime.processes import describe_exit

    say(f"The process that ran the program {describe_exit(code)}.")
    if (notes / "stack").is_file() and (stack := (notes / "stack").read_text().strip()):
        say(stack)
    if (notes / "trace").is_file():
        from graft.plugins.trace.store import conclude

        folder = (notes / "trace").read_text(encoding="utf-8")
        conclude(folder, "failed", {"stopped": "worker_died"})
        say(f"The finished supersteps are in {folder}.")


@contextmanager
def supervised() -> Iterator[None]:
    """The child's side."""
    global _notes
    notes = _notes = Path(os.environ.pop(_NOTES))
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    _interrupt_once()
    with open(notes / "stack", "w") as stack:
        faulthandler.enable(stack, all_threads=False)
        try:
            yield
        finally:
            (notes / "ended").touch()


def _interrupt_once() -> None:
    """One Ctrl-C arrives twice: from the terminal, and passed on by the supervisor."""
    last = -1.0

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > 0.5:
            last = time.monotonic()
            raise KeyboardInterrupt

    for name in (signal.SIGINT, signal.SIGTERM):
        signal.signal(name, interrupt)


def _end_with(supervisor: int) -> None:
    while os.getppid() == supervisor:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(FAILED)


def announce_trace(folder: str | Path | None) -> None:
    """Should this process die, its supervisor marks that trace as failed."""
    if _notes is not None and folder is not None:
        (_notes / "trace").write_text(os.fspath(folder), encoding="utf-8")


@contextmanager
def results_stream(exclusive: bool) -> Iterator[TextIO]:
    """Standard output. If `exclusive`, whatever else is printed there goes to standard error."""
    if not exclusive:
        yield sys.stdout
        return
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as stream:
        os.dup2(2, 1)
        yield stream
