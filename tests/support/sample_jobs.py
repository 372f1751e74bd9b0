"""Jobs that keep state in every way that could leak from one subset into another."""

import os

import graft

SEEN = set()


class RepeatInModule(graft.MapReduce):
    def mapper(self, key, line):
        if line in SEEN:
            raise KeyError(line)
        SEEN.add(line)
        yield line, 1


class RepeatInEnvironment(graft.MapReduce):
    def mapper(self, key, line):
        assert os.environ.get("SAMPLE_JOB_LAST") != line
        os.environ["SAMPLE_JOB_LAST"] = line


class InMapperSum(graft.MapReduce):
    totals = {}

    def mapper(self, key, line):
        name, number = line.split()
        self.totals[name] = self.totals.get(name, 0) + int(number)

    def mapper_final(self):
        yield from self.totals.items()

    def reducer(self, name, totals):
        assert sum(totals) < 12
        yield name, True


class RemembersHeader(graft.MapReduce):
    def mapper_init(self):
        self.header = None

    def mapper(self, key, line):
        self.header = self.header or line
        yield line, 1 / (int(line.split()[1]) - int(self.header.split()[1]) - 2)


class ChangesValues(graft.MapReduce):
    shared = []

    def mapper(self, key, line):
        yield line.split()[0], self.shared

    def reducer(self, name, lists):
        for count, each in enumerate(lists):
            each.append(name)
            assert len(each) == 1
            if count == 2:
                raise OverflowError
        yield name, 0


class TwoSteps(graft.MapReduce):
    def steps(self):
        return [
            graft.Step(mapper=self.parse, combiner=self.add, reducer=self.add),
            graft.Step(mapper=self.by_total, reducer=self.no_tie, reducer_final=self.some),
        ]

    def parse(self, key, line):
        name, number = line.split()
        yield name, int(number)

    def add(self, name, numbers):
        yield name, sum(numbers)

    def by_total(self, name, total):
        yield total, name

    def no_tie(self, total, names):
        (self.name,) = names
        yield self.name, total

    def some(self):
        yield "last", self.name


STATEFUL = [
    RepeatInModule,
    RepeatInEnvironment,
    InMapperSum,
    RemembersHeader,
    ChangesValues,
    TwoSteps,
]


class Marked(graft.MapReduce):
    """Fails once `needed` marked lines share a key. It reads all values first, hiding which."""

    needed = 1

    def mapper(self, key, line):
        name, _, rest = line.partition(" ")
        yield name, rest

    def reducer(self, name, values):
        if list(values).count("marked") >= self.needed:
            raise ValueError("marked")
        yield name, 0


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path
