"""A vertex's edges as Python objects, for the calls that ask for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from graft.runtime.bsp.edges import EdgeStore
from graft.runtime.bsp.slots import Slots
from graft.runtime.values.layouts import Layout, has_sealed, unseal


class Lent(NamedTuple):
    """The values of a vertex's edges that a call was handed, and may change in place."""

    slot: int
    stored: Sequence[Any]
    values: Sequence[Any]


class EdgeReader:
    """For one batch. The values that it lends are listed in `lent`."""

    def __init__(self, slots: Slots, edges: EdgeStore, layout: Layout, lent: list[Lent]) -> None:
        self._given = slots, edges, layout, lent

    @cached_property
    def read(self) -> Callable[[int], tuple[Sequence[Any], Sequence[Any]]]:
        """Gives the target ids and the values of the edges that a slot had at the barrier."""
        slots, edges, layout, lent = self._given
        # Slicing a memoryview costs a fifth of what slicing an array does.
        starts, degrees, targets = edges.starts.data, edges.degrees.data, edges.targets.data
        ids: Any = None
        if not slots.dense:
            ids = slots.ids if slots.ids.dtype == object else slots.ids.data
        values = edges.values
        constant = layout.unpack(values[:1]) if values.strides == (0,) and layout.flat else None
        numbers = values.data if constant is None and layout.native else None

        def read(slot: int) -> tuple[Sequence[Any], Sequence[Any]]:
            start, degree = starts[slot], degrees[slot]
            ends: list[Any] = targets[start : start + degree].tolist()
            if ids is not None:
                ends = list(map(ids.__getitem__, ends))
            if constant is not None:
                return ends, constant * degree
            if numbers is not None:
                return ends, numbers[start : start + degree].tolist()
            if layout.flat:
                return ends, layout.unpack(values[start : start + degree])
            stored = values[start : start + degree].tolist()
            if not has_sealed(stored):
                return ends, stored
            lent.append(Lent(slot, stored, list(map(unseal, stored))))
            return ends, lent[-1].values

        return read
