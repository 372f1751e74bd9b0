"""From a configuration to what the runtime is to watch in a vertex program."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graft.plugins.config import DebugConfig
from graft.plugins.constraints import Constraint
from graft.runtime.bsp.slots import MISSING, Slots
from graft.runtime.errors import GraftError
from graft.runtime.graphs.graph import Graph
from graft.runtime.graphs.ids import plain_id
from graft.runtime.watch import ALL_SUPERSTEPS, CHECK_ARGUMENTS, Check, WatchPlan


def checks_of(constraints: Iterable[Constraint]) -> tuple[Check, ...]:
    """Those that apply to a vertex program."""
    return tuple(
        Check(kind, each.name, each.holds, each.reads, "reverse_values" in each.arguments)
        for each in constraints
        for kind in CHECK_ARGUMENTS
        if kind == each.kind
    )


def watch_plan(
    config: DebugConfig, constraints: Sequence[Constraint], graph: Graph, seed: int
) -> WatchPlan:
    chosen = tuple(map(plain_id, config.vertices))
    for vertex, slot in zip(chosen, Slots(graph.ids).find(chosen), strict=True):
        if slot == MISSING:
            raise _no_such_vertex(graph, vertex)
    drawn = graph.ids[random_positions(config, graph.num_vertices, seed)].tolist()
    return WatchPlan(
        chosen,
        tuple(drawn),
        config.neighbors,
        config.all_active,
        ALL_SUPERSTEPS if config.supersteps is None else config.supersteps,
        config.max_captures or sys.maxsize // 2,
        checks_of(constraints),
    )


def random_positions(config: DebugConfig, num_vertices: int, seed: int) -> list[int]:
    if not (count := min(config.random_vertices, num_vertices)):
        return []
    return list(np.random.default_rng(seed % 2**64).choice(num_vertices, count, replace=False))


def _no_such_vertex(graph: Graph, vertex: Any) -> GraftError:
    if not graph.num_vertices:
        return GraftError(f"Cannot capture vertex {vertex!r}: the graph is empty.")
    known = f"Its ids run from {graph.ids.item(0)!r} to {graph.ids.item(-1)!r}."
    return GraftError(f"Cannot capture vertex {vertex!r}: the graph has no such vertex. {known}")
