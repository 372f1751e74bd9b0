"""Delivery for the compiled engine. The mail is that of `runtime.bsp.delivery`, bit for bit."""

from __future__ import annotations

from collections.abc import Sequence

from graft.instrument.compiler.errors import NotCompilable
from graft.instrument.compiler.execution.checking import Trust, first_unlike
from graft.instrument.compiler.execution.delivery_loops import Loops
from graft.instrument.compiler.execution.delivery_routes import Router
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.delivery import deliver_few, deliver_many
from graft.runtime.bsp.effects import BROADCAST, Effects, Mail
from graft.runtime.bsp.state import State
from graft.runtime.process.cores import available_cores
from graft.runtime.values.arrays import concatenated

# So few messages are left to numpy, as a kernel may yet have to be compiled for them.
_FEW = 128


class Delivery:
    """`set_up_seconds` is the part of the time in `deliver` that is spent once: "compile" to get
    the kernels, "load" to transpose the edges."""

    def __init__(
        self,
        definition: Definition,
        workers: int | None,
        trust: Trust | None = None,
        timeout: float | None = None,
    ) -> None:
        self.set_up_seconds = {"compile": 0.0, "load": 0.0}
        self._definition = definition
        self._trust = trust or Trust()
        self._loops = Loops(definition, self.set_up_seconds, timeout)
        workers = workers or available_cores()
        self._router = Router(definition, self._loops, workers, self.set_up_seconds)
        self._compiles = True

    def deliver(self, state: State, effects: Sequence[Effects]) -> Mail:
        if mail := deliver_few(self._definition, state, effects):
            return mail
        if self._compiles and self._trust.intact and _sent_many(state, effects):
            self._loops.begin(state.edges.count)
            try:
                mail = self._router.deliver(state, effects)
            except NotCompilable:  # the combiner
                self._compiles = False
            if mail and self._definition.combiner is not None:
                self._check(state.control.superstep)
                self._trust.unchecked = True
        if mail and self._trust.intact:
            return mail
        # What a kernel gives up on, such as an overflow, gets Python's result or traceback here.
        return deliver_many(self._definition, state, effects)

    def _check(self, superstep: int) -> None:
        if not self._loops.folds:
            return
        layout, combine = self._definition.layouts.message, self._definition.combiner
        assert combine is not None
        folds = concatenated(self._loops.folds)
        pairs = list(zip(layout.unpack(folds[::3]), layout.unpack(folds[1::3]), strict=True))
        if first_unlike(folds[2::3], lambda at: layout.column([combine(*pairs[at])])) is not None:
            self._trust.lose(superstep, "what the combiner gives")

    def close(self) -> None:
        self._loops.brake.pulled = True  # An interrupt may have left a thread in the combiner.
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
