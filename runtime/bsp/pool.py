"""Runs the interpreter in worker processes.

Numbers reach the workers through shared arrays. Objects go down the pipe: ids and edge values
once, vertex values and messages with each batch.

Batches are taken in order, and each stands only if it left the worker's hidden state unchanged.
Then the next one began as it would have in one process, whichever worker made it.
"""

from __future__ import annotations

import signal
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from multiprocessing.connection import wait
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np

from graft.runtime.bsp.digesting import words_of
from graft.runtime.bsp.edges import EdgeStore
from graft.runtime.bsp.effects import Effects, Globals
from graft.runtime.bsp.interpreter import Batch, Opener
from graft.runtime.bsp.lost import CallLost
from graft.runtime.bsp.sharing import Handle, shared_array
from graft.runtime.bsp.slots import Slots
from graft.runtime.bsp.state import State
from graft.runtime.errors import WorkerDied
from graft.runtime.process import losses
from graft.runtime.process.garbage import collector_relaxed
from graft.runtime.process.heartbeat import (
    KILL,
    MAIN,
    PART,
    POLL_SECONDS,
    POSITION,
    CallClock,
    Heartbeat,
)
from graft.runtime.process.held_output import HeldOutput
from graft.runtime.process.scratch import scratch_folder
from graft.runtime.process.workers import Worker, workers_fork
from graft.runtime.state.hidden import HiddenState
from graft.runtime.values.arrays import Array, grown

_LONGEST_SILENCE = 2  # seconds for which a batch's output is held, once its turn has come


class _Answer(NamedTuple):
    effects: Effects | CallLost
    change: str | None = None  # to the worker's hidden state, by these calls or earlier ones
    printed: list[int] | None = None


