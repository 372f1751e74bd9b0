"""The smallest total weight from a source."""

import math
from collections.abc import Sequence

import graft


class ShortestPaths(graft.Computation[float, float, float]):
    source: int | str = 0
    combiner = graft.MIN

    def initial_value(self, vertex_id: int | str) -> float:
        return math.inf

    def compute(self, vertex: graft.Vertex, messages: Sequence[float]) -> None:
        best = 0.0 if vertex.id == self.source else min(messages, default=math.inf)
        if best < vertex.value:
            vertex.set_value(best)
            for edge in vertex.edges:
                vertex.send_message(edge.target, best + edge.value)
        vertex.vote_to_halt()
