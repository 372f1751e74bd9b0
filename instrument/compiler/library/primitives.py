"""What the library cannot say in Python: memory, hand-backs and questions about kinds."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, dataclass_transform

from graft.instrument.compiler.language import attributes, comparing, kinds, numbers, storage
from graft.instrument.compiler.language.flow import Arrival, Label
from graft.instrument.compiler.language.kinds import FALSE, NONE, TRUE, Kind, Value, const, known
from graft.instrument.compiler.language.lowering import Lowering, holds_containers, primitive
from graft.instrument.compiler.language.numbers import as_word, integer
from graft.instrument.compiler.native import PROGRESS

T = TypeVar("T")

lane = attributes.Registers()
MISSING: Any = kinds.Static()


@dataclass_transform(frozen_default=True, eq_default=False)
def model(original: type) -> Callable[[type[T]], type[T]]:
    """Make a record of a class, which the user's code takes for an instance of `original`."""

    def make(cls: Any) -> Any:
        cls._stands_for = original
        return dataclasses.dataclass(frozen=True, eq=False)(cls)

    return make


@primitive
def setup(cx: Lowering) -> Value:
    return const(cx.knowledge.setup)


@primitive
def require(cx: Lowering, condition: Value) -> None:
    cx.require(cx.truth(condition))


@primitive
def refuse(cx: Lowering, reason: Value) -> None:
    cx.refuse(known(reason))


@primitive
def attempt(cx: Lowering, action: Value) -> Value:
    """Whether `action()` came to its end, and was not handed back."""
    rescue, outer = cx.new_block(), cx.escape
    end: Label = [Arrival(rescue, dict(cx.variables), FALSE)]
    cx.escape = rescue.name
    cx.arm(end, lambda: cx.apply(action, []) and TRUE)
    cx.escape = outer
    return cx.land(end)


@primitive
def burn(cx: Lowering, rounds: Value) -> None:
    cx.burn(as_word(cx, rounds))


@primitive
def may_go_on(cx: Lowering) -> Value:
    return numbers.boolean(cx.may_go_on())


@primitive
def announce(cx: Lowering, call: Value) -> None:
    """Tell whoever watches the kernel that it has got to another call."""
    progress = cx.pointer(cx.read("control"), 8 * PROGRESS)
    cx.do(f"store volatile i64 {as_word(cx, call)}, ptr {progress}")


@primitive
def has_looped(cx: Lowering) -> Value:
    """Whether the code so far has a loop that can be stopped."""
    return const("control" in cx.registers)


@primitive
def probe(cx: Lowering) -> None:
    cx.probe()


@primitive
def at_least(cx: Lowering, name: Value, least: Value) -> Value:
    """The most that any part of the program asks for, as a constant."""
    return const(cx.knowledge.at_least(known(name), known(least)))


@primitive
def each_option(cx: Lowering, value: Value, function: Value) -> Value:
    """`function(value)`, in which `isinstance` is then decided while compiling."""
    return cx.split(value, lambda one: cx.apply(function, [one]))


@primitive
def same(cx: Lowering, first: Value, second: Value) -> Value:
    return numbers.boolean(comparing.same_item(cx, first, second))


@primitive
def overrides(cx: Lowering, value: Value, name: Value) -> Value:
    """Whether the user wrote this special method for it."""
    return cx.split(value, lambda one: const(attributes.overrides(one, known(name))))


@primitive
def is_ordered(cx: Lowering, rows: Value, strictly: Value) -> Value:
    """As `comparing.is_ordered`, of the items of a list or, `strictly`, the keys of a set."""
    kind = cell_of(rows).kind
    if known(strictly) and isinstance(kind, kinds.Record):  # an entry of a set, which ends in a key
        kind = kind.fields[-1]
    return const(comparing.is_ordered(kind, known(strictly)))


@primitive
def parts_of(cx: Lowering, value: Value) -> Value:
    return kinds.record(
        tuple, kinds.fields_of(value) if isinstance(value.kind, kinds.Record) else []
    )


def _element(cx: Lowering, held: str, address: Value, index: Value) -> str:
    start = cx.pointer(as_word(cx, address))
    return cx.emit(f"getelementptr {held}, ptr {start}, i64 {as_word(cx, index)}")


def _peek(held: str) -> Any:
    def peek(cx: Lowering, address: Value, index: Value) -> Value:
        part = cx.emit(f"load {held}, ptr {_element(cx, held, address, index)}")
        return integer(part if held == "i64" else cx.emit(f"sext {held} {part} to i64"))

    return primitive(peek)


