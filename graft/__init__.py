"""Graft: a debugger for Pregel-style graph programs and MapReduce jobs.

Names load on first use, so that `import graft` costs next to nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graft.runtime.bsp.master import Master
    from graft.runtime.bsp.vertex import Vertex
    from graft.runtime.errors import GraftError
    from graft.runtime.graphs.graph import Graph
    from graft.runtime.graphs.reading import read_graph
    from graft.runtime.program import (
        AND,
        MAX,
        MIN,
        OR,
        OVERWRITE,
        SUM,
        Aggregator,
        Computation,
        Edge,
    )

__all__ = [
    "AND",
    "MAX",
    "MIN",
    "OR",
    "OVERWRITE",
    "SUM",
    "Aggregator",
    "Computation",
    "Edge",
    "GraftError",
    "Graph",
    "Master",
    "Vertex",
    "read_graph",
]

_HOMES = {
    "runtime.bsp.master": "Master",
    "runtime.bsp.vertex": "Vertex",
    "runtime.errors": "GraftError",
    "runtime.graphs.graph": "Graph",
    "runtime.graphs.reading": "read_graph",
    "runtime.program": "AND MAX MIN OR OVERWRITE SUM Aggregator Computation Edge",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Seen by a type checker, it would let every misspelt name through.

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"graft.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'graft' has no attribute {name!r}")
