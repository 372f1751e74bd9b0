"""The master that master_compute() is handed, and one call of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from graft.runtime.bsp.aggregated import unknown_aggregator
from graft.runtime.bsp.effects import Globals
from graft.runtime.bsp.failure_log import FailureLog, Listening
from graft.runtime.events import Answer, MasterCall
from graft.runtime.failures import Failure
from graft.runtime.values.layouts import copied


class Master:
    """The run before one superstep. `state` is a dict that lasts from one to the next."""

    def __init__(self, shared: Globals, state: dict[Any, Any]) -> None:
        self.superstep = shared.superstep
        self.total_vertices = shared.total_vertices
        self.total_edges = shared.total_edges
        self.state = state
        self._shown = shared.aggregated
        self._written: dict[str, Any] = {}
        self._halted = False

    def aggregated(self, name: str) -> Any:
        """What was aggregated in the superstep before, or what has just been set."""
        self._require(name)
        return copied(self._written.get(name, self._shown[name]))

    def set_aggregated(self, name: str, value: Any) -> None:
        """Show `value` to the vertices in this superstep."""
        self._require(name)
        self._written[name] = copied(value)

    def halt(self) -> None:
        """End the run. No vertex runs in this superstep."""
        self._halted = True

    def _require(self, name: str) -> None:
        if name not in self._shown:
            raise unknown_aggregator(name, self._shown)


def call_master(
    master_compute: Callable[[Master], None],
    master: Master,
    *,
    watched: bool,
    answers: Iterable[Answer] = (),
    on_error: Callable[[BaseException], None] = lambda error: None,
) -> MasterCall:
    failure_log = FailureLog()
    before = _snapshot(master.state) if watched else {}
    try:
        with Listening(failure_log, lambda: 0, answers) if watched else nullcontext():
            master_compute(master)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        on_error(error)
        failure_log.fail(0, Failure.of(error, "master_compute"))
    after = _snapshot(master.state) if watched else {}
    return MasterCall(
        master._shown, master._written, before, after, master._halted, failure_log.page(0)
    )


def _snapshot(state: Mapping[Any, Any]) -> dict[Any, Any]:
    snapshot = dict(state)
    for key, value in state.items():
        try:
            snapshot[key] = copied(value)
        except Exception:
            continue  # An open file, say. Recording must not fail a run that would go on.
    return snapshot
