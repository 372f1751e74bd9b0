"""Why a vertex has its value: back through the messages that set it.

Each step is an experiment. The call is replayed without some of its messages, with the value that
the vertex started with, with its earlier edges, and with the aggregators' initial values. What it
cannot do without is a cause.
"""

from __future__ import annotations

import dataclasses
import functools
import numbers
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graft.plugins.answers.comparing import ABSENT
from graft.plugins.captures import Capture
from graft.plugins.encoding import describe, same
from graft.plugins.jobs.trace import JobTrace
from graft.plugins.reporting.phrases import source_line
from graft.plugins.trace.reader import Trace
from graft.reproducer.replay.contrasts import sends
from graft.reproducer.replay.lines import Arc, arc_tracer, traced
from graft.reproducer.replay.parting import with_its_hash_seed
from graft.reproducer.replay.programs import TraceLike, opened
from graft.reproducer.replay.recorded import RecordedRun, chosen_or_last, vertex_trace
from graft.reproducer.replay.reloading import leaving_imports_current
from graft.reproducer.replay.repeating import again, silenced
from graft.reproducer.why.aggregators import fold_in, folded, sites_of
from graft.reproducer.why.fields import part_of, require_part, with_part_of
from graft.reproducer.why.history import Delivery, History
from graft.reproducer.why.keys import why_key
from graft.reproducer.why.steps import Explanation, Step, magnitude
from graft.runtime.bsp.definition import Definition
from graft.runtime.errors import GraftError
from graft.runtime.events import Mutation, Site
from graft.runtime.progress import Progress, silent
from graft.runtime.values.layouts import copied, unseal
from graft.runtime.watch import Check, WatchPlan

_MOST_CAUSES = 3  # shown for one step
_MOST_FORKS = 2  # on the way from the value to a step
_MOST_TRIED_SINGLY = 32
# Never holding, it has the engine report every set_value with its line.
_EVERY_VALUE = Check("value", "set_value", lambda *_: False, frozenset())


def why(
    trace: TraceLike,
    vertex: Any = None,
    superstep: int | None = None,
    *,
    field: str | None = None,
    aggregator: str | None = None,
    key: Any = ABSENT,
    progress: Progress = silent,
) -> Any:
    """Explain the value that a vertex had after a superstep, by default the last.

    Or explain one `field` of it, an `aggregator`, or a `key` of a job's output. The run is
    repeated from its recorded source and input, so nothing need have been captured.
    """
    recorded = opened(trace)
    for_graph = {"vertex": vertex, "superstep": superstep, "field": field, "aggregator": aggregator}
    given = [name for name, value in for_graph.items() if value is not None]
    if isinstance(recorded, JobTrace):
        if given or key is ABSENT:
            lead = f"--{given[0]} is for vertex programs. " if given else ""
            raise GraftError(
                f"{lead}This is a job's trace: name a key of its output with --key KEY."
            )
        return why_key(recorded, key, progress=progress)
    if key is not ABSENT or (vertex is None) == (aggregator is None):
        raise GraftError("For a vertex program, give either --vertex ID or --aggregator NAME.")
    if field is not None and vertex is None:
        raise GraftError("--field names a part of a vertex's value. Give --vertex ID with it.")
    asked = vertex, superstep, field, aggregator
    return _why(vertex_trace(recorded, "graft why"), *asked, progress=progress)


@with_its_hash_seed
@leaving_imports_current()
def _why(
    trace: Trace,
    vertex: Any,
    superstep: int | None,
    field: str | None,
    aggregator: str | None,
    progress: Progress = silent,
) -> Explanation:
    last = chosen_or_last(trace, superstep)
    run = RecordedRun(trace)
    definition = Definition(run.program)
    if aggregator is not None and aggregator not in definition.aggregators:
        known = ", ".join(definition.aggregators) or "none"
        raise GraftError(f"The program has no aggregator {aggregator!r}. It has {known}.")
    with tempfile.TemporaryFile() as scratch:
        history, notes = History(definition.layouts, scratch), run.caveats()
        if finding := run.rerun(WatchPlan(all_active=True), history, last, progress=progress):
            notes.append(f"The program {finding}. Causes that pass through that are not shown.")
        explainer = _Explainer(run, definition, history, progress, field, has_state=bool(finding))
        with silenced(), run.as_it_ran():
            if aggregator is None:
                explained = explainer.explain(run.vertex_id(vertex), last)
            else:
                explained = explainer.explain_aggregator(aggregator, last)
        return dataclasses.replace(explained, notes=notes)


