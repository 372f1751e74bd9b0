"""The hooks that a plugin may implement. Each is called once for a run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

import pluggy

if TYPE_CHECKING:
    from graft.plugins.config import DebugConfig

hookspec = pluggy.HookspecMarker("graft")
hookimpl = pluggy.HookimplMarker("graft")


class Sink(Protocol):
    def write(self, captures: Iterable[Any]) -> None:
        """Take the captures of one superstep."""

    def close(self) -> None:
        """The run has ended, in whatever way."""


@hookspec
def graft_checkers(config: DebugConfig) -> Iterable[object] | None:
    """Objects that have some of the constraint methods of a `DebugConfig`."""


@hookspec
def graft_sinks(config: DebugConfig) -> Iterable[Sink] | None:
    """Objects that are given the captures."""
