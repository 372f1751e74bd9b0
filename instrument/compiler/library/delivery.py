"""The loops that move messages. Each public function is a kernel, with the combiner inlined.

An outbox is the registers `senders`, `calls`, `offsets`, `targets`, `entries` and `messages`.
A loop that meets what only Python can do, such as an overflow, ends without setting `done`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from graft.instrument.compiler.library import witnessing
from graft.instrument.compiler.library.combining import combined
from graft.instrument.compiler.library.primitives import (
    attempt,
    lane,
    load,
    lowest_bit,
    move,
    peek,
    peek8,
    peek32,
    poke,
    poke8,
    poke32,
    prefetch,
    require,
    row_size,
    setup,
    store,
    used_bits,
    wipe,
)

WRAPPING = BOUNDED = True
AHEAD = 48  # how many messages ahead a loop asks for the memory that it will need
_UNSIGNED = (1 << 32) - 1


def _span(at: int, stop: int) -> Iterator[int]:
    """As `range`, with no checks."""
    while at < stop:
        yield at
        at += 1


def _row(column: int, at: int) -> Any:
    return column + at * row_size(setup().layouts.message)


def _read(column: int, at: int) -> Any:
    return load(setup().layouts.message, _row(column, at))


def _write(column: int, at: int, message: Any) -> None:
    store(setup().layouts.message, _row(column, at), message)


def _copy(column: int, at: int, address: int) -> None:
    move(_row(column, at), address, row_size(setup().layouts.message))


def survey() -> None:
    """`sent` is the number of messages. `most` is 1 if no call did more than broadcast once."""
    broadcasts = most = 0
    for entry in _span(0, lane.entries):
        broadcasts += peek32(lane.targets, entry) < 0
    sent = lane.entries - broadcasts
    if not sent:
        for call in _span(0, lane.calls):
            entries = peek(lane.offsets, call + 1) - peek(lane.offsets, call)
            sent += entries * peek32(lane.degrees, peek32(lane.senders, call))
            most = max(most, entries)
    elif broadcasts:
        for call in _span(0, lane.calls):
            for entry in _span(peek(lane.offsets, call), peek(lane.offsets, call + 1)):
                if peek32(lane.targets, entry) < 0:
                    sent += peek32(lane.degrees, peek32(lane.senders, call))
    lane.sent, lane.most, lane.done = sent, most, 1
    if setup().function is not None and not setup().probed:
        for trial in _span(0, lane.trials):
            _try_combiner(trial * lane.entries // lane.trials)


def _try_combiner(entry: int) -> None:
    """A built-in one is checked here, on any two messages, so that its folds lose no time."""

    def fold() -> None:
        first, second = _read(lane.messages, entry), _read(lane.messages, entry >> 1)
        witnessing.begin()
        witnessing.offer_fold(first, second, combined(first, second), True)

    attempt(fold)


def _push(take: Any, expect: Any, receive: Any) -> None:
    """`receive(slot, take(sender, entry))` for each message, in the order of sending.

    `expect(slot)` is a hint that this slot, which need not exist, will soon receive.
    """
    for call in _span(0, lane.calls):
        sender = peek32(lane.senders, call)
        for entry in _span(peek(lane.offsets, call), peek(lane.offsets, call + 1)):
            item, target = take(sender, entry), peek32(lane.targets, entry)
            if target >= 0:
                expect(peek32(lane.targets, min(entry + AHEAD, lane.entries - 1)))
                receive(target, item)
                continue
            start = peek(lane.starts, sender)
            for edge in _span(start, start + peek32(lane.degrees, sender)):
                expect(peek32(lane.edge_targets, min(edge + AHEAD, lane.edges - 1)))
                receive(peek32(lane.edge_targets, edge), item)
    lane.done = 1


def _nothing(*arguments: Any) -> None:
    pass


def _expect_total(slot: int) -> None:
    prefetch(_row(lane.totals, slot))


def _expect_cursor(slot: int) -> None:
    prefetch(lane.cursors + 4 * slot)


def push_marks() -> None:
    """Set a bit in `marks` for each slot that is reached."""

    def mark(slot: int, _: None) -> None:
        poke32(lane.marks, slot >> 5, peek32(lane.marks, slot >> 5) | 1 << (slot & 31))

    _push(_nothing, _nothing, mark)


def list_marks() -> None:
    """Put in `slots` those that any of the `lanes` marked, and clear the marks."""
    found = 0
    for at in _span(0, lane.length):
        word = 0
        for each in _span(0, lane.lanes):
            word |= peek32(lane.marks, each * lane.length + at)
            poke32(lane.marks, each * lane.length + at, 0)
        word &= _UNSIGNED
        while word:
            poke32(lane.slots, found, 32 * at + lowest_bit(word))
            word &= word - 1
            found += 1
    lane.found, lane.done = found, 1


def push_extremes() -> None:
    """Into `totals` that start from the row at `identity`. Order must change no bit."""
    identity = _read(lane.identity, 0)

    def ordered(_: int, entry: int) -> Any:
        message = _read(lane.messages, entry)
        require(message == message and message != identity)
        require(message != 0 or math.copysign(1.0, message) > 0)
        return message

    def keep(slot: int, message: Any) -> None:
        _write(lane.totals, slot, combined(_read(lane.totals, slot), message))

    _push(ordered, _expect_total, keep)


def list_extremes() -> None:
    """Merge the lanes' totals of the slots `first:stop`, list those reached, and clear them."""
    identity, found = _read(lane.identity, 0), 0
    for slot in _span(lane.first, lane.stop):
        total = identity
        for each in _span(0, lane.lanes):
            total = combined(total, _read(lane.totals, each * lane.length + slot))
            _write(lane.totals, each * lane.length + slot, identity)
        poke32(lane.slots, found, slot)
        _write(lane.merged, found, total)
        found += int(total != identity)
    lane.found, lane.done = found, 1


