"""The executor that runs any program: in this process, or in a pool when the work is large.

Unless the user has asked for workers, the answer is that of one process. At a sign of hidden state
the pool is given up, and this process goes on from the last call that stands. The change may have
been a first use, which fills a cache or imports a module, so a few times a new pool is forked.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graft.runtime.bsp import delivery, starting
from graft.runtime.bsp.barrier_watch import BarrierWatch
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import Effects, Globals, Mail
from graft.runtime.bsp.executor import Courier
from graft.runtime.bsp.interpreter import Interpreter, Opener
from graft.runtime.bsp.state import State
from graft.runtime.process.cores import available_cores
from graft.runtime.progress import Progress, silent
from graft.runtime.state.hidden import HiddenState, warn_of_sharing
from graft.runtime.values.arrays import Array
from graft.runtime.watch import WatchPlan

if TYPE_CHECKING:  # Most runs have none, and need not wait for multiprocessing to load.
    from graft.runtime.bsp.pool import Pool

_LARGEST_BATCH = 8192
_SMALLEST_BATCH = 256
# Without --workers: the vertices and edges that pay for a pool, and the calls and messages
# that pay for using it in one superstep.
_POOLED_GRAPH = 50_000
_POOLED_SUPERSTEP = 1_000
# The calls that a batch needs for each second that the look at hidden state after it takes.
_CALLS_A_SECOND = 20_000_000
# A look that takes longer than this many seconds must be paid for by that many times the work.
_CHEAP_LOOK, _WORK_FOR_A_LOOK = 0.05, 10
_FRESH_STARTS = 2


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
        notify: Callable[[str], None] = lambda note: None,
        isolates: bool = False,
    ) -> None:
        self._definition = definition
        self._interpreter = Interpreter(definition, plan)
        self._size = workers or available_cores()
        self._asked_for_pool = workers is not None and workers > 1
        self._opener = opener
        self._progress = progress
        self._timeout = timeout
        self._isolates = isolates or bool(timeout)
        self._notify = notify
        self._pool: Pool | None = None
        self._watch: BarrierWatch | None = None  # from when the pool is first wanted
        self._has_state = False
        self._fresh_starts = _FRESH_STARTS
        self._call_seconds = 0.0  # of a call in this process's last batch
        self._courier = courier
        self.set_up_seconds = courier.set_up_seconds if courier else {}

    def initial_values(self, state: State, loaded: Mapping[Any, Any]) -> Array:
        return starting.initial_values(self._definition, state, state.task.active, loaded)

    def compute(self, state: State, shared: Globals) -> list[Effects]:
        count = len(state.task.active)
        if 0 < count <= _SMALLEST_BATCH and not self._wants_pool(state, count):
            return [self._here(state, shared, 0, count)]
        effects: list[Effects] = []
        for piece in self._pieces(state, shared):
            effects.append(piece)
            self._progress(f"superstep {shared.superstep}", piece.stop, count)
        return effects

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail:
        if self._courier:
            return self._courier.deliver(state, effects)
        return delivery.deliver(self._definition, state, effects)

    def suspects(self, position: int, state: State, **rows: Array) -> Array | None:
        return None

    def close(self) -> None:
        self._interpreter.close()
        if self._pool:
            self._pool.close()
        if self._courier:
            self._courier.close()

    def _pieces(self, state: State, shared: Globals) -> Iterator[Effects]:
        count, done = len(state.task.active), 0
        while done < count:
            if self._wants_pool(state, count - done) and (pool := self._ready_pool()):
                least = int(self._watched().hidden.seconds * _CALLS_A_SECOND)
                ranges = _ranges(done, count, self._size, least)
                for piece in pool.run(state, shared, ranges, self._goes_on_after):
                    done = piece.stop
                    yield piece
            if done < count:
                first, done = done, min(done + _LARGEST_BATCH, count)
                yield self._here(state, shared, first, done)

    def _here(self, state: State, shared: Globals, first: int, stop: int) -> Effects:
        if self._watch:
            self._watch.calls_ran = True
        started = time.perf_counter()
        piece = self._interpreter.run(state, shared, first, stop)
        self._call_seconds = (time.perf_counter() - started) / (stop - first)
        return piece

    def _wants_pool(self, state: State, calls: int) -> bool:
        if self._asked_for_pool or self._has_state:
            return self._asked_for_pool
        if self._isolates:  # Only a call in another process can be ended wherever it is.
            return True
        large_graph = state.num_vertices + state.edges.count >= _POOLED_GRAPH
        busy = len(state.task.active) + len(state.task.messages) >= _POOLED_SUPERSTEP
        if not (self._size > 1 and large_graph and busy):
            return False
        look = self._watched().hidden.seconds
        return look < _CHEAP_LOOK or calls * self._call_seconds > look * _WORK_FOR_A_LOOK

    def _watched(self) -> BarrierWatch:
        if self._watch is None:
            self._watch = BarrierWatch(self._definition, self._interpreter.hidden_state())
        return self._watch

    def _ready_pool(self) -> Pool | None:
        if self._pool and not self._has_state and (change := self._watched().change()):
            self._goes_on_after(change)
        if not (self._pool or self._has_state):
            if self._watch and self._watch.calls_ran:  # The code may reach other things by now.
                self._watch = None
            self._start_pool(self._watched().hidden)
        return self._pool

    def _start_pool(self, hidden: HiddenState) -> None:
        from graft.runtime.bsp.pool import Pool

        found = hidden.evidence
        if found and self._isolates and not (hidden.in_memory or self._asked_for_pool):
            self._size, found = 1, None  # One worker makes the calls in order, and can be ended.
        if not found or self._goes_on(found):
            self._pool = Pool(self._opener, self._size, self._timeout)
            if found := self._pool.difference_from(hidden):
                self._goes_on(found)

    def _goes_on_after(self, change: str) -> bool:
        assert self._pool is not None
        if self._asked_for_pool or not (self._fresh_starts and self._pool.is_forked):
            return self._goes_on(change)
        self._pool.close()
        self._pool = self._watch = None
        self._fresh_starts -= 1
        return False

    def _goes_on(self, finding: str) -> bool:
        """Whether the pool is still to be used, now that the program is known to have state."""
        if self._has_state:
            return self._asked_for_pool
        self._has_state = True
        if self._asked_for_pool:
            remedy = "Without --workers, it runs in one process."
            warn_of_sharing(type(self._definition.program), finding, remedy)
            return True
        self._notify(f"Running in one process, since the program {finding}.")
        if self._pool:
            self._pool.close()
            self._pool = None
        return False


def _ranges(first: int, count: int, workers: int, least: int) -> Iterator[tuple[int, int]]:
    """They shrink towards the end, so that the workers finish together."""
    smallest = min(max(least, _SMALLEST_BATCH), -((first - count) // workers))
    while first < count:
        share = min((count - first) // (2 * workers), _LARGEST_BATCH)
        stop = min(first + max(share, smallest), count)
        yield first, stop
        first = stop
