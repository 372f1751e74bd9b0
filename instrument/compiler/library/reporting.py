"""What a call tells the barrier and the recorder: aggregates, mutations and broken checks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graft.instrument.compiler.language import comparing, host, kinds
from graft.instrument.compiler.language.flow import Label
from graft.instrument.compiler.language.kinds import NONE, Value, const, known
from graft.instrument.compiler.language.lowering import Lowering, Remark, primitive
from graft.instrument.compiler.language.numbers import integer
from graft.instrument.compiler.library.primitives import (
    claim_in,
    lane,
    rarely,
    row_at,
    setup,
    store_words,
    usually,
)
from graft.runtime.program import SUM, Reducer


def _by_name(cx: Lowering, name: Value, emit: Callable[[int, str], Value | None]) -> Value:
    done: Label = []

    def compare() -> None:
        for number, each in enumerate(cx.knowledge.setup.aggregators):
            bit = cx.truth(comparing.compare(cx, "eq", name, const(each)))
            cx.choose(bit, lambda: cx.leave(done, emit(number, each) or NONE), lambda: None)  # noqa: B023
        cx.hand_back()

    cx.arm(done, compare)
    return cx.land(done)


@primitive
def aggregated(cx: Lowering, name: Value) -> Value:
    program = cx.knowledge.setup

    def emit(number: int, name: str) -> Value:
        # A built-in reducer gives values like those that it gets, so expect them from the start.
        reducer, given = program.aggregators[name].reduce, cx.knowledge.cells["given", name].kind
        also = given if isinstance(reducer, Reducer) else None
        if also and kinds.holds_flags(also):
            also = kinds.INT
        if reducer is SUM and also == kinds.BOOL:
            also = kinds.INT
        value = cx.input(("aggregator", name), lambda: program.aggregated[name], also)
        for leaf in kinds.leaves(value.kind):
            if isinstance(leaf, kinds.Const) and leaf != NONE.kind:
                cx.refuse(f"the aggregator {name!r} holds {kinds.named(Value(leaf))}")
        return value

    return _by_name(cx, name, emit)


@primitive
def aggregate(cx: Lowering, name: Value, value: Value) -> None:
    def emit(number: int, name: str) -> None:
        if not host.is_plain(value.kind):
            cx.refuse(f"it gives the aggregator {name!r} something that is not made of numbers")
        wide = cx.widen(value, cx.knowledge.cells["given", name].admit(value.kind))
        stream = f"given{number}"
        at = claim_in(cx, stream, "1")
        store_words(cx, integer(cx.read("call")), row_at(cx, cx.read(f"{stream}_calls"), at, 1))
        store_words(cx, wide, row_at(cx, cx.read(f"{stream}_words"), at, len(wide.parts)))

    _by_name(cx, name, emit)


@primitive
def site_number(cx: Lowering) -> Value:
    return const(cx.sites.setdefault(cx.site(), len(cx.sites)))


@primitive
def remark(cx: Lowering, topic: Value, arguments: Value, sited: Value) -> None:
    """Add a row to the notes: the call, the number of its `Remark`, and the arguments."""
    if not host.is_plain(arguments.kind):
        cx.refuse("it gives an action something that is not made of numbers")
    sort = Remark(known(topic), cx.site() if known(sited) else None, arguments.kind)
    number = cx.remarks.setdefault(sort, len(cx.remarks))
    row = kinds.record(tuple, [integer(cx.read("call")), integer(str(number)), arguments])
    width = cx.knowledge.at_least("note", max(len(row.parts), 3))
    store_words(cx, row, row_at(cx, cx.read("notes_words"), claim_in(cx, "notes", "1"), width))


def mutation(action: str, *arguments: Any) -> None:
    if setup().watched and rarely(lane.noting):
        remark(action, arguments, True)


def is_checking() -> Any:
    return setup().always_checks or lane.checking


def check_message(message: Any, source: Any, target: Any) -> None:
    if setup().message_checks and is_checking():
        for position, holds in setup().message_checks:
            if not usually(holds(message, source, target, lane.superstep)):
                remark(position, (message, source, target), True)


def suits_any_target(message: Any, source: Any) -> bool:
    if setup().checks_read_target:
        return False
    for _, holds in setup().message_checks:
        if not usually(holds(message, source, None, lane.superstep)):
            return False
    return True


def check_value(value: Any, vertex_id: Any, sited: bool) -> None:
    if setup().value_checks and is_checking():
        for position, holds in setup().value_checks:
            if not usually(holds(value, vertex_id, lane.superstep)):
                remark(position, (value, vertex_id), sited)
