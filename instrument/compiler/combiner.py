"""A program's combiner as a C function over stored rows, for compiled delivery."""

from __future__ import annotations

from graft.instrument.compiler.kernel import Kernel, Setup
from graft.instrument.compiler.lowering import Lowering
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.folding import plain

_ARENA = 1 << 14  # bytes, on the stack


class Combiner:
    """`address` is that of `int64 combine(int64 kept, int64 following)`, while this object lives.

    Given the addresses of two rows, it overwrites the first with their combination and returns 0,
    or leaves it alone and returns 1 if Python must combine them.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.address = kernel.native.address("combine")


def compile_combiner(definition: Definition) -> Combiner:
    assert definition.combiner is not None
    setup = Setup(definition, plain(definition.combiner))
    setup.require_declared("message")
    kernel = Kernel("combine", setup, _wrapper)
    if kernel.knowledge.inputs:
        raise setup.obstacle("the combiner reads a container, an object or a string from outside")
    return Combiner(kernel)


def _wrapper(cx: Lowering) -> str:
    given = {"kept": "%kept", "following": "%following", "arena": "%base", "arena_room": _ARENA}
    lines = [
        "define i64 @combine(i64 %kept, i64 %following) nounwind {",
        f"%context = alloca i64, i64 {len(cx.registers)}",
        f"%arena = alloca i64, i64 {_ARENA // 8}",
        "%base = ptrtoint ptr %arena to i64",
    ]
    for name, position in cx.registers.items():
        lines.append(f"%at.{name} = getelementptr i64, ptr %context, i64 {position}")
        lines.append(f"store i64 {given.get(name, 0)}, ptr %at.{name}")
    lines += ["call void @kernel(ptr %context) alwaysinline", "%failed = load i64, ptr %at.failed"]
    return "\n".join([*lines, "ret i64 %failed", "}"])
