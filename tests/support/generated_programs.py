"""Random vertex programs from the subset that compiles. One seed always gives one program.

A template's holes are {i} an integer, {n} any number, {c} a condition, {s} a sequence of
integers, {r} a `Pair`, {v} and {m} a value and a message, {t} a target, and {b} a block.
"""

import random
import re
import textwrap

LEAVES = {
    "i": [
        *["i", "j", "i", "j", "0", "1", "-3", "7", "LIMIT", "self.count", "vertex.superstep"],
        *["vertex.id", "len(messages)", "len(vertex.edges)", "vertex.random.randrange(9)"],
        *["vertex.total_edges", "pair.key", "vertex.aggregated('tally')", "len(items)"],
    ],
    "n": [
        *["x", "x", "i", "0.5", "-2.25", "1e-3", "self.rate", "vertex.random.random()"],
        *["pair.share", "vertex.aggregated('mass')"],
    ],
    "c": ["messages", "not vertex.edges", "best is None", "phase is Phase.ODD", "word == 'go'"],
    "s": ["items", "range(i % 5)", "(i, j, 4)", "PRIMES", "[e.target for e in vertex.edges]"],
    "r": ["pair", "(best or pair)"],
    "t": ["vertex.id", "vertex.id", "(vertex.edges[-1].target if vertex.edges else 2)", "5"],
}
FORMS = {
    "i": [
        *["({i} + {i})", "({i} - {i})", "({i} * {i})", "({i} // ({i} or 2))", "({i} % 11)"],
        *["({i} ^ {i})", "({i} >> 1)", "-{i}", "abs({i})", "int({n})", "round({n})"],
        *["({i} if {c} else {i})", "min({i}, {i})", "max({s}, default={i})", "sum({s})"],
        *["sum(k * {i} for k in {s} if k != {i})", "len(set({s}))", "self.twist({i}, by={i})"],
        *["min({s}, key=lambda k: abs(k - {i}), default=0)", "table.get({i} % 4, {i})"],
        *["sum(p * q for p, q in enumerate({s}))", "sum(p - q for p, q in zip({s}, {s}))"],
        *["int(np.int8({i} % 100) + np.int8(40))", "({i} * 2**60 // 2**59)", "{r}.key"],
        *["sum(map(key_of, messages))", "phase.value", "({i} // {i})", "bool({c})"],
    ],
    "n": [
        *["({n} + {n})", "({n} - {i})", "({n} * {n})", "({n} / ({n} or 3))", "({n} % 2.5)"],
        *["{i}", "min({n}, {n})", "max({n}, {i})", "({n} if {c} else {n})", "math.sqrt(abs({n}))"],
        *["math.log1p(abs({n}))", "math.sin({n})", "({n} ** 2)", "sum({n} for _ in {s})"],
        *["sum(e.value for e in vertex.edges)", "min(map(key_of, messages), default=1e9)"],
        *["np.float32({n})", "math.sqrt({n})", "{r}.share", "({n} // 0.75)", "({n} or {n})"],
    ],
    "c": [
        *["{n} < {n}", "{i} == {i}", "0 <= {i} < {n}", "({c} and {c})", "({c} or {c})"],
        *["(not {c})", "{i} in {s}", "any(k > {i} for k in {s})", "all(k % 2 for k in {s})"],
        *["{r} <= {r}", "{i} % 2 == 0", "{i} in table"],
    ],
    "s": [
        *["sorted({s})", "sorted({s}, key=lambda k: k % 3, reverse=bool({c}))", "list({s})[1:]"],
        *["[k + {i} for k in {s}]", "list(set({s}))", "list(table)", "[{i}, {i}]"],
    ],
    "r": ["Pair({i}, {n})", "replace({r}, key={i})", "max({r}, {r})"],
}
SIMPLE = [
    *["i = {i} % 1000", "j += {i} % 50", "x = {n}", "x += {n}", "i, j = j, {i} % 99", "pair = {r}"],
    *["best = {r} if {c} else None", "items.append({i} % 64)", "table[{i} % 4] = {i} % 500"],
    *["vertex.set_value({v})", "vertex.set_value({v})", "vertex.send_message({t}, {m})"],
    *["vertex.send_message_to_all_edges({m})", "vertex.send_message_to_all_edges({m})"],
    *["vertex.aggregate('tally', {i} % 9)", "vertex.aggregate('mass', {n})"],
    *["vertex.aggregate('top', {r})", "vertex.remove_edges({t})", "vertex.add_edge({t}, {n})"],
    *["vertex.set_edge_value({t}, {n})", "if {c}: vertex.vote_to_halt()"],
]
COMPOUND = [
    "if {c}:\n{b}",
    "if {c}:\n{b}\nelse:\n{b}",
    "if {c} and {c}:\n{b}\n    return",
    "for j in list({s})[:6]:\n    if {c}: continue\n{b}\n    if {c}: break",
    "for edge in vertex.edges:\n    vertex.send_message(edge.target, {m})\n    x -= edge.value",
    "for message in messages[:5]:\n    i = key_of(message) % 77\n{b}",
    "for _ in range(3):\n    while i > 4:\n        i //= 3\n{b}",
    "match best, phase:\n    case None, Phase.EVEN:\n        i += 1\n"
    "    case Pair(key=k), _ if k > {i}:\n        j = k % 13\n    case _:\n        x = {n}",
]
# A declared type, how to make one, and how to get an integer from one called `it`.
TYPES = [
    ("int", "{i}", "it"),
    ("float", "{n}", "int(it % 1000)"),
    ("np.int16", "{i} % 900", "int(it)"),
    ("np.float32", "{n}", "int(it % 1000)"),
    ("Pair", "{r}", "it.key"),
    ("tuple[bool, float]", "(bool({c}), {n})", "it[0] + 1"),
    ("Note", "Note(Phase({i} % 2), {i} if {c} else None)", "it.count or it.phase.value"),
    ("int | None", "({i} if {c} else None)", "it or 0"),
]
COMBINERS = ["None", "None", "graft.OVERWRITE", "lambda a, b: a if key_of(a) > key_of(b) else b"]

