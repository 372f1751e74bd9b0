"""PageRank, as the Graphalytics benchmark defines it."""

from collections.abc import Sequence

import graft


class PageRank(graft.Computation[float, None, float]):
    damping: float = 0.85
    iterations: int = 20
    combiner = graft.SUM
    aggregators = {"sinks": graft.Aggregator(graft.SUM, 0.0)}

    def compute(self, vertex: graft.Vertex, messages: Sequence[float]) -> None:
        count = vertex.total_vertices
        if vertex.superstep == 0:
            rank = 1 / count
        else:
            received = sum(messages) + vertex.aggregated("sinks") / count
            rank = (1 - self.damping) / count + self.damping * received
        vertex.set_value(rank)
        if vertex.superstep == self.iterations:
            vertex.vote_to_halt()
        elif degree := len(vertex.edges):
            vertex.send_message_to_all_edges(rank / degree)
        else:
            vertex.aggregate("sinks", rank)  # to be spread over all vertices
