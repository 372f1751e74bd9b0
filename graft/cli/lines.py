"""Tables, labelled sections and folded lists, as lines for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

Lines = Iterator[str]

_LABEL = 13


def table(rows: Sequence[Sequence[str]]) -> Lines:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def section(label: str, lines: Iterable[str]) -> Lines:
    for at, line in enumerate(lines):
        yield f"  {label if at == 0 else '':<{_LABEL}}{line}".rstrip()


def more(shown: int, total: int) -> Lines:
    if total > shown:
        yield f"... and {total - shown:,} more (--all shows them)"
