"""A part: the rows that some batches added to each table, on disk or in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from graft.plugins.trace import arrow
from graft.plugins.trace.arrow import Arrow
from graft.plugins.trace.columns import call_tables
from graft.plugins.trace.journal import Batch
from graft.plugins.trace.manifest import Manifest, damaged, part_file, replace_file

T = TypeVar("T")


def tabulate(manifest: Manifest, batches: Sequence[Batch]) -> dict[str, Arrow]:
    """The tables that have rows in `batches`."""
    columnar = [batch for batch in batches if batch.columns]
    tables = call_tables(manifest["shapes"], columnar) if columnar else {}
    for name, kinds in manifest["tables"].items():
        if rows := [row for batch in batches for row in batch.rows.get(name, ())]:
            columns = zip(kinds.items(), zip(*rows, strict=True), strict=True)
            tables[name] = arrow.table(
                {column: arrow.cells(kind, items) for (column, kind), items in columns}
            )
    return {name: table for name, table in tables.items() if table.num_rows}


def write_part(folder: Path, number: int, tables: dict[str, Arrow]) -> dict[str, Any]:
    """Write the files, and give the part's entry for the manifest."""
    entry = {}
    for name, table in tables.items():
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink,
            table.schema,
            use_dictionary=False,
            write_statistics=["superstep", "vertex"],
            write_page_checksum=True,
            write_batch_size=16_384,
        ) as writer:
            writer.write_batch(table)
        content, path = sink.getvalue(), part_file(folder, name, number)
        path.parent.mkdir(exist_ok=True)
        replace_file(path, content)
        entry[name] = {"rows": table.num_rows, "bytes": content.size}
    return entry


class Part:
    """Columns are read when first needed, and kept until `forget`."""

    def __init__(self, rows: dict[str, int], read: Callable[[str, str], Arrow]) -> None:
        self._rows = rows
        self._read = read
        self._kept: dict[Any, Any] = {}
        self.bytes_kept = 0

    @classmethod
    def in_memory(cls, tables: dict[str, Arrow]) -> Part:
        rows = {name: table.num_rows for name, table in tables.items()}
        return cls(rows, lambda table, column: tables[table].column(column))

    @classmethod
    def on_disk(cls, folder: Path, number: int, entry: dict[str, Any]) -> Part:
        def read(table: str, column: str) -> Arrow:
            path = part_file(folder, table, number)
            try:
                with pq.ParquetFile(str(path), page_checksum_verification=True) as file:
                    chunks = file.read([column]).column(column)
            except (OSError, KeyError, pa.ArrowException) as error:
                raise damaged(folder, f"{table}/{path.name} cannot be read") from error
            if len(chunks) != entry[table]["rows"]:
                raise damaged(folder, f"{table}/{path.name} belongs to another run")
            return chunks.chunk(0) if chunks.num_chunks == 1 else pa.concat_arrays(chunks.chunks)

        return cls({table: file["rows"] for table, file in entry.items()}, read)

    def rows(self, table: str) -> int:
        return self._rows.get(table, 0)

    def column(self, table: str, column: str) -> Arrow:
        return self.kept((table, column), lambda: self._read(table, column))

    def kept(self, key: Any, make: Callable[[], T]) -> T:
        """Something derived from this part, made once."""
        value: T | None = self._kept.get(key)
        if value is None:
            value = self._kept[key] = make()
            self.bytes_kept += getattr(value, "nbytes", 0)
        return value

    def forget(self) -> None:
        self._kept, self.bytes_kept = {}, 0
