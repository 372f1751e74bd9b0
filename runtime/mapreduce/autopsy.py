"""The call in which a task hung or crashed, pieced together after its process has gone."""

from __future__ import annotations

import itertools
import signal
import traceback

from graft.runtime.failures import Failure, in_library
from graft.runtime.mapreduce.plans import Plan
from graft.runtime.mapreduce.pool import Lost
from graft.runtime.mapreduce.pulse import FINAL, INIT, MAIN
from graft.runtime.mapreduce.recorder import described
from graft.runtime.mapreduce.sources import Given, Groups
from graft.runtime.mapreduce.tasks import Settings, Task, source_of
from graft.runtime.mapreduce.tasks import __file__ as _TASKS_FILE
from graft.runtime.mapreduce.watch import Call, Signature
from graft.runtime.processes import describe_exit

_SUFFIXES = {INIT: "_init", MAIN: "", FINAL: "_final"}


def lost_call(plan: Plan, settings: Settings, task: Task, lost: Lost) -> Call:
    stage = plan.stages[task.stage]
    method = stage.phase + _SUFFIXES[lost.part]
    frames = _frames_of_the_job(lost.stack)
    own = [frame for frame in frames if not in_library(frame[0])] or frames[:1]
    file, line = own[-1][:2] if own else (None, None)
    code = lost.code
    if lost.hung:
        signature = Signature("hang", stage.step, method, None, None)
        name, message = "Timeout", f"the call ran for more than {settings.timeout:g} seconds"
    else:
        cause = signal.Signals(-code).name if code and code < 0 else f"exit status {code}"
        signature = Signature("crash", stage.step, cause, file, line)
        name, message = "Crash", f"the process {describe_exit(code)}"
    stack = "".join(traceback.format_list([(*frame, None) for frame in frames]))
    heading = "Traceback (most recent call last):\n" if frames else ""
    failure = Failure(name, message, f"{heading}{stack}{name}: {message}\n", file, line, method)
    call = Call(stage.step, method, task.number, lost.position, [signature.kind], failure=failure)
    call.signatures = [signature]
    if lost.part == MAIN and task.wanted:
        return described(call, _given(plan, settings, task, lost.position))
    return call


def _frames_of_the_job(stack: list[tuple[str, int, str]]) -> list[tuple[str, int, str]]:
    ours = _TASKS_FILE.removesuffix("tasks.py")
    inner = itertools.takewhile(lambda frame: frame[0] != _TASKS_FILE, reversed(stack))
    return [frame for frame in inner if not frame[0].startswith(ours)][::-1]


def _given(plan: Plan, settings: Settings, task: Task, position: int) -> Given:
    """Read the task's input again, up to that call."""
    source = source_of(plan, settings, task)
    item = next(itertools.islice(source, position, None), None)
    if item is None:
        return Given()
    if isinstance(source, Groups) and source.arguments:
        source.arguments(item)
    return source.given(item)
