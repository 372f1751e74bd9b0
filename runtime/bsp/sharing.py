"""Arrays in memory that worker processes share.

Each is a mapped file that is unlinked as soon as the workers have opened it. So the memory goes
with the last process that uses it, however that ends.
"""

from __future__ import annotations

import mmap
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.arrays import Array
from graft.runtime.errors import GraftError

_MEMORY_FOLDER = "/dev/shm"


class Handle(NamedTuple):
    path: str
    dtype: np.dtype[Any]
    length: int

    def open(self) -> Array:
        descriptor = os.open(self.path, os.O_RDWR | getattr(os, "O_TEMPORARY", 0))
        try:
            return np.frombuffer(mmap.mmap(descriptor, 0), self.dtype, self.length)
        finally:
            os.close(descriptor)


def shared_array(dtype: np.dtype[Any], length: int, announce: Callable[[Handle], None]) -> Array:
    """A zeroed array. `announce` must return only when the workers have opened the handle."""
    size = max(length * dtype.itemsize, 1)
    roomy = os.path.isdir(_MEMORY_FOLDER) and shutil.disk_usage(_MEMORY_FOLDER).free > 2 * size
    folder = _MEMORY_FOLDER if roomy else tempfile.gettempdir()
    try:
        with tempfile.NamedTemporaryFile(prefix="graft-", dir=folder) as file:
            file.truncate(size)
            handle = Handle(file.name, dtype, length)
            announce(handle)
            if hasattr(os, "posix_fallocate"):  # or a lack of room would be a SIGBUS later
                os.posix_fallocate(file.fileno(), 0, size)
            return handle.open()
    except OSError as error:
        raise GraftError(
            f"Cannot share {size:,} bytes with the workers in {folder}: {error.strerror}. "
            "Make room there, or pass --workers 1."
        ) from None
