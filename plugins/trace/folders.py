"""Where traces live, and whose a folder is."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from graft.runtime.errors import GraftError
from graft.runtime.files import PathLike
from graft.runtime.places import is_url

RUNS = Path(".graft", "runs")
MANIFEST = "manifest.json"
KEPT_GRAPH = "graph.npz"  # the input, where no file holds it
CHECKPOINTS = "checkpoints"
FORMAT = "graft-trace"
_TEMPORARY = (f".{MANIFEST}.", f".{KEPT_GRAPH}.")


def new_run_folder(name: str) -> Path:
    """An empty folder under .graft/runs that no other run has, or will get."""
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:40]}"
    try:
        RUNS.mkdir(parents=True, exist_ok=True)
        (RUNS.parent / ".gitignore").write_text("*\n", encoding="utf-8")
        for attempt in itertools.count(1):
            folder = RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    except OSError as error:
        raise cannot_write(RUNS, error) from error
    return folder


def run_folders(runs: Path = RUNS) -> list[Path]:
    """The traces in `runs`, the last to start first."""
    manifests = runs.glob(f"*/{MANIFEST}")
    return [manifest.parent for manifest in sorted(manifests, key=_started, reverse=True)]


def _started(manifest: Path) -> tuple[str, Path]:
    try:
        return str(json.loads(manifest.read_bytes())["started"]), manifest
    except (OSError, ValueError, LookupError, TypeError):
        # Still listed in its turn, so that a damaged last run is not passed over in silence.
        with suppress(OSError):
            changed = time.gmtime(manifest.stat().st_mtime)
            return time.strftime("%Y-%m-%dT%H:%M:%S~", changed), manifest
        return "", manifest


def locate(path: PathLike | None) -> Path:
    """The folder of a trace, given by its path or its name among the runs; by default the last."""
    if path is None:
        for latest in run_folders():
            return latest
        raise GraftError(f"There is no run in {RUNS}. Start one with graft run, or name a trace.")
    if is_url(path):
        from graft.plugins.trace.remote import Remote

        return Remote(str(path)).pull()
    given = Path(path)
    for folder in (given, RUNS / given):
        if (folder / MANIFEST).is_file():
            return folder
    if not given.exists():
        raise GraftError(f"There is no trace at {given}. List the traces with: graft runs")
    raise GraftError(
        f"{given} is not a trace: it holds no {MANIFEST}. List the traces with: graft runs"
    )


def cannot_write(folder: Path, error: OSError) -> GraftError:
    cause = os.strerror(error.errno) if error.errno else error
    return GraftError(
        f"Cannot write the trace in {folder}: {cause}. What was recorded so far is kept. "
        "Make room, or choose another place with --trace."
    )


class Claim:
    """A run's hold on its folder. The system lets go of it if the run dies."""

    def __init__(self, folder: Path, clear: bool = True) -> None:
        if folder.exists() and not folder.is_dir():
            raise GraftError(f"{folder} is a file. Give --trace a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._descriptor = _lock(folder, exclusive=True)
        except BlockingIOError:
            raise GraftError(
                f"Another run is writing its trace to {folder}. Wait, or choose another --trace."
            ) from None
        try:
            if clear:
                _clear(folder)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        _unlock(descriptor)


def is_claimed(folder: Path) -> bool:
    """Whether a run holds `folder`. True where the system cannot tell."""
    try:
        descriptor = _lock(folder, exclusive=False)
    except BlockingIOError:
        return True
    _unlock(descriptor)
    return descriptor is None


if sys.platform == "win32":

    def _lock(folder: Path, exclusive: bool) -> int | None:
        return None

    def _unlock(descriptor: int | None) -> None:
        pass

else:
    import fcntl

    def _lock(folder: Path, exclusive: bool) -> int | None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise
            return None  # Some network file systems have no locks.
        return descriptor

    def _unlock(descriptor: int | None) -> None:
        if descriptor is not None:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough after a fork.
            os.close(descriptor)


def _clear(folder: Path) -> None:
    """Remove an earlier trace, and nothing else. Its manifest stays until the new one lands."""
    owned: set[str] = set()
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] == FORMAT:
            owned = {MANIFEST, "journal", "sources", KEPT_GRAPH, CHECKPOINTS, *manifest["tables"]}
    entries = [entry for entry in folder.iterdir() if entry.name != ".DS_Store"]
    for entry in entries:
        if entry.name not in owned and not entry.name.startswith(_TEMPORARY):
            raise GraftError(
                f"{folder} holds {entry.name}, which is no part of a trace. "
                "Give --trace a new or empty folder, or one that holds only an earlier trace."
            )
    for entry in entries:
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name != MANIFEST:
            entry.unlink()
