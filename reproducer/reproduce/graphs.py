"""A pytest file that runs a program on a small graph, from its first superstep to its last."""

from __future__ import annotations

from typing import Any

from graft.instrument.launch import run
from graft.plugins.config import DebugConfig
from graft.reproducer.writing.code import Code, call
from graft.reproducer.writing.module import TestModule
from graft.runtime.graphs.graph import Graph
from graft.runtime.program import Computation
from graft.runtime.text import counted

MAX_SUPERSTEPS = 1000


def end_to_end_test(
    module: TestModule, program: Computation, graph: Graph, seed: int = 0
) -> tuple[str, str]:
    """The file's text, and a sentence on what its test does.

    It expects the values that the program gives now. If the program raises or does not end, the
    test expects it to end, and so fails.
    """
    graft = module.names.module("graft")
    made = module.program(vars(program))
    result = run(program, graph, DebugConfig, max_supersteps=MAX_SUPERSTEPS, seed=seed)
    asserts = [Code('result.stopped != "max_supersteps"')]
    if result.exceptions:
        raised = result.exceptions[0]
        said = (
            f"The program raises {raised.type} in superstep {raised.superstep}. "
            "This test fails while it does."
        )
    elif result.stopped in ("max_supersteps", "never_ends"):
        said = (
            f"The program has not ended after {MAX_SUPERSTEPS:,} supersteps. "
            "This test fails until it does."
        )
    else:
        values = dict(result.values)
        expected = module.literal(values, name="EXPECTED")
        asserts.append(module.equals("dict(result.values)", expected, values))
        said = "It expects what the program gave. Check that this is right."
    options = {"max_supersteps": Code(str(MAX_SUPERSTEPS))}
    if seed:
        options["seed"] = Code(str(seed))
    size = counted(graph.num_vertices, "vertex", "vertices")
    text = module.render(
        "end_to_end.py.jinja",
        f"{type(program).__name__} on a graph of {size}.",
        said=said,
        graph=_graph_code(module, graph, graft),
        run=call(f"{graft}.run", made, Code("graph"), **options),
        asserts=asserts,
    )
    return text, said


def _graph_code(module: TestModule, graph: Graph, graft: str) -> Code:
    edges: list[Any] = list(graph.edges())
    given = {"vertices": module.items(graph.ids.tolist(), name="VERTICES")}
    if graph.values:
        given["values"] = module.literal(dict(graph.values), name="VALUES")
    return call(f"{graft}.Graph.from_edges", module.items(edges, name="EDGES"), **given)
