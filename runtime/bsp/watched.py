"""The vertex of a watched run: it notes the line of each action, and checks it as it happens.

An action never has a line but its own. Rewritten code calls it on an `_Actions`, which stands for
the vertex at one line, so nothing is left on the vertex between the two. Code that was not
rewritten calls the vertex itself, which looks up the caller's line and takes the same way.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from graft.runtime.bsp.definition import Definition
from graft.runtime.bsp.failure_log import FailureLog
from graft.runtime.bsp.vertex import Buffers, Vertex, vertex_id
from graft.runtime.events import MutationRun, Site
from graft.runtime.probe import ACTIONS, Sited
from graft.runtime.program import Edge
from graft.runtime.values.layouts import ATOMS, copied, unseal
from graft.runtime.watch import Check


class _Actions:
    """The vertex's actions, as called from one line.

    The frequent ones repeat the plain vertex's few lines: a call to them would cost as much
    again, and these run for every vertex of every superstep.
    """

    __slots__ = ("_checks", "_messages", "_plain_message", "_site", "_sites", "_targets", "vertex")

    def __init__(self, vertex: WatchedVertex, site: Site) -> None:
        self.vertex, self._site = vertex, site
        self._targets, self._messages = vertex._targets, vertex._messages
        self._sites, self._checks = vertex._buffers.sites, vertex._message_checks
        self._plain_message = vertex._plain_message

    def set_value(self, value: Any) -> None:
        vertex = self.vertex
        if type(value) is not vertex._plain_value:
            value = vertex._coerce_value(value)
        vertex._value = value
        if vertex._value_checks:
            vertex._checked_call = vertex._call
            for position, holds in vertex._value_checks:
                fault = None
                try:
                    seen = value if vertex._flat_values else copied(value)
                    if holds(seen, vertex.id, vertex.superstep):
                        continue
                except Exception as error:
                    fault = error
                vertex._value_violation(position, self._site, fault)

    def send_message(self, target: Any, message: Any) -> None:
        if type(target) is not int:
            target = vertex_id(target)
        if type(message) is not self._plain_message:
            message = self.vertex._store_message(message)
        self._targets.append(target)
        self._messages.append(message)
        self._sites.append(self._site)
        if self._checks:
            self.vertex._check_message(message, target, self._site)

    def send_message_to_all_edges(self, message: Any) -> None:
        vertex = self.vertex
        if type(message) is not self._plain_message:
            message = vertex._store_message(message)
        if vertex._edited_call == vertex._call:
            for edge in vertex.edges:
                self.send_message(edge.target, unseal(message))
            return
        self._targets.append(None)
        self._messages.append(message)
        self._sites.append(self._site)
        if not self._checks or not vertex._degree:
            return
        if vertex._flat_messages and not vertex._checks_read_target:
            try:
                for _, holds in self._checks:
                    if not holds(message, vertex.id, None, vertex.superstep):
                        break
                else:
                    return
            except Exception:
                pass  # It will raise again below, and be reported with a target.
        for target in vertex._reader.read(vertex._slot)[0]:
            vertex._check_message(message, target, self._site)


def _noted(action: Callable[..., None]) -> Callable[..., None]:
    name = action.__name__
    names = action.__code__.co_varnames[1 : action.__code__.co_argcount]

    def mutate(self: _Actions, *args: Any, **kwargs: Any) -> None:
        vertex = self.vertex
        action(vertex, *args, **kwargs)
        if kwargs:
            args += tuple(kwargs[each] for each in names[len(args) :] if each in kwargs)
        if not ATOMS.issuperset(map(type, args)):
            args = tuple(map(copied, args))
        key = vertex._call, self._site, name, len(args)
        if key != vertex._run_key:
            vertex._run_key, vertex._run = key, []
            run = MutationRun(name, self._site, len(args), vertex._run)
            vertex._failure_log.page(vertex._call).mutation_runs.append(run)
        vertex._run += args

    return mutate


def _unmarked(name: str) -> Callable[..., None]:
    """For an action that rewritten code did not mark: one through an alias, or a library's."""
    action = getattr(_Actions, name)

    @wraps(getattr(Vertex, name))
    def act(self: WatchedVertex, *args: Any, **kwargs: Any) -> None:
        frame = sys._getframe(1)
        place = frame.f_code.co_filename, frame.f_lineno
        actions = self._callers.get(place)
        if actions is None:
            actions = self._callers[place] = _Actions(self, Site(*place))
        action(actions, *args, **kwargs)

    return act


