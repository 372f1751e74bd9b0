"""Matrix Market through scipy, and GraphML and GML through networkx."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Sequence
from itertools import count
from typing import Any
from xml.etree import ElementTree

import numpy as np

from graft.runtime.graphs.cells import Batch, Numbers
from graft.runtime.graphs.collector import Collector
from graft.runtime.graphs.columns import find_chosen, find_weight, listed
from graft.runtime.graphs.formats.numbered import (
    LABELS_NOTE,
    add_numbered_vertices,
    check_labels,
    wants_labels,
)
from graft.runtime.graphs.ids import weight_array
from graft.runtime.graphs.inputs import Input, shown

_GRAPHML = "http://graphml.graphdrawing.org/xmlns"
_LIBRARY_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_REAL = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++|inf|infinity|nan)(?:e[-+]?[0-9]++)?"

# source, target, attributes, undirected
Listed = tuple[Any, Any, dict[str, Any], bool]


def read_matrix_market(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    text = file.text()
    data = text.encode()
    try:
        rows, width, entries, form, field, symmetry = mminfo(io.BytesIO(data))
        if field == "complex":
            raise file.error("holds complex numbers. Save the real parts or the magnitudes.")
        _check_entries(file, text, entries if form == "coordinate" else None, field)
        add_numbered_vertices(file, collector, rows if rows == width else rows + width)
        matrix = coo_array(mmread(io.BytesIO(data)))
    except (ValueError, OverflowError) as error:
        raise file.error(f"not valid Matrix Market. {error}") from error
    sources, targets, weights = matrix.row + 1, matrix.col + 1, weight_array(matrix.data)
    if rows != width:
        targets = targets.astype(np.int64) + rows
        collector.note(file.name, f"is not square, so its columns are the ids from {rows + 1}.")
    mirrored = symmetry == "symmetric"
    if mirrored:
        collector.note_undirected(file.name)
    own = slice(entries if mirrored and form == "coordinate" else None)  # scipy appends the rest
    collector.add_edges(
        sources[own], targets[own], None if field == "pattern" else weights[own], mirrored
    )


def _check_entries(file: Input, text: str, stated: int | None, field: str) -> None:
    """scipy stops at the first odd character of an entry, and would read 0,5 as 0."""
    number = {"pattern": [], "integer": ["[-+]?[0-9]++"]}.get(field, [_REAL])
    cells = r"[ \t]++".join(["[0-9]++"] * (0 if stated is None else 2) + number)
    top = re.match(r"(?:[ \t]*+(?:%.*+)?\n)*+.*+\n", text)
    start = top.end() if top else len(text)
    good = re.compile(rf"(?:[ \t]*+(?:{cells})?[ \t]*+\n)*+", re.I).match(text, start)
    if good and good.end() < len(text):
        line = text[good.end() : text.index("\n", good.end())]
        cause = f"{shown(line)} is not an entry of this {field} matrix. Correct it."
        raise file.error(cause, text.count("\n", 0, good.end()) + 1)
    if stated is not None and stated > (lines := text.count("\n", start)):
        raise file.error(f"its header states {stated:,} entries, but it has {lines:,}.")


def read_graphml(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    import networkx as nx

    try:
        with file.open() as (stream, _):  # XML names its own encoding
            root = ElementTree.fromstring(
                stream.read() if file.encoding == "utf-8" else file.text()
            )
        undirected = _flatten(file, root)
        with warnings.catch_warnings(action="ignore"):  # about ports and untyped keys
            parsed = nx.parse_graphml(ElementTree.tostring(root), force_multigraph=True)
    except (ElementTree.ParseError, nx.NetworkXError, *_LIBRARY_ERRORS) as error:
        unknown = "an unknown name or truth value, " if isinstance(error, KeyError) else ""
        raise file.error(f"not valid GraphML: {unknown}{error}.") from error
    edges = [
        (source, target, parsed.graph.get("edge_default", {}) | data, undirected[key])
        for source, target, key, data in sorted(
            parsed.edges(keys=True, data=True), key=lambda e: e[2]
        )
    ]
    default = parsed.graph.get("node_default", {})
    _collect(file, collector, columns, {n: default | d for n, d in parsed.nodes.items()}, edges)


def _flatten(file: Input, root: ElementTree.Element) -> list[bool]:
    """Make the document one directed graph with numbered edges. Gives which were undirected.

    networkx would lose the edges' order, edges that share an id, and nested graphs.
    """
    for element in root.iter():
        if "}" not in element.tag:
            element.tag = f"{{{_GRAPHML}}}{element.tag}"
    tops = root.findall("{*}graph")
    if len(tops) != 1:
        raise file.error(f"holds {len(tops)} graphs. Save one graph in a file.")
    flat = ElementTree.Element(tops[0].tag, edgedefault="directed")
    undirected: list[bool] = []
    for graph in list(root.iter(flat.tag)):
        for element in graph:
            element.attrib.pop("yfiles.foldertype", None)
            if element.tag.endswith("}edge"):
                default = str(graph.get("edgedefault") == "directed")
                undirected.append(element.attrib.pop("directed", default).lower() in ("false", "0"))
                element.set("id", str(len(undirected) - 1))
            needed = {"node": ["id"], "edge": ["source", "target"]}.get(element.tag.split("}")[1])
            if missing := [name for name in needed or () if not element.get(name)]:
                raise file.error(f"a node or an edge has no {missing[0]}. Fill it in.")
            if not element.tag.endswith("}data"):
                flat.append(element)
    root.remove(tops[0])
    root.append(flat)
    return undirected


def read_gml(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    import networkx as nx

    numbers = count()
    directed = False

    def as_numbered_multigraph(found: re.Match[str]) -> str:
        """networkx would refuse repeated edges, and lose the edges' order."""
        nonlocal directed
        directed = directed or found["directed"] == "1"
        if found["opens"]:
            added = (
                f"order_ {next(numbers)}" if found["opens"] == "edge" else "multigraph 1 directed 1"
            )
            return f"{found[0]} {added} "
        return found[0] if found[0][0] in '"#' else ""

    tokens = (
        r'"[^"]*"|#.*|\b(?:(?P<opens>graph|edge)\s*\[|directed +(?P<directed>\d)|multigraph +\d)'
    )
    try:
        parsed = nx.parse_gml(re.sub(tokens, as_numbered_multigraph, file.text()), label=None)
    except (nx.NetworkXError, *_LIBRARY_ERRORS) as error:
        cause = re.sub(r" at \((\d+), \d+\)", r" on line \1", str(error).split("\n")[0])
        raise file.error(f"not valid GML: {cause[:200]}.") from error
    edges = sorted(parsed.edges(data=True), key=lambda edge: edge[2].pop("order_", 0))
    in_order = [(source, target, data, not directed) for source, target, data in edges]
    _collect(file, collector, columns, dict(parsed.nodes), in_order)


