"""The node-link view: which vertices it shows, and Cytoscape's elements for them."""

from __future__ import annotations

import collections
import itertools
import zlib
from typing import Any, NamedTuple

import numpy as np

from graft.plugins.captures import Capture
from graft.plugins.encoding import describe, same
from graft.plugins.trace.reader import Captures, Trace
from graft.plugins.trace.records import Excerpt
from graft.runtime.graphs.ids import VertexId
from graft.runtime.watch import Reason
from graft.viewer.placing import Places, Size
from graft.viewer.rendering import brief, id_text
from graft.viewer.state import vertex_key

Element = dict[str, Any]

_VERTICES = 64  # Up to this many captured vertices are all in view.
_SAMPLE = 24  # Of more, about this many are, beside the chosen ones and their neighbours.
_NEIGHBORS = 8  # that one vertex brings into view; the others fold into a count
_SMALL_NODES = 80  # about; the vertices in view share them
_EDGES_READ = 48
_TINTS = 8
_FAILED = Reason.MESSAGE | Reason.VALUE | Reason.EDGE | Reason.DELIVERY | Reason.EXCEPTION


class Picture(NamedTuple):
    elements: list[Element]
    shown: list[Excerpt]
    total: int
    uneven: int  # pairs of vertices whose edges to each other have different values


def picture(trace: Trace, superstep: int, selected: VertexId | None, places: Places) -> Picture:
    captures = trace.at(superstep)
    shown = _choose(trace, captures, superstep)
    if selected is not None:
        _bring(trace, shown, [selected], superstep)
        if selected in shown:
            _bring(trace, shown, _nearest(shown[selected].capture), superstep)
    near = _around(shown)
    captured = trace.index.states(near, superstep) >= 0
    drawing = _Drawing(shown, selected, set(itertools.compress(near, ~captured)))
    ends = [(edge["source"], edge["target"]) for edge in drawing.edges]
    positions = places.of(drawing.sizes, ends, roomy=drawing.labelled)
    nodes = [
        {"data": data, "position": dict(zip("xy", positions[key].round().tolist(), strict=True))}
        for key, data in drawing.nodes.items()
    ]
    elements = [*nodes, *({"data": edge} for edge in drawing.edges)]
    uneven = sum("uneven" in edge for edge in drawing.edges) // 2
    return Picture(elements, list(shown.values()), len(captures), uneven)


