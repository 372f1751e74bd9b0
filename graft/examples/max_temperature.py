"""The highest temperature of each year in NCDC weather records, in tenths of a degree Celsius.

The records mark a missing reading as +9999. Unless `skip_missing` is set the job takes that for a
temperature, which `--check-output 'value < 600'` catches.
"""

from collections.abc import Iterator

import graft

MISSING = 9999


class MaxTemperature(graft.MapReduce):
    skip_missing: bool = False

    def mapper(self, key: None, line: str) -> Iterator[tuple[str, int]]:
        year, temperature = line[15:19], int(line[87:92])
        if not (self.skip_missing and temperature == MISSING):
            yield year, temperature

    def reducer(self, year: str, temperatures: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield year, max(temperatures)

    combiner = reducer
