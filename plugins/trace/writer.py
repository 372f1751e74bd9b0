"""The trace as a sink, and the columns that it and any other sink are given."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, cast

from graft.plugins.hooks import Run
from graft.plugins.trace.arrow import Arrow
from graft.plugins.trace.journal import Batch
from graft.plugins.trace.manifest import Status
from graft.plugins.trace.parts import tabulate
from graft.plugins.trace.store_writer import StoreWriter, without_secrets

_BYTES_AN_OBJECT = 32


class Columns(Mapping[str, Arrow]):
    """By name, a pyarrow RecordBatch of the rows that one batch adds to each of a trace's tables.

    They are built when first asked for. The trace itself takes the `batch`, and builds its tables
    from many at once, since that costs more than a small superstep does.
    """

    def __init__(self, batch: Batch, form: dict[str, Any]) -> None:
        self.batch, self._form = batch, form

    @functools.cached_property
    def _tables(self) -> dict[str, Arrow]:
        return tabulate(self._form, [without_secrets(self.batch, self._form)])

    def __getitem__(self, name: str) -> Arrow:
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)


class TraceSink:
    """With no folder, the trace is kept in memory."""

    required = True
    store: StoreWriter

    def __init__(self, run: Run) -> None:
        self._run = run

    def open(self) -> None:
        run, extra = self._run, dict(self._run.form)
        tables = extra.pop("tables")
        self.store = StoreWriter(
            run.folder, run.kind, run.spec, run.sources, tables, run.kept_parts, **extra
        )

    def write_columns(self, columns: Columns) -> None:
        size = 0
        for column in columns.batch.columns:
            size += _BYTES_AN_OBJECT * len(column) if type(column) is list else column.nbytes
        self.store.add(columns.batch, size)

    def close(self) -> None:
        if hasattr(self, "store"):
            self.store.close(cast(Status, self._run.status), self._run.summary)
