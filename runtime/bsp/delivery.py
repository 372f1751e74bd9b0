"""Moves messages from outboxes to their receivers, with numpy."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.effects import BROADCAST, Effects, Mail, Outbox
from graft.runtime.bsp.folding import ArrayFold, array_fold, fold_groups, plain
from graft.runtime.bsp.state import State
from graft.runtime.values.arrays import Array, group_offsets, spans
from graft.runtime.values.shapes import ANYTHING

# With more messages than this share of the slots, a pass over all slots is cheaper than a sort.
_DENSE_SHARE = 1 / 8
_FEW = 64
_COUNTING = np.arange(2 * _FEW + 1)
_COUNTING.flags.writeable = False


class Route(NamedTuple):
    """One outbox, entry by entry: how many messages each is, and its sender's first edge."""

    outbox: Outbox
    copies: Array
    starts: Array

    @classmethod
    def of(cls, outbox: Outbox, starts: Array, degrees: Array) -> Route:
        """`starts` and `degrees` are those of the senders, call by call."""
        sends = np.diff(outbox.offsets)
        copies = np.where(outbox.targets == BROADCAST, np.repeat(degrees, sends), 1)
        return cls(outbox, copies, np.repeat(starts, sends))

    def receivers(self, edge_targets: Array) -> Array:
        named = self.outbox.targets
        broadcast = named == BROADCAST
        if not broadcast.any():
            return named
        starts, copies = self.starts[broadcast], self.copies[broadcast]
        if (starts[1:] == (starts + copies)[:-1]).all():
            along_edges = edge_targets[starts[0] : starts[-1] + copies[-1]]
        else:
            along_edges = edge_targets[spans(starts, copies)]
        if broadcast.all():
            return along_edges
        receivers = np.repeat(named, self.copies)
        receivers[receivers == BROADCAST] = along_edges
        return receivers

    def messages(self) -> Array:
        return np.repeat(self.outbox.messages, self.copies)


def no_mail(definition: Definition) -> Mail:
    return Mail(
        np.zeros(0, np.int32), np.zeros(1, np.int64), definition.layouts.message.pack([]), 0
    )


def deliver(definition: Definition, state: State, effects: Sequence[Effects]) -> Mail:
    return deliver_few(definition, state, effects) or deliver_many(definition, state, effects)


def deliver_few(definition: Definition, state: State, effects: Sequence[Effects]) -> Mail | None:
    """For a few messages, which cost less than the calls to numpy would. None if there are more."""
    piece = effects[0] if len(effects) == 1 else None
    if piece is None or len(piece.values) > _FEW or len(piece.outbox.targets) > _FEW:
        return None
    (offsets, targets, messages, _), edges = piece.outbox, state.edges
    bounds = offsets.tolist()
    receivers: list[int] = []
    entries: list[int] = []
    for entry, target in enumerate(targets.tolist()):
        if target == BROADCAST:
            sender = state.task.active.item(piece.first + bisect_right(bounds, entry) - 1)
            start, degree = edges.starts.item(sender), edges.degrees.item(sender)
            if len(entries) + degree > _FEW:
                return None
            receivers += edges.targets[start : start + degree].tolist()
            entries += [entry] * degree
        else:
            receivers.append(target)
            entries.append(entry)
    sent, slots = len(entries), sorted(set(receivers))
    if slots != receivers:
        entries = [entry for _, entry in sorted(zip(receivers, entries, strict=True))]
    mail = Mail(np.array(slots, np.int32), _COUNTING[: sent + 1], messages.take(entries), sent)
    if len(slots) == sent:
        return mail
    receivers.sort()
    firsts = [0, *map(bisect_right, repeat(receivers), slots)]
    return _combined_mail(definition, mail._replace(offsets=np.array(firsts, np.int64)))


def deliver_many(definition: Definition, state: State, effects: Sequence[Effects]) -> Mail:
    routes = []
    for piece in effects:
        if len(piece.outbox.targets):
            senders = state.task.active[piece.first : piece.stop]
            edges = state.edges
            routes.append(Route.of(piece.outbox, edges.starts[senders], edges.degrees[senders]))
    sent = sum(int(route.copies.sum()) for route in routes)
    if not sent:
        return no_mail(definition)
    fast = None
    if definition.combiner is not None:
        fast = array_fold(definition.combiner, [route.outbox.messages for route in routes], sent)
    if fast and sent > _DENSE_SHARE * state.slots.count:
        return _accumulated(state, routes, fast, sent)
    return _combined_mail(definition, _sorted(state, routes, sent))


def _combined_mail(definition: Definition, mail: Mail) -> Mail:
    if definition.combiner is None or len(mail.receivers) == mail.sent:
        return mail
    offsets = np.arange(len(mail.receivers) + 1)
    return Mail(mail.receivers, offsets, combined(definition, mail), mail.sent)


def _accumulated(state: State, routes: Sequence[Route], fold: ArrayFold, sent: int) -> Mail:
    totals = np.full(state.slots.count, fold.identity, routes[0].outbox.messages.dtype)
    untouched = totals[:1].copy()
    reached = np.zeros(state.slots.count, np.bool_)
    # A total that has left the identity shows that it was reached, unless it can come back.
    telling = fold.ufunc is not np.add or totals.dtype.kind == "f"
    for route in routes:
        receivers = route.receivers(state.edges.targets)
        fold.into(totals, receivers, route.messages())
        if not telling or (_bits(route.outbox.messages) == _bits(untouched)).any():
            reached[receivers] = True
    slots = np.flatnonzero(reached | (_bits(totals) != _bits(untouched))).astype(np.int32)
    return Mail(slots, np.arange(len(slots) + 1), totals[slots], sent)


def _bits(numbers: Array) -> Array:
    return numbers.view(f"u{numbers.itemsize}")


def _sorted(state: State, routes: Sequence[Route], sent: int) -> Mail:
    # Sorting (receiver, position) words is stable, and several times faster than a stable argsort.
    keys = np.concatenate(
        [route.receivers(state.edges.targets) for route in routes], dtype=np.int64
    )
    keys <<= 32
    keys |= np.arange(sent)
    keys.sort()
    messages = np.concatenate([route.messages() for route in routes])[keys & 0xFFFFFFFF]
    keys >>= 32
    offsets = group_offsets(keys)
    return Mail(keys[offsets[:-1]].astype(np.int32), offsets, messages, sent)


def combined(definition: Definition, mail: Mail) -> Array:
    """One message for each receiver."""
    assert definition.combiner is not None
    if fast := array_fold(definition.combiner, [mail.messages], mail.sent):
        return fast.groups(mail.messages, mail.offsets)
    layout, combine = definition.layouts.message, plain(definition.combiner)
    coerce = layout.shape.coerce

    def step(first: Any, second: Any) -> Any:
        return coerce(combine(first, second))

    function = combine if layout.shape is ANYTHING else step
    folded = fold_groups(
        lambda messages: layout.store(reduce(function, messages)),
        layout.unpack(mail.messages),
        mail.offsets,
        mail.receivers,
        "combiner",
    )
    return layout.pack(folded)