class _Explainer:
    def __init__(
        self,
        run: RecordedRun,
        definition: Definition,
        history: History,
        progress: Progress,
        field: str | None,
        has_state: bool,
    ) -> None:
        self._progress, self._field, self._has_state = progress, field, has_state
        self._run = run
        self._definition = definition
        self._history = history
        self._text = functools.cache(functools.partial(source_line, run.sources))

    def explain(self, vertex: Any, superstep: int) -> Explanation:
        history, removed = self._history, self._history.removal(vertex, superstep)
        if removed is not None and removed < superstep and history.first_call(vertex, superstep):
            removed = None  # It came back.
        last = superstep if removed is None else removed
        if history.first_call(vertex, last) is None:
            raise self._run.no_such_vertex(vertex, superstep)
        if self._field is not None:
            whose = f"vertex {describe(vertex, 40)}"
            require_part(self._value_step(vertex, last).value, self._field, whose)
        steps = self._tree(self._value_step(vertex, last, self._field))
        return Explanation(vertex, superstep, steps[0].value, steps, [], removed, self._field)

    def explain_aggregator(self, name: str, superstep: int) -> Explanation:
        """As of the latest superstep, up to this one, that gave it a value."""
        first = self._aggregator_step(name, superstep)
        since = superstep if first.superstep is None else first.superstep
        return Explanation(None, since, first.value, self._tree(first), [], aggregator=name)

    def _tree(self, first: Step) -> list[Step]:
        steps = [first]
        pending = deque([(0, 0)])
        while pending:
            at, forks = pending.popleft()
            self._progress("following messages back", len(steps))
            steps[at], causes = self._causes(steps[at])
            forks += len(causes) > 1
            if forks > _MOST_FORKS:
                steps[at] = steps[at].but(cut=True)
                continue
            for cause in causes:
                pending.append((len(steps), forks))
                steps.append(cause.but(parent=at))
        return steps

    def _aggregator_step(self, name: str, superstep: int, *, folded_too: bool = True) -> Step:
        """Unless `folded_too`, it is asked for before the vertices of this superstep ran."""
        history, aggregator = self._history, self._definition.aggregators[name]
        for at in range(superstep, -1, -1):
            if (folded_too or at < superstep) and len(history.contributions(name, at)[0]):
                return Step("fold", None, at, fold_in(history, name, aggregator, at).value, name)
            if name in (written := unseal(history.written.get(at)) or {}):
                sites = sites_of(self._run.sources, "set_aggregated", name)
                site = sites[0] if len(sites) == 1 else (None, None)
                return self._placed(Step("master", None, at, written[name], name), *site)
        return Step("initial", None, None, aggregator.initial, name)

    def _fold_causes(self, step: Step, superstep: int) -> tuple[Step, list[Step]]:
        aggregator = self._definition.aggregators[step.target]
        start, given, _ = fold_in(self._history, step.target, aggregator, superstep)
        whole = folded(aggregator, start, given)

        def suffices(some: Sequence[Delivery], start: Any = start) -> bool:
            try:
                return same(folded(aggregator, start, some), whole)
            except Exception:  # The reducer was never asked about just these.
                return False

        needed = _fewest(given, suffices)
        causes = [self._contribution(each, step.target, superstep) for each in _largest(needed)]
        unshown = len(needed) - len(causes)
        if not suffices(needed, aggregator.initial):
            causes.append(self._aggregator_step(step.target, superstep, folded_too=False))
        learned = step.but(arrived=len(given), needed=len(needed), unshown=unshown)
        return learned, causes

    def _contribution(self, given: Delivery, name: str, superstep: int) -> Step:
        """Its line is the one call of `aggregate` that a replay comes by, if there is only one."""
        vertex, sources, arcs = given.sender, self._run.sources, set[Arc]()
        call = self._history.context(vertex, superstep)
        arrived = self._history.deliveries(vertex, superstep)
        traced(arc_tracer(sources, arcs.add), lambda: self._replay(call, arrived))
        ran = {(file, entered) for file, _, entered in arcs}
        sites = [site for site in sites_of(sources, "aggregate", name) if site in ran]
        site = sites[0] if len(sites) == 1 else (None, None)
        return self._placed(Step("contribution", vertex, superstep, given.message, name), *site)

    def _value_step(self, vertex: Any, superstep: int, field: str | None = None) -> Step:
        changed = self._history.last_change(vertex, superstep, field)
        if changed is None:
            initial = part_of(self._initial(vertex, superstep), field)
            return Step("initial", vertex, None, initial, part=field)
        call = self._history.context(vertex, changed)
        done = self._replay(call, self._history.deliveries(vertex, changed), [_EVERY_VALUE])
        lines = done.violations if same(done.value_after, call.value_after) else []
        value = part_of(call.value_after, field)
        # A later `set_value` may only have carried the part along.
        while field and lines[1:] and same(part_of(lines[-2].arguments.get("value"), field), value):
            lines = lines[:-1]
        sites = [(None, None), *((each.file, each.line) for each in lines)]
        return self._placed(Step("value", vertex, changed, value, part=field), *sites[-1])

    def _edit_steps(self, vertex: Any, edited: int) -> list[Step]:
        """The changes that a call made to its own edges. None, if others' requests made them."""
        call = self._history.context(vertex, edited)
        done = self._replay(call, self._history.deliveries(vertex, edited))
        by_line: dict[tuple[str, Site | None], list[Any]] = {}
        for action, arguments, site in _edits(done):
            by_line.setdefault((action, site), []).append((action, *arguments))
        return [
            self._placed(Step("edges", vertex, edited, edits), *(site or (None, None)))
            for (_, site), edits in by_line.items()
        ]

    def _placed(self, step: Step, file: str | None, line: int | None) -> Step:
        return step.but(file=file, line=line, source=self._text(file, line))

    def _initial(self, vertex: Any, superstep: int) -> Any:
        values = self._history.values(vertex, self._history.first_call(vertex, superstep) or 0)
        return values and values[0]

    def _causes(self, step: Step) -> tuple[Step, list[Step]]:
        """The step with what was learned of it, and the steps that led to it."""
        if step.superstep is None or step.kind == "master":
            return step, []
        if step.kind == "fold":
            return self._fold_causes(step, step.superstep)
        call = self._history.context(step.vertex, step.superstep)
        arrived = self._history.deliveries(step.vertex, step.superstep)
        woken = bool(arrived) and self._history.was_asleep(step.vertex, step.superstep)

        def suffices(messages: Sequence[Delivery], given: Capture = call) -> bool:
            if woken and not messages:
                return False
            try:
                return _shows(step, self._replay(given, messages))
            except Exception:  # The combiner was never asked about just these.
                return False

        needed = _fewest(arrived, suffices)
        causes = [
            self._placed(Step("message", sender, step.superstep - 1, message, step.vertex), *site)
            for sender, message, site in _largest(needed)
        ]
        shown = len(causes)
        for field, value in self._earlier_values(call):
            if not suffices(needed, dataclasses.replace(call, value_before=value)):
                causes.append(self._value_step(step.vertex, step.superstep - 1, field))
                break
        for edited, edges in self._history.earlier_edges(step.vertex, step.superstep):
            if not suffices(needed, dataclasses.replace(call, edges=edges)):
                causes += self._edit_steps(step.vertex, edited)
                break
        read = call.aggregators["read"]
        aggregators = {
            name: value
            for name, value in read.items()
            if not same(value, self._definition.aggregators[name].initial)
            and not suffices(needed, _without_aggregator(call, name))
        }
        # That a vertex ran for its one message rests on no replay, and chains of such are long.
        is_evident = woken and len(arrived) == len(causes) == 1 and not aggregators
        if (self._has_state or not is_evident) and not suffices(needed):
            return step.but(irreproducible=True), []
        learned = step.but(
            arrived=len(arrived),
            needed=len(needed),
            unshown=len(needed) - shown,
            combined=len(arrived) > 1 and self._definition.combiner is not None,
            aggregators=aggregators,
        )
        return learned, causes

    def _earlier_values(self, call: Capture) -> Iterator[tuple[str | None, Any]]:
        """Its value with the field as it began, and then all of it as it began."""
        initial, field = self._initial(call.vertex, call.superstep), self._field
        partly = ABSENT if field is None else with_part_of(call.value_before, field, initial)
        for name, value in ((field, partly), (None, initial)):
            if value is not ABSENT and not same(value, call.value_before):
                yield name, value

    def _replay(
        self, call: Capture, arrived: Sequence[Delivery], checks: Sequence[Check] = ()
    ) -> Capture:
        messages = [copied(each.message) for each in arrived]
        if messages and self._definition.combiner is not None:
            messages = [functools.reduce(self._definition.combiner, messages)]
        given = dataclasses.replace(call, incoming=messages)
        run = self._run
        return again(run.program, given, run.seed, checks=checks, definition=self._definition)


