"""A trace of any kind: a manifest, the user's sources, and tables that grow by whole batches.

A batch goes to the journal at once. Now and then the journal becomes a part: its Parquet files are
written, the next journal is made, the manifest is replaced, and only then the old journal is
removed. Readers take the parts that the manifest lists and the one journal after them, so they
never see a row twice, wherever the writer stops.
"""

from __future__ import annotations

import datetime
import functools
import io
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from graft.plugins.lazy import Lazy
from graft.plugins.trace import arrow
from graft.plugins.trace.arrow import Cell
from graft.plugins.trace.folders import FORMAT, Claim, cannot_write, is_claimed, locate
from graft.plugins.trace.journal import Batch, frame, read_frames
from graft.plugins.trace.manifest import (
    FORMAT_VERSION,
    Kind,
    Manifest,
    Status,
    damaged,
    journal_file,
    part_file,
    read_manifest,
    write_manifest,
)
from graft.plugins.trace.parts import Part, tabulate, write_part
from graft.plugins.trace.remote import Remote
from graft.runtime.arrays import Array, offsets_of
from graft.runtime.errors import GraftError
from graft.runtime.files import PathLike
from graft.runtime.places import is_url

PART_BYTES = 16 << 20
PART_SECONDS = 10.0
_BYTES_KEPT = 2 << 30  # of columns that a reader has loaded


@dataclass
class _Pending:
    """What the journal holds. One assignment replaces it, so Ctrl-C cannot split the change."""

    manifest: Manifest
    journal: io.FileIO | None = None
    parts: tuple[Part, ...] = ()  # of a trace in memory
    batches: list[Batch] = field(default_factory=list)
    size: int = 0
    due: float = field(default_factory=lambda: time.monotonic() + PART_SECONDS)


