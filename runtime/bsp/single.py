"""One call of compute() or master_compute(), posed by hand, on the real engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graft.runtime.bsp import barrier, master, starting
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.edges import EdgeStore
from graft.runtime.bsp.effects import BROADCAST, Effects, Globals, Task
from graft.runtime.bsp.interpreter import Interpreter
from graft.runtime.bsp.state import State
from graft.runtime.events import Answer, MasterCall, Notes, Site
from graft.runtime.graphs.graph import Graph
from graft.runtime.process.garbage import collector_relaxed
from graft.runtime.program import Computation, Edge
from graft.runtime.values.layouts import copied, unseal
from graft.runtime.watch import Check, WatchPlan

INITIAL: Any = object()  # as a value: the one that the program gives a new vertex


@dataclass
class VertexCall:
    """If `notes.failure` is set, this is what the call had done when it raised."""

    value: Any
    halted: bool
    sent: list[tuple[Any, Any, Site]]  # target, message, line; a broadcast once for each edge
    aggregated: dict[str, list[Any]]
    edges: list[Edge[Any]]  # after the call
    notes: Notes


def call_vertex(
    program: Computation | Definition,
    shared: Globals,
    vertex_id: Any,
    value: Any = INITIAL,
    edges: Sequence[tuple[Any, Any]] = (),
    messages: Sequence[Any] = (),
    *,
    answers: Sequence[Answer] = (),
    checks: Sequence[Check] = (),
    raising: bool = True,
) -> VertexCall:
    """Values take the declared types. An edge value of `INITIAL` is that of an edge without a
    weight, and an aggregator missing from `shared` shows its initial value."""
    definition = program if isinstance(program, Definition) else Definition(program)
    layouts = definition.layouts
    state = starting.blank_state(definition, Graph.from_edges([], [vertex_id]))
    if value is INITIAL:
        state.values = starting.initial_values(definition, state, state.task.active, None, answers)
    else:
        state.values = layouts.value.column([value])
    weights = [definition.edge_value() if v is INITIAL else layouts.edge.store(v) for _, v in edges]
    targets = state.slots_for([target for target, _ in edges])
    state.edges = EdgeStore(np.array([0, len(edges)]), targets, layouts.edge.pack(weights))
    inbox = layouts.message.column(messages)
    state.task = Task(state.task.active, np.array([0, len(inbox)]), inbox)
    interpreter = Interpreter(definition, WatchPlan(checks=tuple(checks)))
    interpreter.answers = answers
    if raising:
        interpreter.on_error = _raise
    with collector_relaxed(), closing(interpreter):
        effects = interpreter.run(state, _with_initials(definition, shared), 0, 1)
    return _read(definition, state, effects.attempted or effects, effects.notes.get(0, Notes()))


def _read(definition: Definition, state: State, effects: Effects, notes: Notes) -> VertexCall:
    layouts, outbox = definition.layouts, effects.outbox
    barrier.admit_strangers(state, [effects])
    ids, edges, vertex = state.slots.ids.tolist(), state.edges, state.task.active
    assert outbox.sites is not None
    sent = []
    for entry, (address, site) in enumerate(zip(outbox.targets, outbox.sites, strict=True)):
        receivers = edges.targets if address == BROADCAST else [address]
        copies = layouts.message.unpack(outbox.messages[[entry] * len(receivers)])
        sent += [(ids[s], m, effects.sites[site]) for s, m in zip(receivers, copies, strict=True)]
    barrier.commit(state, [effects])
    own = edges.positions(vertex)
    after = zip(edges.targets[own].tolist(), layouts.edge.unpack(edges.values[own]), strict=True)
    return VertexCall(
        layouts.value.unpack(effects.values)[0],
        bool(effects.halted[0]),
        sent,
        {name: list(map(unseal, c.values.tolist())) for name, c in effects.contributions.items()},
        [Edge(ids[slot], value) for slot, value in after],
        notes,
    )


def call_master(
    program: Computation,
    shared: Globals,
    state: Mapping[Any, Any],
    *,
    answers: Iterable[Answer] = (),
    raising: bool = True,
) -> MasterCall:
    return master.call_master(
        getattr(program, "master_compute"),  # noqa: B009 (it is optional, so not in the base class)
        master.Master(_with_initials(Definition(program), shared), copied(dict(state))),
        watched=True,
        answers=answers,
        on_error=_raise if raising else lambda error: None,
    )


def _with_initials(definition: Definition, shared: Globals) -> Globals:
    initials = {name: each.initial for name, each in definition.aggregators.items()}
    return replace(shared, aggregated={**initials, **shared.aggregated})


def _raise(error: BaseException) -> None:
    raise error
