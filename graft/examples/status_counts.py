"""Requests by status in an Apache access log. The parser is strict: a damaged line ends the job."""

import re
from collections.abc import Iterator

import graft

COMBINED_LOG = re.compile(r'\S+ \S+ \S+ \[[^]]+\] ".*" (?P<status>\d{3}) (\d+|-) ".*" ".*"')


class StatusCounts(graft.MapReduce):
    def mapper(self, key: None, line: str) -> Iterator[tuple[int, int]]:
        request = COMBINED_LOG.fullmatch(line)
        if request is None:
            raise ValueError("not in the combined log format")
        yield int(request["status"]), 1

    def reducer(self, status: int, counts: Iterator[int]) -> Iterator[tuple[int, int]]:
        yield status, sum(counts)

    combiner = reducer