class StoreWriter:
    """With no folder, the trace stays in memory. `extra` goes in the manifest.

    With `kept_parts`, it goes on after that many parts of the trace in the folder.
    """

    def __init__(
        self,
        folder: PathLike | None,
        kind: Kind,
        spec: Mapping[str, Any],
        sources: Mapping[str, str],
        tables: Mapping[str, Mapping[str, Cell]],
        kept_parts: int | None = None,
        **extra: Any,
    ) -> None:
        self.url = str(folder) if is_url(folder) else None
        self._remote = None if self.url is None else Remote(self.url)
        folder = self._remote.copy if self._remote else folder
        self.path = None if folder is None else Path(folder)
        # The program may change the working directory.
        self._folder = None if folder is None else Path(folder).absolute()
        self._sources = dict(sources)
        self._failed = False
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "id": secrets.token_hex(8),
            "kind": kind,
            "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
            "status": "running",
            "spec": dict(spec),
            "summary": {},
            "sources": {file: _copy_name(at, file) for at, file in enumerate(sources)},
            "tables": {name: dict(columns) for name, columns in tables.items()},
            "parts": [],
            "journal": False,
            **extra,
        }
        self._pending = _Pending(manifest)
        if self._folder and kept_parts is not None:
            with self._writing():
                self._claim = Claim(self._folder, clear=False)
                self._go_on(self._folder, kept_parts)
        elif self._folder:
            with self._writing():
                self._claim = Claim(self._folder)
                if self._remote:
                    self._remote.clear()
                # First of all, so that whatever follows is known to be a trace's.
                write_manifest(self._folder, manifest | {"sources": {}})
                (self._folder / "journal").mkdir()
                (self._folder / "sources").mkdir()
                for file, name in manifest["sources"].items():
                    text = sources[file].encode(errors="backslashreplace")
                    (self._folder / "sources" / name).write_bytes(text)
                self._fold(journal=True)

    def _go_on(self, folder: Path, kept_parts: int) -> None:
        earlier, manifest = read_manifest(folder), self._pending.manifest
        manifest |= {"parts": earlier["parts"][:kept_parts], "sources": earlier["sources"]}
        write_manifest(folder, manifest)
        kept = {
            part_file(folder, table, number)
            for number, entry in enumerate(manifest["parts"])
            for table in entry
        }
        for file in {*folder.glob("*/part-*.parquet"), *folder.glob("journal/*")} - kept:
            file.unlink()
        (folder / "journal").mkdir(exist_ok=True)
        self._fold(journal=True)

    def cut(self) -> int:
        """Put all that was added so far into parts, and give their number."""
        with self._writing():
            if self._pending.batches:
                self._fold()
        return len(self._pending.manifest["parts"])

    def append(self, rows: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        """Add rows to some tables, all at once. The store keeps them: do not change them later."""
        self.add(Batch(rows))

    def add(self, batch: Batch, size: int = 0) -> None:
        """`size` is about the bytes in the batch's columns: a large one skips the journal."""
        pending = self._pending
        if pending.size + size > PART_BYTES or time.monotonic() > pending.due:
            pending.batches.append(batch)
            with self._writing():
                self._fold()
            return
        if pending.journal:
            data = frame(batch)
            size = len(data)
            try:
                written = pending.journal.write(data)
                while written < size:
                    written += pending.journal.write(data[written:])
            except OSError:
                with self._writing():
                    raise
        pending.batches.append(batch)
        pending.size += size

    def add_parts(self, write: Callable[[Manifest], list[Any]], batch: Batch) -> None:
        """`write` has other processes write the parts after those in the manifest, and gives their
        entries. They become visible at once, together with `batch`."""
        with self._writing():
            if self._pending.batches:
                self._fold()
            manifest = self._pending.manifest
            parts = [*manifest["parts"], *write(manifest)]
            self._pending.batches.append(batch)
            self._fold(parts=parts)

    def close(self, status: Status, summary: Mapping[str, Any] | None = None) -> None:
        """After a write has failed, this saves what it can and does not raise again."""
        if self._pending.manifest["status"] != "running":
            return
        ending = {"status": status, "summary": dict(summary or {})}
        reported = self._failed
        try:
            with self._writing():
                self._fold(journal=False, **ending)
        except GraftError:
            assert self._folder
            self._pending.manifest |= ending | {"status": "failed"}
            with suppress(OSError):
                write_manifest(self._folder, self._pending.manifest)
            if not reported:
                raise
        finally:
            if self._pending.journal:
                self._pending.journal.close()
            if self._folder:
                self._claim.release()

    def store(self) -> Store:
        """A reader of what was written so far."""
        if self.url:
            return Store.open(self.url)
        if self.path:
            return Store.open(self.path if self.path.absolute() == self._folder else self._folder)
        pending = self._pending
        last = Part.in_memory(tabulate(pending.manifest, pending.batches))
        store = Store(None, pending.manifest, [*pending.parts, last])
        store.sources = self._sources
        return store

    def _fold(self, **changes: Any) -> None:
        old = self._pending
        manifest = old.manifest | changes
        tables = tabulate(manifest, old.batches)
        if self._folder is None:
            self._pending = _Pending(manifest, parts=(*old.parts, Part.in_memory(tables)))
            return
        number = len(manifest["parts"])
        if old.batches:
            manifest["parts"] = [*manifest["parts"], write_part(self._folder, number, tables)]
        following = journal_file(self._folder, len(manifest["parts"]))
        journal = io.FileIO(following, "w") if manifest["journal"] else None
        try:
            write_manifest(self._folder, manifest)
        except OSError:
            if journal:
                journal.close()
            raise
        self._pending = _Pending(manifest, journal)
        if old.journal:
            old.journal.close()
            with suppress(OSError):  # On Windows a reader may have it open.
                journal_file(self._folder, len(old.manifest["parts"])).unlink()
                if not journal:
                    following.parent.rmdir()
        if self._remote:
            self._remote.push(manifest)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failed = True
            raise cannot_write(self.path or Path(), error) from error


def conclude(folder: PathLike, status: Status, summary: Mapping[str, Any]) -> None:
    """Close the trace of a writer that died: its journal becomes a part."""
    folder = Path(folder)
    manifest = read_manifest(folder)
    manifest |= {"status": status, "summary": dict(summary)}
    number = len(manifest["parts"])
    journal = journal_file(folder, number)
    try:
        if manifest["journal"]:
            batches, _ = read_frames(journal.read_bytes())
            manifest["parts"].append(write_part(folder, number, tabulate(manifest, batches)))
        write_manifest(folder, manifest | {"journal": False})
        journal.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error


def _copy_name(position: int, file: str) -> str:
    return f"{position}-{re.sub(r'[^A-Za-z0-9_.]+', '-', os.path.basename(file))[-80:]}"


def status_of(folder: Path | None, manifest: Manifest) -> str:
    """As the manifest says, but "interrupted" for a run that died without a word."""
    if manifest["status"] == "running" and folder and not is_claimed(folder):
        ended = read_manifest(folder)["status"]  # It may have finished just now.
        return "interrupted" if ended == "running" else "running"
    return str(manifest["status"])


class Store:
    """A trace as it was when opened. If `damage` is set, it holds only what came before that."""

    def __init__(
        self, path: Path | None, manifest: Manifest, parts: list[Part], damage: str | None = None
    ) -> None:
        self.path = path
        self.manifest = manifest
        self.parts = parts
        self.damage = damage
        self.kind: str = manifest["kind"]
        self.spec: dict[str, Any] = manifest["spec"]
        self.summary: dict[str, Any] = manifest["summary"]
        self.status = status_of(path, manifest)
        self._starts: dict[str, Array] = {}

    @classmethod
    def open(cls, path: PathLike | None = None, earlier: Store | None = None) -> Store:
        """`earlier` is an older view of the same folder, whose loaded parts are used again."""
        folder = locate(path)
        try:
            return cls._read(folder, earlier)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise damaged(folder, "its manifest does not describe its files") from error

    @classmethod
    def _read(cls, folder: Path, earlier: Store | None) -> Store:
        manifest, journal, damage = _manifest_and_journal(folder)
        parts: list[Part] = []
        if earlier and earlier.manifest["id"] == manifest["id"] and not earlier.damage:
            parts = earlier.parts[: len(earlier.manifest["parts"])]
        for number, entry in list(enumerate(manifest["parts"]))[len(parts) :]:
            if cause := _flaw(folder, number, entry):
                if not parts:
                    raise damaged(folder, cause)
                return cls(folder, manifest, parts, cause)
            parts.append(Part.on_disk(folder.absolute(), number, entry))
        batches, corrupt = read_frames(journal)
        if batches:
            parts.append(Part.in_memory(tabulate(manifest, batches)))
        return cls(folder, manifest, parts, "its journal is corrupt" if corrupt else damage)

    @functools.cached_property
    def sources(self) -> dict[str, str]:
        """The text of the user's files as they ran, by the path that they had."""
        assert self.path
        found = {}
        for file, name in self.manifest["sources"].items():
            copy = self.path / "sources" / os.path.basename(name)
            if copy.is_file() and not copy.is_symlink():
                found[file] = copy.read_bytes().decode(errors="replace")
        return found

    def starts(self, table: str) -> Array:
        """The number of each part's first row, and then the number of rows."""
        if table not in self._starts:
            self._starts[table] = offsets_of([part.rows(table) for part in self.parts])
        return self._starts[table]

    def by_part(self, table: str, rows: Array) -> Iterator[tuple[Part, Array]]:
        """Each stretch of `rows` that lies in one part, as row numbers within that part."""
        starts = self.starts(table)
        homes = np.searchsorted(starts, rows, side="right") - 1
        cuts = np.flatnonzero(np.diff(homes)) + 1
        for home, stretch in zip(np.split(homes, cuts), np.split(rows, cuts), strict=True):
            if len(stretch):
                yield self._use(self.parts[home[0]]), stretch - starts[home[0]]

    def holding(self, table: str) -> Iterator[tuple[Part, int]]:
        """The parts with rows of `table`, each with the number of its first."""
        for part, start in zip(self.parts, self.starts(table).tolist(), strict=False):
            if part.rows(table):
                yield self._use(part), start

    def _use(self, part: Part) -> Part:
        if not part.bytes_kept and sum(each.bytes_kept for each in self.parts) > _BYTES_KEPT:
            max(self.parts, key=lambda each: each.bytes_kept).forget()
        return part

    def numbers(self, table: str, column: str) -> Array:
        """A whole column of integers."""
        pieces = [part.column(table, column) for part, _ in self.holding(table)]
        return np.concatenate([np.zeros(0, np.int64), *map(arrow.read_numbers, pieces)])

    def rows(self, table: str) -> Sequence[dict[str, Any]]:
        """A table that was written by rows. "json" cells come as JSON data."""
        return Lazy(int(self.starts(table)[-1]), lambda span: self.take(table, np.array(span)))

    def take(self, table: str, rows: Array) -> list[dict[str, Any]]:
        kinds = self.manifest["tables"].get(table, {})
        found: list[dict[str, Any]] = []
        for part, own in self.by_part(table, rows):
            columns = [
                arrow.read_cells(kind, arrow.take(part.column(table, name), own))
                for name, kind in kinds.items()
            ]
            found += [dict(zip(kinds, row, strict=True)) for row in zip(*columns, strict=True)]
        return found


def _manifest_and_journal(folder: Path) -> tuple[Manifest, bytes, str | None]:
    manifest = read_manifest(folder)
    while manifest["journal"]:
        try:
            return manifest, journal_file(folder, len(manifest["parts"])).read_bytes(), None
        except OSError:
            stale, manifest = manifest, read_manifest(folder)  # The journal became a part.
            if stale == manifest:
                return manifest, b"", "its journal is missing"
    return manifest, b"", None


def _flaw(folder: Path, number: int, entry: dict[str, Any]) -> str | None:
    for table, listed in entry.items():
        path = part_file(folder, table, number)
        if not path.is_file():
            return f"{table}/{path.name} is missing"
        if (size := path.stat().st_size) != listed["bytes"]:
            return f"{table}/{path.name} has {size:,} of its {listed['bytes']:,} bytes"
    return None