def _poke(held: str) -> Any:
    def poke(cx: Lowering, address: Value, index: Value, value: Value) -> None:
        part = as_word(cx, value)
        part = part if held == "i64" else cx.emit(f"trunc i64 {part} to {held}")
        cx.do(f"store {held} {part}, ptr {_element(cx, held, address, index)}")

    return primitive(poke)


peek, peek32, peek8 = map(_peek, ("i64", "i32", "i8"))
poke, poke32, poke8 = map(_poke, ("i64", "i32", "i8"))


@primitive
def move(cx: Lowering, target: Value, source: Value, size: Value) -> None:
    pointers = [f"ptr {cx.pointer(as_word(cx, each))}" for each in (target, source)]
    cx.call("void", "llvm.memmove.p0.p0.i64", *pointers, f"i64 {as_word(cx, size)}", "i1 false")


@primitive
def prefetch(cx: Lowering, address: Value) -> None:
    """A hint, which is harmless for any address: this will be read, and should be kept."""
    start = f"ptr {cx.pointer(as_word(cx, address))}"
    cx.call("void", "llvm.prefetch.p0", start, "i32 0", "i32 3", "i32 1")


@primitive
def wipe(cx: Lowering, target: Value, size: Value) -> None:
    start = f"ptr {cx.pointer(as_word(cx, target))}"
    cx.call("void", "llvm.memset.p0.i64", start, "i8 0", f"i64 {as_word(cx, size)}", "i1 false")


@primitive
def shift_right(cx: Lowering, word: Value, places: Value) -> Value:
    """Of an unsigned word."""
    return integer(cx.emit(f"lshr i64 {as_word(cx, word)}, {as_word(cx, places)}"))


@primitive
def lowest_bit(cx: Lowering, word: Value) -> Value:
    """The position of the lowest one in a word that is not zero."""
    return integer(cx.call("i64", "llvm.cttz.i64", f"i64 {as_word(cx, word)}", "i1 true"))


@primitive
def used_bits(cx: Lowering, word: Value) -> Value:
    """The length of an unsigned word, without its leading zeros."""
    zeros = cx.call("i64", "llvm.ctlz.i64", f"i64 {as_word(cx, word)}", "i1 false")
    return integer(cx.emit(f"sub i64 64, {zeros}"))


def _expecting(likely: str) -> Any:
    def expect(cx: Lowering, condition: Value) -> Value:
        """Its truth. LLVM keeps the processor's registers for the likely path."""
        bit = cx.truth(condition)
        if bit in ("true", "false"):
            return const(bit == "true")
        return numbers.boolean(cx.call("i1", "llvm.expect.i1", f"i1 {bit}", f"i1 {likely}"))

    return primitive(expect)


usually, rarely = map(_expecting, ("true", "false"))


@primitive
def high_product(cx: Lowering, first: Value, second: Value) -> Value:
    """The upper half of the product of two unsigned words."""
    x, y = (cx.emit(f"zext i64 {as_word(cx, each)} to i128") for each in (first, second))
    upper = cx.emit(f"lshr i128 {cx.emit(f'mul i128 {x}, {y}')}, 64")
    return integer(cx.emit(f"trunc i128 {upper} to i64"))


def signed(word: int) -> int:
    """An unsigned constant as a kernel holds it."""
    return word - (word >> 63 << 64)


def claim_in(cx: Lowering, stream: str, count: str) -> str:
    """The position of `count` new entries. A full stream stops the kernel, for Python to grow."""
    number = list(cx.streams).index(stream) if stream in cx.streams else len(cx.streams)
    cx.streams[stream] = None
    used = cx.read(f"{stream}_used")
    wanted = cx.emit(f"add i64 {used}, {count}")
    fits = cx.emit(f"icmp sle i64 {wanted}, {cx.read(f'{stream}_room')}")
    onward, full = cx.new_block(), cx.new_block()
    cx.do(f"br i1 {fits}, label %{onward.name}, label %{full.name}, !prof !0")
    cx.block = full
    cx.write("short", str(number + 1))
    cx.write("wanted", wanted)
    cx.do(f"br label %{cx.escape}")
    cx.block = onward
    cx.write(f"{stream}_used", wanted)
    return used


@primitive
def claim(cx: Lowering, stream: Value, count: Value) -> Value:
    return integer(claim_in(cx, known(stream), as_word(cx, count)))


@primitive
def settle_streams(cx: Lowering, keep: Value) -> None:
    """Keep or drop what one call wrote. This comes after all that claims anything."""
    for stream in cx.streams:
        if stream != "arena":
            source, target = (f"{stream}_used", f"{stream}_kept")[:: 1 if known(keep) else -1]
            cx.write(target, cx.read(source))


