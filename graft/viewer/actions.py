"""What a click can make. The user's code runs only here, in a process of its own, so that a
hang or a crash is a message and the viewer never imports it."""

from __future__ import annotations

import ast
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graft.runtime.errors import GraftError
from graft.runtime.graphs.writing import write_graph
from graft.runtime.processes import describe_exit
from graft.viewer.rendering import render
from graft.viewer.sketch import Sketch, graph_of, premade
from graft.viewer.state import State

TIMEOUT_SECONDS = 120
_LINES_SHOWN = 400


def perform(
    action: str, trace: Path | None, state: State, request: Mapping[str, Any]
) -> dict[str, Any]:
    """For a file: its `name` and `text`, and the `html` that shows it."""
    if action == "premade":
        return {"graph": premade(request["name"])}
    if action == "adjacency":
        made = _adjacency_list(request["graph"])
    else:
        chosen = {"trace": trace and str(trace), "state": state.to_json()}
        made = _in_child({**request, **chosen, "action": action})
    shown = "".join(made["text"].splitlines(keepends=True)[:_LINES_SHOWN])
    html = render("result", **({"remarks": [], "ran": [], "shown": shown} | made))
    return {"name": made["name"], "text": made["text"], "html": html}


def _adjacency_list(sketch: Sketch) -> dict[str, Any]:
    graph, remarks = graph_of(sketch, _literal), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.adj")
        try:
            write_graph(graph, path)
        except GraftError:
            path = path.with_suffix(".jsonl")
            write_graph(graph, path)
            remarks.append("A plain adjacency list cannot hold these ids or values, so it is JSON.")
        return {"name": path.name, "text": path.read_text(encoding="utf-8"), "remarks": remarks}


def _literal(text: str, owner: str) -> Any:
    try:
        return float(text) if text.lstrip("-") in ("inf", "nan") else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise GraftError(
            f"The value of {owner}, {text}, is not plain data. "
            "A graph file holds numbers, quoted text, lists and dicts."
        ) from None


def _in_child(request: Mapping[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", "graft.viewer.making", str(answer)],
                input=json.dumps(request).encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise GraftError(
                f"The program had not finished after {TIMEOUT_SECONDS} seconds, and was stopped."
            ) from None
        if not answer.exists():
            printed = child.stderr.decode(errors="replace")[-4000:]
            raise GraftError(f"The program's process {describe_exit(child.returncode)}.\n{printed}")
        made: dict[str, Any] = json.loads(answer.read_bytes())
    if "error" in made:
        raise GraftError(made["error"])
    return made
