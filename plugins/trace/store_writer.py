"""Writes a trace of any kind: a manifest, the user's sources, and tables that grow by batches.

A batch goes to the journal at once. Now and then the journal becomes a part: its Parquet files are
written, the next journal is made, the manifest is replaced, and only then the old journal is
removed. Readers take the parts that the manifest lists and the one journal after them, so they
never see a row twice, wherever the writer stops.
"""

from __future__ import annotations

import datetime
import io
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graft.plugins.trace.arrow import Cell
from graft.plugins.trace.folders import FORMAT, Claim, cannot_write
from graft.plugins.trace.journal import Batch, frame, read_frames
from graft.plugins.trace.manifest import (
    FORMAT_VERSION,
    Kind,
    Manifest,
    Status,
    journal_file,
    part_file,
    read_manifest,
    write_manifest,
)
from graft.plugins.trace.parts import Part, tabulate, write_parts
from graft.plugins.trace.remote import Remote
from graft.plugins.trace.store import Store
from graft.runtime.errors import GraftError
from graft.runtime.files.guard import Reads
from graft.runtime.files.places import is_url, local_path
from graft.runtime.files.privacy import OWNER_ONLY, ignore_in_git, restrict, withheld
from graft.runtime.files.redaction import hidden_in, known_secrets
from graft.runtime.files.writing import PathLike

PART_BYTES = 16 << 20
PART_SECONDS = 10.0
_LARGE_BATCH = 4 << 20  # which costs less as parts of its own than by way of the journal
# The columns with text that the value encoding has not seen, and so has not cleared of secrets.
_FREE_TEXT = frozenset(
    {"message", "traceback", "printed", "constraint", "fault"}
    | {"exception", "violations", "checker_faults"}
)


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
        self._reads = Reads.of_run(spec, sources)
        self._withheld: dict[Path, int] = {}
        copies = {file: text.encode(errors="backslashreplace") for file, text in sources.items()}
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "id": os.urandom(8).hex(),
            "kind": kind,
            "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
            "status": "running",
            "spec": dict(spec),
            "summary": {},
            "sources": {file: _copy_name(at, file) for at, file in enumerate(sources)},
            "source_checksums": {file: zlib.crc32(data) for file, data in copies.items()},
            "tables": {name: dict(columns) for name, columns in tables.items()},
            "parts": [],
            "journal": False,
            **extra,
        }
        self._pending = _Pending(manifest)
        if self._folder and kept_parts is not None:
            with self._writing():
                self._claim = Claim(self._folder, clear=False)
                self._make_private(self._folder)
                self._go_on(self._folder, kept_parts)
        elif self._folder:
            with self._writing():
                if self._remote:
                    self._remote.make_copy_folder()
                self._claim = Claim(self._folder)
                if self._remote:
                    self._remote.clear()
                    if (shared := local_path(self._remote.url)) is not None:
                        self._make_private(Path(shared))
                self._make_private(self._folder)
                # First of all, so that whatever follows is known to be a trace's.
                write_manifest(self._folder, manifest | {"sources": {}})
                (self._folder / "journal").mkdir()
                (self._folder / "sources").mkdir()
                for file, name in manifest["sources"].items():
                    (self._folder / "sources" / name).write_bytes(copies[file])
                self._fold(journal=True)
                self._restrict()

    def _make_private(self, folder: Path) -> None:
        ignore_in_git(folder)
        inputs = list(self._reads.input_files())
        # Who may read a pipe's data, or a graph that was made in memory, is not known.
        is_known = inputs and all(map(os.path.isfile, inputs))
        bits = withheld([*inputs, *self._reads.sources], folder) if is_known else OWNER_ONLY
        self._withheld[folder] = bits | (~folder.stat().st_mode & OWNER_ONLY)
        self._restrict()

    def _restrict(self) -> None:
        """The folder is closed from the start. Its files follow, for when one is copied out."""
        for folder, bits in self._withheld.items():
            restrict(folder, bits)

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
        if self._folder:
            batch = without_secrets(batch, pending.manifest)
        if size > _LARGE_BATCH:
            with self._writing():
                self._fold(batch)
            return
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
            self._pending.batches.append(without_secrets(batch, manifest))
            self._fold(parts=parts)

    def close(self, status: Status, summary: Mapping[str, Any] | None = None) -> None:
        """After a write has failed, this saves what it can and does not raise again."""
        if self._pending.manifest["status"] != "running":
            return
        ending = {"status": status, "summary": hidden_in(dict(summary or {}))}
        reported = self._failed
        try:
            with self._writing():
                self._fold(None, journal=False, **ending)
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
                self._restrict()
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

    def _fold(self, large: Batch | None = None, **changes: Any) -> None:
        old = self._pending
        manifest = old.manifest | changes
        runs = [old.batches, [large]] if large else [old.batches]
        if self._folder is None:
            made = [Part.in_memory(tabulate(manifest, run)) for run in runs]
            self._pending = _Pending(manifest, parts=(*old.parts, *made))
            return
        written = write_parts(self._folder, len(manifest["parts"]), manifest, runs)
        manifest["parts"] = [*manifest["parts"], *written]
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


def without_secrets(batch: Batch, manifest: Manifest) -> Batch:
    if not known_secrets():
        return batch
    rows = dict(batch.rows)
    for table, own in batch.rows.items():
        columns = manifest["tables"][table].items()
        free = [name in _FREE_TEXT and kind in ("text", "json") for name, kind in columns]
        if any(free):
            rows[table] = [
                [
                    hidden_in(cell) if is_free else cell
                    for cell, is_free in zip(row, free, strict=True)
                ]
                for row in own
            ]
    return batch._replace(rows=rows)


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
            manifest["parts"] += write_parts(folder, number, manifest, [batches])
        write_manifest(folder, manifest | {"journal": False})
        journal.unlink(missing_ok=True)
        restrict(folder, ~folder.stat().st_mode & OWNER_ONLY)
    except OSError as error:
        raise cannot_write(folder, error) from error


def _copy_name(position: int, file: str) -> str:
    return f"{position}-{re.sub(r'[^A-Za-z0-9_.]+', '-', os.path.basename(file))[-80:]}"
