"""The executor that runs any program: in this process, or in a pool when the work is large."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graft.runtime.arrays import Array
from graft.runtime.bsp import delivery, starting
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import Courier, Effects, Globals, Mail
from graft.runtime.bsp.interpreter import Interpreter
from graft.runtime.bsp.pool import Opener, Pool
from graft.runtime.bsp.state import State
from graft.runtime.processes import available_cores
from graft.runtime.progress import Progress, silent
from graft.runtime.watch import WatchPlan

_LARGEST_BATCH = 8192
_SMALLEST_BATCH = 256
# Without --workers: the vertices and edges that pay for a pool, and the calls and messages
# that pay for using it in one superstep.
_POOLED_GRAPH = 50_000
_POOLED_SUPERSTEP = 1_000


class PythonExecutor:
    """Without a `courier`, numpy delivers the messages."""

    engine = "python"
    handed_back = 0

    def __init__(
        self,
        definition: Definition,
        plan: WatchPlan | None,
        opener: Opener,
        workers: int | None = None,
        progress: Progress = silent,
        timeout: float | None = None,
        courier: Courier | None = None,
    ) -> None:
        self._definition = definition
        self._interpreter = Interpreter(definition, plan)
        self._asked_for_pool = workers is not None
        self._size = workers or available_cores()
        self._opener = opener
        self._progress = progress
        self._timeout = timeout
        self._pool: Pool | None = None
        self._courier = courier
        self.set_up_seconds = courier.set_up_seconds if courier else {}

    def initial_values(self, state: State, loaded: Mapping[Any, Any]) -> Array:
        return starting.initial_values(self._definition, state, state.task.active, loaded)

    def compute(self, state: State, shared: Globals) -> list[Effects]:
        count = len(state.task.active)
        if self._wants_pool(state):
            if self._pool is None:
                self._pool = Pool(self._opener, self._size, self._timeout)
            finished = self._pool.run(state, shared, _ranges(count, self._size))
        else:
            finished = (self._interpreter.run(state, shared, *each) for each in _ranges(count, 1))
        effects, done = [], 0
        for piece in finished:
            effects.append(piece)
            done += len(piece.values)
            self._progress(f"superstep {shared.superstep}", done, count)
        return sorted(effects, key=lambda piece: piece.first)

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail:
        if self._courier:
            return self._courier.deliver(state, effects)
        return delivery.deliver(self._definition, state, effects)

    def suspects(self, position: int, state: State, **rows: Array) -> Array | None:
        return None

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        if self._courier:
            self._courier.close()

    def _wants_pool(self, state: State) -> bool:
        if self._timeout:  # Only a call in another process can be ended wherever it is.
            return True
        large_graph = state.num_vertices + state.edges.count >= _POOLED_GRAPH
        busy = len(state.task.active) + len(state.task.messages) >= _POOLED_SUPERSTEP
        return self._size > 1 and (self._asked_for_pool or (large_graph and busy))


def _ranges(count: int, workers: int) -> Iterator[tuple[int, int]]:
    """For a pool they shrink towards the end, so that the workers finish together."""
    first, smallest = 0, min(_SMALLEST_BATCH, -(-count // workers))
    while first < count:
        share = count if workers == 1 else max((count - first) // (2 * workers), smallest)
        stop = min(first + min(share, _LARGEST_BATCH), count)
        yield first, stop
        first = stop
