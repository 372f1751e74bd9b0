"""A compiled function of a program, and the inputs that it reads at run time."""

from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from graft.instrument.compiler.errors import NotCompilable
from graft.instrument.compiler.language import host, kinds, remedies, storage
from graft.instrument.compiler.language.flow import GROWING, MOST_ATTEMPTS
from graft.instrument.compiler.language.ir import Unreachable
from graft.instrument.compiler.language.lowering import Knowledge, Lowering, holds_containers
from graft.instrument.compiler.language.python import PythonLowering
from graft.instrument.compiler.language.source import Function, function_of
from graft.instrument.compiler.native import Native
from graft.instrument.compiler.witnesses import Witnesses
from graft.runtime.bsp.definition import Definition
from graft.runtime.program import Computation
from graft.runtime.values.arrays import Array
from graft.runtime.values.shapes import Nothing, Number
from graft.runtime.watch import ALL_SUPERSTEPS, WatchPlan

_STACK = 20_000  # Python frames; each inlined call takes some dozens
_MOST_PARTS = 512
_MOST_RENEWALS = 12


class Setup(kinds.Static):
    """What the library knows of a program while it is compiled."""

    def __init__(
        self,
        definition: Definition,
        function: Any,
        plan: WatchPlan | None = None,
        *,
        text_ids: bool = False,
    ) -> None:
        self.program = definition.program
        self.has_master = hasattr(self.program, "master_compute")
        self.function = function
        self.probed = True  # whether its branches have probes
        self.more_arguments: tuple[Any, ...] = ()
        self.layouts = definition.layouts
        self.text_ids = text_ids
        self.aggregators = definition.aggregators
        self.aggregated: Mapping[str, Any] = {}  # set before each superstep
        self.ignores_weights = isinstance(self.layouts.edge.shape, Nothing)
        self.default_weight = True if isinstance(self.layouts.edge.shape, Number) else None
        self.watched = plan is not None
        self.always_checks = plan is not None and plan.supersteps == ALL_SUPERSTEPS
        self.digests = plan is not None and plan.digests and not text_ids
        self.combines = definition.combiner is not None
        checks = list(enumerate(plan.checks)) if plan else []
        self.value_checks = _Listed((at, c.holds) for at, c in checks if c.kind == "value")
        self.message_checks = _Listed((at, c.holds) for at, c in checks if c.kind == "message")
        self.checks_read_target = any(
            c.kind == "message" and "target" in c.reads for _, c in checks
        )

    def root(self) -> Function:
        """Where to lay an obstacle that has no line of its own."""
        callables = self.function, self.program.compute, Computation.compute
        functions = (getattr(each, "__func__", each) for each in callables)
        return function_of(next(filter(inspect.isfunction, functions)))

    def obstacle(self, reason: str) -> NotCompilable:
        root = self.root()
        return NotCompilable(reason, root.file, root.node.lineno)

    def require_declared(self, *names: str) -> None:
        for name in names:
            layout = getattr(self.layouts, name)
            if not storage.is_storable(layout):
                owner = f"the {name} type of {type(self.program).__name__}"
                raise self.obstacle(f"{owner} {remedies.flaw_of(layout.shape)}")


class _Listed(tuple[Any, ...]):
    """A tuple that is unrolled however long it is."""

    _fields = ()


def lower(driver: Callable[[], None], knowledge: Knowledge) -> Lowering:
    """Passes over `driver`, a function of the library, until the kinds settle."""
    try:
        return _lower(driver, knowledge)
    except NotCompilable:
        if not knowledge.rolled:
            raise
    # The body of some loop may need its item as a constant.
    unrolled = Knowledge(knowledge.setup, knowledge.changing)
    unrolled.may_roll = False
    return _lower(driver, unrolled)


