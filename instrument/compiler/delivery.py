"""Delivery for the compiled engine. The mail is that of `runtime.bsp.delivery`, bit for bit."""

from __future__ import annotations

from collections.abc import Sequence

from graft.instrument.compiler.delivery_routes import Router
from graft.instrument.compiler.errors import NotCompilable
from graft.runtime.bsp import delivery
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import BROADCAST, Effects, Mail
from graft.runtime.bsp.state import State
from graft.runtime.processes import available_cores

# So few messages are left to numpy, as a kernel may yet have to be compiled for them.
_FEW = 128


class Delivery:
    """`set_up_seconds` is the part of the time in `deliver` that is spent once: "compile" to get
    the kernels, "load" to transpose the edges."""

    def __init__(self, definition: Definition, workers: int | None) -> None:
        self.set_up_seconds = {"compile": 0.0, "load": 0.0}
        self._definition = definition
        self._router = Router(definition, workers or available_cores(), self.set_up_seconds)
        self._compiles = True

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail:
        mail = None
        if self._compiles and _sent_many(state, effects):
            try:
                mail = self._router.deliver(state, effects)
            except NotCompilable:  # the combiner
                self._compiles = False
        # What a kernel gives up on, such as an overflow, gets Python's result or traceback here.
        return mail or delivery.deliver(self._definition, state, effects)

    def close(self) -> None:
        self._router.close()


def _sent_many(state: State, effects: Sequence[Effects]) -> bool:
    if sum(len(piece.outbox.targets) for piece in effects) >= _FEW:
        return True
    sent = 0
    for piece in effects:
        offsets, targets = piece.outbox[:2]
        if BROADCAST in targets:
            senders = state.task.active[piece.first : piece.stop][offsets[1:] > offsets[:-1]]
            sent += int(state.edges.degrees[senders].sum())
    return sent >= _FEW
