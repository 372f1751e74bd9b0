"""METIS, DIMACS and Pajek: formats that state a count of vertices and number them from 1.

networkx has a Pajek reader, but it merges vertices with one label and drops whole sections.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from graft.runtime.graphs.cells import Batch, Numbers, is_content, is_number
from graft.runtime.graphs.collector import Collector
from graft.runtime.graphs.columns import Picked
from graft.runtime.graphs.formats.edges import FAST_BLOCK_LENGTH
from graft.runtime.graphs.formats.layout import SPACES, Layout
from graft.runtime.graphs.inputs import Input, shown

MAX_STATED_VERTICES = 1 << 29  # a damaged header must not take all the memory
LABELS_NOTE = "vertices go by their numbers. --columns label makes their labels the ids."
_is_count = re.compile("[0-9]{1,18}").fullmatch


def add_numbered_vertices(file: Input, collector: Collector, count: int) -> None:
    if count > MAX_STATED_VERTICES:
        raise file.error(f"states {count:,} vertices, above the limit of {MAX_STATED_VERTICES:,}.")
    collector.add_vertices(np.arange(1, count + 1, dtype=np.int32))
    collector.may_be_empty = True


def _vertex(file: Input, cell: str, count: int, line: int) -> str:
    if not _is_count(cell) or not 1 <= int(cell) <= count:
        raise file.error(f"{shown(cell)} is not one of the stated vertices, 1 to {count}.", line)
    return cell.lstrip("0")


def _check_count(file: Input, what: str, stated: int, found: int, remedy: str = "") -> None:
    if stated != found:
        raise file.error(
            f"its header states {stated:,} {what}, but it has {found:,}. "
            f"Get a whole copy, or correct the header.{remedy}"
        )


def read_metis(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    other = " If this is not METIS, pass --format edges or --format adjacency."
    lines = ((n, line.split()) for n, line in file.lines() if not line.lstrip().startswith("%"))
    number, header = next(((n, cells) for n, cells in lines if cells), (1, []))
    if not re.fullmatch(r"\d{1,18} \d{1,18}( [01]{1,3}( \d{1,9})?)?", " ".join(header), re.A):
        cause = f"expected a METIS header, found {shown(' '.join(header))}.{other}"
        raise file.error(cause, number)
    count = int(header[0])
    sized, valued, weighted = (flag == "1" for flag in "".join(header[2:3]).zfill(3))
    start = sized + valued * int(header[3] if header[3:] else 1)
    batch, numbers = Batch(file, collector), Numbers(file)
    vertex = arcs = loops = 0
    for number, cells in lines:
        if vertex >= count and not cells:
            continue
        vertex += 1
        if vertex > count:
            raise file.error(f"more lines than the {count:,} stated vertices.{other}", number)
        if len(cells) < start or (weighted and (len(cells) - start) % 2):
            raise file.error(f"a weight is missing in {shown(' '.join(cells))}.{other}", number)
        own = [numbers.read(cell, number) for cell in cells[sized:start]]
        batch.vertex(number, str(vertex), own[0] if len(own) == 1 else own or None)
        for index in range(start, len(cells), 1 + weighted):
            target = _vertex(file, cells[index], count, number)
            weight = numbers.read(cells[index + 1], number) if weighted else None
            batch.edge(number, str(vertex), target, weight, undirected=True)
            arcs += 1
            loops += target == str(vertex)
    batch.flush()
    numbers.finish()
    _check_count(file, "vertices", count, vertex, other)
    if arcs + loops != 2 * int(header[1]):
        _check_count(file, "neighbours (twice the edges)", 2 * int(header[1]), arcs, other)
    collector.note_undirected(file.name)


def read_dimacs(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    batch, numbers = Batch(file, collector), Numbers(file)
    before = collector.num_edges
    stated: tuple[int, int] | None = None
    for first, text in file.blocks():
        if stated and _read_arcs_fast(text, stated[0], collector):
            continue
        for number, line in enumerate(text.split("\n"), first):
            match line.lower().split() if is_content(line) else []:
                case [] | ["c" | "n", *_]:
                    pass
                case ["p", _, vertices, edges] if _is_count(vertices) and _is_count(edges):
                    stated = int(vertices), int(edges)
                    add_numbered_vertices(file, collector, stated[0])
                case ["a" | "e" as kind, source, target, *rest] if stated:
                    ends = [_vertex(file, cell, stated[0], number) for cell in (source, target)]
                    weight = numbers.read(rest[-1], number) if rest else None
                    batch.edge(number, ends[0], ends[1], weight, undirected=kind == "e")
                    if kind == "e":
                        collector.note_undirected(file.name)
                    if rest[1:]:
                        collector.note(file.name, "read each arc's last number as its weight.")
                case _:
                    expected = "a SOURCE TARGET WEIGHT" if stated else "p KIND VERTICES EDGES"
                    raise file.error(f'expected "{expected}", found {shown(line)}.', number)
        batch.flush()
    numbers.finish()
    if stated is None:
        raise file.error('has no line "p KIND VERTICES EDGES". If it is not DIMACS, pass --format.')
    _check_count(file, "edges", stated[1], collector.num_edges - before)


def _read_arcs_fast(text: str, count: int, collector: Collector) -> bool:
    if len(text) < FAST_BLOCK_LENGTH or ("\n" + text).count("\na ") != text.count("\n"):
        return False
    from graft.runtime.graphs.formats.arrow import parse_block

    parsed = parse_block(text, Layout(SPACES, Picked(1, 2, 3), width=4), text_ids=False)
    if parsed is None or any(
        ends.min() < 1 or ends.max() > count for ends in (parsed.sources, parsed.targets)
    ):
        return False
    collector.add_parsed(parsed)
    return True


def read_pajek(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    reader = _Pajek(file, collector, by_label=wants_labels(columns))
    for number, line in file.lines():
        if line.lstrip().startswith("*"):
            if not reader.start_section(line, number):
                break
        elif is_content(line):
            reader.read_line(line, number)
    reader.finish()


def wants_labels(columns: Sequence[str] | None) -> bool:
    return any(column.lower() == "label" for column in columns or ())


def check_labels(file: Input, labels: Sequence[str]) -> None:
    seen = set()
    for label in labels:
        if label in seen:
            raise file.error(f"two vertices have the label {shown(label)}. Leave out --columns.")
        seen.add(label)


class _Pajek:
    def __init__(self, file: Input, collector: Collector, by_label: bool) -> None:
        self.file, self.collector, self.by_label = file, collector, by_label
        self.batch, self.numbers = Batch(file, collector), Numbers(file)
        self.labels: dict[str, str] = {}
        self.section = ""
        self.count: int | None = None
        self.first_mode = 0  # in a two-mode network, how many vertices the matrix has rows for
        self.matrix_cells = 0

    def start_section(self, line: str, number: int) -> bool:
        """False where the network ends, in a project file that goes on to other things."""
        self._check_matrix()
        self.section, *rest = line.strip()[1:].lower().split() or [""]
        if (
            self.section in ("network", "vertices", "partition", "vector")
            and self.count is not None
        ):
            self.collector.note(self.file.place(number), "the first network ends; so does reading.")
            return False
        if self.section == "vertices" and rest and _is_count(rest[0]):
            self.count = int(rest[0])
            self.first_mode = int(rest[1]) if rest[1:] and _is_count(rest[1]) else 0
            add_numbered_vertices(
                self.file, Collector() if self.by_label else self.collector, self.count
            )
        elif self.section != "network" and (
            self.count is None or not re.fullmatch("(arcs|edges)(list)?|matrix", self.section)
        ):
            cause = f'expected "*Vertices COUNT", then *Arcs or *Edges, found {shown(line)}.'
            raise self.file.error(cause, number)
        return True

    def read_line(self, line: str, number: int) -> None:
        if self.count is None:
            raise self.file.error(f'expected "*Vertices COUNT", found {shown(line)}.', number)
        cells = line.split()
        if self.section == "vertices":
            if label := re.match(r'\s*\S+\s+(?:"([^"]*)"|(\S+))', line):
                self.labels[_vertex(self.file, cells[0], self.count, number)] = label[
                    label.lastindex or 0
                ]
        elif self.section == "matrix":
            for cell in cells:
                row, column = divmod(self.matrix_cells, max(self.count - self.first_mode, 1))
                self.matrix_cells += 1
                if weight := self.numbers.read(cell, number):
                    self._edge(number, str(row + 1), str(self.first_mode + column + 1), weight)
        elif self.section.endswith("list"):
            for target in cells[1:]:
                self._edge(number, cells[0], target, None)
        elif len(cells) < 2:
            raise self.file.error(f"expected a source and a target, found {shown(line)}.", number)
        else:
            drawing = len(cells) > 3 and cells[2].isalpha() and not is_number(cells[2])
            given = None if drawing or len(cells) == 2 else self.numbers.read(cells[2], number)
            self._edge(number, cells[0], cells[1], given)

    def _edge(self, number: int, source: str, target: str, weight: object) -> None:
        ends = [_vertex(self.file, cell, self.count or 0, number) for cell in (source, target)]
        if self.by_label:
            ends = [self.labels.get(end, end) for end in ends]
        undirected = self.section.startswith("edges")
        if undirected:
            self.collector.note_undirected(self.file.name)
        self.batch.edge(number, ends[0], ends[1], weight, undirected)

    def _check_matrix(self) -> None:
        if self.section == "matrix" and self.count is not None:
            stated = (self.first_mode or self.count) * (self.count - self.first_mode)
            _check_count(self.file, "matrix cells", stated, self.matrix_cells)
        self.matrix_cells = 0

    def finish(self) -> None:
        self._check_matrix()
        if self.by_label:
            numbers = map(str, range(1, (self.count or 0) + 1))
            labels = [self.labels.get(number, number) for number in numbers]
            check_labels(self.file, labels)
            for label in labels:
                self.batch.vertex(None, label)
        elif any(number != label for number, label in self.labels.items()):
            self.collector.note(self.file.name, LABELS_NOTE)
        self.batch.flush()
        self.numbers.finish()
