"""Whole programs on the compiled engine: ids, edges, checks, threads, the cache and refusals."""

import importlib
import linecache
import textwrap

import numpy as np
import pytest
from both_engines import agree, handed_back, module_of, small_graph

import graft
from graft.examples import bfs, colouring, label_propagation, matching, pagerank, random_walk
from graft.instrument.compiler import native
from graft.instrument.compiler.errors import NotCompilable
from graft.instrument.compiler.execution.executor import CompiledExecutor
from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.starting import blank_state
from graft.runtime.graphs import generators
from graft.runtime.watch import Check, WatchPlan


def program(body, types="int, float, int", members=""):
    lines = ["class Program(graft.Computation[" + types + "]):"]
    lines += [f"    {line}" for line in members.splitlines()]
    lines += ["    def compute(self, vertex, messages):"]
    lines += [f"        {line}" for line in textwrap.dedent(body).strip("\n").splitlines()]
    return module_of("\n".join(lines)).Program


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAFT_CACHE_DIR", str(tmp_path))
    keys, compile_ = [], native._compiled
    monkeypatch.setattr(native, "_compiled", lambda *given: keys.append(1) or compile_(*given))
    return keys


@pytest.mark.slow
@pytest.mark.parametrize(
    "example",
    [
        colouring.Colouring,
        label_propagation.LabelPropagation,
        matching.Matching,
        pagerank.PageRank,
        random_walk.BuggyRandomWalk,
    ],
)
def test_examples_need_no_python(example):
    assert handed_back(agree(example, small_graph(undirected=True), max_supersteps=10)) == 0


def test_counters_that_wrap_are_caught_as_in_python():
    config = graft.DebugConfig(message_constraint="message >= 0")
    walk = random_walk.BuggyRandomWalk(walkers=12_000, steps=2)
    result = agree(walk, graft.Graph.from_edges([(n, 0) for n in range(4)] + [(4, 1)]), config)
    assert [violation.vertex for violation in result.violations] == [0]
    assert handed_back(result) == 1


