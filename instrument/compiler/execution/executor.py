"""The executor that runs compute() as a kernel, on threads.

Its effects are those that Python would have had: a call is either made whole by the kernel, or
handed back with nothing of it kept. So the compiler need not take all of Python to be right.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from graft.instrument.compiler.errors import NotCompilable
from graft.instrument.compiler.execution import checking, handback
from graft.instrument.compiler.execution.addressing import Addressing, GraphRegisters
from graft.instrument.compiler.execution.brakes import Brake
from graft.instrument.compiler.execution.delivery import Delivery
from graft.instrument.compiler.execution.harvest import Harvest
from graft.instrument.compiler.execution.kernel import Kernel, Setup
from graft.instrument.compiler.execution.lanes import Buffers, Lane, address_of
from graft.instrument.compiler.execution.passes import Passes
from graft.instrument.compiler.execution.recalling import recalled
from graft.instrument.compiler.library import drivers
from graft.instrument.compiler.library.primitives import signed
from graft.runtime.bsp.barrier_watch import BarrierWatch
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import BLOCK, Effects, Globals, Mail
from graft.runtime.bsp.folding import array_totals
from graft.runtime.bsp.interpreter import Interpreter
from graft.runtime.bsp.randomness import superstep_key
from graft.runtime.bsp.state import State
from graft.runtime.events import Notes
from graft.runtime.process.cores import available_cores
from graft.runtime.state.hidden import HiddenState
from graft.runtime.values.arrays import Array
from graft.runtime.watch import WatchPlan

_THREADED = 16 * BLOCK  # calls and messages that pay for waking a thread
_PIECES_A_WORKER = 8
_PIECE = 96 * BLOCK  # and that pay for what Python does with one more piece


class CompiledExecutor:
    """Making one compiles the program or loads it from the cache, or raises `NotCompilable`.

    If an aggregator or an id later takes a form that cannot be compiled, `notify` is told why,
    and all calls from then on are handed back. So they are if compiled code is ever found to
    differ from Python, which `trust` holds. So is a call that takes the whole `timeout`.

    A kernel never changes state outside the vertices, but a call that it hands back may, and is
    made after the kernel's own. For a program that could, Python makes the whole of each superstep
    in which it has to make any call.
    """

    engine = "compiled"

    def __init__(
        self,
        definition: Definition,
        plan: WatchPlan | None,
        state: State,
        workers: int | None = None,
        notify: Callable[[str], None] = lambda note: None,
        timeout: float | None = None,
    ) -> None:
        self.trust = checking.Trust(notify)
        self._timeout = timeout
        self._renewed_at: int | None = None  # what `handed_back` then was
        self._watch: BarrierWatch | None = None
        self._watched_at = 0  # what `handed_back` was at the last look
        self._graph_seen = -1, -1
        self._runs_at_barriers = definition.runs_at_barriers()
        self._calls_may_change_outside = False
        self.handed_back = 0
        self._definition = definition
        self._plan = plan
        self._notify = notify
        self._interpreter = Interpreter(definition, plan)
        self._addressing = Addressing(state.slots)
        self._graph = GraphRegisters()
        text_ids = self._addressing.id_type is str
        self._setup = Setup(definition, definition.program.compute, plan, text_ids=text_ids)
        self._setup.require_declared("value", "message")
        self._require_ids()
        self._setup.aggregated = state.control.aggregated
        self._kernel: Kernel | None = Kernel(drivers.compute, self._setup)
        self._passes = Passes(definition, plan, text_ids, notify, self.trust, timeout)
        self._harvested: Any = None  # the lowering that `_harvest` and `_lanes` are for
        self._lanes: list[Lane] = []
        self._num_pieces = 0  # of the last superstep
        self._scratch = [Buffers() for _ in range(workers or available_cores())]
        self._threads = ThreadPoolExecutor(len(self._scratch), "graft-kernel")
        self._delivery = Delivery(definition, workers, self.trust, timeout)
        self.set_up_seconds = self._delivery.set_up_seconds

    def _require_ids(self) -> None:
        if self._addressing.id_type is not (str if self._setup.text_ids else int):
            raise self._setup.obstacle("the ids are not all strings or all integers of 64 bits")

    def initial_values(self, state: State, loaded: Mapping[Any, Any]) -> Array:
        return self._passes.initial_values(state, loaded, self._addressing_of(state))

    def suspects(self, position: int, state: State, **rows: Array) -> Array | None:
        """The rows on which the barrier check at `position` may not hold, or None for all.

        An edge check's rows are `sources` and `edges`. A delivery check's are `sources`,
        `receivers` and `entries`, which are positions in `messages`.
        """
        return self._passes.suspects(position, state, self._addressing_of(state), rows)

    def _follow_outside_state(self, state: State) -> None:
        """A kernel notices what is rebound, but not a container that is changed in place."""
        # No vertex is made, and so `initial_value` does not run, without a change to one of these.
        graph, self._graph_seen = self._graph_seen, (state.num_vertices, state.edges.changes)
        if self._watch and not self._watch.hidden.unseen:
            is_idle = graph == self._graph_seen and self.handed_back == self._watched_at
            if is_idle and not self._runs_at_barriers:
                return  # None of the program has run in Python since the last look.
            self._watch.calls_ran = self.handed_back > self._watched_at
            self._watched_at = self.handed_back
            if not self._watch.change():
                return
        definition, checks = self._definition, self._plan.checks if self._plan else ()
        compiled = [definition.program.compute, getattr(definition.program, "initial_value", None)]
        compiled += [definition.combiner, *(check.holds for check in checks)]
        self._watch = BarrierWatch(definition, HiddenState(definition.program, compiled))
        self._calls_may_change_outside |= self._watch.hidden.may_change()
        self._renewed_at = None
        if self._kernel is not None:
            self._kernel.forget_inputs()
        self._passes.forget_inputs()

    def _addressing_of(self, state: State) -> Addressing:
        if self._addressing.count != state.slots.count:
            self._addressing = Addressing(state.slots)
        return self._addressing

    def compute(self, state: State, shared: Globals) -> list[Effects]:
        if self._kernel is not None and self.trust.intact:
            self._follow_outside_state(state)
            try:
                inputs = self._prepare(self._kernel, state, shared)
            except NotCompilable as obstacle:
                self._kernel = None
                self._notify(
                    f"From superstep {shared.superstep}, Python makes every call. {obstacle}"
                )
            else:
                if (effects := self._run(self._kernel, state, shared, inputs)) is not None:
                    return effects
        count = len(state.task.active)
        self.handed_back += count
        bounds = pairwise([*range(0, count, 8 * BLOCK), count])
        return [self._interpreter.run(state, shared, first, stop) for first, stop in bounds]

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail:
        return self._delivery.deliver(state, effects)

    def close(self) -> None:
        self._interpreter.close()
        self._threads.shutdown(cancel_futures=True)
        self._delivery.close()

    def _prepare(self, kernel: Kernel, state: State, shared: Globals) -> Array:
        self._addressing_of(state)
        self._require_ids()
        self._setup.aggregated = shared.aggregated
        before = kernel.seconds
        if self._setup.has_master or self._renewed_at != self.handed_back:
            kernel.renew()  # Some of the program has run in Python, and may have changed things.
            self._renewed_at = self.handed_back
        inputs = kernel.inputs(self._addressing.texts)
        self.set_up_seconds["compile"] += kernel.seconds - before
        if self._harvested is not kernel.lowered:
            self._harvested, self._lanes = kernel.lowered, []
            self._harvest = Harvest(kernel, self._plan.checks if self._plan else ())
            self._spare = Lane(kernel, self._harvest.streams)
        if "marks" in kernel.lowered.registers:
            for scratch in self._scratch:
                scratch.provide("marks", np.int64, state.slots.count + 1)
                scratch.provide("marked", self._setup.layouts.edge.dtype, state.slots.count)
        return inputs

    def _run(
        self, kernel: Kernel, state: State, shared: Globals, inputs: Array
    ) -> list[Effects] | None:
        """None if Python must make every call."""
        active, offsets, messages = state.task
        arrays = (
            np.ascontiguousarray(active, np.int32),
            np.ascontiguousarray(offsets, np.int64),
            np.ascontiguousarray(messages, self._setup.layouts.message.dtype),
            inputs,
        )
        registers = {
            **self._graph.registers(state),
            **self._addressing.registers(kernel.lowered.registers),
            "active": address_of(arrays[0]),
            "offsets": address_of(arrays[1]),
            "inbox": address_of(arrays[2]),
            "inputs": address_of(inputs),
            "superstep": shared.superstep,
            "total_vertices": shared.total_vertices,
            "total_edges": shared.total_edges,
            "checking": self._plan is not None and shared.superstep in self._plan.supersteps,
        }
        if "step_key" in kernel.lowered.registers:
            registers["step_key"] = signed(superstep_key(shared.seed, shared.superstep))
        count = len(active)
        work = len(messages) + count * (1 + state.edges.count // (state.slots.count or 1))
        registers.update(kernel.witnesses.registers(count, work))
        pieces = self._pieces(kernel, registers, self._bounds(state))
        num_handed, witnesses = 0, []
        for lane, (native, handed) in zip(self._lanes, pieces, strict=False):
            num_handed += len(handed)
            if lane.final.get("num_witnesses"):
                witnesses += [(call, native) for call in lane.witnesses.tolist()]
            if self._plan and native.edits:
                native.recall = partial(self._recall, registers, arrays, native.edits.calls)
        # This comes first, because a call that is handed back must be made only once.
        if witnesses and (
            difference := checking.difference_in_calls(witnesses, self._interpreter, state, shared)
        ):
            self.trust.lose(shared.superstep, difference)
        if not self.trust.intact or (num_handed and self._calls_may_change_outside):
            return None
        self.trust.unchecked |= len(witnesses) + num_handed < count
        self.handed_back += num_handed
        given = self._interpreter, state, shared
        return [
            handback.completed(native, handed, *given) if len(handed) else native
            for native, handed in pieces
        ]

    def _pieces(
        self, kernel: Kernel, registers: dict[str, int], bounds: list[tuple[int, int]]
    ) -> list[tuple[Effects, Array]]:
        """For each range of calls: the kernel's effects, and the calls that it handed back."""
        if len(bounds) >= 2 * self._num_pieces:  # Each now has far less to hold.
            self._lanes = [lane for lane in self._lanes if not lane.is_large]
        self._num_pieces = len(bounds)
        while len(self._lanes) < len(bounds):
            self._lanes.append(Lane(kernel, self._harvest.streams))
        brake = Brake(self._timeout)
        if len(bounds) == 1:
            return [self._piece(self._lanes[0], registers, self._scratch[0], *bounds[0], brake)]
        waiting = iter(enumerate(bounds))
        done: dict[int, tuple[Effects, Array]] = {}

        def work(scratch: Buffers) -> None:
            for number, calls in waiting:
                done[number] = self._piece(self._lanes[number], registers, scratch, *calls, brake)

        helpers = [self._threads.submit(work, each) for each in self._scratch[1 : len(bounds)]]
        try:
            work(self._scratch[0])
            for helper in helpers:
                helper.result()
        except BaseException:  # The arrays must outlive every thread that reads them.
            brake.pulled = True
            wait(helpers)
            raise
        return [done[number] for number in range(len(bounds))]

    def _recall(
        self, registers: dict[str, int], kept_alive: object, editors: Array, wanted: Array
    ) -> Mapping[int, Notes]:
        read = partial(self._harvest.notes, texts=self._addressing.texts)
        return recalled(self._spare, registers, self._scratch[0], read, editors, wanted)

    def _bounds(self, state: State) -> list[tuple[int, int]]:
        count, workers = len(state.task.active), len(self._scratch)
        work = count + len(state.task.messages)
        if workers == 1 or work < _THREADED:
            return [(0, count)] if count else []
        pieces = workers * min(_PIECES_A_WORKER, 1 + work // (workers * _PIECE))
        size = -(-count // (pieces * BLOCK)) * BLOCK
        return list(pairwise([*range(0, count, size), count]))

    def _piece(
        self,
        lane: Lane,
        registers: dict[str, int],
        scratch: Buffers,
        first: int,
        stop: int,
        brake: Brake,
    ) -> tuple[Effects, Array]:
        handed, count = lane.compute(registers, scratch, first, stop, brake), stop - first
        if (made := lane.final["call"] - first) < count:
            lane.arrays["sent"][made + 1 : count + 1] = lane.arrays["sent"][made]
        effects = self._harvest.effects(lane, first, count, self._addressing.texts)
        totals = effects.totals = {}
        for name, given in effects.contributions.items():  # now, while the other threads are busy
            if own := array_totals(self._definition.aggregators[name].reduce, given):
                totals[name] = own
        return effects, handed
