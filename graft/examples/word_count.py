"""How often each word occurs."""

import re
from collections.abc import Iterator

import graft

WORD = re.compile(r"[\w']+")


class WordCount(graft.MapReduce):
    def mapper(self, key: None, line: str) -> Iterator[tuple[str, int]]:
        for word in WORD.findall(line):
            yield word.lower(), 1

    def reducer(self, word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    combiner = reducer
