"""Files of starting values: what `-o` writes, and tables of `id value`."""

from __future__ import annotations

import csv
import dataclasses
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graft.runtime.errors import GraftError
from graft.runtime.graphs.cells import Numbers, all_plain_integers, is_content, is_number
from graft.runtime.graphs.columns import find
from graft.runtime.graphs.formats.json_lines import parse
from graft.runtime.graphs.formats.layout import SPACES, split
from graft.runtime.graphs.graph import Graph
from graft.runtime.graphs.ids import MAX_ID_LENGTH, VertexId, id_array, id_key, plain_id
from graft.runtime.graphs.inputs import Input, shown, suffix_of
from graft.runtime.shapes import Choice, FrozenRecord, Integer, Maybe, OpenRecord, Record, Shape
from graft.runtime.text import counted

# A spreadsheet would run such a cell, so it is written with an apostrophe in front.
FORMULA = re.compile(r"'*\s*(?:[=+@]|-(?![0-9]+$))")
JSON_COLUMNS_KEY = b"graft.json_columns"
_ID_NAMES = "(?:vertex|node)?id|vertex|node"
_WORDS = {"true": True, "false": False}

Rows = list[tuple[int | None, Any, Any]]  # line, id, value


def is_literal(cell: str) -> bool:
    """Whether a cell reads as a number, a truth value or JSON, and not as bare text."""
    if is_number(cell):
        return not re.match("[-+]?0[0-9]", cell)
    if cell.lower() in _WORDS:
        return True
    if cell[:1] not in ('"', "[", "{"):
        return False
    try:
        json.loads(cell)
    except (ValueError, RecursionError):
        return False
    return True


def parse_values(file: Input) -> dict[VertexId, Any]:
    if file.signature.startswith(b"PAR1\x15"):
        rows = _parquet_rows(file)
    elif re.match(r'\{\s*".*\}\s*$', next(filter(is_content, file.head), "")):
        rows = _json_rows(file)
    else:
        rows = _text_rows(file)
    values: dict[VertexId, Any] = {}
    for line, vertex, value in rows:
        try:
            vertex = plain_id(vertex)
        except GraftError as error:
            raise file.error(str(error), line) from error
        if vertex in values:
            raise file.error(f"vertex {shown(str(vertex))} is listed twice. Keep one.", line)
        values[vertex] = value
    return values


def _from_columns(names: Sequence[str], columns: Sequence[Sequence[Any]]) -> list[Any]:
    """One value for each row: the only column's, or a dict of all."""
    if len(columns) == 1 and not "".join(names).startswith("value."):
        return list(columns[0])
    if not names:
        return [list(cells) for cells in zip(*columns, strict=True)]
    fields = [name.removeprefix("value.") for name in names]
    return [
        dict(zip(fields, cells, strict=True)) if any(c is not None for c in cells) else None
        for cells in zip(*columns, strict=True)
    ]


def _parquet_rows(file: Input) -> Rows:
    from graft.runtime.graphs.formats.parquet import open_table

    with open_table(file) as opened:
        table = opened.read()
    columns = table.to_pydict()
    for name in json.loads((table.schema.metadata or {}).get(JSON_COLUMNS_KEY, "[]")):
        columns[name] = [parse(file, cell, 1) for cell in columns[name]]
    if len(columns) < 2:
        raise file.error("expected a column of ids and a column of values.")
    ids = columns.pop(table.column_names[find(table.column_names, _ID_NAMES) or 0])
    values = _from_columns(list(columns), list(columns.values()))
    return [(None, vertex, value) for vertex, value in zip(ids, values, strict=True)]


def _json_rows(file: Input) -> Rows:
    rows: Rows = []
    for number, line in file.lines():
        if is_content(line):
            record = parse(file, line, number)
            key = find(list(record), _ID_NAMES) if isinstance(record, dict) else None
            if key is None or len(record) < 2:
                cause = f'expected {{"id": ..., "value": ...}}, found {shown(line)}.'
                raise file.error(cause, number)
            vertex = record.pop(list(record)[key])
            rows.append((number, vertex, record["value"] if list(record) == ["value"] else record))
    return rows


def _text_rows(file: Input) -> Rows:
    table = _table(file)
    while len(table) > 1 and len(table[0][1]) == 1 and not is_number(table[0][1][0]):
        del table[0]  # a title
    if not table:
        return []
    first = table[0][1]
    top = [cells for _, cells in table[:1000]]
    names = table.pop(0)[1] if _has_header(top, suffix_of(file.path) == ".csv") else []
    for number, cells in table:
        if len(cells) != len(first) or len(cells) < 2:
            expected = "an id and a value" if len(first) <= 2 else f"{len(first)} columns"
            cause = f"expected {expected}, found {len(cells)} ({shown(' '.join(cells))})."
            raise file.error(cause, number)
    if not table:
        return []
    lines = [number for number, _ in table]
    columns = list(zip(*(cells for _, cells in table), strict=True))
    key = find(names, _ID_NAMES) or 0
    cells_of_ids = columns[key]
    others = [i for i in range(len(columns)) if i != key and (not names or names[i])]
    if not others:
        raise file.error("expected a column of ids and a column of values.")
    plain = all_plain_integers(cells_of_ids) and max(map(len, cells_of_ids)) <= MAX_ID_LENGTH
    ids = map(int if plain else _text, cells_of_ids)
    values = _from_columns(
        [names[i] for i in others if names], [_typed(file, columns[i], lines) for i in others]
    )
    return list(zip(lines, ids, values, strict=True))


