"""A vertex program's trace as lines for a terminal."""

from __future__ import annotations

import itertools
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graft.cli.lines import Lines, more, section, table
from graft.plugins.captures import Capture, MasterCapture, Raised, Violation
from graft.plugins.encoding import describe, same
from graft.plugins.reporting import phrases
from graft.plugins.reporting.answers import answer_lines, next_for_wrong
from graft.plugins.reporting.commands import next_commands
from graft.plugins.reporting.cycles import cycle_in_words
from graft.plugins.trace.base import Selection
from graft.plugins.trace.reader import Captures, Trace
from graft.plugins.trace.records import Excerpt
from graft.runtime.text import counted


class TraceText:
    """Long lists and values are folded, unless `whole`. `name` is the trace as it was typed."""

    def __init__(self, trace: Trace, name: str | None = None, whole: bool = False) -> None:
        self._trace = trace
        self._name = name
        self._items = sys.maxsize if whole else 10
        self._rows = sys.maxsize if whole else 40
        self._limit = None if whole else 200
        self._cell = None if whole else 60

    def selected(self, selection: Selection) -> Lines:
        trace, superstep = self._trace, selection.superstep
        if selection.master:
            return self.masters() if superstep is None else self.call(trace.master(superstep))
        if selection.vertex is None:
            return self.overview() if superstep is None else self.superstep(superstep)
        captures = trace.of_vertex(selection.vertex, superstep)
        return self.first(captures) if len(captures) == 1 else self.listing(captures, "superstep")

    def overview(self) -> Lines:
        trace = self._trace
        counts = phrases.failure_counts(trace.store)
        yield f"{phrases.title(trace.spec)}, started {phrases.started(trace.store.manifest)}"
        stopped, cycle = trace.summary.get("stopped"), trace.summary.get("cycle")
        # The superstep in which the master halts has a row, though no vertex runs in it.
        facts = [counted(len(trace.supersteps) - (stopped == "master"), "superstep")]
        for first in trace.supersteps[:1]:
            facts.append(counted(first.total_vertices, "vertex", "vertices"))
            facts.append(counted(first.total_edges, "edge"))
            last = trace.supersteps[-1]
            if (first.total_vertices, first.total_edges) != (last.total_vertices, last.total_edges):
                facts[-1] += " at the start"
        facts.append(counted(len(trace.captures), "capture"))
        wrong = trace.summary.get("num_wrong")
        facts += [phrases.failures(counts)] * bool(counts or not (cycle or wrong))
        yield ", ".join([*facts, counted(wrong, "wrong answer")] if wrong else facts)
        yield from trace.spec.get("notes", ())
        yield from phrases.unchecked(trace.summary)
        yield from phrases.plugins(trace.summary)
        if stopped:
            yield f"It stopped because {phrases.ending(trace.summary)}."
        if cycle:
            yield from cycle_in_words(cycle)
        if trace.index.numbers("supersteps", "capped").any():
            yield "The cap on captures was reached. Failures past it are counted, but not kept."
        answers = answer_lines(trace.summary, self._items)
        for part in (self._failures(), answers, self._timeline()):
            if lines := list(part):
                yield from ["", *lines]
        yield from self._next()

    def _failures(self) -> Lines:
        trace, most = self._trace, min(self._items, 5) if self._limit else sys.maxsize
        groups: list[tuple[str, Sequence[Violation | Raised]]] = [
            ("Exceptions", trace.exceptions),
            ("Violations", trace.violations),
            ("Checkers that raised", trace.checker_faults),
        ]
        for heading, failures in groups:
            if failures:
                yield heading
                for cause, alike in itertools.groupby(failures[:most], self._cause):
                    yield from (f"  {line}" for line in cause)
                    yield from (f"    {self._instance(each)}" for each in alike)
                yield from (f"    {line}" for line in more(most, len(failures)))

    def _cause(self, failure: Violation | Raised) -> list[str]:
        if isinstance(failure, Raised):
            return [f"{failure.type} in {failure.during}", *self._source(failure)]
        lines = [f"{failure.kind} constraint: {failure.constraint}", *self._source(failure)]
        if failure.fault:
            lines.append(f"raised {failure.fault.type}: {failure.fault.message}")
        return lines

    def _instance(self, failure: Violation | Raised) -> str:
        who = "master" if failure.vertex is None else f"vertex {describe(failure.vertex)}"
        if isinstance(failure, Raised):
            first_line = failure.message.partition("\n")[0][: self._limit]
            return f"superstep {failure.superstep}, {who}: {first_line}".removesuffix(": ")
        return f"superstep {failure.superstep}, {who} {phrases.offence(failure, self._cell)}"

    def _source(self, failure: Violation | Raised) -> Lines:
        if failure.file:
            code = phrases.source_line(self._trace.sources, failure.file, failure.line)
            yield f"at {phrases.place(failure.file, failure.line)}{code and ':  '}{code}"

    def _timeline(self) -> Lines:
        steps = self._trace.supersteps
        folded = len(steps) > self._items + 2
        shown = [*steps[:6], None, *steps[-4:]] if folded else list(steps)
        rows = [["superstep", "active", "messages", "captures", "failures"]]
        for step in shown:
            if step is None:
                rows.append(["...", "", "", "", ""])
                continue
            numbers = [f"{each:,}" for each in (step.active, step.messages, step.captures)]
            rows.append(
                [str(step.superstep), *numbers, phrases.failures(step.counts) * bool(step.counts)]
            )
        if steps:
            yield from table(rows)

    def _next(self) -> Lines:
        trace, failure = self._trace, self._trace.first_failure()
        named = [self._name] if self._name else []
        if failure:
            vertex, superstep = failure.vertex, failure.superstep
        elif trace.summary.get("num_wrong"):
            tests = ["reproduce", *named, "-o", "test_bug.py"]
            commands = map(tuple, (next_for_wrong(trace.summary, named), tests))
            yield from next_commands(*dict.fromkeys(commands))
            return
        elif trace.summary.get("cycle"):
            yield from next_commands(["show", *named, "--replay"], ["ui", *named])
            return
        elif trace.captures:
            first = trace.captures.excerpts(slice(1), 0)[0].capture
            vertex, superstep = first.vertex, first.superstep
        else:
            yield ""
            yield "No vertex was captured, but any can be recomputed:"
            yield "  " + shlex.join(["graft", "why", *named, "--vertex", "ID"])
            yield "  " + shlex.join(["graft", "show", *named, "--vertex", "ID", "--replay"])
            yield "To find the wrong ones, run again with --reference or --check-value."
            return
        who = ["--master"] if vertex is None else ["--vertex", str(vertex)]
        selection = [*named, *who, "--superstep", str(superstep)]
        test = ["reproduce", *selection, "-o", "test_bug.py"]
        yield from next_commands(["show", *selection], test, ["ui", *named])

    def superstep(self, superstep: int) -> Lines:
        step, captures = self._trace.superstep(superstep), self._trace.at(superstep)
        totals = counted(step.total_vertices, "vertex", "vertices")
        sent = counted(step.messages, "message")
        failures = phrases.failures(step.counts)
        yield f"Superstep {superstep}: {step.active:,} of {totals} ran, {sent}, {failures}"
        yield from section("aggregators", self._named(step.aggregators))
        yield ""
        yield from self.listing(captures, "vertex") if captures else ["No vertex was captured."]

    def listing(self, captures: Captures, key: str) -> Lines:
        """A line a capture, led by its vertex or its superstep."""
        rows = [[key, "value before", "value after", "in", "out", ""]]
        for capture, _, received, sent, violations in captures.excerpts(slice(self._rows), 1):
            before, after = capture.value_before, capture.value_after
            is_removed = capture.removed_after is not None
            remarks = [
                capture.exception and f"raised {capture.exception.type}",
                violations and counted(violations, "violation"),
                capture.halted and capture.active and "halted",
                not capture.active and (phrases.rest(capture) if is_removed else "inactive"),
            ]
            rows.append(
                [
                    describe(getattr(capture, key), self._cell),
                    describe(before, self._cell),
                    "unchanged" if same(before, after) else describe(after, self._cell),
                    f"{received:,}",
                    f"{sent:,}",
                    ", ".join(str(remark) for remark in remarks if remark),
                ]
            )
        yield from table(rows)
        yield from more(self._rows, len(captures))

    def first(self, captures: Captures) -> Lines:
        return self._capture(captures.excerpts(slice(1), self._items)[0])

    def call(self, call: Capture | MasterCapture) -> Lines:
        if isinstance(call, Capture):
            return self._capture(Excerpt.of(call, self._items))
        return self._master(call)

    def _capture(self, excerpt: Excerpt) -> Lines:
        capture = excerpt.capture
        heading = f"Vertex {describe(capture.vertex, None)} in superstep {capture.superstep}"
        yield f"{heading} ({phrases.reasons(capture.reasons)})"
        if capture.removed_after is not None and not capture.active:
            yield f"It was {phrases.rest(capture)}."
            return
        if capture.active:
            yield from section("value before", [describe(capture.value_before, self._limit)])
            yield from section("value after", [describe(capture.value_after, self._limit)])
        else:
            yield from section("inactive", ["it did not run; this is its latest state"])
            yield from section("value", [describe(capture.value_after, self._limit)])
        for label, lines, total in self._lists(excerpt):
            if total or capture.active or label == "edges":
                yield from section(label, [*lines, *more(self._items, total)] or ["none"])
        yield from section("halted", ["yes" if capture.halted else "no"])
        yield from section("mutations", self._mutations(capture))
        yield from self._context(capture)
        for violation in (*capture.violations, *capture.checker_faults):
            label = "checker" if violation.fault else "violation"
            said = phrases.offence(violation, self._limit)
            yield from section(label, [said, *self._cause(violation)])
        yield from section("", more(self._items, excerpt.violations))
        yield from self._exception(capture.exception)

    def _lists(self, excerpt: Excerpt) -> list[tuple[str, Iterable[str], int]]:
        capture, limit = excerpt.capture, self._limit
        valued = any(value is not None for _, value in capture.edges)
        edges = [
            [f"to {describe(end)}", describe(value, limit) * valued] for end, value in capture.edges
        ]
        outgoing = [
            [
                f"to {describe(sent.target)}",
                describe(sent.message, limit),
                phrases.place(sent.file, sent.line),
            ]
            for sent in capture.outgoing
        ]
        return [
            ("edges", table(edges), excerpt.edges),
            ("incoming", [describe(each, limit) for each in capture.incoming], excerpt.incoming),
            ("outgoing", table(outgoing), excerpt.outgoing),
        ]

    def _mutations(self, capture: Capture) -> Lines:
        for change in capture.mutations[: self._items]:
            where = phrases.place(*change.site) if change.site else ""
            yield f"{phrases.mutation(change, self._limit)}  {where}"
        yield from more(self._items, len(capture.mutations))

    def masters(self) -> Lines:
        masters = self._trace.masters or [self._trace.master(0)]
        rows = [["superstep", "read", "written", ""]]
        for master in masters[: self._rows]:
            read, written = (", ".join(self._named(each)) for each in master.aggregators.values())
            raised = master.exception and f"raised {master.exception.type}"
            rows.append([str(master.superstep), read, written, raised or "halted" * master.halted])
        yield from table(rows)
        yield from more(self._rows, len(masters))

    def _master(self, master: MasterCapture) -> Lines:
        yield f"The master in superstep {master.superstep}"
        yield from section("state before", [describe(master.state_before, self._limit)])
        yield from section("state after", [describe(master.state_after, self._limit)])
        yield from section("halted", ["yes" if master.halted else "no"])
        yield from self._context(master)
        yield from self._exception(master.exception)

    def _context(self, call: Capture | MasterCapture) -> Lines:
        yield from section("read", self._named(call.aggregators["read"]))
        yield from section("wrote", self._named(call.aggregators["written"]))
        vertices = counted(call.total_vertices, "vertex", "vertices")
        yield from section("graph", [f"{vertices}, {counted(call.total_edges, 'edge')}"])
        answers = [
            f"{function}() gave {describe(result, self._limit)}"
            for function, result in call.answers
        ]
        printed = [line[: self._limit] for line in call.printed.splitlines()]
        for label, lines in (("outside", answers), ("printed", printed)):
            yield from section(label, [*lines[: self._items], *more(self._items, len(lines))])

    def _exception(self, raised: Raised | None) -> Lines:
        if raised:
            yield from section("exception", raised.traceback.splitlines())
            yield from section("locals", self._named(raised.locals))

    def _named(self, values: Mapping[str, Any]) -> list[str]:
        return [f"{name} = {describe(value, self._limit)}" for name, value in values.items()]
