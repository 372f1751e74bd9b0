"""The account of a minimization: its executions, their verdicts, and other bugs that they met."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from graft.plugins.trace.phrases import place
from graft.reproducer.minimize.search import Verdict
from graft.runtime.errors import GraftError
from graft.runtime.files import PathLike, require_writable
from graft.runtime.progress import Progress
from graft.runtime.text import counted


class NothingToMinimize(GraftError):
    """The program does not fail on this input."""


class CannotMinimize(GraftError):
    """The program fails, but its input is not the cause."""


@dataclass(frozen=True)
class Round:
    """One execution. `smallest` is the size of the smallest failing input known after it."""

    candidates: int
    failed: int
    passed: int
    unresolved: int
    records: int
    smallest: int
    seconds: float
    unit: str  # of `smallest`


@dataclass(frozen=True)
class Bug:
    """A failure, in words, and the size of the smallest input seen to cause it."""

    kind: str  # exception, violation, hang, crash or never_ends
    description: str
    file: str | None
    line: int | None
    num_records: int

    @property
    def portable(self) -> str:
        """The description without its file's folder, for a test that others will read."""
        file = place(self.file, None)
        return self.description.replace(file, os.path.basename(file))


@dataclass
class Ledger:
    """`unit` is what the sizes count: lines, vertices or edges."""

    progress: Progress
    unit: tuple[str, str] = ("line", "lines")
    rounds: list[Round] = field(default_factory=list)
    other_bugs: dict[object, Bug] = field(default_factory=dict)
    smallest: int | None = None
    _mark: float = field(default_factory=time.perf_counter)

    def report(self, activity: str = "", done: int = 0, total: int | None = None) -> None:
        """A `Progress` for the execution under way."""
        left = "" if self.smallest is None else f", down to {counted(self.smallest, *self.unit)}"
        self.progress(f"Execution {len(self.rounds) + 1}{left}. {activity}", done, total)

    def add(self, sizes: Sequence[int], verdicts: Sequence[Verdict], records: int) -> None:
        failing = [
            size for size, each in zip(sizes, verdicts, strict=True) if each is Verdict.FAILED
        ]
        self.smallest = min([*failing, max(sizes) if self.smallest is None else self.smallest])
        tally, now = Counter(verdicts), time.perf_counter()
        counts = (tally[Verdict.FAILED], tally[Verdict.PASSED], tally[Verdict.UNRESOLVED])
        seconds = now - self._mark
        self.rounds.append(
            Round(len(sizes), *counts, records, self.smallest, seconds, self.unit[1])
        )
        self._mark = now

    def met(self, signature: object, bug: Bug) -> None:
        known = self.other_bugs.get(signature)
        if known is None or bug.num_records < known.num_records:
            self.other_bugs[signature] = bug


@contextmanager
def uninterrupted() -> Iterator[None]:
    """While the answer is written, one more Ctrl-C must not lose it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def require_other_files(
    output: PathLike | None, test: PathLike | None, inputs: Sequence[str | None]
) -> None:
    """Fail before the search, rather than after it."""
    if (
        output is not None
        and test is not None
        and os.path.realpath(output) == os.path.realpath(test)
    ):
        raise GraftError(f"{test} cannot hold both the input and the test. Name two files.")
    for path in filter(None, (output, test)):
        require_writable(path, inputs)
