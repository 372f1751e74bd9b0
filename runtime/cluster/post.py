"""Splits a shard's mail among the ranks that own the receivers, and merges what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graft.runtime.arrays import Array, take_lists
from graft.runtime.bsp.barrier import NO_SLOTS
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.delivery import Route, deliver_routes
from graft.runtime.bsp.effects import Mail, Outbox
from graft.runtime.bsp.slots import MISSING
from graft.runtime.bsp.state import State
from graft.runtime.cluster.ranges import Ranges


class Bundle(NamedTuple):
    """The messages from one rank to another, by receiver."""

    ids: Array | None  # None if they are the receivers of the last bundle
    lengths: Array | None  # None for one message each
    messages: Array


class Directory:
    """Who owns each slot of one state."""

    def __init__(self, ranges: Ranges, rank: int, state: State) -> None:
        self.ranges, self.rank, self.size = ranges, rank, len(ranges.bounds) + 1
        self._state = state
        self._cuts = np.array(ranges.cuts(state.slots.loaded), np.int32)
        self._later = NO_SLOTS  # the owners of the slots that were given during the run

    def split(self, slots: Array) -> list[Any]:
        """For each rank, an index that picks its own from the rising `slots`."""
        loaded = self._cuts[-1]
        if not len(slots) or slots[-1] < loaded:
            cuts = slots.searchsorted(self._cuts.astype(slots.dtype)).tolist()
            return list(map(slice, cuts, cuts[1:]))
        owners = self.owners(slots)
        return [np.flatnonzero(owners == rank) for rank in range(self.size)]

    def owners(self, slots: Array) -> Array:
        loaded, ids = self._cuts[-1], self._state.slots.ids
        if len(unseen := ids[loaded + len(self._later) :]):
            self._later = np.concatenate([self._later, self.ranges.owners(unseen)])
        owners: Array = self._cuts[1:].searchsorted(slots, side="right")
        later = slots >= loaded
        owners[later] = self._later[slots[later] - loaded]
        return owners

    def slots_for(self, ids: Array) -> Array:
        slots = self._state.slots.find_array(ids)
        if len(missing := np.flatnonzero(slots == MISSING)):
            slots[missing] = self._state.slots_for(ids[missing].tolist())
        return slots


class Post:
    """A program that sends along all edges has the same receivers in every superstep, so their
    ids travel, and are looked up, only once."""

    def __init__(self, definition: Definition, state: State, directory: Directory) -> None:
        self._definition, self._state, self._directory = definition, state, directory
        self._sent_to = [NO_SLOTS] * directory.size
        self._received_for = [NO_SLOTS] * directory.size

    def split(self, mail: Mail) -> list[Bundle]:
        bundles = []
        single = len(mail.messages) == len(mail.receivers)
        for rank, rows in enumerate(self._directory.split(mail.receivers)):
            receivers, ids = mail.receivers[rows], None
            if not np.array_equal(receivers, self._sent_to[rank]):
                self._sent_to[rank], ids = receivers.copy(), self._state.slots.ids[receivers]
            bundles.append(
                Bundle(ids, *((None, mail.messages[rows]) if single else _lists(mail, rows)))
            )
        return bundles

    def merge(self, bundles: Sequence[Bundle]) -> Mail:
        """In rank order, which is the senders' id order."""
        routes = []
        for rank, (ids, lengths, messages) in enumerate(bundles):
            if ids is not None:
                self._received_for[rank] = self._directory.slots_for(ids)
            if len(messages):
                slots = self._received_for[rank]
                targets = slots if lengths is None else np.repeat(slots, lengths)
                outbox = Outbox(np.array([0, len(messages)]), targets, messages, None)
                routes.append(_Addressed(outbox, np.broadcast_to(1, len(messages)), NO_SLOTS))
        return deliver_routes(self._definition, self._state, routes)


class _Addressed(Route):
    """A route without broadcasts."""

    def receivers(self, edge_targets: Array) -> Array:
        return self.outbox.targets

    def messages(self) -> Array:
        return self.outbox.messages


def _lists(mail: Mail, rows: Any) -> tuple[Array, Array]:
    if isinstance(rows, slice):
        offsets = mail.offsets[rows.start : rows.stop + 1]
        return np.diff(offsets), mail.messages[offsets[0] : offsets[-1]]
    offsets, positions = take_lists(mail.offsets, rows)
    return np.diff(offsets), mail.messages[positions]
