"""The JSON Lines sink, as a plugin, and the guard around all sinks."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graft.plugins.config import DebugConfig
from graft.plugins.hooks import Sink, hookimpl
from graft.runtime.errors import GraftError
from graft.runtime.failures import Failure


class JsonLines:
    """One capture a line, as `graft show --json` prints them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self._file = open(path, "w", encoding="utf-8")  # noqa: SIM115 (close() does)
        except OSError as error:
            raise GraftError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None

    def write(self, captures: Iterable[Any]) -> None:
        self._file.writelines(json.dumps(capture.to_json()) + "\n" for capture in captures)
        self._file.flush()

    def close(self) -> None:
        self._file.close()


@hookimpl
def graft_sinks(config: DebugConfig) -> list[Sink]:
    return [JsonLines(config.jsonl)] if config.jsonl else []


class Sinks:
    """A sink that raises is reported and given no more. The run and the other sinks go on."""

    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._all = sinks
        self.working = list(sinks)
        self.faults: list[str] = []

    def write(self, captures: Sequence[Any]) -> None:
        self.working = [sink for sink in self.working if self._try(sink, sink.write, captures)]

    def close(self) -> None:
        for sink in self._all:
            self._try(sink, sink.close)

    def _try(self, sink: Sink, method: Callable[..., None], *arguments: Any) -> bool:
        try:
            method(*arguments)
        except Exception as error:
            failure = Failure.of(error, "sink")
            place = f" at {failure.file}, line {failure.line}" if failure.file else ""
            cause = f"{failure.type}: {failure.message}"
            self.faults.append(f"The sink {type(sink).__name__} failed{place}: {cause}")
            return False
        return True
