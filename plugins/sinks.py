"""The built-in sinks, as a plugin, and the guard around all sinks.

A sink that raises is reported and given no more, and the run goes on: a debugger's helper must not
end the program. One that is `required`, as the trace is, ends the run, since a run that goes on
unrecorded would hide its failures.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

from graft.plugins.config import DebugConfig
from graft.plugins.hooks import Run, hookimpl
from graft.runtime.errors import GraftError
from graft.runtime.failures import Failure
from graft.runtime.files.redaction import hidden_in
from graft.runtime.files.writing import cannot_write, open_in_place


class JsonLines:
    """One capture a line, as `graft show --json` prints them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name, self._path = path, os.path.abspath(path)  # The program may change folder.
        self._file: BinaryIO | None = None

    def open(self) -> None:
        self.write([])

    def write(self, captures: Iterable[Any]) -> None:
        lines = (json.dumps(hidden_in(capture.to_json())).encode() + b"\n" for capture in captures)
        try:
            self._file = self._file or open_in_place(self._path)
            self._file.writelines(lines)
            self._file.flush()
        except OSError as error:
            raise cannot_write(self._name, error) from error

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # Each write was flushed, and has said so if that failed.
                self._file.close()


@hookimpl
def graft_sinks(config: DebugConfig, run: Run) -> list[object]:
    from graft.plugins.trace.writer import TraceSink  # pyarrow is slow to import

    return [TraceSink(run), *([JsonLines(config.jsonl)] if config.jsonl else [])]


class Sinks:
    def __init__(self, sinks: Sequence[Any], run: Run) -> None:
        self.run = run
        self.working = list(sinks)
        self.faults: list[str] = []
        self._all = sinks
        self._take_captures = self.take("write")

    def open(self) -> None:
        """The run is sure to start. Until now no sink has touched a file."""
        required = [sink for sink in self.working if _is_required(sink)]
        for sink in [*required, *(sink for sink in self.working if not _is_required(sink))]:
            self._call(sink, "open")

    def write(
        self,
        columns: Mapping[str, Any] | None,
        captures: Callable[[], Sequence[Any]] | None,
        but: object = None,
    ) -> None:
        """Of a superstep, or a job's step. `captures` is called only if a sink takes them."""
        made = captures() if captures and self._take_captures else None
        for sink in self.working:
            if columns is not None and sink is not but:
                self._call(sink, "write_columns", columns)
            if made is not None and sink is not but and sink in self.working:
                self._call(sink, "write", made)

    def take(self, method: str) -> bool:
        return any(hasattr(sink, method) for sink in self.working)

    def close(self, status: str, summary: dict[str, Any]) -> None:
        self.run.status, self.run.summary = status, summary
        with ExitStack() as stack:  # Each is closed, also if a required one raises.
            for sink in reversed(self._all):
                stack.callback(self._call, sink, "close")

    def _call(self, sink: Any, method: str, *arguments: Any) -> None:
        try:
            if bound := getattr(sink, method, None):
                bound(*arguments)
        except Exception as error:
            if _is_required(sink):
                raise
            self.faults.append(_in_words(sink, error))
            self.working = [each for each in self.working if each is not sink]
            self._take_captures = self.take("write")


def _is_required(sink: object) -> bool:
    return getattr(sink, "required", False) is True


def _in_words(sink: object, error: Exception) -> str:
    if isinstance(error, GraftError):
        return str(error)
    failure = Failure.of(error, "sink")
    place = f" at {failure.file}, line {failure.line}" if failure.file else ""
    return f"The sink {type(sink).__name__} failed{place}: {failure.type}: {failure.message}"