def _lower(driver: Callable[[], None], knowledge: Knowledge) -> Lowering:
    limit, setup = sys.getrecursionlimit(), knowledge.setup
    sys.setrecursionlimit(max(limit, _STACK))
    try:
        with _own_faults(setup), knowledge.assumptions.noting():
            for _ in range(MOST_ATTEMPTS):
                knowledge.revision.needed = False
                cx = PythonLowering(knowledge, setup.root())
                with suppress(Unreachable):
                    cx.apply(kinds.const(driver), [])
                    cx.do("br label %exit")
                if not knowledge.revision.needed:
                    return cx
                cells = knowledge.cells.values()
                if any(cell.kind and len(cell.kind.slots) > _MOST_PARTS for cell in cells):
                    break
    finally:
        sys.setrecursionlimit(limit)
    raise setup.obstacle(GROWING)


@contextmanager
def _own_faults(setup: Setup) -> Iterator[None]:
    try:
        yield
    except NotCompilable:
        raise
    except Exception as error:  # The program is not at fault, and Python can still run it.
        raise setup.obstacle(f"Graft's compiler failed with {error!r:.200}") from error


def require_settled(setup: Setup, renewals: int) -> None:
    if renewals > _MOST_RENEWALS:
        raise setup.obstacle("a function or a constant that it uses keeps changing")


class Kernel:
    """`seconds` is the time that it has spent compiling again, after something has changed."""

    def __init__(self, driver: Callable[[], None], setup: Setup) -> None:
        self._driver = driver
        self._packed: dict[Hashable, tuple[Any, host.Packer, list[int]]] = {}
        self._texts: host.Texts | None = None
        self.setup = setup
        self.knowledge = Knowledge(setup)
        self.seconds = 0.0
        self._renewals = 0
        self._compile()

    def _compile(self) -> None:
        self.lowered = lower(self._driver, self.knowledge)
        self.knowledge = self.lowered.knowledge
        with _own_faults(self.setup):
            self.native = Native(self.lowered.text())
        self._packed.clear()
        self.witnesses = Witnesses(self.lowered.probes)

    def _compile_again(self) -> None:
        started = time.perf_counter()
        self._compile()
        self.seconds += time.perf_counter() - started

    def forget_inputs(self) -> None:
        """Containers may have changed in place."""
        self._packed.clear()

    def renew(self) -> None:
        """Compile again if something that the kernel takes as fixed has changed."""
        if broken := self.knowledge.assumptions.broken():
            self._renewals += 1
            require_settled(self.setup, self._renewals)
            self.knowledge = Knowledge(self.setup, {*self.knowledge.changing, *broken})
            self._compile_again()

    def inputs(self, texts: host.Texts) -> Array:
        """The words of the inputs as they are now. A value of a new kind brings a new kernel."""
        if texts is not self._texts:
            self._texts = texts
            self._packed.clear()
        while True:
            try:
                words = [word for key in self.lowered.inputs for word in self._words(key, texts)]
            except host.Misfit:
                self._widen_inputs()
            else:
                return np.array(words, np.int64)

    def _words(self, key: Hashable, texts: host.Texts) -> list[int]:
        value, kind = self.knowledge.inputs[key].get(), self.lowered.inputs[key].kind
        before = self._packed.get(key)
        # Only an aggregator's container is expected to change in place.
        stale = isinstance(key, tuple) and key[0] == "aggregator" and holds_containers(kind)
        if before is None or before[0] is not value or stale:
            packer = host.Packer(texts)
            before = self._packed[key] = value, packer, packer.words(value, kind)
        return before[2]

    def _widen_inputs(self) -> None:
        before = [each.kind for each in self.knowledge.inputs.values()]
        for each in self.knowledge.inputs.values():
            each.kind = kinds.join(each.kind, host.kind_of(each.get(), each.open_ended))
        after = [each.kind for each in self.knowledge.inputs.values()]
        if before == after or any(len(kind.options) > 8 for kind in after):
            raise self.setup.obstacle("an aggregator or a parameter keeps changing its type")
        self._compile_again()
