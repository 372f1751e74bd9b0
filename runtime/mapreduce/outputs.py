"""Files of lines that the user asked for: a job's output, or its minimized input."""

from __future__ import annotations

import gzip
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from graft.runtime.files import PathLike, atomic_write


def write_lines(path: PathLike, data: Iterable[bytes]) -> None:
    """Whole or not at all, and compressed if the name says so."""
    with atomic_write(path) as temporary, open(temporary, "wb") as file:
        if os.fspath(path).endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed:
                compressed.writelines(data)
        else:
            file.writelines(data)


def write_output(parts: Sequence[str], output: PathLike | IO[bytes]) -> None:
    """`parts` are the files of the last stage's tasks."""
    if isinstance(output, str | os.PathLike):
        write_lines(output, _blocks(parts))
    else:
        for block in _blocks(parts):
            output.write(block)


def _blocks(parts: Sequence[str]) -> Iterator[bytes]:
    for path in parts:
        with open(path, "rb") as part:
            while block := part.read(1 << 16):
                yield block
