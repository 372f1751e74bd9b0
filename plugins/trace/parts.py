"""A part: the rows that some batches added to each table, on disk or in memory."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graft.plugins.trace import arrow
from graft.plugins.trace.arrow import Arrow
from graft.plugins.trace.columns import call_tables
from graft.plugins.trace.journal import Batch
from graft.plugins.trace.manifest import Manifest, damaged, part_file, replacing
from graft.runtime.process.cores import available_cores

T = TypeVar("T")

_BULKY = ("captures", "edges", "aggregated", "violations")
_BYTES_A_THREAD = 1 << 20
_MOST_THREADS = 4


def tabulate(manifest: Manifest, batches: Sequence[Batch]) -> dict[str, Arrow]:
    """The tables that have rows in `batches`."""
    columnar = [batch for batch in batches if batch.columns]
    tables = call_tables(manifest["shapes"], columnar) if columnar else {}
    by_table: defaultdict[str, list[Sequence[Any]]] = defaultdict(list)
    for batch in batches:
        for name, own in batch.rows.items():
            by_table[name] += own
    for name, kinds in manifest["tables"].items():
        if rows := by_table.get(name):
            columns = zip(kinds.items(), zip(*rows, strict=True), strict=True)
            tables[name] = arrow.table(
                {column: arrow.cells(kind, items) for (column, kind), items in columns}
            )
    return {name: table for name, table in tables.items() if table.num_rows}


def write_parts(
    folder: Path, first: int, manifest: Manifest, runs: Sequence[Sequence[Batch]]
) -> list[dict[str, Any]]:
    """Write each run of batches as parts, from number `first` on, and give their entries.

    The program waits meanwhile, so large tables are cut up for the idle cores.
    """
    cores = min(available_cores(), _MOST_THREADS)
    parts = [part for run in runs if run for part in _cut_up(tabulate(manifest, run), cores)]
    with ThreadPoolExecutor(cores) as threads:
        each = threads.map if len(parts) > 1 else map
        return list(each(partial(write_part, folder), itertools.count(first), parts))


def _cut_up(tables: dict[str, Arrow], most: int) -> list[dict[str, Arrow]]:
    size = sum(table.get_total_buffer_size() for table in tables.values())
    count = min(most, size // _BYTES_A_THREAD)
    if count < 2:
        return [tables]
    parts: list[dict[str, Arrow]] = [{} for _ in range(count)]
    for name, table in tables.items():
        bounds = _even_cuts(table, count) if name in _BULKY else [0] * count + [table.num_rows]
        for part, (start, stop) in zip(parts, itertools.pairwise(bounds), strict=True):
            if start < stop:
                part[name] = table.slice(start, stop - start)
    return parts


def _even_cuts(table: Arrow, count: int) -> list[int]:
    """Row numbers that share out the values, most of which may be in a few hubs' lists."""
    before = np.arange(table.num_rows + 1) * table.num_columns
    for column in table.columns:
        if pa.types.is_large_list(column.type):
            leaves = max(column.type.value_type.num_fields, 1)
            before += leaves * arrow.read_numbers(column.offsets)
    return list(before.searchsorted(np.linspace(before[0], before[-1], count + 1)).tolist())


def write_part(folder: Path, number: int, tables: dict[str, Arrow]) -> dict[str, Any]:
    """Write the files, and give the part's entry for the manifest."""
    entry = {}
    for name, table in tables.items():
        path = part_file(folder, name, number)
        path.parent.mkdir(exist_ok=True)
        integers = [leaf for field in table.schema for leaf in _integer_leaves(field)]
        with (
            replacing(path) as file,
            pq.ParquetWriter(
                file,
                table.schema,
                use_dictionary=False,
                # On ids and counts this is faster than compressing them is, and smaller.
                column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
                write_statistics=["superstep", "vertex"],
                write_page_checksum=True,
                write_batch_size=16_384,
                memory_pool=pa.system_memory_pool(),  # The default's pages are fresh each time.
            ) as writer,
        ):
            writer.write_batch(table)
        entry[name] = {"rows": table.num_rows, "bytes": path.stat().st_size}
    return entry


def _integer_leaves(field: Arrow, above: str = "") -> Iterator[str]:
    """Their paths, as Parquet names them."""
    path, kind = above + field.name, field.type
    if pa.types.is_large_list(kind):
        yield from _integer_leaves(kind.value_field.with_name("element"), f"{path}.list.")
    elif pa.types.is_struct(kind):
        for each in kind:
            yield from _integer_leaves(each, f"{path}.")
    elif pa.types.is_integer(kind):
        yield path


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
