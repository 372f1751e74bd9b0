"""The end-to-end test of a minimized graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from graft.instrument.loading import Origin
from graft.plugins.checkers import Symmetric
from graft.plugins.constraints import Constraint
from graft.reproducer.minimize.graphs.subgraphs import isolated_ids
from graft.reproducer.minimize.results import Minimized
from graft.reproducer.reproduce.vertices import CallTest, sources_with_checkers
from graft.reproducer.writing.code import Code, brackets, call, quoted
from graft.reproducer.writing.module import TestModule
from graft.runtime.program import Computation
from graft.runtime.text import counted

_ASSERTIONS = {
    "violation": "not outcome.violations",
    "never_ends": 'outcome.stopped in ("halted", "master")',
}


def write_graph_test(
    output: Path,
    program: Computation,
    origin: Origin,
    result: Minimized,
    broken: Sequence[Constraint],
    supersteps: range | None,
    run: Mapping[str, float | None],
) -> None:
    """`broken` has the constraint, if one is the failure. `run` has the seed and limits."""
    graph = result.graph
    assert graph is not None
    module = TestModule(
        output, type(program), origin, sources_with_checkers(result.sources, broken)
    )
    given = {"edges": module.items(list(graph.edges()), name="EDGES")}
    if isolated := isolated_ids(graph):
        given["vertices"] = module.items(isolated, name="VERTICES")
    if graph.values:
        given["values"] = module.literal(dict(graph.values), name="VALUES")
    for constraint in broken:
        given |= _check(module, constraint)
        if supersteps is not None:
            given["supersteps"] = Code(repr(supersteps))
    given |= {name: Code(str(number)) for name, number in run.items() if number}
    whole = call(module.names.testing("run_graph"), module.program(vars(program)), **given)
    about = f"{result.failure.portable}. This test fails while that is so."
    test = CallTest("test_minimal_graph", about, whole, red=True)
    if assertion := _ASSERTIONS.get(result.failure.kind):
        test.asserts = [Code(assertion)]
    vertices = counted(graph.num_vertices, "vertex", "vertices")
    size = f"{vertices} and {counted(graph.num_edges, 'edge')}"
    heading = f"{origin.qualname} on {size}, cut from {counted(result.original_records, 'edge')}."
    module.write("calls.py.jinja", heading, tests=[test])


def _check(module: TestModule, constraint: Constraint) -> dict[str, Code]:
    if isinstance(constraint.checker, Symmetric):
        return {"check_symmetric": Code("True")}
    if constraint.expression is not None and "reverse_values" not in constraint.arguments:
        return {f"{constraint.kind}_constraint": Code(quoted(constraint.expression))}
    return {"checkers": brackets("[", [module.literal(constraint.checker, name="CHECKER")], "]")}
