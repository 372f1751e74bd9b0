"""The end of a run in words: what failed, where in the source, and what to type next."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graft.plugins.reporting import phrases
from graft.plugins.reporting.answers import answer_lines, next_for_wrong
from graft.plugins.reporting.commands import next_commands
from graft.plugins.reporting.cycles import cycle_in_words
from graft.plugins.trace.folders import RUNS
from graft.runtime.failures import Failure, Signature
from graft.runtime.text import counted, printable

if TYPE_CHECKING:
    from graft.plugins.captures import Raised, Violation
    from graft.plugins.trace.reader import Trace

_EXAMPLES = 5  # violations shown for each constraint
_SCANNED = 2_000  # violations looked through for examples


def summary(
    name: str,
    facts: Mapping[str, Any],
    open_trace: Callable[[], Trace | None] | None,
    failure: tuple[Failure, str] | None,
) -> str:
    """`facts` is `Result.to_json()`. The trace is opened only if it has failures to show."""
    trace = open_trace() if open_trace and any(facts["failure_counts"].values()) else None
    paragraphs = ["\n".join(_overview(name, facts))]
    if facts["cycle"]:
        paragraphs.append("\n".join(cycle_in_words(facts["cycle"])))
    if failure:
        paragraphs.append(_exception(facts["num_exceptions"], *failure))
    if trace is not None and (others := list(_other_exceptions(trace))):
        paragraphs.append("\n".join(["Also raised:", *others]))
    if trace is not None and facts["num_violations"]:
        paragraphs.append("\n".join(_violations(facts["num_violations"], trace)))
    if trace is not None and facts["num_checker_faults"] and trace.checker_faults:
        paragraphs.append(_checker_fault(facts["num_checker_faults"], trace.checker_faults[0]))
    if answers := list(answer_lines(facts)):
        paragraphs.append("\n".join(answers))
    if open_trace:
        paragraphs.append("\n".join(_next_steps(facts)))
    return printable("\n\n".join(paragraphs))


def _overview(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    supersteps = counted(facts["supersteps"], "superstep")
    yield f"{name} stopped after {supersteps}: {phrases.ending(facts)}."
    vertices = counted(facts["num_vertices"], "vertex", "vertices")
    times = ", ".join(f"{part} {taken:.2f} s" for part, taken in facts["seconds"].items())
    yield f"{vertices}, {counted(facts['num_edges'], 'edge')}; {facts['engine']} engine; {times}."
    yield from phrases.plugins(facts)
    yield from phrases.unchecked(facts)
    if handed_back := facts["num_handed_back"]:
        yield f"The kernel handed {counted(handed_back, 'call')} back to Python."
    if created := facts["num_created_by_message"]:
        vertices = counted(created, "vertex", "vertices")
        yield f"Messages to unknown or removed ids created {vertices}."


def _exception(count: int, failure: Failure, where: str) -> str:
    first = "The first was raised" if count > 1 else "It was raised"
    heading = f"{counted(count, 'exception')}. {first} in {failure.during} {where}:"
    return f"{heading}\n{textwrap.indent(failure.traceback.rstrip(), '  ')}"


def _other_exceptions(trace: Trace) -> Iterator[str]:
    """The first of each type and line, after the one that is shown in full."""
    firsts: dict[Signature, Raised] = {}
    rows = trace.store.first_rows("exceptions", "type", "file", "line")
    for each in map(trace.exceptions.__getitem__, rows):
        firsts.setdefault(Signature.of(each), each)
    for each in list(firsts.values())[1 : _EXAMPLES + 1]:
        who = "the master" if each.vertex is None else f"vertex {each.vertex!r}"
        what = textwrap.shorten(f"{each.type}: {each.message}", 200)
        yield f"  {what}, first for {who}, at {phrases.place(each.file, each.line)}"
    if len(firsts) > _EXAMPLES + 1:
        yield f"  and {counted(len(firsts) - _EXAMPLES - 1, 'more kind')}"


def _violations(count: int, trace: Trace) -> Iterator[str]:
    yield f"{counted(count, 'violation')}."
    by_place: dict[tuple[Any, ...], list[Violation]] = {}
    for each in trace.violations[:_SCANNED]:
        by_place.setdefault((each.kind, each.constraint, each.file, each.line), []).append(each)
    shown = 0
    for (kind, constraint, file, line), violations in list(by_place.items())[:_EXAMPLES]:
        place = f", at {phrases.place(file, line)}" if file else ""
        yield f"  The {kind} constraint `{constraint}` does not hold{place}"
        if source := phrases.source_line(trace.sources, file, line):
            yield f"      {source}"
        for each in _of_different_vertices(violations):
            shown += 1
            yield f"    superstep {each.superstep}: vertex {each.vertex!r} {phrases.offence(each)}"
    if shown < count:
        yield f"    and {count - shown:,} more"


def _of_different_vertices(violations: Sequence[Violation]) -> list[Violation]:
    firsts: dict[Any, Violation] = {}
    for each in violations:
        firsts.setdefault(each.vertex, each)
    return list(firsts.values())[:_EXAMPLES]


def _checker_fault(count: int, first: Violation) -> str:
    assert first.fault is not None
    return (
        f"The checker `{first.constraint}` raised, which is no fault of the program "
        f"({counted(count, 'checker fault')}). First for vertex {first.vertex!r} in superstep "
        f"{first.superstep}:\n{textwrap.indent(first.fault.traceback.rstrip(), '  ')}"
    )


def _next_steps(facts: Mapping[str, Any]) -> Iterator[str]:
    folder = facts["trace"]
    yield counted(facts["num_captures"], "capture") + (f" in {folder}" if folder else ".")
    if facts["capped"]:
        yield "The cap on captures was hit; failures past it are counted. --max-captures raises it."
    if not folder:
        return
    # Without a name, commands take the latest run, which this is if it lies among the others.
    named = [] if Path(folder).parent == RUNS else [folder]
    if facts["num_violations"] or facts["num_exceptions"]:
        test = ["reproduce", *named, "-o", "test_bug.py"]
        yield from next_commands(["show", *named], ["ui", *named], ["debug", *named], test)
    elif facts["num_wrong"]:
        yield from next_commands(next_for_wrong(facts, named))
    elif facts["cycle"]:
        yield from next_commands(["show", *named, "--replay"])
    else:
        yield from next_commands(["show", *named], ["ui", *named])
