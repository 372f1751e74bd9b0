"""`graft run`."""

import sys
from typing import Annotated

from graft.cli.declaring import Json, Output
from graft.cli.options import Inputs, Program, RunOptions, TraceFolder, capturing, running, writing
from graft.cli.run_request import RunRequest
from graft.cli.supervision import results_stream
from graft.runtime.errors import GraftError
from graft.runtime.opened import listen_for
from graft.runtime.process.garbage import collector_paused

_DEBUGGING = (
    "config",
    "plugin",
    "capture",
    "neighbors",
    "supersteps",
    "max_captures",
    "check",
    "jsonl",
    "reference",
    "expect",
)


def run(
    options: RunOptions,
    program: Program = None,
    inputs: Inputs = None,
    output: Annotated[str | None, writing("FILE", "Write the results here.", *Output)] = None,
    trace: TraceFolder = None,
    as_json: Json = False,
    no_debug: Annotated[bool, capturing(None, "Run the source as written, with no trace.")] = False,
    checkpoint_every: Annotated[
        int | None, running("N", "Save the state every N supersteps.")
    ] = None,
    resume: Annotated[
        bool, running(None, "Go on from the last checkpoint; needs no PROGRAM.")
    ] = False,
) -> None:
    """Run a vertex program, a job or a command, and capture what goes wrong."""
    from graft.cli.naming import named_program
    from graft.runtime.mapreduce.job import is_job

    if no_debug and (flags := options.flags_given(*_DEBUGGING) + ["--trace"] * bool(trace)):
        raise GraftError(
            f"--no-debug captures and checks nothing, so {flags[0]} cannot go with it."
        )
    if resume and not inputs:
        raise GraftError("To change an option, type the whole command again, and add --resume.")
    options.require_answer_check()
    with results_stream(as_json) as stream:
        listen_for(output, options.jsonl)
        loaded, inputs = named_program(program, inputs, options, rewrite=not no_debug)
        flags_of_run = output, trace, as_json, not no_debug, checkpoint_every, resume
        request = RunRequest(loaded, inputs, options, *flags_of_run, stream)
        if request.wants_checkpoints and (no_debug or is_job(loaded.cls) or loaded.is_command):
            raise GraftError("Checkpoints are for a vertex program with a trace.")
        if loaded.is_command:
            from graft.cli.command_run import run_command

            status = run_command(request)
        elif is_job(loaded.cls):
            with collector_paused():  # A hundred modules hold no garbage.
                from graft.cli.job_run import run_job

            status = run_job(request)
        else:
            with collector_paused():
                from graft.cli.graph_run import run_graph

            status = run_graph(request)
    sys.exit(status)
