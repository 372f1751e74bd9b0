"""A rewrite as a list of edits, each within one line, so that no line ever moves."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

MARK_SITE = "_graft_at"
MARK_OUTSIDE = "_graft_outside"

_AFTER_LINE_END = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")


class Edit(NamedTuple):
    """`new` in place of `old`. Lines count from 1, and columns count characters from 0."""

    line: int
    column: int
    new: str
    old: str = ""


def split_lines(text: str) -> list[str]:
    """Lines as Python counts them, with their ends. `str.splitlines` also splits at form feeds."""
    return _AFTER_LINE_END.split(text)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Edits at one place take effect in the order given."""
    lines = split_lines(text)
    for undo in _placed(edits):
        line = lines[undo.line - 1]
        lines[undo.line - 1] = line[: undo.column] + undo.old + line[undo.column + len(undo.new) :]
    return "".join(lines)


def undo_edits(text: str, edits: Iterable[Edit]) -> str:
    return apply_edits(text, _placed(edits))


def _placed(edits: Iterable[Edit]) -> list[Edit]:
    """The inverse of each edit, at its column in the edited text, from left to right."""
    shifts: defaultdict[int, int] = defaultdict(int)
    inverses = []
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        inverses.append(Edit(edit.line, edit.column + shifts[edit.line], edit.old, edit.new))
        shifts[edit.line] += len(edit.new) - len(edit.old)
    return inverses


class Columns:
    """Maps columns of the edited text back to the original. They count UTF-8 bytes, as in `ast`."""

    def __init__(self, edited: str, edits: Iterable[Edit]) -> None:
        lines = split_lines(edited)
        self._spans: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for undo in _placed(edits):
            start = len(lines[undo.line - 1][: undo.column].encode())
            self._spans[undo.line].append((start, len(undo.old.encode()), len(undo.new.encode())))

    def original(self, line: int, column: int) -> int:
        growth = sum(
            max(0, min(column - start, new) - old) if new >= old else (new - old) * (column > start)
            for start, new, old in self._spans.get(line, ())
            if column > start
        )
        return column - growth
