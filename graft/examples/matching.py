"""Approximate maximum-weight matching: vertices that choose each other pair off and leave."""

from collections.abc import Sequence
from typing import NamedTuple

import graft


class State(NamedTuple):
    choice: int = -1  # none
    matched: bool = False


class Note(NamedTuple):
    sender: int
    weight: float = 0.0


class BuggyMatching(graft.Computation[State, float, Note]):
    """Trusts that both directions of an edge have one weight. If not, it may never end."""

    def initial_value(self, vertex_id: int) -> State:
        return State()

    def compute(self, vertex: graft.Vertex, messages: Sequence[Note]) -> None:
        if vertex.value.matched:
            vertex.vote_to_halt()
        elif vertex.superstep % 2 == 0:
            for note in messages:  # from neighbours that have left
                vertex.remove_edges(note.sender)
            self.choose(vertex)
        elif any(note.sender == vertex.value.choice for note in messages):
            vertex.set_value(State(vertex.value.choice, matched=True))
            vertex.send_message_to_all_edges(Note(vertex.id))
            vertex.vote_to_halt()

    def choose(self, vertex: graft.Vertex) -> None:
        if vertex.edges:
            heaviest = max(vertex.edges, key=lambda edge: (edge.value, edge.target))
            vertex.set_value(State(heaviest.target))
            vertex.send_message(heaviest.target, Note(vertex.id))
        else:
            vertex.set_value(State())
            vertex.vote_to_halt()


class Matching(BuggyMatching):
    """The two ends of each edge first agree on the larger of their weights."""

    def compute(self, vertex: graft.Vertex, messages: Sequence[Note]) -> None:
        if vertex.superstep == 0:
            for edge in vertex.edges:
                vertex.send_message(edge.target, Note(vertex.id, edge.value))
        elif vertex.superstep == 1:
            theirs: dict[int, float] = {}
            for note in messages:
                theirs[note.sender] = max(note.weight, theirs.get(note.sender, note.weight))
            for edge in vertex.edges:
                if edge.target not in theirs:
                    vertex.remove_edges(edge.target)
                elif theirs[edge.target] > edge.value:
                    vertex.set_edge_value(edge.target, theirs[edge.target])
        else:
            super().compute(vertex, messages)
