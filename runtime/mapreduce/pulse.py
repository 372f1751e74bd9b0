"""Where a task is, in a small shared file, so that its hang or its death can be placed."""

from __future__ import annotations

import faulthandler
import mmap
import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PID, PART, POSITION, PAUSED = range(4)
OURS, INIT, MAIN, FINAL = range(4)  # the values of PART
STACK_SIGNAL = getattr(signal, "SIGUSR1", None)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


class Pulse:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "a+b") as file:
            file.truncate(32)
            self.cells = memoryview(mmap.mmap(file.fileno(), 32)).cast("q")

    def reset(self) -> None:
        for cell in range(len(self.cells)):
            self.cells[cell] = 0

    def begin(self) -> None:
        """In the task's process: have the stack written at a crash, or at `STACK_SIGNAL`."""
        stack = os.open(f"{self.path}.stack", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        faulthandler.enable(stack, all_threads=False)
        if STACK_SIGNAL:
            faulthandler.register(STACK_SIGNAL, stack, all_threads=False)
        self.cells[PID] = os.getpid()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Time that does not count against the call in progress."""
        self.cells[PAUSED] = 1
        yield
        self.cells[PAUSED] = 0

    def stack(self) -> list[tuple[str, int, str]]:
        """File, line and function, innermost last."""
        path = Path(f"{self.path}.stack")
        text = path.read_text("ascii") if path.exists() else ""
        return [
            (_unescaped(file), int(line), _unescaped(name))
            for file, line, name in reversed(_FRAME.findall(text))
        ]


def _unescaped(text: str) -> str:
    escape = r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))"
    return re.sub(escape, lambda found: chr(int(found[found.lastindex or 0], 16)), text)