def push_totals() -> None:
    """Left folds. `slots[:found]` are those that have one, and are `seen`."""

    def fold(slot: int, message: Any) -> None:
        if peek8(lane.seen, slot):
            _write(lane.totals, slot, combined(_read(lane.totals, slot), message))
        else:
            _write(lane.totals, slot, message)
            poke8(lane.seen, slot, 1)
            _list(slot, None)

    _push(lambda _, entry: _read(lane.messages, entry), _expect_total, fold)


def _list(slot: int, _: None) -> None:
    poke32(lane.slots, lane.found, slot)
    lane.found += 1


def push_receivers() -> None:
    """The receiver of each message, in `slots[:found]`."""
    _push(_nothing, _nothing, _list)


def _advance(slot: int, _: None = None) -> Any:
    cursor = peek32(lane.cursors, slot) & _UNSIGNED
    poke32(lane.cursors, slot, cursor + 1)
    return cursor


def push_counts() -> None:
    _push(_nothing, _expect_cursor, _advance)


def set_cursors() -> None:
    """Turn each lane's counts into cursors, and list the `candidates` that have messages."""
    found = cursor = 0
    for at in _span(0, lane.count):
        slot, start = peek32(lane.candidates, at) if lane.candidates else at, cursor
        poke32(lane.slots, found, slot)
        poke(lane.offsets, found, start)
        for each in _span(0, lane.lanes):
            count = peek32(lane.cursors, each * lane.length + slot) & _UNSIGNED
            poke32(lane.cursors, each * lane.length + slot, cursor)
            cursor += count
        found += cursor > start
    poke(lane.offsets, found, cursor)
    lane.found, lane.done = found, 1


def push_rows() -> None:
    """Each message into `rows`, at its receiver's cursor."""
    _push(
        lambda _, entry: _row(lane.messages, entry),
        _expect_cursor,
        lambda slot, address: _copy(lane.rows, _advance(slot), address),
    )


