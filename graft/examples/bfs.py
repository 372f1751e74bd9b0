"""Breadth-first search: the fewest hops from a source."""

from collections.abc import Sequence

import graft

UNREACHED = 2**63 - 1


class BreadthFirstSearch(graft.Computation[int, None, int]):
    source: int | str = 0
    combiner = graft.MIN

    def initial_value(self, vertex_id: int | str) -> int:
        return UNREACHED

    def compute(self, vertex: graft.Vertex, messages: Sequence[int]) -> None:
        hops = 0 if vertex.id == self.source else min(messages, default=UNREACHED)
        if hops < vertex.value:
            vertex.set_value(hops)
            vertex.send_message_to_all_edges(hops + 1)
        vertex.vote_to_halt()
