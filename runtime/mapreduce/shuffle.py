"""Sorted runs on disk: how they are written, and merged in bounded memory."""

from __future__ import annotations

import bisect
import itertools
import operator
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from graft.runtime.errors import GraftError
from graft.runtime.mapreduce.protocols import Entry

FAN_IN = 32
_BLOCK_BYTES = 1 << 16
_BLOCK_VALUES = 2048
_token = operator.itemgetter(0)


@contextmanager
def writing(path: str, mode: str = "wb") -> Iterator[IO[bytes]]:
    """A scratch file. A full disk is Graft's trouble, and must not pass for the job's failure."""
    try:
        with open(path, mode) as file:
            yield file
    except OSError as error:
        raise GraftError(
            f"Cannot write the job's temporary file {path}: {error.strerror}. "
            "Make room, or set TMPDIR to another place."
        ) from error


def write_run(path: str, entries: Iterable[Entry]) -> None:
    """Write blocks of entries. A key with many values is cut into several entries."""
    with writing(path) as file:
        block: list[Entry] = []
        room = limit = 16
        for entry in entries:
            token, values, origins = entry
            if len(values) < room:
                block.append(entry)
                room -= len(values)
                continue
            start = 0
            while start < len(values):
                stop = min(start + room, len(values))
                block.append((token, values[start:stop], origins and origins[start:stop]))
                room, start = room - (stop - start), stop
                if not room:
                    size = file.write(pickle.dumps(block, pickle.HIGHEST_PROTOCOL))
                    room = limit = max(1, min(limit * _BLOCK_BYTES // size, _BLOCK_VALUES))
                    block = []
        if block:
            pickle.dump(block, file, pickle.HIGHEST_PROTOCOL)


def _blocks(path: str) -> Iterator[list[Entry]]:
    with open(path, "rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def read_run(path: str) -> Iterator[Entry]:
    return itertools.chain.from_iterable(_blocks(path))


def narrowed(runs: Sequence[str], prefix: str) -> Sequence[str]:
    """At most `FAN_IN` runs that hold the same entries. New files' names start with `prefix`."""
    names = (f"{prefix}-merged-{number}" for number in itertools.count())
    while len(runs) > FAN_IN:
        batches = [runs[start : start + FAN_IN] for start in range(0, len(runs), FAN_IN)]
        runs = [next(names) for _ in batches]
        for path, batch in zip(runs, batches, strict=True):
            write_run(path, merged(batch))
    return runs


def merged(runs: Sequence[str]) -> Iterator[Entry]:
    """Entries by token. Those of one token keep the order of the runs."""
    if len(runs) == 1:
        return read_run(runs[0])
    return itertools.chain.from_iterable(_merged_blocks([_blocks(run) for run in runs]))


def _merged_blocks(readers: list[Iterator[list[Entry]]]) -> Iterator[list[Entry]]:
    """Merges a block at a time, so that `list.sort` does the work and not a heap in Python."""
    heads = [(block, reader) for reader in readers if (block := next(reader, None))]
    while heads:
        # Nothing unread sorts before the end of the block that ends first.
        first = min(range(len(heads)), key=lambda run: heads[run][0][-1][0])
        bound = heads[first][0][-1][0]
        ready: list[Entry] = []
        for run, (block, _) in enumerate(heads):
            find = bisect.bisect_right if run <= first else bisect.bisect_left
            cut = find(block, bound, key=_token)
            ready += block[:cut]
            del block[:cut]
        ready.sort(key=_token)
        yield ready
        reader = heads[first][1]
        heads[first : first + 1] = [(block, reader)] if (block := next(reader, None)) else []