def _choose(trace: Trace, captures: Captures, superstep: int) -> dict[VertexId, Excerpt]:
    """All that were captured if they are few. Else the chosen and the failed, with neighbours."""
    if len(captures) <= _VERTICES:
        return {each.capture.vertex: each for each in captures.excerpts(slice(None), _EDGES_READ)}
    reasons = trace.index.numbers("captures", "reasons")[captures.rows]
    seeds = [
        np.flatnonzero(reasons & int(_FAILED))[:6],
        np.flatnonzero(reasons & int(Reason.ID | Reason.RANDOM))[:_VERTICES],
    ]
    first = np.concatenate(seeds) if any(map(len, seeds)) else np.arange(6)
    ids = trace.index.captures.ids
    shown: dict[VertexId, Excerpt] = {}
    _bring(trace, shown, ids[captures.rows[first]].tolist(), superstep)
    _bring(trace, shown, _around(shown), superstep, _VERTICES if len(seeds[1]) else _SAMPLE)
    _bring(trace, shown, _around(shown), superstep, _SAMPLE)
    _bring(trace, shown, ids[captures.rows[:_SAMPLE]].tolist(), superstep, _SAMPLE // 2)
    return shown


def _around(shown: dict[VertexId, Excerpt]) -> list[VertexId]:
    return [near for each in shown.values() for near in _nearest(each.capture)]


def _bring(
    trace: Trace,
    shown: dict[VertexId, Excerpt],
    vertices: list[VertexId],
    superstep: int,
    up_to: int | None = None,
) -> None:
    new = trace.states([each for each in dict.fromkeys(vertices) if each not in shown], superstep)
    room = None if up_to is None else max(up_to - len(shown), 0)
    shown.update((each.capture.vertex, each) for each in new.excerpts(slice(room), _EDGES_READ))


def _blamed(capture: Capture) -> list[VertexId]:
    return [each.target for each in capture.violations if each.target is not None]


def _nearest(capture: Capture) -> list[VertexId]:
    """The neighbours worth showing: first those at the far end of a violation or a lone send."""
    sent = [each.target for each in capture.outgoing if len(capture.outgoing) == 1]
    targets = [*_blamed(capture), *sent, *(edge.target for edge in capture.edges)]
    return list(dict.fromkeys(targets))[:_NEIGHBORS]


def _tints(values: list[str]) -> dict[str, int]:
    """Equal values share a tint, where there are few enough for that to say something."""
    kinds = sorted(set(values))
    tints: dict[str, int] = {}
    if 1 < len(kinds) <= min(_TINTS, len(values) - 1):
        for value in kinds:
            first = zlib.crc32(value.encode())  # so that it mostly keeps its tint over supersteps
            choices = ((first + step) % _TINTS for step in range(_TINTS))
            tints[value] = next(tint for tint in choices if tint not in tints.values())
    return tints


class _Drawing:
    """A neighbour that was captured but is out of view folds, so that small means uncaptured."""

    def __init__(
        self, shown: dict[VertexId, Excerpt], selected: VertexId | None, uncaptured: set[VertexId]
    ) -> None:
        self.nodes: dict[str, Element] = {}
        self.sizes: dict[str, Size] = {}
        self.edges: list[Element] = []
        values = {vertex: describe(each.capture.value_after, 400) for vertex, each in shown.items()}
        tints = _tints(list(values.values()))
        for vertex, excerpt in shown.items():
            self._captured(excerpt, tints.get(values[vertex]))
        share = max(_SMALL_NODES // max(len(shown), 1), 1)
        for vertex, excerpt in shown.items():
            outside = [target for target in _nearest(excerpt.capture) if target in uncaptured]
            # A fold that stood for one neighbour would save no room.
            folds = vertex != selected and len(outside) > share + 1
            for target in outside[:share] if folds else outside:
                self._node(target, "small", [id_text(target, 14)])
        # A weight that every edge has by default says nothing.
        weights = {brief(edge.value) for each in shown.values() for edge in each.capture.edges}
        self.labelled = not weights <= {"None", "1"}
        for excerpt in shown.values():
            self._edges(excerpt)
        self._merge_opposites()

    def _node(self, vertex: VertexId, kind: str, lines: list[str], **more: Any) -> None:
        self._box(f"v{vertex_key(vertex)}", kind, lines, vertex=vertex_key(vertex), **more)

    def _box(self, key: str, kind: str, lines: list[str], **more: Any) -> None:
        large = kind == "captured"
        width = max(map(len, lines)) * (7.4 if large else 6.2) + (20 if large else 12)
        self.sizes[key] = (max(width, 64), 44) if large else (max(width, 20), 20)
        size = dict(zip(("width", "height"), self.sizes[key], strict=True))
        self.nodes[key] = {"id": key, "kind": kind, "label": "\n".join(lines), **size, **more}

    def _captured(self, excerpt: Excerpt, tint: int | None) -> None:
        capture = excerpt.capture
        failed = bool(excerpt.violations or capture.exception)
        changed = not same(capture.value_before, capture.value_after)
        lines = [
            "! " * failed + id_text(capture.vertex, 22),
            ("→ " if changed else "= ") + brief(capture.value_after),
        ]
        dimmed = capture.halted or not capture.active
        marks = {"failed": failed, "changed": changed, "dimmed": dimmed, "tint": tint}
        self._node(capture.vertex, "captured", lines, **marks)

    def _edges(self, excerpt: Excerpt) -> None:
        capture, source = excerpt.capture, f"v{vertex_key(excerpt.capture.vertex)}"
        blamed, values = set(_blamed(capture)), collections.defaultdict(list)
        for target, value in capture.edges:
            values[target].append(value)
        messaged = {sent.target for sent in capture.outgoing}
        refused = {
            v.target: brief(v.message) for v in capture.violations if "message" in v.arguments
        }
        drawn = 0
        for target in dict.fromkeys([*values, *_nearest(capture)]):
            key = f"v{vertex_key(target)}"
            if key in self.nodes:
                drawn += len(values[target]) or excerpt.edges > len(capture.edges)
                label = ", ".join(
                    sorted({brief(value, 12, digits=8) for value in values[target]})[:3]
                )
                marks = {"failed": target in blamed, "messaged": target in messaged}
                self._edge(
                    source, key, label=label * self.labelled, sent=refused.get(target), **marks
                )
        if excerpt.edges > drawn:
            fold, label = f"f{source}", f"+{excerpt.edges - drawn:,} more"
            self._box(fold, "fold", [label], vertex=vertex_key(capture.vertex))
            self._edge(source, fold, label="", fold=True)

    def _edge(self, source: str, target: str, **more: Any) -> None:
        key = f"e{len(source)}:{source}{target}"
        self.edges.append({"id": key, "source": source, "target": target, "both": False, **more})

    def _merge_opposites(self) -> None:
        """Two edges that mirror each other are one line. If their values differ, both show."""
        by_ends = {(edge["source"], edge["target"]): edge for edge in self.edges}
        for (source, target), edge in list(by_ends.items()):
            back = by_ends.get((target, source))
            if back is None or source >= target:
                continue
            if back["label"] == edge["label"] or "" in (back["label"], edge["label"]):
                edge["label"] = edge["label"] or back["label"]
                if edge["messaged"] != back["messaged"]:  # The end that received nothing.
                    edge["silent"] = "source" if edge["messaged"] else "target"
                edge.update(
                    both=True, **{k: edge[k] or back[k] for k in ("failed", "messaged", "sent")}
                )
                del by_ends[target, source]
            else:
                edge["uneven"] = back["uneven"] = True
        self.edges = list(by_ends.values())
