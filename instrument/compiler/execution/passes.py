"""Kernels that go once over some rows: `initial_value`, and the checks made at the barrier.

Python can do the work of each, so one that cannot be compiled is no obstacle to a run.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from graft.instrument.compiler.errors import NotCompilable
from graft.instrument.compiler.execution.addressing import Addressing, GraphRegisters
from graft.instrument.compiler.execution.brakes import Brake
from graft.instrument.compiler.execution.checking import Trust, first_unlike
from graft.instrument.compiler.execution.kernel import Kernel, Setup
from graft.instrument.compiler.execution.lanes import Buffers, Lane, address_of, addresses
from graft.instrument.compiler.library import drivers
from graft.runtime.annotations import signature_of
from graft.runtime.bsp import starting
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.state import State
from graft.runtime.values.arrays import Array
from graft.runtime.watch import WatchPlan

_SIEVES = {"edge": drivers.sift_edges, "delivery": drivers.sift_deliveries}
_TYPES = {"sources": np.int32, "receivers": np.int32, "edges": np.int64, "entries": np.int64}


class Passes:
    def __init__(
        self,
        definition: Definition,
        plan: WatchPlan | None,
        text_ids: bool,
        notify: Callable[[str], None],
        trust: Trust,
        timeout: float | None,
    ) -> None:
        self._definition = definition
        self._checks = plan.checks if plan else ()
        self._trust = trust
        self._timeout = timeout
        self._notify = notify
        self._scratch = Buffers()
        self._starter: Kernel | None = None
        self._sieves: dict[int, Kernel] = {}
        if start := getattr(definition.program, "initial_value", None):
            setup = Setup(definition, start, text_ids=text_ids)
            setup.more_arguments = (None,) * (len(signature_of(start).parameters) > 1)
            with suppress(NotCompilable):
                self._starter = Kernel(drivers.initial_values, setup)
        for position, check in enumerate(self._checks):
            if check.kind in _SIEVES and not check.wants_reverse:
                try:
                    setup = Setup(definition, check.holds, text_ids=text_ids)
                    self._sieves[position] = Kernel(_SIEVES[check.kind], setup)
                except NotCompilable as obstacle:
                    notify(f"Python makes the {check.kind} check. {obstacle}")

    def forget_inputs(self) -> None:
        for kernel in filter(None, (self._starter, *self._sieves.values())):
            kernel.forget_inputs()

    def initial_values(
        self, state: State, loaded: Mapping[Any, Any], addressing: Addressing
    ) -> Array:
        kernel, active = self._starter, state.task.active
        by_python = partial(starting.initial_values, self._definition, state, loaded=loaded)
        if kernel is None or (loaded and kernel.setup.more_arguments):
            return by_python(active)
        values = np.zeros(len(active), self._definition.layouts.value.dtype)
        arrays = {"active": np.ascontiguousarray(active, np.int32), "new_values": values}
        try:
            handed, witnesses = self._run(kernel, addressing, len(active), arrays)
        except NotCompilable:
            return by_python(active)
        slots = active[witnesses]
        row = first_unlike(values[witnesses], lambda row: by_python(slots[row : row + 1]))
        if row is not None:
            self._trust.lose(0, f"the initial value of vertex {state.slots.ids.item(slots[row])!r}")
        if not self._trust.intact:
            return by_python(active)
        self._trust.unchecked |= len(handed) + len(witnesses) < len(active)
        if len(handed):
            values[handed] = by_python(active[handed])
        return values

    def suspects(
        self, position: int, state: State, addressing: Addressing, rows: Mapping[str, Array]
    ) -> Array | None:
        kernel = self._sieves.get(position)
        if kernel is None or addressing.id_type is not (str if kernel.setup.text_ids else int):
            return None
        if not self._trust.intact:
            return None
        check, count, superstep = (
            self._checks[position],
            len(rows["sources"]),
            state.control.superstep,
        )
        arrays = {name: np.ascontiguousarray(rows[name], _TYPES.get(name)) for name in rows}
        graph = GraphRegisters()
        more = {"superstep": superstep, **graph.registers(state)}
        try:
            handed, witnesses = self._run(kernel, addressing, count, arrays, **more)
        except NotCompilable as obstacle:
            del self._sieves[position]
            self._notify(f"Python makes the {check.kind} check. {obstacle}")
            return None
        given = self._arguments(check.kind, state, rows, witnesses) if len(witnesses) else []
        passed = np.ones(len(given), np.bool_)
        row = first_unlike(passed, lambda at: np.array([bool(check.holds(*given[at], superstep))]))
        if row is not None:
            source = state.slots.ids.item(rows["sources"][witnesses[row]])
            self._trust.lose(superstep, f"the {check.kind} check of vertex {source!r}")
        self._trust.unchecked |= len(handed) + len(witnesses) < count
        return handed if self._trust.intact else None

    def _arguments(
        self, kind: str, state: State, rows: Mapping[str, Array], chosen: Array
    ) -> list[tuple[Any, ...]]:
        """Those of a check, for some of its rows."""
        layouts, sources = self._definition.layouts, rows["sources"][chosen]
        if kind == "edge":
            edges = rows["edges"][chosen]
            ends = (state.values[end] for end in (sources, state.edges.targets[edges]))
            columns = [
                *map(layouts.value.unpack, ends),
                layouts.edge.unpack(state.edges.values[edges]),
            ]
        else:
            receivers = rows["receivers"][chosen]
            columns = [
                layouts.message.unpack(rows["messages"][rows["entries"][chosen]]),
                *(state.slots.ids[end].tolist() for end in (sources, receivers)),
                layouts.value.unpack(state.values[receivers]),
            ]
        return list(zip(*columns, strict=True))

    def _run(
        self,
        kernel: Kernel,
        addressing: Addressing,
        count: int,
        arrays: Mapping[str, Array],
        **registers: int,
    ) -> tuple[Array, Array]:
        """The rows that are left to Python, and those of the others that it is to check."""
        kernel.renew()
        inputs = kernel.inputs(addressing.texts)
        registers.update(addressing.registers(kernel.lowered.registers), inputs=address_of(inputs))
        registers.update(addresses(arrays), **kernel.witnesses.registers(count, count))
        lane = Lane(kernel, {})
        return lane.run(registers, self._scratch, 0, count, Brake(self._timeout)), lane.witnesses
