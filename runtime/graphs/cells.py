"""Cells of text files, as ids and as numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graft.runtime.arrays import Array, object_array
from graft.runtime.graphs.collector import Collector
from graft.runtime.graphs.ids import MAX_ID_LENGTH, id_array, weight_array
from graft.runtime.graphs.inputs import Input, shown

COMMENT_MARKS = ("#", "%")
Line = int | None  # None where a library read the file

# Only a spelling that `str` would give back is an integer id: 007 and +7 are not 7.
_PLAIN_INTEGER = "(?:0|-?[1-9][0-9]*+)"
_PLAIN_INTEGERS = re.compile(f"(?:{_PLAIN_INTEGER}\0)*+")
is_plain_integer = re.compile(_PLAIN_INTEGER).fullmatch
is_integer = re.compile("[-+]?[0-9]{1,400}").fullmatch
is_number = re.compile(
    r"[-+]?(?:(?:[0-9]++[.,]?[0-9]*+|[.,][0-9]++)(?:e[-+]?[0-9]++)?|inf|infinity|nan)", re.I
).fullmatch
_could_be_thousands = re.compile("[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch


def is_content(line: str) -> bool:
    """Whether a line is neither a comment nor a blank row, as a spreadsheet saves one."""
    return bool(line.strip(' \t,;"\f\x1a\xa0')) and not line.lstrip().startswith(COMMENT_MARKS)


def all_plain_integers(cells: Sequence[str]) -> bool:
    return not cells or bool(_PLAIN_INTEGERS.fullmatch("\0".join(cells) + "\0"))


class Numbers:
    """Reads one file's numbers, with a decimal point or a decimal comma but not with both."""

    def __init__(self, file: Input, what: str = "weight", remedy: str = "Correct it.") -> None:
        self._file, self._what, self._remedy = file, what, remedy
        self._has_point = False
        self._has_integer = self._point_is_decimal = False
        self._first_comma: tuple[str, Line] | None = None
        self._comma_is_decimal = False

    def read(self, cell: str, line: Line) -> int | float:
        if is_integer(cell):
            self._has_integer = True
            return int(cell)
        if not is_number(cell):
            cause = f"the {self._what} {shown(cell)} is not a number. {self._remedy}"
            raise self._file.error(cause, line)
        if "," in cell:
            self._first_comma = self._first_comma or (cell, line)
            self._comma_is_decimal = self._comma_is_decimal or not _could_be_thousands(cell)
            return float(cell.replace(",", "."))
        if "." in cell and not self._point_is_decimal:
            self._has_point, self._point_is_decimal = True, not _could_be_thousands(cell)
        return float(cell)

    def saw_decimals(self) -> None:
        """For numbers that pyarrow read."""
        self._has_point = self._point_is_decimal = True

    @property
    def points_could_be_thousands(self) -> bool:
        """As in a column of 3, 20 and 1.500."""
        return self._has_point and self._has_integer and not self._point_is_decimal

    def finish(self) -> None:
        if self._first_comma and (self._has_point or not self._comma_is_decimal):
            cell, line = self._first_comma
            raise self._file.error(
                f"the comma in the {self._what} {shown(cell)} could mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator.",
                line,
            )


class Batch:
    """Edges and vertices from the lines of a text file, on their way to a `Collector`."""

    def __init__(self, file: Input, collector: Collector) -> None:
        self._file, self._collector = file, collector
        self._ends: list[str] = []  # source, target, source, ...
        self._weights: list[object] = []
        self._lines: list[Line] = []
        self._vertices: list[str] = []
        self._vertex_lines: list[Line] = []
        self._undirected = False

    def edge(
        self, line: Line, source: str, target: str, weight: object = None, undirected: bool = False
    ) -> None:
        if undirected != self._undirected or len(self._lines) >= 1 << 15:
            self.flush()
            self._undirected = undirected
        self._ends += source, target
        self._weights.append(weight)
        self._lines.append(line)

    def vertex(self, line: Line, cell: str, value: object = None) -> None:
        if len(self._vertices) >= 1 << 15:
            self.flush()
        self._vertices.append(cell)
        self._vertex_lines.append(line)
        if value is not None:
            plain = is_plain_integer(cell) and len(cell) <= MAX_ID_LENGTH
            self._collector.values[int(cell) if plain else cell] = value

    def flush(self) -> None:
        if self._vertices:
            self._collector.add_vertices(self._ids(self._vertices, self._vertex_lines))
        if self._ends:
            ends = self._ids(self._ends, self._lines)
            weights = None
            if any(weight is not None for weight in self._weights):
                weights = weight_array([1 if w is None else w for w in self._weights])
            self._collector.add_edges(ends[::2], ends[1::2], weights, self._undirected)
        for pending in (self._ends, self._weights, self._lines, self._vertices, self._vertex_lines):
            pending.clear()

    def _ids(self, cells: list[str], lines: list[Line]) -> Array:
        def line_of(cell: str) -> Line:
            return lines[cells.index(cell) * len(lines) // len(cells)]

        if "" in cells:
            raise self._file.error("a vertex id is empty. Fill it in.", line_of(""))
        if len(longest := max(cells, key=len)) > MAX_ID_LENGTH:
            cause = f"the id {shown(longest)} is over the limit of {MAX_ID_LENGTH:,} characters."
            raise self._file.error(cause, line_of(longest))
        if not self._collector.text_ids:
            if all_plain_integers(cells):
                return id_array(list(map(int, cells)))
            self._collector.text_ids = True
            odd = next(cell for cell in cells if not is_plain_integer(cell))
            if self._collector.num_edges or any(is_number(c) for c in cells + odd.split()):
                self._collector.note(
                    self._file.place(line_of(odd)),
                    f"{shown(odd)} is not a plain integer, so every id is read as a string.",
                )
        return object_array(cells)
