"""Edge lists. A large clean block goes to pyarrow; any other is read line by line."""

from __future__ import annotations

import ast
import csv
import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice

from graft.runtime.errors import GraftError
from graft.runtime.graphs.cells import Batch, Numbers, is_content, is_number
from graft.runtime.graphs.collector import Collector, Parsed
from graft.runtime.graphs.formats.layout import Layout, detect, split
from graft.runtime.graphs.ids import id_array, plain_id
from graft.runtime.graphs.inputs import Input, shown

EXTRAS_MARK = "# graft: "  # then JSON: what an edge list has no place for
FAST_BLOCK_LENGTH = 1 << 17  # below this, importing pyarrow costs more than it saves
_THREADS = 2
_TEXT_ID_BLOCKS = 6  # parsed as one, since each distinct string of a block costs a look-up


@dataclass
class Declared:
    """What a file says about itself, in its comments or in a file beside it."""

    undirected: bool = False
    vertices: int | None = None
    edges: int | None = None


def read(
    file: Input,
    collector: Collector,
    columns: Sequence[str] | None,
    declared: Declared | None = None,
) -> None:
    layout = detect(file, collector, columns)
    declared = declared or _declared_in_comments(file, collector, file.head[: layout.skip])
    if declared.undirected:
        collector.note_undirected(file.name)
    for number, line in enumerate(file.head[: layout.skip], 1):
        read_extras(file, collector, line, number)
    before = collector.num_edges
    _EdgeReader(file, collector, layout, declared.undirected).read()
    found = collector.num_edges - before
    if declared.edges not in (None, found) and not (
        declared.undirected and found == 2 * (declared.edges or 0)
    ):
        collector.note(
            file.name, f"states {declared.edges:,} edges, but has {found:,}. Is it complete?"
        )
    elif declared.vertices is not None:
        collector.stated_vertices = None if before else (file.name, declared.vertices)


def _declared_in_comments(file: Input, collector: Collector, comments: list[str]) -> Declared:
    """The conventions of SNAP and KONECT."""
    text = "\n".join(comments)
    declared = Declared(bool(re.search(r"^[#%]\s*(undirected\b|sym\b)", text, re.I | re.M)))
    if snap := re.search(r"^#\s*Nodes:\s*(\d{1,18})\s+Edges:\s*(\d{1,18})", text, re.I | re.M):
        declared.vertices, declared.edges = int(snap[1]), int(snap[2])
    if konect := re.match(r"%\s*(a?sym|bip)\b.*(?:\n%\s*(\d{1,18}) (\d{1,18}) \d+)?", text):
        declared.edges = int(konect[2]) if konect[2] else None
        if konect[1] == "bip":
            collector.note(
                file.name,
                "is bipartite, and KONECT numbers each side from 1. Equal numbers were read as "
                "one vertex; renumber one side to keep them apart.",
            )
        elif konect[3]:
            declared.vertices = int(konect[3])
    return declared


def read_extras(file: Input, collector: Collector, line: str, number: int | None) -> None:
    """Take in what `write_graph` put in a comment."""
    if not line.startswith(EXTRAS_MARK + "{"):
        return
    try:
        extras = json.loads(line.removeprefix(EXTRAS_MARK))
        collector.add_vertices(id_array(extras.get("vertices", ())))
        collector.values.update((plain_id(k), value) for k, value in extras.get("values", ()))
    except (ValueError, TypeError, RecursionError, GraftError) as error:
        raise file.error(f"this comment is damaged ({error}). Remove it.", number) from error
    collector.text_ids |= extras.get("ids") == "text"
    collector.may_be_empty = True