class WatchedVertex(Vertex, Sited):
    __slots__ = (
        "_callers",
        "_checks_read_target",
        "_failure_log",
        "_flat_messages",
        "_flat_values",
        "_kept",
        "_message_checks",
        "_run",
        "_run_key",
        "_value_checks",
    )

    def __init__(
        self,
        definition: Definition,
        buffers: Buffers,
        checks: Sequence[tuple[int, Check]],
        failure_log: FailureLog,
    ) -> None:
        super().__init__(definition, buffers)
        self._callers: dict[tuple[str, int], _Actions] = {}
        self._kept: dict[Site, dict[int, Any]] = {}
        self._failure_log = failure_log
        self._flat_messages = definition.layouts.message.flat
        self._flat_values = definition.layouts.value.flat
        self._value_checks = [(at, check.holds) for at, check in checks if check.kind == "value"]
        on_messages = [(at, check) for at, check in checks if check.kind == "message"]
        self._message_checks = [(at, check.holds) for at, check in on_messages]
        self._checks_read_target = any("target" in check.reads for _, check in on_messages)
        self._run: list[Any] = []  # the arguments of the latest run of mutations
        self._run_key: object = None

    def _at(self, site: Site, kept: dict[int, Any]) -> _Actions:
        self._kept[site] = kept
        actions = kept[site.line] = _Actions(self, site)
        return actions

    def _retire(self) -> None:
        for site, kept in self._kept.items():
            kept.pop(site.line, None)
        self._callers.clear()

    def _store_edges(self) -> list[Edge[Any]]:
        """A change in place is recorded as the call that would have made it, with no line."""
        changed = super()._store_edges()
        if changed:
            arguments = [part for target, value in changed for part in (target, copied(value))]
            run = MutationRun("set_edge_value", None, 2, arguments)
            self._failure_log.page(self._call).mutation_runs.append(run)
        return changed

    def _check_message(self, stored: Any, target: Any, site: Site) -> None:
        for position, holds in self._message_checks:
            fault = None
            try:
                message = stored if self._flat_messages else unseal(stored)
                if holds(message, self.id, target, self.superstep):
                    continue
            except Exception as error:
                fault = error
            arguments = {"message": unseal(stored), "source": self.id, "target": target}
            self._failure_log.violation(self._call, "message", position, arguments, site, fault)

    def _check_final_value(self) -> None:
        """When compute() has returned. A check broken before is not told twice."""
        for position, holds in self._value_checks:
            fault = None
            try:
                # A checker gets a copy, so that it cannot change what the program does.
                value = self._value if self._flat_values else copied(self._value)
                if holds(value, self.id, self.superstep):
                    continue
            except Exception as error:
                fault = error
            if not self._failure_log.has_violation(self._call, position):
                self._value_violation(position, None, fault)

    def _value_violation(self, position: int, site: Site | None, fault: Exception | None) -> None:
        try:
            arguments = {"value": copied(self._value), "vertex_id": self.id}
        except Exception:
            return  # Not a value at all: storing it will fail the call.
        self._failure_log.violation(self._call, "value", position, arguments, site, fault)


for _name in ACTIONS:
    if not hasattr(_Actions, _name):
        setattr(_Actions, _name, _noted(getattr(Vertex, _name)))
    getattr(_Actions, _name).__qualname__ = f"Vertex.{_name}"  # as a TypeError names it
    setattr(WatchedVertex, _name, _unmarked(_name))
