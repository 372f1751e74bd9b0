"""What goes into an executor and what comes out. An executor changes nothing itself.

A *slot* is a vertex's position in the state's arrays. A *call* is a position in `Task.active`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graft.runtime.events import Notes, Outcome, Site
from graft.runtime.failures import Failure
from graft.runtime.values.arrays import Array

# Aggregators fold this many calls at a time, then the blocks, however the calls were shared out.
BLOCK = 1024
BROADCAST = -1


@dataclass  # Freezing it would cost a microsecond in every superstep.
class Globals:
    """What every vertex sees in one superstep."""

    superstep: int
    total_vertices: int
    total_edges: int
    aggregated: Mapping[str, Any]
    seed: int


class Task(NamedTuple):
    """The vertices that run, in id order. Call i gets `messages[offsets[i]:offsets[i + 1]]`."""

    active: Array  # int32 slots
    offsets: Array  # int64
    messages: Array  # column


class Outbox(NamedTuple):
    """The sends of the i-th call are entries `offsets[i]:offsets[i + 1]`.

    A target is an int32 slot, or `BROADCAST` for the edges that the sender had when the superstep
    began, or `-2 - k` for `Effects.strangers[k]`.
    """

    offsets: Array  # int64, from 0
    targets: Array
    messages: Array  # column
    sites: Array | None  # positions in `Effects.sites`; None unless the run is watched


class Contributions(NamedTuple):
    """What calls gave to one aggregator, in order."""

    calls: Array  # positions in `Task.active`
    values: Array  # bool, int64 or float64 for those Python types; else objects, sealed


class Edits(NamedTuple):
    """The whole new edge lists of the calls that changed their own edges."""

    calls: Array  # positions in `Task.active`
    offsets: Array
    targets: Array  # as in `Outbox`
    values: Array  # column


class Request(NamedTuple):
    """A mutation for the barrier. `action` is the vertex's method; `value` is stored."""

    action: str
    source: Any
    target: Any = None
    value: Any = None


@dataclass
class Effects:
    """What the calls `first:first + len(values)` did. The arrays last until the next `compute`.

    A call that raised has no effects here: it keeps its value. `attempted` has what it tried.
    """

    first: int
    values: Array  # column
    halted: Array
    outbox: Outbox
    contributions: Mapping[str, Contributions] = field(default_factory=dict)
    edits: Edits | None = None
    requests: Sequence[Request] = ()
    strangers: Sequence[Any] = ()  # ids that have no slot yet
    # Some contributions' totals by block, from an executor whose pieces are whole blocks.
    totals: Mapping[str, list[Any]] = field(default_factory=dict)
    drew_random: bool = False  # or asked the outside world
    # The rest is for the recorder. Keys are positions in `Task.active`.
    sites: Sequence[Site] = ()
    notes: Mapping[int, Notes] = field(default_factory=dict)
    blamed: Mapping[int, int] = field(default_factory=dict)  # bits of `Reason`, for failures
    counts: Mapping[Outcome, int] = field(default_factory=dict)
    capped: bool = False  # Some failing calls are in `counts` only.
    raised: Sequence[int] = ()  # those in `blamed` that did, rising
    attempted: Effects | None = None  # of the same calls, had those not been undone
    words: tuple[Array, int] | None = None  # for the digest, if they have been made already
    digest: int | None = None  # their whole share of it, from a kernel that made them all
    # If `notes` leaves something out: gives it in full for some rising calls, before the commit.
    recall: Callable[[Array], Mapping[int, Notes]] | None = None

    @property
    def stop(self) -> int:
        return self.first + len(self.values)


class Mail(NamedTuple):
    """Delivered messages, combined if the program says so, by receiver in rising slot order."""

    receivers: Array  # int32 slots
    offsets: Array  # int64
    messages: Array  # column
    sent: int  # how many there were before combining
    by_slot: Array | None = None  # `offsets` with an entry for every slot, where they are at hand


class VertexFailed(Exception):
    """The program raised outside compute(): in `initial_value`, a combiner or a reducer."""

    def __init__(self, slot: int, failure: Failure) -> None:
        self.slot = slot
        self.failure = failure
