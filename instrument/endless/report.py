"""A run's cycle as JSON data, which the trace keeps in its summary."""

from __future__ import annotations

from typing import Any

from graft.plugins.encoding import describe
from graft.runtime.bsp.cycles import Cycle
from graft.runtime.bsp.state import State

_VERTICES_LISTED = 1_000


def cycle_json(cycle: Cycle, state: State) -> dict[str, Any]:
    slots = cycle.active.nonzero()[0]
    listed = slots[state.slots.id_order(slots)][:_VERTICES_LISTED]
    return {
        "start": cycle.start,
        "length": cycle.length,
        "num_active": len(slots),
        "active": state.slots.ids[listed].tolist(),
        "master": [
            {
                "superstep": superstep,
                "aggregators": _described({**call.aggregators_before, **call.written}),
                "state": _described(call.state_after),
            }
            for superstep, call in cycle.masters.items()
        ],
    }


def _described(values: Any) -> dict[str, str]:
    return {k if type(k) is str else describe(k): describe(v) for k, v in values.items()}
