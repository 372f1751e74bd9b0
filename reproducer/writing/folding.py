"""Long lists, with repeats and runs of integers folded."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from graft.reproducer.writing.code import Code, brackets

SHORTEST_RUN = 6
LONGEST_REPEATED = 36  # characters
_INTEGER = re.compile(r"-?\d+")
_IMMUTABLE = re.compile(r"[^\[{(]*|\([^\[{(]*")


def folded_list(items: Sequence[Code]) -> Code:
    parts = list(_folded(items))
    if len(parts) == 1 and len(items) > 1:
        whole = parts[0].flat.removeprefix("*")
        return Code(f"list({whole})" if whole.startswith("range") else whole)
    return brackets("[", parts, "]")


def _folded(items: Sequence[Code]) -> Iterator[Code]:
    texts = [item.flat for item in items]
    numbers = [int(text) if _INTEGER.fullmatch(text) else None for text in texts]
    start = 0
    while start < len(items):
        repeats, steps = _repeats(texts, start), _steps(numbers, start)
        if repeats >= SHORTEST_RUN:
            yield Code(f"*{_repeated(texts[start], repeats)}")
            start += repeats
        elif len(steps) >= SHORTEST_RUN:
            yield Code(f"*{steps!r}")
            start += len(steps)
        else:
            yield items[start]
            start += 1


def _repeats(texts: Sequence[str], start: int) -> int:
    stop = start + 1
    if len(texts[start]) <= LONGEST_REPEATED:
        while stop < len(texts) and texts[stop] == texts[start]:
            stop += 1
    return stop - start


def _repeated(text: str, times: int) -> str:
    if _IMMUTABLE.fullmatch(text):
        return f"[{text}] * {times}"
    return f"[{text} for _ in range({times})]"  # Changing one must not change the others.


def _steps(numbers: Sequence[int | None], start: int) -> range:
    first, second = [*numbers[start : start + 2], None][:2]
    if first is None or second is None or first == second:
        return range(0)
    step, count = second - first, 2
    while start + count < len(numbers) and numbers[start + count] == first + step * count:
        count += 1
    return range(first, first + step * count, step)