@primitive
def row_size(cx: Lowering, layout: Value) -> Value:
    return const(known(layout).dtype.itemsize)


@primitive
def coerce(cx: Lowering, layout: Value, value: Value) -> Value:
    require_storable.emit(cx, layout)
    return storage.coerced(cx, known(layout).shape, value)


@primitive
def load(cx: Lowering, layout: Value, address: Value) -> Value:
    if not storage.is_storable(known(layout)):
        return const(kinds.Unusable(_UNDECLARED))
    return storage.load(cx, known(layout), as_word(cx, address))


@primitive
def store(cx: Lowering, layout: Value, address: Value, coerced: Value) -> None:
    storage.store(cx, known(layout), as_word(cx, address), coerced)


_UNDECLARED = (
    "it changes edges or reads their values, and their declared type is not made of numbers"
)


@primitive
def require_storable(cx: Lowering, layout: Value) -> None:
    if not storage.is_storable(known(layout)):
        cx.refuse(_UNDECLARED)


def load_words(cx: Lowering, kind: Kind, address: str) -> Value:
    return Value(kind, tuple(cx.load_word(slot, address, at) for at, slot in enumerate(kind.slots)))


def store_words(cx: Lowering, value: Value, address: str) -> None:
    for at, (slot, part) in enumerate(zip(value.kind.slots, value.parts, strict=True)):
        cx.store_word(slot, part, address, at)


def row_at(cx: Lowering, start: str, index: str, words: int) -> str:
    return cx.emit(f"add i64 {start}, {cx.emit(f'mul i64 {index}, {8 * words}')}")


@primitive
def as_rows(cx: Lowering, header: Value) -> Value:
    cell = cx.knowledge.cells[cx.here()].root
    if cx.building_inputs and not cell.shared:
        cell.shared = cx.knowledge.revision.needed = True
    return Value(kinds.Rows(cell), header.parts)


@primitive
def header_of(cx: Lowering, rows: Value) -> Value:
    return integer(rows.parts[0])


def cell_of(rows: Value) -> kinds.Cell:
    assert isinstance(rows.kind, kinds.Rows)
    return rows.kind.cell.root


@primitive
def item_size(cx: Lowering, rows: Value) -> Value:
    kind = cell_of(rows).kind
    return const(8 * len(kind.slots) if kind else 0)


@primitive
def read_item(cx: Lowering, rows: Value, address: Value) -> Value:
    kind = cell_of(rows).kind
    return load_words(cx, kind, as_word(cx, address)) if kind else cx.hand_back()


@primitive
def write_item(cx: Lowering, rows: Value, address: Value, item: Value) -> None:
    if any(isinstance(known(Value(leaf)), kinds.Deferred) for leaf in kinds.leaves(item.kind)):
        cx.refuse("it puts an iterator or an inner function in a container")
    store_words(cx, cx.widen(item, cell_of(rows).admit(item.kind)), as_word(cx, address))


@primitive
def will_change(cx: Lowering, rows: Value) -> None:
    literal = isinstance(cx.place()[1], ast.List | ast.Set | ast.Dict)  # is still being filled
    if cell_of(rows).shared and not cx.building_inputs and not literal:
        cx.refuse("it may change a container that outlives the call")


@primitive
def build_inputs(cx: Lowering) -> None:
    """Make the containers among the inputs. They stay in the arena, below what calls use."""
    cx.building_inputs = True
    try:
        for at, (key, each) in enumerate(list(cx.knowledge.inputs.items())):
            if holds_containers(each.kind):
                with cx.salted(at):
                    cx.built[key] = _built(cx, cx.input_words(key))
    finally:
        cx.building_inputs = False


def _built(cx: Lowering, value: Value) -> Value:
    kind = value.kind
    if isinstance(kind, kinds.Packed):
        given = map(const, (kind.type, kind.dtype, kind.item))
        with cx.salted(kind.family):
            return cx.library("builtins.unpack", *given, *map(integer, value.parts))
    if not holds_containers(kind):
        return value
    if isinstance(kind, kinds.Union):
        return cx.split(value, partial(_built, cx))
    fields = []
    for at, field in enumerate(kinds.fields_of(value)):
        with cx.salted(at):
            fields.append(_built(cx, field))
    return kinds.record(kinds.class_of(kind), fields)


@primitive
def packed_item(cx: Lowering, kind: Value, start: Value, index: Value) -> Value:
    if kind == NONE:
        cx.hand_back()
    address = row_at(cx, as_word(cx, start), as_word(cx, index), len(known(kind).slots))
    return _built(cx, load_words(cx, known(kind), address))
