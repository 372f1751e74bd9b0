"""graft show"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from graft.cli.trace_text import TraceText
    from graft.plugins.trace.reader import Captures, Trace


def show(
    trace: Annotated[
        str | None, typer.Argument(metavar="[TRACE]", help="A trace. Default: the latest run.")
    ] = None,
    vertex: Annotated[
        str | None, typer.Option(metavar="ID", help="One vertex; alone, its history.")
    ] = None,
    superstep: Annotated[int | None, typer.Option(metavar="N", help="One superstep.")] = None,
    master: Annotated[bool, typer.Option("--master", help="The master, not a vertex.")] = False,
    whole: Annotated[bool, typer.Option("--all", help="Do not fold long lists or values.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one capture a line.")] = False,
) -> None:
    """Show what a run captured: an overview, a superstep, a vertex or one call."""
    from graft.cli.trace_text import TraceText
    from graft.plugins.trace.phrases import caveat
    from graft.plugins.trace.reader import Trace
    from graft.plugins.trace.store import Store
    from graft.runtime.errors import GraftError
    from graft.runtime.text import printable

    if master and vertex is not None:
        raise GraftError("--master and --vertex exclude each other. Give one of them.")
    store = Store.open(trace)
    if warning := caveat(store):
        print(printable(warning), file=sys.stderr)
    opened = Trace(store)
    chosen = None if vertex is None else opened.vertex_id(vertex)
    if as_json:
        for capture in _selected(opened, chosen, superstep, master):
            print(json.dumps(capture.to_json()))
        return
    for line in _text(TraceText(opened, trace, whole), opened, chosen, superstep, master):
        print(printable(line))


def _selected(trace: Trace, vertex: Any, superstep: int | None, master: bool) -> Iterable[Any]:
    if master:
        return trace.masters if superstep is None else [trace.master(superstep)]
    if vertex is not None:
        return _of_vertex(trace, vertex, superstep)
    return trace.captures if superstep is None else trace.at(superstep)


def _text(
    text: TraceText, trace: Trace, vertex: Any, superstep: int | None, master: bool
) -> Iterable[str]:
    if master:
        return text.masters() if superstep is None else text.master(trace.master(superstep))
    if vertex is None:
        return text.overview() if superstep is None else text.superstep(superstep)
    captures = _of_vertex(trace, vertex, superstep)
    return text.capture(captures) if len(captures) == 1 else text.listing(captures, "superstep")


def _of_vertex(trace: Trace, vertex: Any, superstep: int | None) -> Captures:
    if superstep is None:
        captures = trace.history(vertex)
    else:
        captures = trace.states([vertex], trace.superstep(superstep).superstep)
    if not captures:
        raise trace.not_captured(vertex, superstep)
    return captures
