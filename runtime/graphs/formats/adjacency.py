"""Adjacency lists: `id neighbour ...`, and Giraph's forms with weights and values."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence

from graft.runtime.graphs.cells import COMMENT_MARKS, Batch, Numbers, is_content, is_number
from graft.runtime.graphs.collector import Collector
from graft.runtime.graphs.formats.edges import read_extras
from graft.runtime.graphs.formats.layout import SPACES, split
from graft.runtime.graphs.inputs import Input, shown

_BRACKETED = re.compile(r"([^\s,\[]+)[\s,:]+\[(.*)\]\s*")


def looks_weighted(lines: Sequence[str]) -> bool:
    """Whether the lines are `id neighbour:weight ...`, with or without a value after the id."""
    rows = [line.split() for line in lines if is_content(line)]
    start = 1 + _has_values(rows)
    neighbours = [cell for cells in rows for cell in cells[start:]]
    weighted = sum(map(_is_weighted, neighbours))
    return 2 * weighted > len(neighbours) and not any(_is_weighted(cells[0]) for cells in rows)


def _is_weighted(cell: str) -> bool:
    neighbour, _, weight = cell.rpartition(":")
    return bool(neighbour and is_number(weight))


def _has_values(rows: list[list[str]]) -> bool:
    # Rows of one length with a colon in the third cell are more likely edges with a time of day.
    return len(set(map(len, rows))) > 1 and all(
        len(cells) > 1 and is_number(cells[1]) for cells in rows
    )


def read(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    weighted = looks_weighted(file.head)
    top = [line.split() for line in file.head if is_content(line)]
    with_values = weighted and _has_values(top)
    if weighted and all(len(cells) == 2 for cells in top):
        collector.note(
            file.name,
            f"read {shown(top[0][1])} as neighbour:weight. --format edges reads it as one id.",
        )
    batch, numbers = Batch(file, collector), Numbers(file)
    for number, (source, *neighbours) in _rows(file, collector, commas_separate=not weighted):
        value = numbers.read(neighbours.pop(0), number) if with_values and neighbours else None
        batch.vertex(number, source, value)
        for cell in neighbours:
            if not weighted:
                batch.edge(number, source, cell)
                continue
            target, colon, weight = cell.rpartition(":")
            if not colon:
                raise file.error(f"expected neighbour:weight, found {shown(cell)}.", number)
            batch.edge(number, source, target, numbers.read(weight, number))
    batch.flush()
    numbers.finish()


def read_giraph(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    """`id value neighbour weight neighbour weight ...`"""
    batch, numbers = Batch(file, collector), Numbers(file, "value")
    for number, cells in _rows(file, collector, commas_separate=False):
        if len(cells) % 2:
            raise file.error(
                "expected an id, a value, and pairs of neighbour and weight, "
                f"found {len(cells)} cells.",
                number,
            )
        batch.vertex(number, cells[0], numbers.read(cells[1], number))
        for target, weight in zip(cells[2::2], cells[3::2], strict=True):
            batch.edge(number, cells[0], target, numbers.read(weight, number))
    batch.flush()
    numbers.finish()


def read_vertices(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    """Graphalytics' `.v`: an id on each line, and perhaps a value."""
    batch, numbers = Batch(file, collector), Numbers(file, "value")
    for number, cells in _rows(file, collector, commas_separate=False):
        if len(cells) > 2:
            raise file.error(f"expected an id and at most one value, found {len(cells)}.", number)
        batch.vertex(number, cells[0], numbers.read(cells[1], number) if cells[1:] else None)
    batch.flush()
    numbers.finish()


def _rows(
    file: Input, collector: Collector, commas_separate: bool
) -> Iterator[tuple[int, list[str]]]:
    for number, line in file.lines():
        if not is_content(line):
            read_extras(file, collector, line, number)
            continue
        if commas_separate:
            if bracketed := line.rstrip().endswith("]") and _BRACKETED.fullmatch(line):
                line = f"{bracketed[1]} {bracketed[2]}"
            if "," in line or ";" in line:
                line = re.sub(r'("[^"]*")|[,;]', lambda found: found[1] or " ", line)
        try:
            cells = split(line, SPACES)
        except csv.Error as error:
            raise file.error(f"bad quoting in {shown(line)} ({error}).", number) from error
        if cells[1:2] in ([":"], ["->"]):
            del cells[1]
        elif cells[1:2] and cells[1] in COMMENT_MARKS:
            del cells[1:]
        elif cells and not line.lstrip().startswith('"'):
            cells[0] = cells[0].removesuffix(":")
        if cells:
            yield number, cells