class _EdgeReader:
    def __init__(self, file: Input, collector: Collector, layout: Layout, undirected: bool) -> None:
        self.file, self.collector, self.layout = file, collector, layout
        self.undirected = undirected
        self.batch = Batch(file, collector)
        self.numbers = Numbers(file, remedy="Correct it, or pick other columns with --columns.")
        self.first_unweighted: int | None = None
        self.first_weighted: int | None = None

    def read(self) -> None:
        for first, text, parsed in self._parsed_blocks():
            if parsed is None:
                self._read_lines(first, text)
            else:
                self._add_parsed(first, parsed)
        self.numbers.finish()
        if self.numbers.points_could_be_thousands and self.layout.separator in ";\t":
            self.collector.note(
                self.file.name,
                "read the points in its weights as decimal points. If they mark thousands, "
                "save the file without them.",
            )
        if self.first_weighted and self.first_unweighted:
            hint = (
                "" if self.layout.header else " If these are neighbours, pass --format adjacency."
            )
            self.collector.note(
                self.file.place(self.first_unweighted),
                f"has no weight, though line {self.first_weighted} has. Such edges get 1.{hint}",
            )

    def _whole_rows(self) -> Iterator[tuple[int, str]]:
        """Blocks, joined where one ends inside a quoted cell."""
        blocks = self.file.blocks(self.layout.skip)
        for first, text in blocks:
            if self.collector.text_ids:
                text += "".join(more for _, more in islice(blocks, _TEXT_ID_BLOCKS - 1))
            for _ in range(8):
                if '"' not in text or text.count('"') % 2 == 0:
                    break
                text += next(blocks, (0, ""))[1]
            yield first, text

    def _parsed_blocks(self) -> Iterator[tuple[int, str, Parsed | None]]:
        """Each block, with what pyarrow made of it. Threads work a few blocks ahead."""
        ahead: deque[tuple[int, str, Future[Parsed | None]]] = deque()
        with ThreadPoolExecutor(_THREADS) as pool:
            for block in chain(self._whole_rows(), [None]):
                if block is not None:
                    ahead.append((*block, pool.submit(self._parse, block[1])))
                # The first block tells whether the ids are strings, so it goes alone.
                while len(ahead) > (_THREADS if block and self.collector.num_edges else 0):
                    first, text, parsed = ahead.popleft()
                    yield first, text, parsed.result()

    def _parse(self, text: str) -> Parsed | None:
        if len(text) < FAST_BLOCK_LENGTH:
            return None
        from graft.runtime.graphs.formats.arrow import parse_block

        return parse_block(text, self.layout, self.collector.text_ids)

    def _add_parsed(self, first: int, parsed: Parsed) -> None:
        self.collector.add_parsed(parsed, self.undirected)
        if parsed.weights is None:
            self.first_unweighted = self.first_unweighted or first
        else:
            self.first_weighted = self.first_weighted or first
            if parsed.weights.dtype.kind == "f":
                self.numbers.saw_decimals()

    def _read_lines(self, first: int, text: str) -> None:
        layout = self.layout
        source, target, _ = layout.picked
        lines = enumerate(text[:-1].split("\n"), first)
        following = (line for _, line in lines)
        for number, line in lines:
            if not is_content(line):
                self._read_comment(line, number)
                continue
            try:
                cells = split(line, layout.separator, following)
            except csv.Error as error:
                cause = f"bad quoting in {shown(line)} ({error}). Double a quote inside quotes."
                raise self.file.error(cause, number) from error
            if cells == layout.header:  # files joined with cat
                continue
            if len(cells) not in layout.allowed:
                raise self._wrong_width(cells, line, number)
            undirected = self.undirected or self._says_undirected(cells)
            weight = self._weight(cells, number)
            self.batch.edge(number, cells[source], cells[target], weight, undirected)
        self.batch.flush()

    def _read_comment(self, line: str, number: int) -> None:
        read_extras(self.file, self.collector, line, number)
        if re.match(r'[#%][^\s#%"][^"]*$', line):
            cells = split(line, self.layout.separator)
            if len(cells) == self.layout.width and not is_number(cells[0][1:]):
                self.collector.note(
                    self.file.place(number),
                    f"skipped {shown(line)} as a comment. If it is an edge, quote its first id.",
                    "comment like an edge",
                )

    def _says_undirected(self, cells: list[str]) -> bool:
        column = self.layout.direction
        if column is None or column >= len(cells) or cells[column].lower() != "undirected":
            return False
        self.collector.note_undirected(self.file.name)
        return True

    def _weight(self, cells: list[str], number: int) -> object:
        column = self.layout.picked.weight
        cell = cells[column] if column is not None and column < len(cells) else ""
        weight: object = None
        if cell and self.layout.text_weights:
            weight = cell
        elif cell.startswith("{"):
            weight = self._networkx_weight(cell, number)
        elif cell:
            weight = self.numbers.read(cell, number)
        if weight is None:
            self.first_unweighted = self.first_unweighted or number
        else:
            self.first_weighted = self.first_weighted or number
        return weight

    def _networkx_weight(self, cell: str, number: int) -> object:
        """`write_edgelist` ends each line with a dict of attributes."""
        try:
            return ast.literal_eval(re.sub(r"\bnp\.\w+\(", "(", cell)).get("weight")
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError):
            cause = f"{shown(cell)} is no dict of plain values. --columns 1,2 leaves it out."
            raise self.file.error(cause, number) from None

    def _wrong_width(self, cells: list[str], line: str, number: int) -> GraftError:
        allowed = self.layout.allowed
        if self.layout.header:
            expected, remedy = str(self.layout.width), "Make the line match the header."
            if self.layout.separator == "," and len(cells) > self.layout.width:
                remedy = "Quote a cell that holds a comma, such as a decimal comma."
        else:
            expected = (
                f"at least {allowed[0]}" if len(allowed) > 2 else " or ".join(map(str, allowed))
            )
            remedy = "If this is an adjacency list, pass --format adjacency."
        cause = f"expected {expected} columns, found {len(cells)} ({shown(line.strip())}). {remedy}"
        return self.file.error(cause, number)
