"""How often each integer occurs. A line that holds no integer, such as "ABC", ends the job."""

from collections.abc import Iterator

import graft


class CountIntegers(graft.MapReduce):
    def mapper(self, key: None, line: str) -> Iterator[tuple[int, int]]:
        yield int(line), 1

    def reducer(self, number: int, counts: Iterator[int]) -> Iterator[tuple[int, int]]:
        yield number, sum(counts)
