"""Delivery for the compiled engine. The mail is that of `runtime.bsp.delivery`, bit for bit."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graft.runtime.bsp import delivery
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import BROADCAST, Effects, Mail
from graft.runtime.bsp.state import State
from graft.runtime.processes import available_cores

if TYPE_CHECKING:
    from graft.instrument.compiler.delivery_routes import Router

# Numpy moves this many messages in about the time that Numba takes to start.
_WORTH_STARTING = 4_000_000
# So few are left to numpy even then, as a kernel may yet have to be compiled for them.
_FEW = 128


class Delivery:
    """Uses numpy until the run has sent enough to pay for starting the kernels.

    `set_up_seconds` is the part of the time in `deliver` that is spent once: "compile" to start
    Numba and get the kernels, "load" to transpose the edges.
    """

    def __init__(self, definition: Definition, workers: int | None) -> None:
        self._definition = definition
        self._workers = workers or available_cores()
        self._router: Router | None = None
        started = f"{__name__}_routes" in sys.modules
        self._messages_to_start = 0 if started else _WORTH_STARTING
        self.set_up_seconds = {"compile": 0.0, "load": 0.0}

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail:
        mail = None
        if self._definition.layouts.message.flat and self._wants_kernels(state, effects):
            self._router = self._router or self._start()
            mail = self._router.deliver(state, effects)
        # What a kernel gives up on, such as an overflow, gets Python's result or traceback here.
        return mail or delivery.deliver(self._definition, state, effects)

    def close(self) -> None:
        if self._router:
            self._router.close()
            self._router = None

    def _wants_kernels(self, state: State, effects: Sequence[Effects]) -> bool:
        entries = sum(len(piece.outbox.targets) for piece in effects)
        if entries >= _FEW and self._messages_to_start <= 0:
            return True
        sent = sum(_estimate_sent(state, piece) for piece in effects)
        if sent >= _FEW:
            self._messages_to_start -= sent
        return sent >= _FEW and self._messages_to_start <= 0

    def _start(self) -> Router:
        started = time.perf_counter()
        from graft.instrument.compiler.delivery_routes import Router

        router = Router(self._definition, self._workers, self.set_up_seconds)
        self.set_up_seconds["compile"] += time.perf_counter() - started
        return router


def _estimate_sent(state: State, piece: Effects) -> int:
    offsets, targets = piece.outbox[:2]
    if BROADCAST not in targets:
        return len(targets)
    senders = state.task.active[piece.first : piece.stop][offsets[1:] > offsets[:-1]]
    return max(len(targets), int(state.edges.degrees[senders].sum()))
