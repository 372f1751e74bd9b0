"""Colours an undirected graph: each colour goes to a maximal independent set of what is left."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import graft


class Phase(enum.Enum):
    DRAW = enum.auto()
    DECIDE = enum.auto()
    NEXT_COLOUR = enum.auto()


class State(NamedTuple):
    colour: int = -1  # none yet
    ticket: int = 0
    excluded: bool = False  # a neighbour has the current colour


class Bid(NamedTuple):
    ticket: int
    sender: int


class Colouring(graft.Computation[State, None, Bid]):
    aggregators = {
        "phase": graft.Aggregator(graft.OVERWRITE, Phase.NEXT_COLOUR, persistent=True),
        "colour": graft.Aggregator(graft.OVERWRITE, 0, persistent=True),
        "anyone_drew": graft.Aggregator(graft.OR, False),
    }

    def initial_value(self, vertex_id: int) -> State:
        return State()

    def master_compute(self, master: graft.Master) -> None:
        if master.aggregated("phase") is not Phase.DRAW:
            master.set_aggregated("phase", Phase.DRAW)
        elif master.aggregated("anyone_drew"):
            master.set_aggregated("phase", Phase.DECIDE)
        else:
            master.set_aggregated("phase", Phase.NEXT_COLOUR)
            master.set_aggregated("colour", master.aggregated("colour") + 1)

    def compute(self, vertex: graft.Vertex, messages: Sequence[Bid]) -> None:
        state, phase = vertex.value, vertex.aggregated("phase")
        if state.colour >= 0:
            vertex.vote_to_halt()
        elif phase is Phase.NEXT_COLOUR:
            vertex.set_value(State())
        elif state.excluded:
            return
        elif phase is Phase.DECIDE:
            own = Bid(state.ticket, vertex.id)
            if all(self.beats(own, rival) for rival in messages):
                vertex.set_value(State(vertex.aggregated("colour")))
                vertex.send_message_to_all_edges(own)
                vertex.vote_to_halt()
        elif messages:  # from a neighbour that has just won
            vertex.set_value(State(excluded=True))
        else:
            ticket = vertex.random.randrange(max(len(vertex.edges), 1))
            vertex.set_value(State(ticket=ticket))
            vertex.send_message_to_all_edges(Bid(ticket, vertex.id))
            vertex.aggregate("anyone_drew", True)

    def beats(self, own: Bid, rival: Bid) -> bool:
        return own <= rival  # Equal tickets go to the smaller id.


class BuggyColouring(Colouring):
    """Two neighbours with equal tickets both enter the set."""

    def beats(self, own: Bid, rival: Bid) -> bool:
        return own.ticket <= rival.ticket
