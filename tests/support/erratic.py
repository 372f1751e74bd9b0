"""Programs that take arbitrary actions, decided by all that a call can see."""

import random
from dataclasses import dataclass
from typing import NamedTuple

from hypothesis import strategies as st

import graft


class Erratic:
    salt = 0
    ids = ()  # those that it may address, in the graph or not
    mutating = True
    aggregators = {
        "sum": graft.Aggregator(graft.SUM, 0.5),
        "kept": graft.Aggregator(graft.SUM, 0, persistent=True),
        "least": graft.Aggregator(graft.MIN, 10),
        "order": graft.Aggregator(lambda first, second: first + second, ()),
    }

    def initial_value(self, vertex_id):
        return self.make(random.Random(repr(vertex_id)))

    def master_compute(self, master):
        master.state["calls"] = master.state.get("calls", 0) + master.total_edges
        dice = random.Random(repr((self.salt, master.state, master.aggregated("sum"))))
        if dice.random() < 0.3:
            master.set_aggregated("kept", dice.randrange(9))
        if dice.random() < 0.02:
            master.halt()

    def compute(self, vertex, messages):
        shown = [vertex.aggregated(name) for name in self.aggregators]
        totals = vertex.superstep, vertex.total_vertices, vertex.total_edges
        seen = self.salt, vertex.id, vertex.value, list(vertex.edges), list(messages), shown, totals
        dice = random.Random(repr(seen))
        for _ in range(dice.randrange(5)):
            self.act(vertex, dice)
            if self.mutating and dice.random() < 0.4:
                self.mutate(vertex, dice)
        if dice.random() < 0.7:
            vertex.vote_to_halt()

    def act(self, vertex, dice):
        match dice.randrange(5):
            case 0:
                vertex.set_value(self.make(dice))
            case 1:
                vertex.send_message(dice.choice(self.ids), self.make(dice))
            case 2:
                vertex.send_message_to_all_edges(self.make(dice))
            case 3:
                vertex.aggregate("sum", dice.random())
                vertex.aggregate("kept", dice.randrange(5))
            case 4:
                vertex.aggregate("least", dice.choice([3, 2.5, 7]))
                vertex.aggregate("order", (vertex.id,))

    def mutate(self, vertex, dice):
        one, weight = dice.choice(self.ids), dice.random()
        near = dice.choice([one, *(edge.target for edge in vertex.edges)])
        match dice.randrange(7):
            case 0:
                vertex.add_edge(one, weight)
            case 1:
                vertex.set_edge_value(near, weight)
            case 2:
                vertex.remove_edges(near)
            case 3:
                vertex.request_add_vertex(one, self.make(dice))
            case 4:
                vertex.request_remove_vertex(near)
            case 5:
                vertex.request_add_edge(one, near, weight)
            case 6:
                vertex.request_remove_edges(dice.choice([vertex.id, one]), near)


class Floats(Erratic, graft.Computation[float, float, float]):
    def make(self, dice):
        return dice.choice([dice.random(), 1e17 * dice.random(), -0.0, 0.0, -dice.random()])


class SummedFloats(Floats):
    combiner = graft.SUM


class LeastFloats(Floats):
    combiner = graft.MIN


class LargestInts(Erratic, graft.Computation[int, float, int]):
    combiner = graft.MAX

    def make(self, dice):
        return dice.choice([dice.randrange(-3, 3), -(2**63)])


class SummedInts(LargestInts):
    combiner = graft.SUM

    def make(self, dice):
        return dice.randrange(-2, 3)


class Point(NamedTuple):
    x: int
    y: float | None


@dataclass(frozen=True)
class Tagged:
    point: Point
    on: bool


class Records(Erratic, graft.Computation[Tagged, float, Tagged]):
    def make(self, dice):
        return Tagged(Point(dice.randrange(9), dice.choice([None, 0.5])), dice.random() < 0.5)


class Objects(Erratic, graft.Computation):
    def make(self, dice):
        return [dice.choice(["it's", 2**70, None, {"a": 1.5}])]

    def act(self, vertex, dice):
        super().act(vertex, dice)
        if dice.random() < 0.3:
            vertex.send_message(vertex.id, vertex.value)
            vertex.value.append(vertex.superstep)  # in place, after it was sent
            del vertex.value[:-3]


class JoinedObjects(Objects):
    def combiner(first, second):
        return (first + second)[-4:]


_IDS = [
    list(range(9)),
    [-5, 0, 3, 70, 71, 10**6, 2**62],
    list("abcdefg"),
    [1, 2, 3, "1", "z", 2**70],
]
_KINDS = [
    Floats,
    SummedFloats,
    LeastFloats,
    LargestInts,
    SummedInts,
    Records,
    Objects,
    JoinedObjects,
]


@st.composite
def cases(draw):
    """A program, vertices and weighted edges."""
    ids = draw(st.sampled_from(_IDS))
    vertices = draw(st.lists(st.sampled_from(ids), min_size=3, unique=True))
    ends = st.sampled_from(vertices)
    edges = draw(st.lists(st.tuples(ends, ends, st.sampled_from([0.5, 2.0])), max_size=20))
    program = draw(st.sampled_from(_KINDS))()
    program.salt, program.mutating = draw(st.integers(0, 1000)), draw(st.booleans())
    program.ids = tuple(ids if program.mutating else vertices)
    return program, vertices, edges
