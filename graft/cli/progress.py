"""Progress on standard error. Quick work shows none."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from graft.runtime.progress import Progress
from graft.runtime.text import printable

_QUIET_SECONDS = 0.7
_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10.0


class _Display:
    """Drawn by the caller's own thread: the engine forks, and the program owns standard output."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._due = self._started + (_QUIET_SECONDS if self._terminal else _LOG_SECONDS)
        self._drawn = False

    def __call__(self, activity: str, done: int = 0, total: int | None = None) -> None:
        now = time.monotonic()
        if now < self._due and not (self._terminal and activity.endswith("...")):
            return
        self._due = now + (_REDRAW_SECONDS if self._terminal else _LOG_SECONDS)
        share = f" {done / total:.0%}" if total else f" {done:,}" if done else ""
        text = printable(f"[{now - self._started:.0f}s] {activity}{share}")
        # On a terminal the cursor goes back, so that what the program prints replaces the line.
        end = "\x1b[K\r" if self._terminal else "\n"
        print(text, end=end, file=sys.stderr, flush=True)
        self._drawn = self._terminal

    def clear(self) -> None:
        if self._drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def progress_display() -> Iterator[Progress]:
    display = _Display()
    try:
        yield display
    finally:
        display.clear()
