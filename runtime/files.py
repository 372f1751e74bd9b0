"""Files that are written whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graft.runtime.errors import GraftError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """A temporary path to write to, which replaces `path` if the block ends without an error.

    Missing folders are made. A device or a pipe, such as /dev/stdout, is written in place.
    """
    try:
        if Path(path).is_dir():
            raise GraftError(f"{path} is a folder. Name a file to write.")
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)
            return
        target = Path(os.path.realpath(path))  # a link keeps pointing at the new content
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
        try:
            temporary.touch(exist_ok=False)
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()
    except OSError as error:
        raise GraftError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or choose another place."
        ) from error


def require_writable(path: PathLike, inputs: Iterable[str | None] = ()) -> None:
    """Fail before long work, rather than after it, and never write over one of `inputs`."""
    for each in filter(None, inputs):
        if os.path.isfile(path) and os.path.isfile(each) and os.path.samefile(path, each):
            raise GraftError(f"{path} is also an input. Write to another file.")
    if Path(path).is_dir():
        raise GraftError(f"{path} is a folder. Name a file to write.")
    if not Path(path).exists():
        nearest = next(up for up in Path(path).absolute().parents if up.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise GraftError(
                f"Cannot write {path}: {nearest} is not a folder that you may write to."
            )
