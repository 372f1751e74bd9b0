"""Runs a recorded call again, and says how two outcomes of a call differ."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

from graft.plugins.captures import Capture, MasterCapture, Outgoing, Raised, Violation
from graft.plugins.encoding import describe, same
from graft.reproducer.replay.losses import hung, time_limit
from graft.reproducer.testing.vertices import answering
from graft.runtime.bsp.effects import Globals, VertexFailed
from graft.runtime.bsp.lost import CallLost
from graft.runtime.bsp.single import INITIAL, call_master, call_vertex
from graft.runtime.errors import GraftError
from graft.runtime.program import Computation
from graft.runtime.watch import Check

C = TypeVar("C", bound=Capture | MasterCapture)
ENTRY_POINTS = ("compute", "master_compute", "initial_value")


def entry_point(call: Capture | MasterCapture) -> str:
    """The method of the program that the call ran."""
    if call.exception and call.exception.during == "initial_value":
        return "initial_value"
    return "compute" if isinstance(call, Capture) else "master_compute"


def intercepted(program: Computation, method: str, around: Callable[..., Any]) -> Computation:
    """The program, with each call of `method` made by `around(method, *arguments)`."""
    if not hasattr(program, method):
        raise GraftError(f"{type(program).__name__} has no {method}() now. Run the program again.")
    bound, twin = getattr(program, method), copy.copy(program)
    vars(twin)[method] = functools.wraps(bound)(functools.partial(around, bound))
    return twin


def silenced() -> contextlib.AbstractContextManager[Any]:
    """What the program prints has been seen once already."""
    return contextlib.redirect_stdout(_Nowhere())


class _Nowhere(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


def again(
    program: Computation,
    call: C,
    seed: int,
    checks: Sequence[Check] = (),
    timeout: float | None = None,
) -> C:
    """The record of the same call, made now. An exception is part of the record.

    `timeout` is the run's, and holds only for a call that ran out of it.
    """
    totals = call.superstep, call.total_vertices, call.total_edges
    shared = Globals(*totals, call.aggregators["read"], seed)
    with answering(program, call.answers), time_limit(timeout if hung(call.exception) else None):
        if isinstance(call, Capture):
            return cast(C, _vertex_again(program, call, shared, checks))
        return cast(C, _master_again(program, call, shared))


def _master_again(program: Computation, call: MasterCapture, shared: Globals) -> MasterCapture:
    if not hasattr(program, "master_compute"):  # The record of an aggregator that raised.
        return call
    done = call_master(program, shared, call.state_before, answers=call.answers, raising=False)
    failure = done.notes.failure
    return dataclasses.replace(
        call,
        aggregators={"read": shared.aggregated, "written": done.written},
        state_after=done.state_after,
        halted=done.halted,
        exception=Raised.of(failure, None, call.superstep) if failure else None,
        printed=done.notes.printed,
    )


def _vertex_again(
    program: Computation, call: Capture, shared: Globals, checks: Sequence[Check]
) -> Capture:
    place = call.vertex, call.superstep
    value = INITIAL if entry_point(call) == "initial_value" else call.value_before
    given = program, shared, call.vertex, value, call.edges, call.incoming
    try:
        done = call_vertex(*given, answers=call.answers, checks=checks, raising=False)
    except (VertexFailed, CallLost) as failed:
        return dataclasses.replace(call, exception=Raised.of(failed.failure, *place))
    except (TypeError, OverflowError) as error:
        raise GraftError(
            f"The recorded values do not fit the types that {type(program).__name__} declares "
            f"now: {error}. Run the program again."
        ) from None
    failure = done.notes.failure
    broken = [
        Violation.of(breach, checks[breach.check].kind, checks[breach.check].name, *place)
        for breach in done.notes.breaches
    ]
    return dataclasses.replace(
        call,
        value_after=done.value,
        outgoing=[Outgoing(target, message, *site) for target, message, site in done.sent],
        halted=done.halted,
        aggregators={"read": shared.aggregated, "written": done.aggregated},
        violations=[each for each in broken if not each.fault],
        checker_faults=[each for each in broken if each.fault],
        exception=Raised.of(failure, *place) if failure else None,
        printed=done.notes.printed,
        mutations=done.notes.mutations,
    )


@dataclasses.dataclass(frozen=True)
class Contrast:
    """One thing that two calls did differently, in words."""

    what: str
    first: str
    second: str


def sends(call: Capture) -> list[tuple[Any, Any]]:
    return [(each.target, each.message) for each in call.outgoing]


def contrasts(first: C, second: C) -> list[Contrast]:
    """Empty if the two did the same. Sends to different vertices have no order."""
    if hung(first.exception) and hung(second.exception):  # Each was cut off at its own point.
        return []
    found = []
    for (what, one), (_, other) in zip(_effects(first), _effects(second), strict=True):
        if not same(one, other):
            found.append(Contrast(what, *(describe(each, 100) for each in (one, other))))
    if _raised(first) != _raised(second):
        found.insert(0, Contrast("raised", _raised(first), _raised(second)))
    if isinstance(first, Capture) and isinstance(second, Capture):
        found += _contrast_sends(first, second)
    return found


def _effects(call: Capture | MasterCapture) -> Iterator[tuple[str, Any]]:
    if isinstance(call, Capture):
        yield "value", call.value_after
        yield "mutations", [(action, *arguments) for action, arguments, _ in call.mutations]
    else:
        yield "state", dict(call.state_after)
    yield "aggregated", dict(call.aggregators["written"])
    yield "halted", call.halted


def _raised(call: Capture | MasterCapture) -> str:
    """Only the type: a message may hold an address."""
    own = call.exception and call.exception.during in ENTRY_POINTS
    return call.exception.type if call.exception and own else "nothing"


def _contrast_sends(first: Capture, second: Capture) -> list[Contrast]:
    by_target: dict[Any, tuple[list[Any], list[Any]]] = {}
    for side, call in enumerate((first, second)):
        for target, message in sends(call):
            by_target.setdefault(target, ([], []))[side].append(message)
    differing = [target for target, both in by_target.items() if not same(*both)]
    if not differing:
        return []
    more = f" (and to {len(differing) - 1:,} more)" if len(differing) > 1 else ""
    said = [
        describe(each, 100)[1:].removesuffix("]") or "nothing" for each in by_target[differing[0]]
    ]
    return [Contrast(f"sent to {describe(differing[0], 40)}{more}", *said)]
