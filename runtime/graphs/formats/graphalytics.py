"""Graphalytics: NAME.v, NAME.e and NAME.properties are one graph."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from graft.runtime.graphs.collector import Collector
from graft.runtime.graphs.formats import adjacency, edges
from graft.runtime.graphs.inputs import COMPRESSORS, Input, suffix_of

SUFFIXES = (".v", ".e", ".properties")


def _beside(path: Path, suffix: str) -> Path | None:
    plain = (path.with_suffix("") if path.suffix in COMPRESSORS else path).with_suffix(suffix)
    candidates = (plain.with_name(plain.name + packed) for packed in ("", *COMPRESSORS))
    return next(filter(Path.is_file, candidates), None)


def companions(path: Path) -> list[Path]:
    """All the files of the graph that `path` is one of."""
    own = suffix_of(path)
    found = (path if suffix == own else _beside(path, suffix) for suffix in SUFFIXES)
    return [file for file in found if file is not None]


def read(file: Input, collector: Collector, columns: Sequence[str] | None) -> None:
    if suffix_of(file.path) == ".v":
        adjacency.read_vertices(file, collector, columns)
    elif suffix_of(file.path) != ".properties":
        if not columns and all(len(line.split()) == 3 for line in file.head):
            columns = ("1", "2", "3")  # no doubt here that a third integer is a weight
        edges.read(file, collector, columns, _declared(file))


def _declared(file: Input) -> edges.Declared | None:
    path = _beside(file.path, ".properties")
    if path is None:
        return None
    text = Input(path, str(path)).text()
    stated = dict(re.findall(r"^graph\..*\.(directed|vertices|edges)\s*=\s*(\w{1,18})", text, re.M))
    counts = (stated.get(key, "") for key in ("vertices", "edges"))
    vertices, total = (int(count) if count.isdecimal() else None for count in counts)
    return edges.Declared(stated.get("directed", "").lower() == "false", vertices, total)
