"""The trace of a job: one table of captured calls, and the totals in the summary."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from graft.plugins.encoding import decode
from graft.plugins.job_captures import JobCapture
from graft.plugins.lazy import Lazy
from graft.plugins.trace.arrow import Cell
from graft.plugins.trace.store import Store, StoreWriter
from graft.runtime.files import PathLike

_CALLS: dict[str, Cell] = {
    "step": "int",
    "method": "text",
    "reasons": "json",
    "input_file": "text",
    "input_line": "int",
    "key": "json",
    "values": "json",
    "num_values": "int",
    "emitted": "json",
    "num_emitted": "int",
    "exception": "json",
    "violations": "json",
    "checker_faults": "json",
}


def job_trace_writer(
    folder: PathLike, spec: Mapping[str, Any], sources: Mapping[str, str]
) -> StoreWriter:
    return StoreWriter(folder, "job", spec, sources, {"calls": _CALLS})


class JobTrace:
    """With `home`, the job's module, values have the user's own classes."""

    def __init__(self, store: Store, home: ModuleType | None = None) -> None:
        self.store = store
        self.path, self.status = store.path, store.status
        self.spec, self.summary = store.spec, store.summary
        self._decode = functools.partial(decode, live=home is not None, home=home)

    @property
    def sources(self) -> dict[str, str]:
        return self.store.sources

    @functools.cached_property
    def captures(self) -> Sequence[JobCapture]:
        rows = self.store.rows("calls")

        def build(span: range) -> list[JobCapture]:
            return [JobCapture.from_row(row, self._decode) for row in rows[span.start : span.stop]]

        return Lazy(len(rows), build)

    @property
    def failures(self) -> list[dict[str, Any]]:
        """Each distinct failure: its kind, step, name, file, line, count and first `capture`.

        The one that stopped the run comes first.
        """
        return list(self.summary.get("failures", ()))