def _has_header(rows: list[list[str]], in_csv: bool) -> bool:
    """`-o` writes TSV without one, and there a first vertex may well be called "node"."""
    first, *rest = rows
    if any(cell == "null" or is_number(cell) or is_literal(cell) for cell in first):
        return False
    over_numbers = [all(map(is_number, column)) for column in zip(*rest, strict=False)]
    if find(first, _ID_NAMES) is None:
        return any(over_numbers[:1])
    return in_csv or any(over_numbers) or len(first) > 2 or find(first, "value") is not None


def _table(file: Input) -> list[tuple[int, list[str]]]:
    sample = [line for line in file.head if is_content(line)] or file.head
    separator = SPACES
    for candidate in ",;\t":
        spaced = candidate == "," and all(re.fullmatch(r"[^\s,]+ +\S+", line) for line in sample)
        if 2 * sum(candidate in line for line in sample) > len(sample) and not spaced:
            separator = candidate
    if suffix_of(file.path) == ".csv" and sample and sample[0].startswith("id,"):
        separator = ","
    table: list[tuple[int, list[str]]] = []
    lines = file.lines()
    following = (line for _, line in lines)
    for number, line in lines:
        # `-o` writes an id such as #python as it is, so a comment is a line that has no cells
        could_be_row = separator != SPACES and separator in line and line.strip(" \t,;")
        if not is_content(line) and not (could_be_row and (table or line[1:2] != " ")):
            continue
        if separator in ("\t", SPACES):  # quotes here are JSON's
            cells = line.split("\t") if separator == "\t" else line.split(None, 1)
            table.append((number, [cell.strip() for cell in cells]))
            continue
        try:
            cells = split(line, separator, following)
        except csv.Error as error:
            raise file.error(f"bad quoting in {shown(line)} ({error}).", number) from error
        if table and separator in line:
            cells += [""] * (len(table[0][1]) - len(cells))
        table.append((number, cells))
    return table


def _text(cell: str) -> str:
    if cell.startswith('"') and is_literal(cell):
        return str(json.loads(cell))
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _typed(file: Input, cells: Sequence[str], lines: Sequence[int]) -> list[Any]:
    """A column with any bare text in it is all text."""
    is_text = not all(cell in ("", "null") or is_literal(cell) for cell in cells)
    numbers = Numbers(file, "value")

    def value(cell: str, line: int) -> Any:
        if cell in ("", "null"):
            return None
        if is_text:
            return _text(cell)
        if is_number(cell):
            return numbers.read(cell, line)
        return _WORDS[cell.lower()] if cell.lower() in _WORDS else parse(file, cell, line)

    values = list(map(value, cells, lines))
    numbers.finish()
    return values


def with_values(graph: Graph, file: Input, is_whole: bool = True) -> Graph:
    """`graph` with the file's values. An id that it lacks becomes a vertex without edges."""
    known = graph.ids.tolist()
    by_spelling = {str(vertex): vertex for vertex in known}
    present = set(known)
    has_only_text = all(isinstance(vertex, str) for vertex in known)
    values = {
        v if v in present else by_spelling.get(str(v), str(v) if has_only_text else v): value
        for v, value in parse_values(file).items()
    }
    if is_whole and present and present.isdisjoint(values):
        raise file.error(
            "none of its ids is a vertex of the graph. Check that it is the right file."
        )
    notes = []
    if lacking := len(present - values.keys()):
        notes.append(f"{file.name}: has no value for {counted(lacking, 'vertex', 'vertices')}.")
    texts = [value for value in values.values() if isinstance(value, str)]
    if 2 * sum(map(is_literal, texts)) > len(values) and not all(map(is_literal, texts)):
        odd = next(text for text in texts if not is_literal(text))
        notes.append(f"{file.name}: {shown(odd)} is not a number, so every value is a string.")
    if new := [vertex for vertex in values if vertex not in present]:
        notes.append(
            f"{file.name}: added {counted(len(new), 'vertex', 'vertices')} that the graph lacks, "
            f"such as {shown(str(new[0]))}."
        )
        ids = sorted(known + new, key=id_key)
        moved = np.flatnonzero([vertex in present for vertex in ids]).astype(np.int32)
        grown = Graph.from_arrays(
            id_array(ids), moved[graph.sources()], moved[graph.targets], graph.weights
        )
        graph = replace(grown, values=graph.values, notes=graph.notes)
    return replace(graph, values=(graph.values or {}) | values, notes=graph.notes + tuple(notes))


def as_declared(shape: Shape, value: Any) -> Any:
    """Plain data from a file as the record, tuple or enum that a program declares.

    What does not fit is returned as it is, for `shape.coerce` to refuse.
    """
    if isinstance(shape, Maybe):
        return None if value is None else as_declared(shape.inner, value)
    if isinstance(shape, Choice) and type(value) is str:
        return shape.type.__members__.get(value, value)
    if isinstance(shape, Integer) and type(value) is float and value.is_integer():
        return int(value)
    if not isinstance(shape, Record | OpenRecord) or isinstance(value, shape.type):
        return value
    is_open = isinstance(shape, OpenRecord)
    names = [f.name for f in dataclasses.fields(shape.type)] if is_open else list(shape.fields)
    if len(names) == 1 and not isinstance(value, dict | list):  # a table with one column
        value = [value]
    if isinstance(value, list) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    if not isinstance(value, dict) or value.keys() != set(names):
        return value
    parts = [as_declared(shape.fields.get(name, Shape()), value[name]) for name in names]
    if isinstance(shape, OpenRecord):
        shape = FrozenRecord(shape.type, dict.fromkeys(names, Shape()))
    return shape.build(parts)