PROGRAM = """
LIMIT, PRIMES = 6, [2, 3, 5]

class Phase(enum.Enum):
    EVEN = 0
    ODD = 1

@dataclass(frozen=True, order=True)
class Pair:
    key: int
    share: float = 0.0

class Note(NamedTuple):
    phase: Phase
    count: int | None

def key_of(it):
    return {message_key}

def value_key(it):
    return 0 if it is None else {value_key}

class Program(graft.Computation[{value}, float, {message}]):
    count: int = 3
    rate: float = 0.85
    combiner = {combiner}
    aggregators = dict(
        tally=graft.Aggregator(graft.SUM, 0, persistent=True),
        mass=graft.Aggregator(graft.SUM, 0),
        top=graft.Aggregator(lambda a, b: b if a is None else max(a, b), None),
        phase=graft.Aggregator(graft.OVERWRITE, Phase.EVEN),
        word=graft.Aggregator(graft.OVERWRITE, "wait"),
    )

    def master_compute(self, master):
        master.set_aggregated("phase", Phase(master.superstep % 2))
        master.set_aggregated("word", "go" if master.superstep % 3 else "wait")

    def twist(self, number, by=1):
        if number < by:
            return by - number
        return number % 5

    def compute(self, vertex, messages):
        phase, word = vertex.aggregated("phase"), vertex.aggregated("word")
        i, j, x, best = value_key(vertex.value) % 100, vertex.id, 0, None
        pair, items, table = Pair(j, 0.5), [], {{1: 2}}
{body}

class Config(graft.DebugConfig):
    all_active = True
    supersteps = range({first_watched}, 9)

    def message_constraint(self, message, source, target, superstep):
        return {message_holds}

    def value_constraint(self, value, vertex_id, superstep):
        return value_key(value) % 7 != superstep
"""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.value, self.message = self.random.choices(TYPES, k=2)

    def fill(self, template, depth):
        return re.sub(r"\{([a-z])\}", lambda hole: self.part(hole[1], depth), template)

    def part(self, sort, depth):
        if sort == "b":
            return textwrap.indent(self.block(2, depth - 1), "    ")
        if sort in "vm":
            return self.fill((self.value if sort == "v" else self.message)[1], 2)
        if sort not in FORMS or depth <= 0 or self.random.random() < 0.35:
            return self.random.choice(LEAVES[sort])
        return self.fill(self.random.choice(FORMS[sort]), depth - 1)

    def block(self, length, depth):
        compound = [depth > 0 and self.random.random() < 0.4 for _ in range(length)]
        return "\n".join(
            self.fill(self.random.choice(COMPOUND), depth)
            if nested
            else self.fill(self.random.choice(SIMPLE), 2)
            for nested in compound
        )


def program_source(seed):
    writer = _Writer(seed)
    choice = writer.random.choice
    ending = writer.fill("vertex.set_value({v})\nvertex.send_message_to_all_edges({m})", 2)
    body = f"{writer.block(6, 2)}\n{ending}"
    if seed % 3:  # Otherwise the first exception ends the run.
        body = (
            f"try:\n{textwrap.indent(body, '    ')}\nexcept Exception:\n    vertex.vote_to_halt()"
        )
    return PROGRAM.format(
        value=writer.value[0],
        value_key=writer.value[2],
        message=writer.message[0],
        message_key=writer.message[2],
        combiner=choice(COMBINERS),
        body=textwrap.indent(body, " " * 8),
        first_watched=choice([0, 0, 1]),
        message_holds=choice(["key_of(message) % 9", "key_of(message) != target", "9 // source"]),
    )
