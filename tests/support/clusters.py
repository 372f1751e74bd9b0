"""Compares a run on a cluster with the same run on one machine."""

import math

import graft

_VARYING = ("seconds", "trace")


def facts(result):
    found = {
        "summary": {k: v for k, v in result.to_json().items() if k not in _VARYING},
        "values": list(result.values.items()),
        "aggregators": result.aggregators,
        "edges": list(result.graph.edges()),
    }
    return found | (trace_facts(result.trace) if result.trace else {})


def trace_facts(trace):
    tables = ("captures", "violations", "checker_faults", "exceptions", "masters", "supersteps")
    found = {name: [each.to_json() for each in getattr(trace, name)] for name in tables}
    steps = [each.superstep for each in trace.supersteps]
    return found | {"shown": [[each.to_json() for each in trace.at(step)] for step in steps]}


def assert_close(found, expected, path="run"):
    """Equal, but for the rounding of floats."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), path
        for key in expected:
            assert_close(found[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list | tuple):
        for at, pair in enumerate(zip(found, expected, strict=False)):
            assert_close(*pair, f"{path}[{at}]")
        assert len(found) == len(expected), path
    elif isinstance(expected, float):
        assert math.isclose(found, expected, rel_tol=1e-12), path
    else:
        assert (type(found), found) == (type(expected), expected), path


def agree(client, program, graph, debug=None, workers=(3,), **options):
    """The last run on the cluster. `graph` may be a path."""
    whole = graph if isinstance(graph, graft.Graph) else graft.read_graph(graph)
    alone = {name: value for name, value in options.items() if name != "trace"}
    expected = facts(graft.run(program, whole, debug, workers=1, **alone))
    for count in workers:
        result = graft.run(program, graph, debug, cluster=client, workers=count, **options)
        assert_close(facts(result), expected, f"{count} workers")
    return result
