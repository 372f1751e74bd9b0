"""Replays one call, and marks the lines that ran."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from graft.plugins.trace.phrases import place, source_lines
from graft.plugins.trace.reader import Trace
from graft.reproducer.replay import lines
from graft.reproducer.replay.finding import Call, find_call, title
from graft.reproducer.replay.losses import crashed
from graft.reproducer.replay.recorded import TraceLike, changed_files, opened
from graft.reproducer.replay.reloading import leaving_imports_current
from graft.reproducer.replay.repeating import (
    Contrast,
    again,
    contrasts,
    entry_point,
    intercepted,
    silenced,
)
from graft.runtime.errors import GraftError
from graft.runtime.progress import Progress, silent

Mark = Literal["ran", "skipped", "raised", "violation"]
_SIGNS = {"ran": ">", "skipped": " ", "raised": "!", "violation": "!", None: " "}


@dataclass(frozen=True)
class Line:
    """`mark` is None where there is no statement. `times` is 0 unless one starts here."""

    number: int
    text: str
    mark: Mark | None
    times: int


@dataclass(frozen=True)
class Listing:
    """One function that the call entered."""

    file: str
    name: str
    lines: list[Line]


@dataclass(frozen=True)
class Replay:
    """`differences` is empty if the replay did just what `capture` records."""

    capture: Call
    functions: list[Listing]
    differences: list[str]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        """The capture's own JSON, with the key "replay" added."""
        functions = list(map(dataclasses.asdict, self.functions))
        found = {"functions": functions, "differences": self.differences, "notes": self.notes}
        return self.capture.to_json() | {"replay": found}

    def _title(self) -> str:
        return title(self.capture)

    def text(self) -> Iterator[str]:
        yield from self.notes
        yield f"Replay of {self._title()}. Lines with > ran; ! marks a failure."
        for function in self.functions:
            yield ""
            yield f"{place(function.file, function.lines[0].number)}, {function.name}"
            width = len(str(function.lines[-1].number))
            for line in function.lines:
                times = f"    [{line.times:,} times]" if line.times > 1 else ""
                yield f"{_SIGNS[line.mark]} {line.number:>{width}}  {line.text}{times}".rstrip()
        yield ""
        yield from verdict(self.differences)


def verdict(differences: list[str]) -> list[str]:
    if not differences:
        return ["The replay did what was recorded."]
    return ["The replay differs from the record:", *(f"  {each}" for each in differences)]


def in_words(found: list[Contrast]) -> list[str]:
    return [f"{each.what}: recorded {each.first}, replayed {each.second}" for each in found]


@leaving_imports_current()
def replay(
    trace: TraceLike = None,
    vertex: Any = None,
    superstep: int | None = None,
    *,
    master: bool = False,
    progress: Progress = silent,
) -> Replay:
    """Run one call again from the recorded source, whether or not it was captured.

    With no selection, the call is the run's first failure.
    """
    trace = opened(trace)
    found = find_call(trace, vertex, superstep, master=master, progress=progress)
    run, call, arcs = found.run, found.call, Counter[lines.Arc]()
    if crashed(call.exception):
        raise GraftError(
            f"The call of {title(call)} took its process down, and would again. "
            "Step towards that with graft debug."
        )
    tracer = lines.arc_tracer(run.sources, lambda arc: arcs.update([arc]))

    def traced(method: Callable[..., Any], *arguments: Any) -> Any:
        with lines.tracing(tracer):
            return method(*arguments)

    with silenced():
        replayed = again(
            intercepted(run.program, entry_point(call), traced), call, run.seed, (), run.timeout
        )
    listings = listings_of(arcs, run.sources, _failures(call))
    return Replay(
        call, listings, in_words(contrasts(call, replayed)), found.notes + _changes(trace)
    )


def _changes(trace: Trace) -> list[str]:
    names = ", ".join(place(file, None) for file in changed_files(trace))
    return [f"{names} changed after the run. This is the source as it ran."] if names else []


def _failures(call: Call) -> dict[tuple[str | None, int | None], Mark]:
    marks: dict[tuple[str | None, int | None], Mark] = {
        (each.file, each.line): "violation" for each in getattr(call, "violations", ())
    }
    if call.exception:
        marks[call.exception.file, call.exception.line] = "raised"
    return marks


def listings_of(
    arcs: Counter[lines.Arc], sources: Mapping[str, str], failures: Mapping[Any, Mark]
) -> list[Listing]:
    functions = lines.functions_entered(arcs, sources)
    marked: dict[str, list[Line]] = {}
    for file in dict.fromkeys(function.file for function in functions):
        analysis = lines.analyze(sources[file], lines.arcs_in(file, arcs))
        start_of = lines.statement_starts(sources[file])
        times = lines.times_entered(arcs, file, start_of)
        marks: dict[int | None, Mark] = dict.fromkeys(analysis.skipped, "skipped")
        marks.update(dict.fromkeys(analysis.ran, "ran"))
        for function in functions:  # A `def` line ran at import, but reads as part of the call.
            if function.file == file:
                marks[function.line] = "ran"
        marked[file] = [
            Line(at, text, failures.get((file, at)) or marks.get(start_of.get(at)), times[at])
            for at, text in enumerate(source_lines(sources[file]), 1)
        ]
    return [Listing(f.file, f.name, marked[f.file][f.first - 1 : f.last]) for f in functions]
