"""Writes one LLVM function as text: `void kernel(int64 *context)`.

Addresses are plain integers. The context holds named *registers*, which are read on entry and
written back on exit, unless the name begins with an underscore.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from itertools import count
from typing import NoReturn

from graft.instrument.compiler.language.kinds import BIT, REAL, WORD

ZERO = {BIT: "false", WORD: "0", REAL: "0.0"}


class Unreachable(Exception):
    """Control does not get past this point, so there is nothing more to emit on this path."""


@dataclass(eq=False)
class Block:
    name: str
    lines: list[str] = field(default_factory=list)
    discarded: bool = False


def real_literal(number: float) -> str:
    return f"0x{struct.unpack('<Q', struct.pack('<d', number))[0]:016X}"


class Builder:
    def __init__(self) -> None:
        self._numbers = count()
        self._declared: dict[str, None] = {}
        self.written: dict[str, None] = {}  # the registers that go back to the context
        self.registers: dict[str, int] = {}
        self.entry = Block("entry")
        self.blocks: list[Block] = []
        self.block = self.new_block()
        self.escape = "exit"  # where a call goes that Python must make

    def new_block(self) -> Block:
        self.blocks.append(Block(f"b{next(self._numbers)}"))
        return self.blocks[-1]

    def new_name(self) -> str:
        return f"%v{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def emit(self, instruction: str) -> str:
        name = self.new_name()
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def go(self, block: Block) -> None:
        self.do(f"br label %{block.name}")

    def fork(self, condition: str) -> tuple[Block, Block]:
        yes, no = self.new_block(), self.new_block()
        self.do(f"br i1 {condition}, label %{yes.name}, label %{no.name}")
        return yes, no

    def hand_back(self) -> NoReturn:
        self.do(f"br label %{self.escape}")
        raise Unreachable

    def require(self, condition: str) -> None:
        """Hand the call back unless `condition` holds."""
        if condition == "false":
            self.hand_back()
        if condition != "true":
            onward = self.new_block()
            self.do(f"br i1 {condition}, label %{onward.name}, label %{self.escape}, !prof !0")
            self.block = onward

    def negated(self, bit: str) -> str:
        return {"true": "false", "false": "true"}.get(bit) or self.emit(f"xor i1 {bit}, true")

    def select(self, bit: str, slot: str, yes: str, no: str) -> str:
        return self.emit(f"select i1 {bit}, {slot} {yes}, {slot} {no}")

    def call(self, result: str, function: str, *arguments: str, traits: str = "") -> str:
        """Each argument is a type and an operand."""
        types = ", ".join(argument.split()[0] for argument in arguments)
        self._declared[f"declare {result} @{function}({types}) {traits}"] = None
        instruction = f"call {result} @{function}({', '.join(arguments)})"
        if result != "void":
            return self.emit(instruction)
        self.do(instruction)
        return ""

    def symbol(self, name: str) -> str:
        """A pointer to something outside the kernel."""
        self._declared[f"@{name} = external global i8"] = None
        return f"@{name}"

    def scratch(self, words: int) -> str:
        """The address of room on the stack."""
        room = self.new_name()
        self.entry.lines.append(f"{room} = alloca i64, i64 {words}")
        return self.emit(f"ptrtoint ptr {room} to i64")

    def pointer(self, address: str, offset: int = 0) -> str:
        pointer = self.emit(f"inttoptr i64 {address} to ptr")
        return self.emit(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def load_word(self, slot: str, address: str, position: int) -> str:
        pointer = self.pointer(address, 8 * position)
        if slot == BIT:
            return self.emit(f"icmp ne i64 {self.emit(f'load i64, ptr {pointer}')}, 0")
        return self.emit(f"load {slot}, ptr {pointer}")

    def store_word(self, slot: str, part: str, address: str, position: int) -> None:
        if slot == BIT:
            slot, part = WORD, self.emit(f"zext i1 {part} to i64")
        self.do(f"store {slot} {part}, ptr {self.pointer(address, 8 * position)}")

    def read(self, register: str) -> str:
        return self.emit(f"load i64, ptr {self._register(register)}")

    def write(self, register: str, word: str) -> None:
        if not register.startswith("_"):
            self.written[register] = None
        self.do(f"store i64 {word}, ptr {self._register(register)}")

    def _register(self, name: str) -> str:
        if name not in self.registers:
            position = self.registers[name] = len(self.registers)
            self.entry.lines += [
                f"%r.{name} = alloca i64",
                f"%home.{name} = getelementptr i64, ptr %context, i64 {position}",
                f"%first.{name} = load i64, ptr %home.{name}",
                f"store i64 %first.{name}, ptr %r.{name}",
            ]
        return f"%r.{name}"

    def text(self) -> str:
        lines = [*self._declared, "define void @kernel(ptr noalias %context) nounwind {"]
        lines += ["entry:", *self.entry.lines, f"br label %{self.blocks[0].name}"]
        for block in self.blocks:
            lines += [f"{block.name}:", *block.lines]
        lines.append("exit:")
        for name in self.written:
            lines.append(f"%last.{name} = load i64, ptr %r.{name}")
            lines.append(f"store i64 %last.{name}, ptr %home.{name}")
        lines += ["ret void", "}", '!0 = !{!"branch_weights", i32 100000, i32 1}']
        return "\n".join(lines)
