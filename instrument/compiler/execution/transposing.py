"""The in-edges of a graph, along which receivers can pull what was broadcast.

To put each edge straight in its place would miss every cache. So the edges first go into buckets
of neighbouring targets, and then each bucket is sorted on its own. Both steps keep the order of
the sources, which is the order of the messages.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from graft.instrument.compiler.execution.delivery_loops import Loops
from graft.instrument.compiler.library.delivery import AHEAD
from graft.runtime.values.arrays import Array, distinct, offsets_of

Share = Callable[[Callable[[int, Any], Any], Sequence[Any]], Any]

_BUCKET_BITS = 11  # The edges into so many slots usually fit in a core's own cache.
_GRAIN = 1024  # slots
_PARTS_PER_THREAD = 8


class Transposed(NamedTuple):
    """Slot s has edges from `sources[offsets[s]:offsets[s + 1]]`, in slot order.

    A source is given by its *place*, which `places` has for each slot. Slots of like degree lie
    together there, so that what the hubs post stays in the processor's cache.
    """

    places: Array
    offsets: Array
    sources: Array


def transposed(
    loops: Loops, graph: Mapping[str, int], degrees: Array, share: Share, threads: int
) -> Transposed:
    """`graph` has the registers of the edges, and `degrees` an entry for each slot."""
    slots = len(degrees)
    places = np.empty(slots, np.int32)
    loops.run("place_slots", slots=slots, places=places, cursors=np.zeros(32, np.int64), **graph)
    shift = min(_BUCKET_BITS, 32 - slots.bit_length())
    buckets = (slots >> shift) + 1
    before = offsets_of(np.add.reduceat(degrees, np.arange(0, slots, _GRAIN), dtype=np.int64))
    parts = even_parts(before, threads)
    runs = [(_GRAIN * a, min(_GRAIN * b, slots)) for a, b in parts]
    edges = [(before.item(a), before.item(b)) for a, b in parts]  # Unchanged lists lie end to end.
    sources = np.zeros(before[-1] + AHEAD, np.int32)
    given = {**graph, "shift": shift, "width": 1 << shift, "places": places, "sources": sources}

    def over(runs: list[tuple[int, int]], loop: str, cursors: Array) -> None:
        def work(_: int, at: int) -> None:
            loops.run(loop, first=runs[at][0], stop=runs[at][1], cursors=cursors[at], **given)

        share(work, range(len(runs)))

    counts = np.zeros((len(runs), buckets), np.int64)
    over(edges, "count_buckets", counts)
    sizes = counts.sum(0)
    bounds = offsets_of(sizes)
    over(runs, "fill_buckets", bounds[:-1] + counts.cumsum(0) - counts)
    offsets = np.empty(buckets << shift, np.int64)

    def sort(_: int, part: tuple[int, int]) -> None:
        room = {
            "spare": np.empty(sizes[slice(*part)].max(), np.int32),
            "cursors": np.empty(1 << shift, np.int64),
        }
        where = {"first": part[0], "stop": part[1], "bounds": bounds, "sizes": sizes}
        loops.run("sort_buckets", offsets=offsets, **where, **room, **given)

    share(sort, even_parts(bounds, _PARTS_PER_THREAD * threads))
    return Transposed(places, offsets[: slots + 1], sources[: before[-1]])


def even_parts(offsets: Array, count: int) -> list[tuple[int, int]]:
    """At most `count` ranges that cover some lists, with about as many items each."""
    cuts = offsets.searchsorted(np.arange(count) * offsets[-1] // count)
    return list(pairwise(distinct(cuts, np.array([len(offsets) - 1])).tolist()))