def _edits(done: Capture) -> list[Mutation]:
    return [each for each in done.mutations if not each.action.startswith("request_")]


def _shows(step: Step, done: Capture) -> bool:
    if step.kind == "edges":
        own = [e for e in _edits(done) if (e.site or (None, None)) == (step.file, step.line)]
        edits = [(e.action, *e.arguments) for e in own if e.action == step.value[0][0]]
        return same(edits, step.value)
    if step.kind == "value":
        return same(part_of(done.value_after, step.part), step.value)
    if step.kind == "contribution":
        return any(same(e, step.value) for e in done.aggregators["written"].get(step.target, ()))
    return any(to == step.target and same(message, step.value) for to, message in sends(done))


def _without_aggregator(call: Capture, name: str) -> Capture:
    read = {key: value for key, value in call.aggregators["read"].items() if key != name}
    return dataclasses.replace(call, aggregators={"read": read, "written": {}})


def _fewest(
    arrived: list[Delivery], suffices: Callable[[Sequence[Delivery]], bool]
) -> list[Delivery]:
    """Messages that give the same effect as all did. Earlier ones are preferred."""
    if not arrived or suffices([]):
        return []
    while len(arrived) > 1:
        middle = len(arrived) // 2
        half = next(filter(suffices, (arrived[:middle], arrived[middle:])), None)
        if half is None:
            break
        arrived = half
    if 2 < len(arrived) <= _MOST_TRIED_SINGLY:
        for at in reversed(range(len(arrived))):
            if suffices(rest := arrived[:at] + arrived[at + 1 :]):
                arrived = rest
    return arrived


def _largest(needed: list[Delivery]) -> list[Delivery]:
    if all(isinstance(each.message, numbers.Real) for each in needed):
        needed = sorted(needed, key=lambda each: magnitude(each.message), reverse=True)
    return needed[:_MOST_CAUSES]
