"""The local clustering coefficient, as the Graphalytics benchmark defines it.

Its messages are Python objects, so it runs on the Python engine.
"""

from collections.abc import Sequence
from typing import Any

import graft


class ClusteringCoefficient(graft.Computation[float, None, Any]):
    def compute(self, vertex: graft.Vertex, messages: Sequence[Any]) -> None:
        targets = {edge.target for edge in vertex.edges} - {vertex.id}
        if vertex.superstep == 0:
            vertex.send_message_to_all_edges(vertex.id)
        elif vertex.superstep == 1:
            # Tell all neighbours, in either direction, where this vertex's edges lead.
            for neighbor in sorted((targets | set(messages)) - {vertex.id}):
                vertex.send_message(neighbor, (vertex.id, targets))
        else:
            neighbors = {sender for sender, _ in messages}
            arcs = sum(len(ends & neighbors) for _, ends in messages)
            if len(neighbors) > 1:
                vertex.set_value(arcs / (len(neighbors) * (len(neighbors) - 1)))
            vertex.vote_to_halt()
