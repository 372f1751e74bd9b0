"""Commands that run the user's code do so in a child, so that its crash ends in a report.

The child waits for whatever is imported at the top, so what only a report needs is not.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from graft.cli.boundary import FAILED, INTERRUPTED, error_boundary, say
from graft.runtime.files.places import is_url
from graft.runtime.process.heartbeat import BEATS, LIMIT, MAIN, PART, POSITION, CallClock, Heartbeat
from graft.runtime.process.lifetimes import end_with_writer
from graft.runtime.process.scratch import scratch_folder

_NOTES = "GRAFT_SUPERVISOR_NOTES"
_LIFELINE = "GRAFT_SUPERVISOR_LIFELINE"
_ROOM_FOR_IDS = 1 << 18
_POLL_SECONDS = 0.1
_ONE_KEYPRESS_SECONDS = 0.5  # One Ctrl-C arrives twice: from the terminal, and passed on.
_GRACE_SECONDS = 3.0  # for the child to notice a Ctrl-C
_notes: Path | None = None  # in the child: the folder where it leaves word for its supervisor


def is_supervised() -> bool:
    return _NOTES in os.environ


def supervise(arguments: list[str]) -> int:
    """Run `graft` with these arguments in a child, and give the exit status."""
    with error_boundary(), scratch_folder() as notes:
        return _Supervisor(notes).run(arguments)


class _Supervisor:
    def __init__(self, notes: Path) -> None:
        self._notes = notes
        self._heartbeat = Heartbeat(str(notes / "heartbeat"), _ROOM_FOR_IDS)
        self._interrupted_at: float | None = None
        self._timeout: float | None = None  # the one that the child overran

    def run(self, arguments: list[str]) -> int:
        # A fixed hash seed makes the order of a set of strings the same in a run and its replay.
        environment = {"PYTHONHASHSEED": "0", **os.environ, _NOTES: str(self._notes)}
        lifeline = os.pipe()[:1] if os.name == "posix" else ()  # The other end closes with us.
        environment[_LIFELINE] = "".join(map(str, lifeline))
        command = [sys.executable, "-P", "-m", "graft", *arguments]
        for descriptor in lifeline:
            os.set_inheritable(descriptor, True)
        # The child also gets what the shell opened for us, as for <(zcat edges.gz).
        with subprocess.Popen(command, env=environment, close_fds=False) as self._child:
            for name in (signal.SIGINT, signal.SIGTERM):
                signal.signal(name, self._interrupt)
            threading.Thread(target=self._watch, daemon=True).start()
        code = self._child.returncode
        if (self._notes / "ended").exists() and code >= 0:
            return code
        return self._report(code, "--json" in arguments)

    def _interrupt(self, *_: object) -> None:
        if self._interrupted_at is None:
            self._interrupted_at = time.monotonic()
            self._child.terminate()
        elif time.monotonic() - self._interrupted_at > _ONE_KEYPRESS_SECONDS:
            self._child.kill()

    def _watch(self) -> None:
        """Ends a child that is stuck in C, where neither Ctrl-C nor its own timer reaches it."""
        clock, cells = CallClock(_POLL_SECONDS), self._heartbeat.cells
        while self._child.returncode is None:
            time.sleep(_POLL_SECONDS)
            if self._interrupted_at is not None:
                if time.monotonic() - self._interrupted_at < _GRACE_SECONDS:
                    continue
                try:
                    (self._notes / "interrupted").unlink()
                except FileNotFoundError:
                    self._heartbeat.ask_for_stack()
                    self._child.kill()
                    return
                self._interrupted_at = None  # It took notice and lives on, as a debugger does.
            elif (limit := cells[LIMIT] / 1000) and clock.spent(cells[BEATS]) > limit + 0.5:
                if self._is_in_users_code():
                    self._timeout = limit
                    self._child.kill()
                    return
                clock.spent(None)

    def _is_in_users_code(self) -> bool:
        from graft.runtime.process.losses import frames_of_the_call
        from graft.runtime.users_code import is_library

        files = [frame[0] for frame in frames_of_the_call(self._heartbeat.ask_for_stack())]
        if not all(map(is_library, files)):
            return True
        self._heartbeat.forget_stack()
        return False

    def _report(self, code: int, as_json: bool) -> int:
        import json

        from graft.runtime.process.losses import (
            as_traceback,
            describe_death,
            frames_of_the_call,
            overdue,
        )

        interrupted = self._interrupted_at is not None
        if interrupted:
            cause = f"Interrupted{self._place()}."
        elif self._timeout:
            cause = f"Timeout{self._place()}: {overdue(self._timeout)}."
        else:
            cause = describe_death("The process that ran the program", code, self._place())
        say(f"{cause}\n{as_traceback(frames_of_the_call(self._heartbeat.stack()))}".rstrip())
        summary = {"stopped": "interrupted" if interrupted else "worker_died", "cause": cause}
        self._conclude_trace(summary)
        if as_json:
            print(json.dumps(summary))
        return INTERRUPTED if interrupted else FAILED

    def _place(self) -> str:
        if self._heartbeat.cells[PART] == MAIN and (note := self._heartbeat.note()):
            superstep, first, ids = note
            for vertex in ids[self._heartbeat.cells[POSITION] - first :][:1]:
                return f" in compute for vertex {vertex!r} in superstep {superstep}"
        return ""

    def _conclude_trace(self, summary: dict[str, Any]) -> None:
        if (self._notes / "trace").is_file():
            from graft.plugins.reporting.commands import next_commands
            from graft.plugins.trace.folders import CHECKPOINTS, MANIFEST, is_claimed
            from graft.plugins.trace.manifest import read_manifest
            from graft.plugins.trace.store_writer import conclude

            folder = Path(os.fsdecode((self._notes / "trace").read_bytes()))
            deadline = time.monotonic() + 1
            while is_claimed(folder) and time.monotonic() < deadline:  # by workers, as they end
                time.sleep(0.01)
            ours = os.name != "posix" or not is_claimed(folder)
            begun = ours and (folder / MANIFEST).is_file()
            if begun and read_manifest(folder)["status"] == "running":
                summary["trace"] = os.path.relpath(folder)
                interrupted = summary["stopped"] == "interrupted"
                conclude(folder, "interrupted" if interrupted else "failed", summary)
                step = "run --resume" if (folder / CHECKPOINTS).is_dir() else "show"
                following = next_commands([*step.split(), summary["trace"]])
                say("\n".join(["What had finished is kept.", *following]))


@contextmanager
def supervised() -> Iterator[None]:
    """The child's side."""
    global _notes
    notes = _notes = Path(os.environ.pop(_NOTES))
    if lifeline := os.environ.pop(_LIFELINE):
        os.set_inheritable(int(lifeline), False)
        end_with_writer(int(lifeline))
    last = -1.0

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _ONE_KEYPRESS_SECONDS:
            last = time.monotonic()
            _mark(notes / "interrupted")
            raise KeyboardInterrupt

    try:
        with error_boundary():
            for name in (signal.SIGINT, signal.SIGTERM):
                signal.signal(name, interrupt)
            Heartbeat(str(notes / "heartbeat")).begin()
            yield
    finally:
        _mark(notes / "ended")


def _mark(path: Path, content: bytes = b"") -> None:
    with suppress(OSError):  # It would only make the report of a crash less exact.
        path.write_bytes(content)


def announce_trace(folder: str | Path | None) -> None:
    """Should this process die, its supervisor marks that trace as failed."""
    if _notes is not None and folder is not None and not is_url(folder):
        _mark(_notes / "trace", os.fsencode(os.path.abspath(folder)))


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
