"""The answer of `why`: a tree of steps, as data and as text."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from graft.plugins.answers.comparing import shown
from graft.plugins.captures import plain_json
from graft.plugins.encoding import describe
from graft.plugins.reporting.phrases import place
from graft.runtime.text import counted


@dataclass(frozen=True)
class Step:
    """A vertex took a value, sent a message, changed its edges, or started with a value.

    Or it gave a contribution to an aggregator, which folded those, or which the master set.
    """

    kind: Literal["value", "message", "edges", "initial", "contribution", "fold", "master"]
    vertex: Any
    superstep: int | None  # None for a start
    value: Any  # or the message, or each change as its method and arguments
    target: Any = None  # a vertex, or an aggregator's name
    file: str | None = None
    line: int | None = None
    source: str = ""  # that line's text
    parent: int | None = None  # the position of the step that this one led to
    arrived: int = 0  # messages for this call, before any combiner
    needed: int = 0  # how many of them it took to have this effect
    unshown: int = 0  # how many of those have no step of their own
    combined: bool = False
    aggregators: Mapping[str, Any] = field(default_factory=dict)  # those that mattered
    cut: bool = False  # Its causes are left out, to keep the tree short.
    irreproducible: bool = False  # A replay of the call did not have this effect.
    part: str | None = None  # the field that `value` is, if it is not the whole

    def but(self, **changes: Any) -> Step:
        """`dataclasses.replace` would be a twentieth of the time that a long chain takes."""
        changed = object.__new__(Step)
        vars(changed).update(vars(self), **changes)
        return changed

    def sentence(self) -> str:
        who, what = f"vertex {describe(self.vertex, 40)}", shown(self.value)
        what = f"{self.part} = {what}" if self.part else what
        if self.kind in ("fold", "master") or (self.kind == "initial" and self.target):
            return self._of_aggregator(what)
        if self.kind == "contribution":
            return f"superstep {self.superstep}: {who} gave {what} to {self.target!r}"
        if self.kind == "initial":
            return f"{who} started with {what}"
        if self.kind == "edges":
            action, *arguments = self.value[0]
            call = f"{action}({', '.join(describe(each, 40) for each in arguments)})"
            more = f" and {len(self.value) - 1:,} more" * (len(self.value) > 1)
            return f"superstep {self.superstep}: {who} called {call}{more}"
        did = (
            f"took {what}"
            if self.kind == "value"
            else f"sent {what} to {describe(self.target, 40)}"
        )
        return f"superstep {self.superstep}: {who} {did}"

    def _of_aggregator(self, what: str) -> str:
        if self.kind == "initial":
            return f"{self.target!r} started with {what}"
        if self.kind == "master":
            return f"superstep {self.superstep}: the master set {self.target!r} to {what}"
        return f"superstep {self.superstep}: {self.target!r} became {what}"

    @property
    def noun(self) -> str:
        """For what arrived."""
        return "contribution" if self.kind == "fold" else "message"

    def remark(self) -> str:
        said = []
        if self.needed and self.arrived > 1:
            share = "" if self.needed == self.arrived else f"{self.needed:,} of "
            noun = "combined message" if self.combined else self.noun
            said.append(f"from {share}{counted(self.arrived, noun)}")
        said += [f"with {name} = {describe(value, 40)}" for name, value in self.aggregators.items()]
        if self.irreproducible:
            said.append("a replay does otherwise, so it depends on outside state")
        return ", ".join(said)


@dataclass(frozen=True)
class Explanation:
    """`steps[0]` is how the vertex came by `value`. Each later step names its `parent`."""

    vertex: Any
    superstep: int
    value: Any
    steps: list[Step]
    notes: list[str]
    removed_after: int | None = None  # Then `value` is the last that it had.
    field: str | None = None  # Then `value` is that part.
    aggregator: str | None = None  # Then there is no `vertex`.

    @property
    def path(self) -> list[Any] | None:
        """The vertices from the first cause to this one. None if the causes fork."""
        if any(step.parent != at for at, step in enumerate(self.steps[1:])) or self.steps[-1].cut:
            return None
        senders = [step.vertex for step in reversed(self.steps) if step.kind == "message"]
        last = [step.vertex for step in self.steps if step.kind == "contribution"]
        return [*senders, *last] if self.aggregator else [*senders, self.vertex]

    def to_json(self) -> dict[str, Any]:
        steps = [
            {each.name: plain_json(getattr(step, each.name)) for each in dataclasses.fields(step)}
            for step in self.steps
        ]
        found = {"vertex": self.vertex, "superstep": self.superstep, "value": self.value}
        plain = {name: plain_json(value) for name, value in (found | {"path": self.path}).items()}
        plain |= {"field": self.field, "aggregator": self.aggregator}
        return plain | {"steps": steps, "notes": self.notes, "removed_after": self.removed_after}

    def text(self) -> Iterator[str]:
        yield from self.notes
        who, what = describe(self.vertex, 40), describe(self.value, 200)
        if self.aggregator:
            done = f"was set to {what} in" if self.steps[0].kind == "master" else f"is {what} after"
            yield f"The aggregator {self.aggregator!r} {done} superstep {self.superstep}."
        elif self.removed_after is None:
            what = f"{self.field} = {what}" if self.field else f"the value {what}"
            yield f"Vertex {who} has {what} after superstep {self.superstep}."
        else:
            when = f"after superstep {self.removed_after}"
            yield f"Vertex {who} was removed {when}. Its last value was {what}."
        yield ""
        yield from tree(self.steps)
        yield ""
        yield from source_lines(self.steps)
        if (path := self.path) and len(path) > 1:
            yield f"Path: {' -> '.join(describe(each, 40) for each in path)}"


def magnitude(number: Any) -> tuple[bool, float]:
    """A NaN is the largest, since it is all that a sum shows. An int may exceed any float."""
    return number != number, abs(number if isinstance(number, int) else float(number))


def source_lines(steps: Sequence[Any]) -> Iterator[str]:
    """Each line of the program that a step names, once."""
    sites = {(step.file, step.line): step.source for step in steps if step.source}
    return (f"{place(*site)}  {source}" for site, source in sites.items())


def causes_of(steps: Sequence[Any]) -> list[list[int]]:
    """For each step, the positions of those that led to it."""
    causes: list[list[int]] = [[] for _ in steps]
    for at, step in enumerate(steps):
        if step.parent is not None:
            causes[step.parent].append(at)
    return causes


def tree(steps: Sequence[Any]) -> Iterator[str]:
    """An only cause stands under its effect, so a long chain does not drift to the right."""
    causes = causes_of(steps)
    roots = [at for at, step in enumerate(steps) if step.parent is None]
    pending: list[tuple[int | str, str, str]] = [(at, "", "") for at in reversed(roots)]
    while pending:
        item, first, rest = pending.pop()
        if isinstance(item, str):
            yield first + item
            continue
        step = steps[item]
        parts = [step.sentence(), place(step.file, step.line), step.remark()]
        yield first + "  ".join(filter(None, parts)) + " ..." * step.cut
        below: list[int | str] = [*causes[item]]
        if step.unshown and not step.cut:
            below.append(f"and {counted(step.unshown, f'more {step.noun}')}")
        if len(below) == 1:
            pending.append((below[0], rest, rest))
            continue
        for at, each in enumerate(reversed(below)):
            pending.append((each, rest + ("|- " if at else "`- "), rest + ("|  " if at else "   ")))
