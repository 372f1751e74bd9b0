"""When a replay parts from the record: the likely cause, and a second try.

The order of a set of strings is fixed when Python starts. So a replay that parts, in a process
whose hash seed is not the run's, is made once more in a process that has it.
"""

from __future__ import annotations

import functools
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from graft.instrument.launch.surroundings import differing, hash_seed
from graft.plugins.encoding import decode, encode
from graft.plugins.opening import open_trace
from graft.plugins.reporting.phrases import place
from graft.plugins.trace.base import AnyTrace
from graft.reproducer.replay.reloading import edited
from graft.runtime.errors import GraftError
from graft.runtime.process.losses import describe_exit
from graft.runtime.process.scratch import scratch_folder
from graft.runtime.process.workers import flush_output
from graft.runtime.state.hidden import HiddenState
from graft.runtime.users_code import is_users

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=AnyTrace)

_SECOND_TRY = "GRAFT_REPLAY_REQUEST"


class Parted(GraftError):
    """A replay did not do what the run did."""


def likely_cause(trace: AnyTrace, hidden: HiddenState, has_other_source: bool = False) -> str:
    """A sentence. `hidden` is the program's, as the replay found it."""
    causes = list(_causes(trace, hidden, has_other_source))
    if not causes:
        return "The program reads something that Graft does not record, such as a library's state."
    return f"Likely cause: {'; or '.join(causes[:3])}."


def _causes(trace: AnyTrace, hidden: HiddenState, has_other_source: bool) -> Iterator[str]:
    recorded = trace.spec.get("surroundings")
    if has_other_source:
        yield from (f"{place(file, None)} changed after the run" for file in edited(trace.sources))
    if recorded:
        yield from (f"{name} is not what it was in the run" for name in differing(hidden, recorded))
    if hidden.evidence:
        yield f"the program {hidden.evidence}"
    if hidden.reads_clock:
        yield "the program reads the clock"
    if recorded is None:
        yield "the program draws from `random`, or a file has changed or is now read otherwise"
    elif "hash" in recorded and recorded["hash"]["probe"] != hash_seed()["probe"]:
        seed = recorded["hash"]["seed"]
        yield (
            f"sets of strings had the order of PYTHONHASHSEED={seed}"
            if seed
            else "sets of strings had another order, since the run's PYTHONHASHSEED was not set"
        )


def other_hash_seed(trace: AnyTrace) -> str | None:
    """The run's, if it is known and is not this process's."""
    recorded = trace.spec.get("surroundings", {}).get("hash")
    if not (recorded and trace.path) or _SECOND_TRY in os.environ:
        return None
    return recorded["seed"] if recorded["probe"] != hash_seed()["probe"] else None


def require_hash_seed(trace: AnyTrace) -> None:
    """For a difference that would otherwise be reported: the second try may not have it."""
    if other_hash_seed(trace):
        raise Parted("The replay has another hash seed than the run had.")


def with_its_hash_seed(
    function: Callable[Concatenate[R, P], T],
) -> Callable[Concatenate[R, P], T]:
    """From a second try, the user's objects come as stand-ins, and `progress` is told nothing."""

    @functools.wraps(function)
    def tried(trace: R, /, *arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(trace, *arguments, **options)
        except Parted:
            if (seed := other_hash_seed(trace)) is None:
                raise
        options.pop("progress", None)
        answer: T = _in_child(seed, (tried, trace.path, arguments, options))
        return answer

    return tried


def _in_child(seed: str, request: tuple[Any, ...]) -> Any:
    with scratch_folder() as folder:
        file = folder / "request"
        file.write_bytes(pickle.dumps(request))
        flush_output()
        command = [sys.executable, "-P", "-c", f"import {__name__} as it; it.answer_request()"]
        environment = os.environ | {"PYTHONHASHSEED": seed, _SECOND_TRY: str(file)}
        code = subprocess.run(command, env=environment, check=False).returncode
        if code:
            raise GraftError(f"The replay under PYTHONHASHSEED={seed} {describe_exit(code)}.")
        answer = pickle.loads(file.read_bytes())  # written by the child, in a private folder
    if isinstance(answer, GraftError):
        raise answer
    return answer


def answer_request() -> None:
    file = Path(os.environ[_SECOND_TRY])
    function, path, arguments, options = pickle.loads(file.read_bytes())
    try:
        answer = function(open_trace(path), *arguments, **options)
    except GraftError as error:
        answer = error
    stream = io.BytesIO()
    _WithStandIns(stream).dump(answer)
    file.write_bytes(stream.getvalue())


class _WithStandIns(pickle.Pickler):
    """The parent may have another version of the user's classes, or none."""

    def reducer_override(self, value: Any) -> Any:
        name = getattr(value, "__module__", None) if callable(value) else type(value).__module__
        file = getattr(sys.modules.get(str(name)), "__file__", "<string>")
        is_theirs = str(name).startswith("graft_") or is_users(str(name), file)
        return (decode, (encode(value),)) if is_theirs else NotImplemented
