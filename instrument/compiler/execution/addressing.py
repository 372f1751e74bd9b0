"""Where a kernel finds the graph, and the tables with which it goes between ids and slots."""

from __future__ import annotations

import operator
from collections.abc import Collection

import numpy as np

from graft.instrument.compiler.execution.lanes import address_of
from graft.instrument.compiler.language.host import Texts
from graft.runtime.bsp.randomness import id_digest
from graft.runtime.bsp.slots import MISSING, Slots
from graft.runtime.bsp.state import State
from graft.runtime.values.arrays import Array

_GRAPH = ("values", "starts", "degrees", "edge_targets", "edge_values")


def id_type(slots: Slots) -> type | None:
    """None for ids that no kernel can hold: a mixture, or integers beyond 64 bits."""
    if slots.ids.dtype != object:
        return int
    return str if set(map(type, slots.ids.tolist())) == {str} else None


class GraphRegisters:
    """It keeps the arrays alive. A kernel trusts their types, so any other is converted."""

    def __init__(self) -> None:
        self._held: tuple[Array | None, ...] = (None,)
        self._registers: dict[str, int] = {}

    def registers(self, state: State) -> dict[str, int]:
        edges = state.edges
        arrays = state.values, edges.starts, edges.degrees, edges.targets, edges.values
        if not all(map(operator.is_, arrays, self._held)):
            types = None, np.int64, np.int32, np.int32
            self._held = held = (*map(np.ascontiguousarray, arrays, types), edges.values)
            self._registers = dict(zip(_GRAPH, map(address_of, held), strict=True))
            self._registers["edge_stride"] = edges.values.strides[0]
        return self._registers


class Addressing:
    """It holds for as long as no slot is added. `wanted` are the registers that a kernel reads."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._held: list[Array] = []
        self._registers = {"slots": slots.count, "dense": slots.dense, "in_order": slots.in_order}
        self.count = slots.count
        self.id_type = id_type(slots)
        self.texts = Texts(slots)
        if self.id_type is int:
            self._hold("ids", np.ascontiguousarray(slots.ids, np.int64))

    def registers(self, wanted: Collection[str]) -> dict[str, int]:
        if "lowest_id" in wanted and "lowest_id" not in self._registers and self.count:
            self._index(self._slots.ids)
        if "id_digests" in wanted and "id_digests" not in self._registers:
            self._hold("id_digests", np.fromiter(map(id_digest, self._slots.ids), np.uint64))
        return self._registers

    def _hold(self, name: str, array: Array) -> None:
        self._held.append(array)
        self._registers[name] = address_of(array)

    def _index(self, ids: Array) -> None:
        lowest, highest = int(ids.min()), int(ids.max())
        self._registers.update(lowest_id=lowest, highest_id=highest)
        if self._slots.dense:
            return
        if highest - lowest < 4 * len(ids):
            table = np.full(highest - lowest + 1, MISSING, np.int32)
            table[ids - lowest] = np.arange(len(ids), dtype=np.int32)
            self._hold("slot_table", table)
        else:
            order = np.argsort(ids, kind="stable").astype(np.int32)
            self._hold("sorted_slots", order)
            self._hold("sorted_ids", ids[order])