def place_slots() -> None:
    """Number the `slots` in `places`, by the length in bits of their degrees."""
    for slot in _span(0, lane.slots):
        _step(lane.cursors, used_bits(peek32(lane.degrees, slot)))
    _to_cursors(32, 0)
    for slot in _span(0, lane.slots):
        poke32(lane.places, slot, _step(lane.cursors, used_bits(peek32(lane.degrees, slot))))


def _step(cursors: int, at: int) -> Any:
    cursor = peek(cursors, at)
    poke(cursors, at, cursor + 1)
    return cursor


def _to_cursors(length: int, cursor: int) -> None:
    for at in _span(0, length):
        count = peek(lane.cursors, at)
        poke(lane.cursors, at, cursor)
        cursor += count


def count_buckets() -> None:
    """How many of the edges `first:stop` go into each bucket."""
    shift = lane.shift & 31
    for edge in _span(lane.first, lane.stop):
        _step(lane.cursors, peek32(lane.edge_targets, edge) >> shift)


def fill_buckets() -> None:
    """An edge becomes one word: its source's place, and below that its target in the bucket."""
    shift = lane.shift & 31
    for slot in _span(lane.first, lane.stop):
        upper = peek32(lane.places, slot) * lane.width
        start = peek(lane.starts, slot)
        for edge in _span(start, start + peek32(lane.degrees, slot)):
            target = peek32(lane.edge_targets, edge)
            word = upper | target & lane.width - 1
            poke32(lane.sources, _step(lane.cursors, target >> shift), word)


def sort_buckets() -> None:
    """Sort the buckets `first:stop` by target, and leave only the places in them."""
    shift, mask = lane.shift & 31, lane.width - 1
    for bucket in _span(lane.first, lane.stop):
        start, count = peek(lane.bounds, bucket), peek(lane.sizes, bucket)
        move(lane.spare, lane.sources + 4 * start, 4 * count)
        wipe(lane.cursors, 8 * lane.width)
        for at in _span(0, count):
            _step(lane.cursors, peek32(lane.spare, at) & mask)
        _to_cursors(lane.width, start)
        move(lane.offsets + 8 * bucket * lane.width, lane.cursors, 8 * lane.width)
        for at in _span(0, count):
            word = peek32(lane.spare, at) & _UNSIGNED
            poke32(lane.sources, _step(lane.cursors, word & mask), word >> shift)


def stage() -> None:
    """Put each call's one broadcast, if it has one, in `posted` at its slot's place."""
    for call in _span(0, lane.calls):
        place, entry = peek32(lane.places, peek32(lane.senders, call)), peek(lane.offsets, call)
        _copy(lane.posted, place, _row(lane.messages, min(entry, lane.entries - 1)))
        poke8(lane.sending, place, peek(lane.offsets, call + 1) > entry)
    lane.done = 1


def _source(edge: int) -> Any:
    prefetch(_row(lane.posted, peek32(lane.sources, edge + AHEAD)))  # They have room for that.
    return peek32(lane.sources, edge)


def pull_all() -> None:
    """For the receivers `first:stop`, fold what all their sources posted."""
    for at in _span(lane.first, lane.stop):
        start = peek(lane.offsets, at)
        total = _read(lane.posted, _source(start))
        for edge in _span(start + 1, peek(lane.offsets, at + 1)):
            total = combined(total, _read(lane.posted, _source(edge)))
        _write(lane.totals, at, total)
    lane.done = 1


def pull_some() -> None:
    """As `pull_all`, from the sources that are `sending`."""
    for at in _span(lane.first, lane.stop):
        started = False
        for edge in _span(peek(lane.offsets, at), peek(lane.offsets, at + 1)):
            if peek8(lane.sending, source := _source(edge)):
                message = _read(lane.posted, source)
                total = combined(_read(lane.totals, at), message) if started else message
                _write(lane.totals, at, total)
                started = True
        poke8(lane.reached, at, started)
    lane.done = 1


def pull_rows() -> None:
    for edge in _span(lane.first, lane.stop):
        _copy(lane.rows, edge, _row(lane.posted, _source(edge)))
    lane.done = 1
