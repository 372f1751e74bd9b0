"""The run spec: all that a trace keeps so that the same run can be made again."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from graft.instrument.launch.secrets import code_of, concealed, notice_environment
from graft.instrument.loading.programs import Origin, origin_of
from graft.plugins.constraints import Constraint
from graft.plugins.encoding import Tagged, dumps, loads
from graft.plugins.trace.folders import KEPT_GRAPH
from graft.runtime.errors import GraftError
from graft.runtime.files.redaction import done_without, hidden, missing_secret
from graft.runtime.files.writing import atomic_write
from graft.runtime.graphs.graph import Graph, GraphSource
from graft.runtime.progress import Progress, silent
from graft.runtime.values.arrays import object_array

if TYPE_CHECKING:
    from graft.plugins.answers.check import AnswerCheck, ResultConstraint

_ARRAYS = ("ids", "offsets", "targets", "weights")

# The class and graph of each run of this process, by its trace's store: no file need hold them.
at_hand: WeakKeyDictionary[object, tuple[type[Any], Graph | None]] = WeakKeyDictionary()


def program_spec(
    program: object, origin: Origin | None, constraints: Sequence[Constraint]
) -> dict[str, Any]:
    """The part that vertex programs and jobs have in common. It holds no secret."""
    checkers = [each.checker if each.expression is None else None for each in constraints]
    sources = code_of(type(program), *(type(each) for each in checkers if each is not None))
    notice_environment(sources)
    named = [*vars(program).items(), *(("", checker) for checker in checkers)]
    tagged, count = concealed(named, sources), len(vars(program))
    return {
        "program": asdict(origin or origin_of(type(program))),
        "folder": os.getcwd(),
        "parameters": dict(zip(vars(program), tagged[:count], strict=True)),
        "checks": list(map(_check_spec, constraints, tagged[count:])),
    }


def _check_spec(constraint: Constraint, checker: Tagged) -> dict[str, Any]:
    by_class = constraint.expression is None
    return {
        "kind": constraint.kind,
        "name": hidden(constraint.name),
        "arguments": list(constraint.arguments),
        "expression": constraint.expression and hidden(constraint.expression),
        "origin": asdict(origin_of(type(constraint.checker))) if by_class else None,
        "checker": checker,
    }


def with_answers(spec: dict[str, Any], check: AnswerCheck | None) -> dict[str, Any]:
    """The spec, with what the guard and a later test must know of the result constraints."""
    if check is None:
        return spec
    constraints = list(map(_result_spec, check.constraints))
    files = [each.checker.file for each in check.constraints if each.is_fixed]
    (answer,) = concealed([("", check.picker.given)])
    return spec | {
        "answers": {"answer": answer, "constraints": constraints},
        "also_reads": [*spec.get("also_reads", ()), *filter(None, files)],
    }


def _result_spec(constraint: ResultConstraint) -> dict[str, Any]:
    if constraint.knows_answers:
        function: Any = getattr(constraint.checker, "function", None)
        if isinstance(function, FunctionType):  # What it raises or returns may hold a secret.
            notice_environment(code_of(cast(type, function)))
        how = {name: getattr(constraint.checker, name) for name in ("tolerance", "as_text")}
        return {"name": constraint.name, **how}
    named = constraint.named
    defined = named if hasattr(named, "__qualname__") else type(named)
    (checker,) = concealed([("", named)], code_of(defined))
    return {"name": constraint.name, "origin": asdict(origin_of(defined)), "checker": checker}


def graph_spec(graph: Graph) -> dict[str, Any]:
    source = graph.source
    files = zip(source.paths, source.sha256, strict=True) if source else ()
    return {
        "inputs": [{"path": path, "sha256": digest} for path, digest in files],
        "graph": source and source.to_json(),
    }


def keep_graph(graph: Graph, folder: Path) -> None:
    """A graph that no file holds is kept with the trace."""
    arrays: dict[str, Any] = {}
    for name in _ARRAYS:
        array = getattr(graph, name)
        if array is not None and array.dtype == object:
            arrays[f"{name}_json"] = _as_lines(array.tolist())
        elif array is not None:
            arrays[name] = array
    if graph.values:
        arrays["values_json"] = _as_lines(list(graph.values.items()))
    with atomic_write(folder / KEPT_GRAPH) as temporary, open(temporary, "wb") as file:
        np.savez(file, **arrays)


def _as_lines(values: Sequence[Any]) -> Any:
    return np.frombuffer("\n".join(map(dumps, values)).encode(), np.uint8)


def recorded_graph(
    spec: Mapping[str, Any], folder: Path | None, progress: Progress = silent
) -> Graph:
    """The graph of a recorded run, or a `GraftError` if its files have changed."""
    if missing := done_without():  # Whoever asks for the graph is about to repeat the run.
        raise missing_secret(missing)
    if spec.get("graph"):
        from graft.runtime.graphs.reading import read_again  # A job loads no graph's readers.

        return read_again(GraphSource.from_json(spec["graph"]), progress)
    if folder is None or not (folder / KEPT_GRAPH).is_file():
        raise GraftError("This trace does not hold its graph. Run again with trace=FOLDER.")
    parts: dict[str, Any] = {}
    with np.load(folder / KEPT_GRAPH) as kept:
        for name, array in kept.items():
            if name.endswith("_json"):
                lines = array.tobytes().splitlines()
                array = object_array([loads(line.decode(), live=True) for line in lines])
            parts[name.removesuffix("_json")] = array
    parts["values"] = dict(parts.get("values", ())) or None
    return Graph(**parts)
