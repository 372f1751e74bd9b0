"""Communities by label propagation, as the Graphalytics benchmark defines it."""

from collections.abc import Sequence

import graft


class LabelPropagation(graft.Computation[int, None, int]):
    iterations: int = 10

    def initial_value(self, vertex_id: int) -> int:
        return vertex_id

    def compute(self, vertex: graft.Vertex, messages: Sequence[int]) -> None:
        if vertex.superstep == 1:
            # The labels are still ids. Edges back to their senders make both directions count.
            for sender in sorted(messages):
                vertex.add_edge(sender)
        elif messages:
            vertex.set_value(self.most_frequent(messages))
        if vertex.superstep <= self.iterations:
            vertex.send_message_to_all_edges(vertex.value)
        else:
            vertex.vote_to_halt()

    def most_frequent(self, labels: Sequence[int]) -> int:
        counts: dict[int, int] = {}
        for label in labels:
            counts[label] = counts.get(label, 0) + 1
        return min(counts, key=lambda label: (-counts[label], label))
