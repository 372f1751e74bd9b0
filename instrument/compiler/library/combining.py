"""The program's combiner. It is apart from `delivery`, where `operator.add` would wrap."""

from __future__ import annotations

from typing import Any

from graft.instrument.compiler.library import memory
from graft.instrument.compiler.library.primitives import coerce, lane, setup


def combined(first: Any, second: Any) -> Any:
    lane.arena_used, lane._fuel = 0, memory.FUEL
    return coerce(setup().layouts.message, setup().function(first, second))