def _collect(
    file: Input,
    collector: Collector,
    columns: Sequence[str] | None,
    nodes: dict[Any, dict[str, Any]],
    edges: list[Listed],
) -> None:
    names = {node: str(node) for node in nodes}
    labels = {node: str(data.get("label", node)) for node, data in nodes.items()}
    if wants_labels(columns):
        check_labels(file, list(labels.values()))
        names = labels
    elif labels != names:
        collector.note(file.name, LABELS_NOTE)
    attribute = _weight_attribute(file, collector, columns, edges)
    batch, numbers = Batch(file, collector), Numbers(file)
    for node, data in nodes.items():
        batch.vertex(None, names[node], data.get("value"))
    for source, target, data, undirected in edges:
        weight = data.get(attribute or "")
        if isinstance(weight, str) and not columns:  # a key declared without a type
            weight = numbers.read(weight.strip(), None) if weight else None
        batch.edge(None, names[source], names[target], weight, undirected)
    batch.flush()
    numbers.finish()
    if any(edge[3] for edge in edges):
        collector.note_undirected(file.name)
    collector.may_be_empty = True


def _weight_attribute(
    file: Input, collector: Collector, columns: Sequence[str] | None, edges: list[Listed]
) -> str | None:
    names = list(dict.fromkeys(name for edge in edges for name in edge[2]))
    chosen = [c for c in columns or () if c.lower() not in ("label", "source", "target")]
    index = find_chosen(names, chosen[-1]) if chosen else find_weight(names)
    if chosen and index is None:
        raise file.error(
            f"no edge has {shown(chosen[-1])}. They have: {listed(names) or 'nothing'}."
        )
    if index is not None:
        return names[index]
    numeric = [n for n in names if any(type(edge[2].get(n)) in (int, float) for edge in edges)]
    if numeric:
        collector.note(
            file.name, f"read no weights. --columns NAME takes them from one of {listed(numeric)}."
        )
    return None
