"""A sequence whose items are made only when they are asked for."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

T = TypeVar("T")

_BATCH = 1024


class Lazy(Sequence[T]):
    """`build` makes the items at some positions. It compares equal to a list of the same items."""

    def __init__(self, length: int, build: Callable[[range], list[T]]) -> None:
        self._positions = range(length)
        self._build = build

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            span = self._positions[index]
            return self._build(span) if span else []
        position = self._positions[index]
        return self._build(range(position, position + 1))[0]

    def __iter__(self) -> Iterator[T]:
        for start in range(0, len(self), _BATCH):
            yield from self[start : start + _BATCH]

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Lazy | list | tuple):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        shown = [repr(item) for item in self[:3]]
        if len(self) > len(shown):
            shown.append(f"... {len(self) - len(shown):,} more")
        return f"[{', '.join(shown)}]"