class Pool:
    def __init__(self, opener: Opener, size: int, timeout: float | None = None) -> None:
        self._heartbeats: dict[Worker, Heartbeat] = {}
        self._outputs: dict[Worker, HeldOutput] = {}
        self._shared: dict[str, Array] = {}
        self._ids_sent = 0
        self._edges_sent = (0, 0)  # generation, count
        self._timeout, self.is_forked = timeout, workers_fork()
        with ExitStack() as held:
            self._scratch = held.enter_context(scratch_folder())
            for number in range(size):
                heartbeat = Heartbeat(str(self._scratch / f"heartbeat-{number}"))
                output = HeldOutput(str(self._scratch / f"output-{number}"))
                worker = Worker(partial(_Server, opener, heartbeat.path, output))
                self._heartbeats[held.enter_context(closing(worker))] = heartbeat
                self._outputs[worker] = output
            self._held = held.pop_all()
        self._workers = list(self._heartbeats)

    def difference_from(self, hidden: HiddenState) -> str | None:
        """A worker that was not forked imports the program anew, and may get other data."""
        if self.is_forked:
            return None
        own = hidden.digests()
        for theirs in self._tell_all("digests"):
            for name in own.keys() & theirs.keys():
                if own[name] != theirs[name]:
                    return f"has another {name} in a new process"
        return None

    def run(
        self,
        state: State,
        shared: Globals,
        ranges: Iterator[tuple[int, int]],
        goes_on: Callable[[str], bool],
    ) -> Iterator[Effects]:
        """The effects of each range of calls, in order.

        If a range changes hidden state, `goes_on` is told how. Unless it agrees, neither that range
        nor a later one is given, what they printed is dropped, and the pool is of no further use.
        """
        self._publish(state)
        self._tell_all("begin", shared)
        # A worker's next range waits in its pipe, unless objects could fill that and block us both.
        depth = 1 if object in (state.values.dtype, state.task.messages.dtype) else 2
        turns = deque(w for w in self._workers * depth if self._assign(w, state, ranges))
        answers = {worker: deque[_Answer]() for worker in self._workers}
        owed = Counter(turns)
        clocks = {worker: CallClock() for worker in self._workers}
        while turns:
            output, waited = self._outputs[turns[0]], time.monotonic()
            try:
                while not answers[turns[0]]:
                    for worker, answer in self._next_answers(+owed, clocks):
                        answers[worker].append(answer)
                        owed[worker] -= 1
                        if isinstance(answer.effects, CallLost):
                            owed[worker], ranges = 0, iter(())
                        elif self._assign(worker, state, ranges):
                            owed[worker] += 1
                            turns.append(worker)
                    if time.monotonic() - waited > _LONGEST_SILENCE and not answers[turns[0]]:
                        output.show()  # It may hang, and the user needs to see how far it came.
            except (KeyboardInterrupt, WorkerDied):
                output.show()
                raise
            effects, change, printed = answers[turns.popleft()].popleft()
            if change and not goes_on(change):
                return
            output.show(printed)
            if isinstance(effects, CallLost):
                raise effects
            yield effects
        for output in self._outputs.values():
            output.clear()

    def close(self) -> None:
        self._held.close()

    def _next_answers(
        self, busy: Iterable[Worker], clocks: dict[Worker, CallClock]
    ) -> Iterator[tuple[Worker, _Answer]]:
        ready = wait([worker.connection for worker in busy], POLL_SECONDS)
        for worker in busy:
            heartbeat = self._heartbeats[worker]
            if worker.connection in ready:
                yield worker, self._answer(worker)
            elif self._timeout and clocks[worker].kill_if_hung(heartbeat, self._timeout):
                failure = losses.hang(heartbeat.stack(), self._timeout, "compute")
                yield worker, _Answer(CallLost(heartbeat.cells[POSITION], failure))

    def _answer(self, worker: Worker) -> _Answer:
        try:
            return cast(_Answer, worker.receive())
        except WorkerDied:
            heartbeat, code = self._heartbeats[worker], worker.process.exitcode
            if heartbeat.cells[PART] != MAIN or code in (-KILL, -signal.SIGTERM):  # from outside
                raise
            failure = losses.crash(heartbeat.stack(), code, "compute")
            return _Answer(CallLost(heartbeat.cells[POSITION], failure))

    def _assign(self, worker: Worker, state: State, ranges: Iterator[tuple[int, int]]) -> bool:
        calls = next(ranges, None)
        if calls is not None:
            columns = {"values": state.values, "messages": state.task.messages}
            names = [name for name, column in columns.items() if column.dtype == object]
            batch = Batch.of(state, *calls) if names else None
            objects = {name: getattr(batch, name) for name in names}
            with suppress(WorkerDied):  # Its missing answer will tell which call it died in.
                worker.send(("run", calls, objects))
        return calls is not None

    def _tell_all(self, *request: Any) -> list[Any]:
        for worker in self._workers:
            worker.send(request)
        return [worker.receive() for worker in self._workers]

    def _publish(self, state: State) -> None:
        self._publish_ids(state.slots)
        edges = state.edges
        for name in ("starts", "degrees", "targets"):
            setattr(edges, name, self._adopted(name, getattr(edges, name)))
        self._publish_edge_values(edges)
        if state.values.dtype != object:
            state.values = self._adopted("values", state.values)
        for name, array in state.task._asdict().items():
            if array.dtype != object:
                if name not in self._shared or len(self._shared[name]) < len(array):
                    self._allocate(name, array.dtype, len(array) + len(array) // 2)
                self._shared[name][: len(array)] = array

    def _publish_ids(self, slots: Slots) -> None:
        if not self._ids_sent:
            if slots.loaded.dtype == object:
                self._tell_all("keep", "ids", slots.loaded)
            else:
                self._adopted("ids", slots.loaded)
            self._ids_sent = len(slots.loaded)
        if self._ids_sent < slots.count:
            self._tell_all("add_ids", slots.ids[self._ids_sent :].tolist())
            self._ids_sent = slots.count

    def _publish_edge_values(self, edges: EdgeStore) -> None:
        values = edges.values
        if values.strides == (0,):
            self._tell_all("repeat_edge_value", values[:1].copy(), len(values))
        elif values.dtype != object:
            edges.values = self._adopted("edge_values", values)
        elif self._edges_sent != (edges.generation, edges.used) or not edges.used:
            generation, count = self._edges_sent
            start = count if generation == edges.generation else 0
            self._tell_all("put_edge_values", start, values[start : edges.used])
            self._edges_sent = edges.generation, edges.used

    def _adopted(self, name: str, array: Array) -> Array:
        """`array`, moved into shared memory unless it is there already."""
        if self._shared.get(name) is not array:
            self._allocate(name, array.dtype, len(array))[:] = array
        return self._shared[name]

    def _allocate(self, name: str, dtype: np.dtype[Any], length: int) -> Array:
        announce = partial(self._tell_all, "attach", name)
        self._shared[name] = shared_array(dtype, length, self._scratch, announce)
        return self._shared[name]


class _Server:
    """The worker's side. A request is the name of a method, and its arguments."""

    def __init__(self, opener: Opener, heartbeat: str, output: HeldOutput) -> None:
        Heartbeat(heartbeat).begin()
        self._arrays: dict[str, Array] = {"edge_values": np.zeros(0, object)}
        self._held = ExitStack()
        self._held.enter_context(collector_relaxed())
        self._interpreter = self._held.enter_context(opener())
        self._hidden = self._interpreter.hidden_state()
        self._change: str | None = None
        self._output = output
        output.begin()

    def __call__(self, request: tuple[Any, ...]) -> Any:
        return getattr(self, request[0])(*request[1:])

    def digests(self) -> dict[str, int]:
        return self._hidden.digests()

    def keep(self, name: str, array: Array) -> None:
        self._arrays[name] = array
        if name == "ids":
            self._slots = Slots(array)

    def attach(self, name: str, handle: Handle) -> None:
        self.keep(name, handle.open())

    def add_ids(self, ids: list[Any]) -> None:
        self._slots.append(ids)

    def repeat_edge_value(self, value: Array, count: int) -> None:
        self.keep("edge_values", np.broadcast_to(value, count))

    def put_edge_values(self, start: int, values: Array) -> None:
        kept = self._arrays["edge_values"] if start else np.zeros(0, object)
        self.keep("edge_values", grown(kept, start + len(values)))
        self._arrays["edge_values"][start : start + len(values)] = values

    def begin(self, shared: Globals) -> None:
        self._globals = shared

    def run(self, calls: tuple[int, int], objects: dict[str, Array]) -> _Answer:
        arrays, (first, stop) = self._arrays, calls
        slots, offsets = arrays["active"][first:stop], arrays["offsets"][first : stop + 1]
        values = objects["values"] if "values" in objects else arrays["values"][slots]
        messages = objects.get("messages")
        if messages is None:
            messages = arrays["messages"][offsets[0] : offsets[-1]]
        edges = SimpleNamespace(**arrays | {"values": arrays["edge_values"]})
        batch = Batch(first, slots, values, offsets, messages)
        effects = self._interpreter.run_batch(
            self._slots, cast(EdgeStore, edges), self._globals, batch
        )
        if (plan := self._interpreter.plan) and plan.digests:
            effects.words = words_of(effects)
        self._change = self._change or self._hidden.change_or_draw()
        return _Answer(effects, self._change, self._output.ends())
