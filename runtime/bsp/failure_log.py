"""Collects the sparse notes of a run of calls: failures, prints and outside answers."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TextIO

from graft.runtime import probe
from graft.runtime.events import Answer, Notes, Outcome, Site, ViolationEvent
from graft.runtime.failures import Failure, path_of
from graft.runtime.values.arrays import Array, distinct
from graft.runtime.watch import CheckKind, Reason

_BITS = {name.lower(): reason.value for name, reason in Reason.__members__.items()}
_REASON_BITS = 16
_MOST_CHECKS = 40


def blame_bits(outcome: Outcome, check: int | None) -> int:
    """The `Reason`, and above those a bit for the check that was broken."""
    is_violation = check is not None and outcome != "checker_fault"
    return _BITS[outcome] | is_violation << _REASON_BITS + min(check or 0, _MOST_CHECKS)


class FailureLog:
    """It keeps the first `room` calls that fail, and the first to fail in each way.

    The others could not be captured, so they are only counted.
    """

    def __init__(self, room: float = math.inf) -> None:
        self.notes: dict[int, Notes] = {}
        self.blamed: dict[int, int] = {}
        self.counts: Counter[Outcome] = Counter()
        self.asked_outside = False
        self.room, self.capped = room, False
        self._ways: set[Hashable] = set()
        self._latest, self._keeps_latest = -1, True

    def _keeps(self, call: int, way: Hashable) -> bool:
        """A call's first failure may be an old story, and its second a new one."""
        if call != self._latest:
            self.close()
            self._latest, self._keeps_latest = call, self.room > 0
            self.room -= 1
        if way not in self._ways:
            self._ways.add(way)
            self._keeps_latest = True
        return self._keeps_latest

    def close(self) -> None:
        """After the last call."""
        if not self._keeps_latest:
            self.notes.pop(self._latest, None)
            self.blamed.pop(self._latest, None)
            self.capped = self._keeps_latest = True

    def page(self, call: int) -> Notes:
        page = self.notes.get(call)
        if page is None:
            page = self.notes[call] = Notes()
        return page

    def blame(self, call: int, outcome: Outcome, check: int | None = None) -> None:
        self.blamed[call] = self.blamed.get(call, 0) | blame_bits(outcome, check)
        self.counts[outcome] += 1

    def fail(self, call: int, failure: Failure) -> None:
        self.page(call).failure = failure
        self.blame(call, "exception")

    def raised(self, call: int, error: BaseException) -> bool:
        """Of compute(). Whether the call is kept."""
        if keeps := self._keeps(call, path_of(error)):
            self.fail(call, Failure.of(error, "compute", is_first=not self.counts["exception"]))
        else:
            self.counts["exception"] += 1
        return keeps

    def violation(
        self,
        call: int,
        kind: CheckKind,
        check: int,
        arguments: Mapping[str, Any],
        site: Site | None,
        fault: Exception | None = None,
    ) -> None:
        self._keeps(call, (check, site, fault is None))
        self.describe(call, kind, check, arguments, site, fault)
        self.blame(call, kind if fault is None else "checker_fault", check)

    def describe(
        self,
        call: int,
        kind: CheckKind,
        check: int,
        arguments: Mapping[str, Any],
        site: Site | None,
        fault: Exception | None,
    ) -> None:
        """A violation that is counted elsewhere."""
        failure = None if fault is None else Failure.of(fault, f"{kind}_constraint")
        self.page(call).violations.append(ViolationEvent(check, arguments, site, failure))

    def blame_all(self, owners: Array, outcome: Outcome, check: int) -> None:
        """Once for each entry of `owners`."""
        if len(owners):
            bit, blamed = blame_bits(outcome, check), self.blamed
            blamed.update({call: blamed.get(call, 0) | bit for call in distinct(owners).tolist()})
            self.counts[outcome] += len(owners)

    def has_violation(self, call: int, check: int) -> bool:
        return call in self.notes and any(b.check == check for b in self.notes[call].violations)


class Listening:
    """Inside it, what is printed and what the outside world answers are noted under `call()`."""

    def __init__(
        self, log: FailureLog, call: Callable[[], int], answers: Iterable[Answer] = ()
    ) -> None:
        def keep_answer(answer: Answer) -> None:
            log.asked_outside = True
            log.page(call()).answers.append(answer)

        def keep_text(text: str) -> None:
            log.page(call()).printed += text

        self._outside, self._keep_text = probe.Outside(keep_answer, answers), keep_text

    def __enter__(self) -> None:
        self._token, self._stdout = probe.listener.set(self._outside), sys.stdout
        sys.stdout = self._tee = _Tee(sys.stdout, self._keep_text)

    def __exit__(self, *_: object) -> None:
        sys.stdout, self._tee.keep_text = self._stdout, None  # A logging handler may have kept it.
        probe.listener.reset(self._token)


class _Tee:
    def __init__(self, stream: TextIO, keep: Callable[[str], None]) -> None:
        self._stream = stream
        self.keep_text: Callable[[str], None] | None = keep

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        if self.keep_text:
            self.keep_text(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
