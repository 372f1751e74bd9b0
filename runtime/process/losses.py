"""A call that hung or took its process down, as a `Failure` like any other."""

from __future__ import annotations

import os
import pickle
import signal
import traceback

from graft.runtime.failures import Failure, Kind
from graft.runtime.process.heartbeat import KILL, Stack
from graft.runtime.users_code import is_grafts_file, is_library

_CALLERS = ("interpreter.py", "loop.py", "tasks.py", "main.py")


def overdue(timeout: float | None) -> str:
    return f"the call ran for more than {timeout:g} second{'s' * (timeout != 1)}"


def hang(stack: Stack, timeout: float | None, during: str) -> Failure:
    return _failure("hang", "Timeout", TimeoutError(overdue(timeout)), stack, during)


def crash(stack: Stack, code: int | None, during: str) -> Failure:
    return _failure(
        "crash", "Crash", RuntimeError(f"the process {describe_exit(code)}"), stack, during
    )


def _failure(kind: Kind, name: str, error: Exception, stack: Stack, during: str) -> Failure:
    frames = frames_of_the_call(stack)
    own = [frame for frame in frames if not is_library(frame[0])] or frames[:1]
    file, line = own[-1][:2] if own else (None, None)
    text = f"{as_traceback(frames)}{name}: {error}\n"
    return Failure(name, str(error), text, file, line, during, pickle.dumps(error), kind=kind)


def frames_of_the_call(stack: Stack) -> Stack:
    """The frames below Graft's call of the user's code, without Graft's own."""
    frames: Stack = []
    for frame in stack:
        if not is_grafts_file(frame[0]):
            frames.append(frame)
        elif os.path.basename(frame[0]) in _CALLERS:
            frames.clear()
    return frames


def whereabouts(stack: Stack) -> str:
    """For a Ctrl-C, which is how a hang is first met. Empty if no call was in progress."""
    frames = frames_of_the_call(stack)
    if all(is_library(file) for file, _, _ in frames):
        return ""
    return (
        f"This call was in progress:\n{as_traceback(frames)}"
        "If it hangs, run again with --timeout SECONDS to capture it."
    )


def as_traceback(frames: Stack) -> str:
    lines = traceback.format_list([(*frame, None) for frame in frames])
    return "".join(["Traceback (most recent call last):\n", *lines]) if frames else ""


def describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was killed by {signal.Signals(-code).name}"
    return f"exited with status {code}"


def describe_death(who: str, code: int | None, place: str = "") -> str:
    hint = " If nobody killed it, the system ran out of memory." * (code == -KILL)
    return f"{who} {describe_exit(code)}{place}.{hint}"
