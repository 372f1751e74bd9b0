"""Runs compute() as plain Python, for a run of calls, and packs what they did."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.edge_reading import EdgeReader
from graft.runtime.bsp.edges import EdgeStore
from graft.runtime.bsp.effects import Effects, Globals
from graft.runtime.bsp.failure_log import FailureLog, Listening
from graft.runtime.bsp.inboxes import Inboxes
from graft.runtime.bsp.lost import CallLost
from graft.runtime.bsp.packing import Attempt, pack, roll_back, with_attempts
from graft.runtime.bsp.slots import Slots
from graft.runtime.bsp.state import State
from graft.runtime.bsp.vertex import Buffers, Vertex
from graft.runtime.bsp.watched import WatchedVertex
from graft.runtime.events import Answer
from graft.runtime.failures import Failure, Timeout
from graft.runtime.process.heartbeat import MAIN, OURS, PART, POSITION, Heartbeat
from graft.runtime.state.hidden import HiddenState
from graft.runtime.values.arrays import Array
from graft.runtime.values.layouts import Layout
from graft.runtime.watch import WatchPlan

_IN_THE_CALL = ("message", "value")  # the kinds of check that run here


class Batch(NamedTuple):
    """The inputs of the calls `first:first + len(slots)`."""

    first: int
    slots: Array
    values: Array
    offsets: Array  # into `messages`, but from any base
    messages: Array

    @classmethod
    def of(cls, state: State, first: int, stop: int) -> Batch:
        active, offsets, messages = state.task
        slots, offsets = active[first:stop], offsets[first : stop + 1]
        own = messages[offsets.item(0) : offsets.item(-1)]
        return cls(first, slots, state.values.take(slots), offsets, own)


class _Context:
    """A vertex, with the buffers and the log that its actions fill.

    Making one costs more than a small superstep's calls, so it serves until something is logged.
    """

    def __init__(
        self,
        definition: Definition,
        plan: WatchPlan | None,
        checking: bool,
        answers: Iterable[Answer],
    ) -> None:
        self.checking, self.buffers, self.log = checking, Buffers(), FailureLog()
        self.listening: AbstractContextManager[None] = nullcontext()
        if plan is None:
            self.vertex: Vertex = Vertex(definition, self.buffers)
            return
        checks = list(enumerate(plan.checks)) * checking
        self.vertex = vertex = WatchedVertex(definition, self.buffers, checks, self.log)
        self.listening = Listening(self.log, lambda: vertex._call, answers)

    def is_clean(self) -> bool:
        """A program that has kept the vertex may have used it since its batch."""
        own = self.buffers
        return not (self.log.notes or own.targets or own.contributions or own.requests or own.edits)


class Interpreter:
    """`plan` is None for a run that is not watched."""

    def __init__(self, definition: Definition, plan: WatchPlan | None) -> None:
        self.definition = definition
        self.plan = plan
        # Set for one call by hand: answers to give again, and a hook that may raise its exception.
        self.answers: Iterable[Answer] = ()
        self.on_error: Callable[[BaseException], None] = lambda error: None
        self._inboxes = Inboxes(definition.layouts.message, definition.program)
        self._context: _Context | None = None
        # How many more failing calls could be captured. A check at the barrier may pick any.
        self._room: float = plan.max_captures if plan else 0
        if plan and any(check.kind not in _IN_THE_CALL for check in plan.checks):
            self._room = math.inf

    def hidden_state(self) -> HiddenState:
        """Of what runs here: compute(), and the checks of its values and messages."""
        checks = self.plan.checks if self.plan else ()
        holds = [check.holds for check in checks if check.kind in _IN_THE_CALL]
        program = self.definition.program
        return HiddenState(program, [program.compute, *holds])

    def run(self, state: State, shared: Globals, first: int, stop: int) -> Effects:
        return self.run_batch(state.slots, state.edges, shared, Batch.of(state, first, stop))

    def run_batch(
        self, slots: Slots, edges: EdgeStore, shared: Globals, batch: Batch, *, has_cap: bool = True
    ) -> Effects:
        checking = self.plan is not None and shared.superstep in self.plan.supersteps
        context = self._context
        if context is None or context.checking != checking or not context.is_clean():
            self.close()
            context = self._context = _Context(self.definition, self.plan, checking, self.answers)
        try:
            return self._run_in(context, slots, edges, shared, batch, has_cap)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Until then, rewritten code holds on to the last vertex, and so to the program."""
        context, self._context = self._context, None
        if context and isinstance(context.vertex, WatchedVertex):
            context.vertex._retire()

    def _run_in(
        self,
        context: _Context,
        slots: Slots,
        edges: EdgeStore,
        shared: Globals,
        batch: Batch,
        has_cap: bool,
    ) -> Effects:
        layouts, vertex = self.definition.layouts, context.vertex
        buffers, log = context.buffers, context.log
        log.room = self._room if has_cap else math.inf
        vertex._begin(shared, EdgeReader(slots, edges, layouts.edge, buffers.lent))
        calls, done = self._calls(slots, edges, shared.superstep, batch), _Done([], [], [0])
        with context.listening:
            attempts = self._call_all(context, batch, calls, done)
        self._inboxes.note_sends(buffers.targets, buffers.messages)
        effects = pack(batch.first, *done, buffers, layouts, slots)
        if attempts:
            effects.raised = [batch.first + each.row for each in attempts]
            lists = with_attempts(*done, buffers, attempts)
            effects.attempted = pack(batch.first, *lists, layouts, slots)
        effects.drew_random = vertex._step_key is not None or log.asked_outside
        if log.notes or log.counts:
            log.close()
            self._room = log.room if has_cap else self._room
            effects.notes, effects.blamed = log.notes, log.blamed
            effects.counts, effects.capped = log.counts, log.capped
            self.close()
        else:
            vertex._end()
            buffers.clear()
        return effects

    def _calls(self, slots: Slots, edges: EdgeStore, superstep: int, batch: Batch) -> Iterable[Any]:
        first, own, values, offsets, messages = batch
        bounds = (offsets - base if (base := offsets.item(0)) else offsets).tolist()
        ids = slots.ids.take(own).tolist()
        if Heartbeat.own:
            Heartbeat.own.leave_note((superstep, first, ids))
        numbers = range(first, first + len(ids))
        return zip(
            numbers,
            numbers,
            own.tolist(),
            ids,
            edges.degrees.take(own).tolist(),
            self.definition.layouts.value.unpack(values),
            self._inboxes.of(messages, bounds, superstep),
            strict=False,
        )

    def _call_all(
        self, context: _Context, batch: Batch, calls: Iterable[Any], done: _Done
    ) -> list[Attempt]:
        """Each call that raises is undone. An error left in a frame would keep the batch alive."""
        layout, vertex = self.definition.layouts.value, context.vertex
        attempts: list[Attempt] = []
        before: list[Any] = []
        while (error := self._call_each(vertex, calls, done)) is not None:
            before = before or _stored(layout, batch.values)
            self.on_error(error)
            call, row = vertex._call, vertex._call - batch.first
            if isinstance(error, Timeout):
                raise CallLost(call, Failure.of(error, "compute"))
            tried = roll_back(context.buffers, call, done.sent[-1])
            if context.log.raised(call, error):
                reached = _storable(layout, vertex._value, before[row])
                attempts.append(Attempt(row, reached, vertex._halted, *tried))
            done.values.append(before[row])
            done.halted.append(False)
            done.sent.append(done.sent[-1])
        return attempts

    def _call_each(self, vertex: Vertex, calls: Iterable[Any], done: _Done) -> BaseException | None:
        """The hot loop. It stops at a call that raises, and can go on after it."""
        compute, layout = self.definition.program.compute, self.definition.layouts.value
        flat, store = layout.flat, layout.store
        values, halted, sent = done
        targets, lent = vertex._targets, vertex._buffers.lent
        checked = vertex if isinstance(vertex, WatchedVertex) and vertex._value_checks else None
        cells: Any = Heartbeat.own.cells if Heartbeat.own else [0] * (POSITION + 1)
        try:
            cells[PART] = MAIN
            for (
                cells[POSITION],
                vertex._call,
                vertex._slot,
                vertex.id,
                vertex._degree,
                vertex._value,
                inbox,
            ) in calls:
                vertex._halted = False
                vertex._edges = vertex._random = None
                compute(vertex, inbox)
                if lent:
                    vertex._store_edges()
                value = vertex._value if flat else store(vertex._value)
                # A flat value cannot have changed since set_value checked it.
                if checked is not None and not (flat and checked._checked_call == vertex._call):
                    checked._check_final_value()
                values.append(value)
                halted.append(vertex._halted)
                sent.append(len(targets))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return error
        finally:
            cells[PART] = OURS
        return None


# Entered once in each worker. It makes the program's code ready there, rewritten or not.
Opener = Callable[[], AbstractContextManager[Interpreter]]


class _Done(NamedTuple):
    values: list[Any]
    halted: list[bool]
    sent: list[int]


def _stored(layout: Layout, column: Array) -> list[Any]:
    return layout.unpack(column) if layout.flat else list(column.tolist())


def _storable(layout: Layout, value: Any, otherwise: Any) -> Any:
    try:
        return layout.store(value)
    except Exception:
        return otherwise