GOSSIP = """
for edge in vertex.edges:
    if edge.target > vertex.id or edge.target == self.favourite:
        vertex.send_message(vertex.random.choice(vertex.edges).target, vertex.random.randrange(100))
if vertex.edges:
    nearest = min(vertex.edges, key=lambda edge: (edge.value, edge.target))
    vertex.remove_edges(nearest.target)
    vertex.aggregate("last", nearest.target)
vertex.send_message(self.favourite, sum(messages))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [int, lambda n: 2 * n + 5, lambda n: (n - 12) * 2**59, lambda n: f"é{n}"],
    ids=["dense", "close", "far apart", "strings"],
)
def test_any_ids(name):
    members = "favourite = 0\naggregators = {'last': graft.Aggregator(graft.OVERWRITE, None)}"
    gossip = program(GOSSIP, members=members)(favourite=name(4))
    assert handed_back(agree(gossip, small_graph(name=name))) == 0


def test_own_edges_change_at_once_but_not_under_a_loop():
    editor = program("""
        before = vertex.edges
        for at, edge in enumerate(before):
            if at % 3 == 0:
                vertex.remove_edges(edge.target)
            vertex.set_edge_value(edge.target, edge.value + len(before))
            if at == 1:
                vertex.add_edge(edge.target)
                vertex.add_edge(target=vertex.id, value=len(vertex.edges))
        vertex.remove_edges(10**9)
        vertex.send_message_to_all_edges(len(before) + len(messages))
    """)
    assert handed_back(agree(editor)) == 0


def test_the_digest_is_the_same_for_narrow_fields_and_any_nan():
    body = """
        nan = math.inf * (vertex.id - vertex.id)
        real = -nan if vertex.id % 2 else nan if vertex.id % 3 else -0.0
        row = real, np.float32(real), np.int8(-3), vertex.id > 0
        vertex.set_value(row)
        vertex.send_message_to_all_edges(row)
        for edge in vertex.edges:
            vertex.set_edge_value(edge.target, real)
    """
    row = "tuple[float, np.float32, np.int8, bool]"
    assert handed_back(agree(program(body, f"{row}, float, {row}"), max_supersteps=2)) == 0


def test_messages_may_be_changed_in_place():
    sorter = program("""
        messages += [0]
        messages.sort(reverse=True)
        vertex.set_value(messages.pop(len(messages) // 2))
        vertex.send_message_to_all_edges(vertex.id * 7 % 10)
    """)
    assert handed_back(agree(sorter, max_supersteps=2)) == 0


def test_new_vertices_and_requests_go_through_python():
    grower = program("""
        vertex.set_value(vertex.value + sum(messages))
        vertex.send_message(vertex.id - 100 if vertex.id % 5 == 0 else vertex.id, 1)
        if vertex.id == 2:
            vertex.request_remove_vertex(8)
        if vertex.id == 11 and vertex.superstep == 3:
            vertex.send_message("a string", 1)
    """)
    result = agree(grower)
    assert "a string" in result.values
    assert 0 < handed_back(result) < len(result.captures)


def test_threads_growing_buffers_and_hand_backs_keep_the_order():
    busy = program(
        """
        total = sum(messages) + vertex.id * (2**62 if vertex.id % 997 == 5 else 1) % 1000
        vertex.set_value(total % 10007)
        vertex.aggregate("mean", total / 7)
        for edge in list(vertex.edges) * 2:
            vertex.send_message(edge.target, total % 101 - 1)
        if vertex.id % 3 == 2 and vertex.edges:
            vertex.remove_edges(vertex.edges[0].target)
        """,
        members="aggregators = {'mean': graft.Aggregator(graft.SUM, 0)}",
    )
    config = graft.DebugConfig(vertices=[5, 1002, 1003], message_constraint="message >= 0")
    result = agree(busy, generators.rmat(4096, 12_000, 1), config, workers=3, max_supersteps=3)
    assert handed_back(result) > 0
    assert result.violations


def test_checks_are_inlined_and_a_checker_that_raises_is_at_fault():
    class Config(graft.DebugConfig):
        check_finite = True
        most = 4

        def message_constraint(self, message, source, target, superstep):
            return message[0] < self.most or target < source

        def value_constraint(self, value, vertex_id, superstep):
            return value / (vertex_id - 2) >= 0

    sender = program(
        """
        if vertex.id % 2:
            vertex.set_value(1e308 * vertex.id)
        vertex.send_message_to_all_edges((len(messages), vertex.value))
        """,
        "float, None, tuple[int, float]",
    )
    result = agree(sender, debug=Config)
    assert {violation.kind for violation in result.violations} == {"message", "value"}
    assert handed_back(result) == len(result.trace.checker_faults) == result.supersteps


def test_edge_and_delivery_checks():
    config = graft.DebugConfig(
        edge_constraint="source_value.colour < 0 or source_value != target_value",
        delivery_constraint="message.ticket // (target - 2) < 2 + target_value.ticket",
    )
    result = agree(colouring.BuggyColouring, small_graph(undirected=True), config)
    assert {violation.kind for violation in result.violations} == {"edge", "delivery"}
    assert result.trace.checker_faults


def test_barrier_checks_leave_python_only_the_suspects():
    graph = small_graph()
    definition = Definition(program("pass", "int, float, int")())
    state = blank_state(definition, graph)
    state.values[:] = graph.ids
    checks = module_of("""
        def on_edge(source_value, target_value, edge_value, superstep):
            return source_value < target_value or 1 / (edge_value - 2) > 0
        def on_delivery(message, source, target, target_value, superstep):
            return message + source != target_value
    """)
    plan = WatchPlan(
        checks=(
            Check("edge", "", checks.on_edge, frozenset()),
            Check("delivery", "", checks.on_delivery, frozenset()),
        )
    )
    executor = CompiledExecutor(definition, plan, state, 1)
    sources, rows = graph.sources(), np.arange(graph.num_edges)
    found = executor.suspects(0, state, sources=sources, edges=rows).tolist()
    assert found == [at for at, (s, t, w) in enumerate(graph.edges()) if s >= t and w <= 2] != []
    sent = {"messages": np.array([3, 6]), "entries": rows % 2, "receivers": graph.targets}
    found = executor.suspects(1, state, sources=sources, **sent).tolist()
    expected = [at for at, (s, t, _) in enumerate(graph.edges()) if t - s == 3 + at % 2 * 3]
    assert found == expected != []


def test_an_aggregator_may_change_its_type():
    members = """
aggregators = {"goal": graft.Aggregator(graft.OVERWRITE, None)}
def master_compute(self, master):
    master.set_aggregated("goal", [None, 3, 2.5, (1, 2), [4, 5], {6}][master.superstep])
"""
    reader = program(
        """
        goal = vertex.aggregated("goal")
        vertex.set_value(sum(goal) if isinstance(goal, tuple | list | set) else goal or 0)
        """,
        "float, None, int",
        members,
    )
    assert handed_back(agree(reader)) == 0


def test_a_custom_combiner_that_overflows_fails_as_in_python():
    members = "def combiner(a, b):\n    return a[0] * b[0], min(a[1], b[1])"
    body = "vertex.send_message_to_all_edges((messages[0][0] if messages else 3, vertex.id / 2))"
    result = agree(program(body, "int, None, tuple[int, float]", members))
    assert [each.type for each in result.exceptions] == ["OverflowError"]


def test_initial_values_fail_as_in_python():
    members = "def initial_value(self, vertex_id):\n    return 100 // (vertex_id - 2)"
    assert agree(program("pass", members=members)).stopped == "exception"


def test_only_a_change_of_code_or_constants_compiles_again(compilations):
    graph = small_graph()

    def run(search, **settings):
        return graft.run(search, graph, graft.DebugConfig(**settings), engine="compiled").values

    first = run(bfs.BreadthFirstSearch(source=2), vertices=[2])
    count = len(compilations)
    assert count > 0
    assert run(bfs.BreadthFirstSearch(source=5), vertices=[8, 11], neighbors=True) != first
    assert len(compilations) == count
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bfs, "UNREACHED", 99)
        assert max(run(bfs.BreadthFirstSearch(source=2)).values()) == 99
    assert len(compilations) > count


def test_parameters_of_any_length_share_a_kernel(compilations):
    members = "seeds: tuple[int, ...] = ()\nlimit: int | None = None"
    marker = program("vertex.set_value(self.limit or vertex.id in self.seeds)", members=members)
    for parameters in ({}, {"seeds": (2, 5, 8)}, {"limit": 3}):
        assert handed_back(agree(marker(**parameters), max_supersteps=1)) == 0
    assert len(compilations) == 1


def test_a_damaged_cache_is_compiled_again(compilations, tmp_path):
    counter = program("vertex.set_value(vertex.id)")
    agree(counter, max_supersteps=1)
    for kernel in (tmp_path / "kernels").iterdir():
        kernel.write_bytes(kernel.read_bytes()[:-40])
    agree(counter, max_supersteps=1)
    assert len(compilations) == 2


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("vertex.set_value(len(f'{vertex.id}'))", "it formats a string"),
        ("vertex.set_value(np.random.randint(3))", "use vertex.random, which"),
        ("vertex.set_value(np.median(messages))", "it calls numpy.median; use statistics.median"),
        ("list(itertools.groupby(messages))", "it calls itertools.groupby; use a Counter"),
        ("np.exp(np.ones(2))", "numpy.exp on an array; call it on each number"),
        ("np.exp(np.int8(vertex.id))", "gives float16; pass it floats"),
        ("self.seen = vertex.id", "it changes self.seen, which outlives the call"),
        ("self.known.append(vertex.id)", "a container that outlives the call"),
        ("vertex.set_value(math.gamma(vertex.id))", "it calls math.gamma"),
        ("vertex.set_value(vertex.id.conjugate())", "it uses int.conjugate"),
        ("with open('notes'): pass", "it has `with open('notes'):`"),
        ("g = iter(messages); sum(g) + sum(g)", "it reads an iterator twice"),
        ("for x in {vertex.id / 2}: pass", "order of a set"),
        ("self.compute(vertex, messages)", "compute is recursive"),
    ],
)
def test_an_obstacle_is_named_with_its_line(statement, reason):
    refused = program(f"vertex.vote_to_halt()\n{statement}", members="known = [1]")
    with pytest.raises(NotCompilable) as caught:
        graft.run(refused, small_graph(), engine="compiled")
    assert reason in caught.value.reason
    assert linecache.getline(caught.value.file, caught.value.line).strip() == statement


@pytest.mark.parametrize(
    ("declared", "reason"),
    [
        ("dataclasses.make_dataclass('S', [('a', int)])", "declare it @dataclass(frozen=True)"),
        ("dataclasses.make_dataclass('S', [('a', list)])", "has the field S.a, which is not a"),
        ("NamedTuple('S', [('a', int), ('b', list)])", "has the field S.b, which is not a number"),
        ("np.float16", "is float16"),
    ],
)
def test_a_type_that_is_not_numbers_is_explained(declared, reason):
    with pytest.raises(NotCompilable) as caught:
        graft.run(program("pass", f"{declared}, None, int"), small_graph(), engine="compiled")
    assert reason in caught.value.reason


def test_a_refusal_names_the_file_from_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refusal = NotCompilable("it calls open", str(tmp_path / "walk.py"), 3)
    assert str(refusal) == "walk.py, line 3: cannot be compiled, because it calls open."


def test_a_combiner_may_call_a_loop_of_numpy_and_is_cached(compilations, monkeypatch):
    members = "combiner = staticmethod(lambda a, b: np.logaddexp(a, b))"
    body = "vertex.set_value(sum(messages)); vertex.send_message(0, vertex.id / 7)"
    adding = program(body, "float, None, float", members)
    graph, counts = graft.Graph.from_edges([(0, n) for n in range(200)]), []
    expected = graft.run(adding, graph, engine="python", max_supersteps=2).values
    monkeypatch.delattr("graft.runtime.bsp.delivery.deliver")
    for _ in range(2):
        assert graft.run(adding, graph, engine="compiled", max_supersteps=2).values == expected
        counts.append(len(compilations))
    assert counts[0] == counts[1] > 1


def test_auto_says_why_it_stays_in_python(capsys):
    untyped = program("vertex.vote_to_halt()", "Any, None, int")
    result = graft.run(untyped, generators.path(60_000), workers=1)
    assert result.engine == "python"
    (line,) = capsys.readouterr().err.splitlines()
    assert "the value type of Program is not declared" in line


def test_source_that_changed_since_import_is_not_compiled(project, monkeypatch):
    source = "import graft\nclass P(graft.Computation[int, None, int]):\n"
    source += "    def compute(self, vertex, messages): vertex.set_value({})\n"
    project.write("edited_program.py", source.format(1))
    monkeypatch.syspath_prepend(project.folder)
    loaded = importlib.import_module("edited_program").P
    project.write("edited_program.py", source.format(2))
    with pytest.raises(NotCompilable, match="has changed since it was loaded"):
        graft.run(loaded, small_graph(), engine="compiled")


@pytest.mark.slow
@pytest.mark.parametrize("lines", [256, 257])
def test_each_of_many_lines_that_send_is_told_apart_also_from_pythons(lines):
    sends = "".join(f"vertex.send_message(vertex.id, {line})\n" for line in range(lines))
    handing_back = "if len(vertex.edges) == 2:\n    vertex.request_remove_edges(-1, -1)"
    assert handed_back(agree(program(sends + handing_back), max_supersteps=1)) > 0


@pytest.mark.parametrize(
    "adding", ["vertex.send_message(10**6, 1.0)", "vertex.request_add_vertex(10**6, 0.0)"]
)
def test_broadcasts_are_pulled_rightly_after_a_vertex_was_added(adding):
    body = f"""
        vertex.set_value(sum(messages))
        if vertex.superstep:
            vertex.send_message_to_all_edges(float(vertex.id))
        elif vertex.id == 0:
            {adding}
    """
    growing = program(body, "float, None, float", "combiner = graft.SUM")
    result = agree(growing, generators.rmat(256, 4096), None, max_supersteps=3)
    assert 10**6 in result.values and len(set(result.values.values())) > 100
