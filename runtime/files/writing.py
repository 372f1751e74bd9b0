"""Files that are written whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from graft.runtime.errors import GraftError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike, mode: int = 0o666) -> Iterator[Path]:
    """A temporary path to write to, which replaces `path` if the block ends without an error.

    Missing folders are made, and a new file gets `mode`. A device or a pipe is written in place.
    """
    try:
        if Path(path).is_dir():
            raise GraftError(f"{path} is a folder. Name a file to write.")
        if descriptor_of(path) is not None and Path(path).is_file():
            with tempfile.TemporaryDirectory(prefix="graft-") as folder:
                yield (spool := Path(folder, "output"))
                with open(spool, "rb") as content, open_in_place(path) as stream:
                    shutil.copyfileobj(content, stream)
            return
        if Path(path).exists() and not Path(path).is_file():
            sys.stdout.flush()  # It may be the same pipe.
            yield Path(path)
            return
        target = Path(os.path.realpath(path))  # a link keeps pointing at the new content
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
        try:
            temporary.touch(0o600 if target.exists() else mode, exist_ok=False)
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()
    except BrokenPipeError:
        pass  # The reader has had enough, as with `| head`.
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: PathLike, error: OSError) -> GraftError:
    return GraftError(
        f"Cannot write {path}: {error.strerror or error}. Make room, or choose another place."
    )


def descriptor_of(path: PathLike) -> int | None:
    """The open descriptor that a path such as /dev/stdout stands for."""
    name, seen = os.path.abspath(path), set()
    while name not in seen:
        seen.add(name)
        name = os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name))
        if found := re.fullmatch(rf"(?:/dev|/proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d+)", name):
            return int(found[1])
        if os.path.islink(name):
            name = os.path.join(os.path.dirname(name), os.readlink(name))
    return None


def open_in_place(path: PathLike) -> BinaryIO:
    """A descriptor goes on where it stands: opening it by name would empty the file behind it."""
    if (descriptor := descriptor_of(path)) is None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return open(path, "wb")
    sys.stdout.flush()
    return open(os.dup(descriptor), "wb")


def require_writable(path: PathLike) -> None:
    """Fail before long work, rather than after it."""
    if not os.fspath(path):
        raise GraftError("The path of an output is empty. Name a file to write.")
    if Path(path).is_dir():
        raise GraftError(f"{path} is a folder. Name a file to write.")
    if not Path(path).exists():
        nearest = next(up for up in Path(path).absolute().parents if up.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise GraftError(
                f"Cannot write {path}: {nearest} is not a folder that you may write to."
            )
