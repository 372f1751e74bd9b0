"""Walkers take random out-edges. A vertex's value is how many stand on it."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

import graft

Count = TypeVar("Count", bound=np.integer[Any])


class Walk(graft.Computation[int, None, Count]):
    """A message is the number of walkers on one edge."""

    counter: type[Count]
    walkers: int = 100
    steps: int = 5

    def compute(self, vertex: graft.Vertex, messages: Sequence[Count]) -> None:
        edges = vertex.edges
        here = self.walkers if vertex.superstep == 0 else sum(int(count) for count in messages)
        if not edges:
            vertex.set_value(vertex.value + here)  # They stay for good.
        elif vertex.superstep == self.steps:
            vertex.set_value(here)
        else:
            counts = np.zeros(len(edges), self.counter)
            for _ in range(here):
                counts[vertex.random.randrange(len(counts))] += 1
            for edge, count in zip(edges, counts, strict=True):
                if count != 0:
                    vertex.send_message(edge.target, count)
        vertex.vote_to_halt()


class BuggyRandomWalk(Walk[np.int16]):
    """Saves memory with counters that turn negative past 32,767 walkers."""

    counter = np.int16


class RandomWalk(Walk[np.int64]):
    counter = np.int64
