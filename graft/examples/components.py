"""Connected components, each labelled with its smallest id."""

from collections.abc import Sequence

import graft


class Components(graft.Computation[int, None, int]):
    """For a graph that stores both directions, as --undirected makes it."""

    combiner = graft.MIN

    def initial_value(self, vertex_id: int) -> int:
        return vertex_id

    def compute(self, vertex: graft.Vertex, messages: Sequence[int]) -> None:
        smallest = min(messages, default=vertex.value)
        if smallest < vertex.value or not messages:
            vertex.set_value(smallest)
            vertex.send_message_to_all_edges(smallest)
        vertex.vote_to_halt()


class WeakComponents(Components):
    """For any graph: it first adds the reverse of every edge."""

    def compute(self, vertex: graft.Vertex, messages: Sequence[int]) -> None:
        if vertex.superstep == 0:
            for edge in vertex.edges:
                vertex.request_add_edge(edge.target, vertex.id)
        else:
            super().compute(vertex, messages)
