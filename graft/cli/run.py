"""`graft run`."""

import functools
import json
import os
import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from graft.cli.boundary import BAD_INPUT, FAILED, INTERRUPTED, say
from graft.cli.options import Inputs, Json, Program, RunOptions, takes_run_options
from graft.cli.progress import progress_display
from graft.cli.resuming import latest_checkpointed
from graft.cli.supervision import announce_trace, results_stream
from graft.runtime.errors import GraftError, WorkerDied
from graft.runtime.progress import Progress

if TYPE_CHECKING:
    from graft.instrument.launch import Launch
    from graft.instrument.loading import LoadedProgram

_DEBUGGING = (
    "config",
    "plugin",
    "capture",
    "neighbors",
    "supersteps",
    "max_captures",
    "check",
    "jsonl",
)


@takes_run_options
def run(
    program: Program,
    inputs: Inputs,
    options: RunOptions,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the results here.")
    ] = None,
    trace: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The trace's folder, if not under .graft/runs."),
    ] = None,
    as_json: Json = False,
    no_debug: Annotated[
        bool, typer.Option("--no-debug", help="Run the source as written, with no trace.")
    ] = False,
    checkpoint_every: Annotated[
        int | None, typer.Option(metavar="N", help="Save the state every N supersteps.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint; needs no PROGRAM.")
    ] = False,
) -> None:
    """Run a vertex program or a MapReduce job, and capture what goes wrong."""
    from graft.instrument.loading import load_program
    from graft.plugins.trace.folders import locate
    from graft.runtime.files import require_writable
    from graft.runtime.mapreduce.job import is_job

    if no_debug and (flags := options.flags_given(*_DEBUGGING) + ["--trace"] * bool(trace)):
        raise GraftError(
            f"--no-debug captures and checks nothing, so {flags[0]} cannot go with it."
        )
    if output:
        require_writable(output)
    with results_stream(as_json) as stream, ExitStack() as held:
        loaded = load_program(program, rewrite=not no_debug)
        saving: dict[str, Any] = {}
        if checkpoint_every is not None or resume:
            if no_debug or options.cluster or is_job(loaded.cls):
                raise GraftError(
                    "Checkpoints are for a vertex program with a trace, on one machine."
                )
            if resume:
                trace = str(locate(trace) if trace else latest_checkpointed(loaded.origin.file))
            command = {"arguments": sys.argv[1:], "folder": os.getcwd()}
            saving = {
                "every": checkpoint_every,
                "resumed": trace if resume else None,
                "command": command,
            }
        runner: Any = functools.partial(_run_graph, held=held, saving=saving)
        if is_job(loaded.cls):
            from graft.cli.job_run import run_job as runner
        status = runner(loaded, inputs, options, output, trace, as_json, not no_debug, stream)
    sys.exit(status)


def _launch(
    program: Any,
    loaded: "LoadedProgram",
    inputs: list[str],
    options: RunOptions,
    debug: bool,
    progress: Progress,
    held: ExitStack,
    saving: dict[str, Any],
) -> "Launch":
    """A cluster's workers are `held` until the results are written."""
    from graft.instrument.launch import Launch

    settings, plugins = options.settings(progress), options.plugins() if debug else []
    started = time.perf_counter()
    kind: Any = Launch
    if saving:
        from graft.instrument.checkpoints.launch import CheckpointedLaunch

        kind = functools.partial(CheckpointedLaunch, **saving)
    if options.cluster is None:
        graph: Any = options.read_graph(inputs, progress)
        known = graph
    else:
        from graft.cli.cluster_run import spread_inputs, typed_ids
        from graft.instrument.cluster_launch import ClusterLaunch as kind

        graph = held.enter_context(spread_inputs(inputs, options, settings))
        known = graph.excerpt(typed_ids(options))
    load_seconds = time.perf_counter() - started
    config = options.debug_config(known) if debug else None
    launch: Launch = kind(program, graph, config, settings, plugins, loaded.origin)
    launch.result.seconds["load"] = load_seconds
    return launch


def _run_graph(
    loaded: "LoadedProgram",
    inputs: list[str],
    options: RunOptions,
    output: str | None,
    trace: str | None,
    as_json: bool,
    debug: bool,
    stream: TextIO,
    *,
    held: ExitStack,
    saving: dict[str, Any],
) -> int:
    from graft.instrument.arguments import configured
    from graft.plugins.trace.folders import new_run_folder

    options.refuse_job_flags()
    program = configured(loaded.cls, options.assignments or ())
    status = 0
    with progress_display() as progress:
        launch = _launch(program, loaded, inputs, options, debug, progress, held, saving)
        result = launch.result
        folder = (trace or new_run_folder(loaded.cls.__name__)) if debug else None
        announce_trace(folder)
        try:
            launch.run(folder)
        except KeyboardInterrupt:
            status = INTERRUPTED
        except WorkerDied as death:
            say(str(death))
            status = FAILED
    facts = result.to_json()
    print(json.dumps(facts) if as_json else result, file=stream)
    if as_json and facts["num_exceptions"] + facts["num_checker_faults"]:
        say(str(result))
    if output and (status or facts["num_exceptions"]):
        say(f"{output} was not written, since the run did not finish.")
    elif output:
        result._write_values(output)
    if facts["num_violations"] or facts["stopped"] in ("exception", "never_ends"):
        return status or FAILED
    return status or (BAD_INPUT if facts["num_checker_faults"] or result.faults else 0)
