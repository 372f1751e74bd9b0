"""Reads a lane's buffers as `Effects`. Python objects are made only for what is asked for."""

from __future__ import annotations

import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from graft.instrument.compiler.execution.kernel import Kernel
from graft.instrument.compiler.execution.lanes import Lane
from graft.instrument.compiler.language import host, kinds
from graft.instrument.compiler.language.kinds import Kind
from graft.instrument.compiler.language.lowering import Remark
from graft.instrument.compiler.library.vertex import MOST_IN_A_BYTE
from graft.runtime.bsp.effects import Contributions, Edits, Effects, Outbox
from graft.runtime.bsp.failure_log import blame_bits
from graft.runtime.events import MutationRun, Notes, Outcome, ViolationEvent
from graft.runtime.values.arrays import Array, group_offsets, object_array
from graft.runtime.values.layouts import seal
from graft.runtime.watch import CHECK_ARGUMENTS, Check

_FIRST_SITE = np.broadcast_to(np.int32(0), sys.maxsize // 4)


def _rows_of(words: int) -> Any:
    return np.dtype((np.int64, (words,)))


class Harvest:
    def __init__(self, kernel: Kernel, checks: Sequence[Check]) -> None:
        setup, lowered, knowledge = kernel.setup, kernel.lowered, kernel.knowledge
        self._checks = checks
        self._watched = setup.watched
        self._sites = list(lowered.sites)
        self._remarks = list(lowered.remarks)
        self._given = {
            f"given{number}": (name, kind)
            for number, name in enumerate(setup.aggregators)
            if f"given{number}" in lowered.streams and (kind := knowledge.cells["given", name].kind)
        }
        self.streams: dict[str, dict[str, Any]] = {
            "sends": {"targets": np.int32, "messages": setup.layouts.message.dtype},
            "edits": {"calls": np.int64, "ends": np.int64},
            "edges": {"targets": np.int32, "values": setup.layouts.edge.dtype},
            "notes": {"words": _rows_of(knowledge.at_least("note", 0))},
        }
        if last := knowledge.at_least("site", 0):
            self.streams["sends"]["sites"] = np.uint8 if last <= MOST_IN_A_BYTE else np.int32
        for stream, (_, kind) in self._given.items():
            self.streams[stream] = {"calls": np.int64, "words": _rows_of(len(kind.slots))}

    def effects(self, lane: Lane, first: int, count: int, texts: host.Texts) -> Effects:
        arrays, final = lane.arrays, lane.final
        targets, sites = lane.column("sends", "targets"), None
        if "sites" in self.streams["sends"]:
            sites = lane.column("sends", "sites")
        elif self._watched:
            sites = _FIRST_SITE[: len(targets)]
        outbox = Outbox(
            arrays["sent"][: count + 1], targets, lane.column("sends", "messages"), sites
        )
        effects = Effects(first, arrays["new_values"][:count], arrays["halted"][:count], outbox)
        effects.sites, effects.drew_random = self._sites, bool(final.get("drew_random"))
        effects.digest = final.get("digest")
        contributions = effects.contributions = {}
        for stream, (name, kind) in self._given.items():
            if final.get(f"{stream}_used"):
                values = _column(kind, lane.column(stream, "words"), texts)
                contributions[name] = Contributions(lane.column(stream, "calls"), values)
        if final.get("edits_used"):
            offsets = np.concatenate([[0], lane.column("edits", "ends")])
            lane.grow("edges", 0)
            edges = lane.column("edges", "targets"), lane.column("edges", "values")
            effects.edits = Edits(lane.column("edits", "calls"), offsets, *edges)
        if final.get("notes_used"):
            rows = lane.column("notes", "words")
            effects.notes = self.notes(rows, texts)
            effects.blamed, effects.counts = self._blame(rows)
        return effects

    def notes(self, rows: Array, texts: host.Texts) -> Mapping[int, Notes]:
        return _Notes(rows, self._remarks, self._checks, texts)

    def _blame(self, rows: Array) -> tuple[dict[int, int], Counter[Outcome]]:
        blamed: dict[int, int] = {}
        counts: Counter[Outcome] = Counter()
        for number, remark in enumerate(self._remarks):
            if isinstance(remark.topic, int) and len(calls := rows[rows[:, 1] == number, 0]):
                outcome = self._checks[remark.topic].kind
                counts[outcome] += len(calls)
                reason = blame_bits(outcome, remark.topic)
                blamed.update({call: blamed.get(call, 0) | reason for call in _distinct(calls)})
        return blamed, counts


def _distinct(calls: Array) -> list[int]:
    found: list[int] = calls[np.diff(calls, prepend=-1) != 0].tolist()
    return found


def _column(kind: Kind, words: Array, texts: host.Texts) -> Array:
    """As `Contributions.values`."""
    if isinstance(kind, kinds.Union) and (words[:, 0] == (tag := words[0, 0])).all():
        start = 1 + sum(len(option.slots) for option in kind.among[:tag])
        return _column(kind.among[tag], words[:, start:], texts)
    if not isinstance(kind, kinds.Num):
        return object_array([seal(host.unpack(kind, iter(row), texts)) for row in words.tolist()])
    numbers = words[:, 0].view(np.float64) if kind.letter == "f" else words[:, 0]
    numbers = numbers.astype(np.int64 if kind.type is int else kind.type, copy=False)
    return object_array(numbers) if kind.numpy else numbers


class _Notes(Mapping[int, Notes]):
    """A row is a call, the number of a remark, and its arguments. The calls rise."""

    def __init__(
        self, rows: Array, remarks: list[Remark], checks: Sequence[Check], texts: host.Texts
    ) -> None:
        self._rows = rows
        self._remarks = remarks
        self._checks = checks
        self._texts = texts

    def __len__(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self._rows[:, 0])))

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[int]:
        calls = self._rows[:, 0]
        return iter(_distinct(calls))

    def __contains__(self, call: Any) -> bool:
        return len(self._rows_of(call)) > 0

    def _rows_of(self, call: int) -> Array:
        calls = self._rows[:, 0]  # numpy's search would first copy this strided column
        return self._rows[bisect_left(calls, call) : bisect_right(calls, call)]

    def __getitem__(self, call: int) -> Notes:
        if not len(rows := self._rows_of(call)):
            raise KeyError(call)
        notes = Notes()
        for start, stop in pairwise(
            group_offsets(rows[:, 1]).tolist() if len(rows) > 1 else (0, 1)
        ):
            number, words = rows.item(start, 1), rows[start:stop, 2:]
            topic, site, kind = self._remarks[number]
            if isinstance(topic, str):
                notes.mutation_runs.append(MutationRun(topic, site, *self._arguments(kind, words)))
            else:
                names = CHECK_ARGUMENTS[self._checks[topic].kind]
                notes.violations += [
                    ViolationEvent(topic, dict(zip(names, arguments, strict=False)), site)
                    for arguments in self._unpacked(kind, words)
                ]
        return notes

    def _arguments(self, kind: Kind, words: Array) -> tuple[int, list[Any]]:
        """How many each row has, and those of all rows."""
        if isinstance(kind, kinds.Record) and all(each == kinds.INT for each in kind.fields):
            return len(kind.fields), words[:, : len(kind.fields)].ravel().tolist()
        calls = self._unpacked(kind, words)
        return len(calls[0]), list(chain.from_iterable(calls))

    def _unpacked(self, kind: Kind, words: Array) -> list[Any]:
        return [host.unpack(kind, iter(row), self._texts) for row in words.tolist()]
