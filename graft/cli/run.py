"""`graft run`."""

import json
import sys
import time
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from graft.cli.boundary import BAD_INPUT, FAILED, INTERRUPTED, say
from graft.cli.options import Inputs, Json, Program, RunOptions, takes_run_options
from graft.cli.progress import progress_display
from graft.cli.supervision import announce_trace, results_stream
from graft.runtime.errors import GraftError, WorkerDied

if TYPE_CHECKING:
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
) -> None:
    """Run a vertex program or a MapReduce job, and capture what goes wrong."""
    from graft.instrument.loading import load_program
    from graft.runtime.files import require_writable
    from graft.runtime.mapreduce.job import is_job

    if no_debug and (flags := options.flags_given(*_DEBUGGING) + ["--trace"] * bool(trace)):
        raise GraftError(
            f"--no-debug captures and checks nothing, so {flags[0]} cannot go with it."
        )
    if output:
        require_writable(output)
    with results_stream(as_json) as stream:
        loaded = load_program(program, rewrite=not no_debug)
        runner: Any = _run_graph
        if is_job(loaded.cls):
            from graft.cli.job_run import run_job as runner
        status = runner(loaded, inputs, options, output, trace, as_json, not no_debug, stream)
    sys.exit(status)


def _run_graph(
    loaded: "LoadedProgram",
    inputs: list[str],
    options: RunOptions,
    output: str | None,
    trace: str | None,
    as_json: bool,
    debug: bool,
    stream: TextIO,
) -> int:
    from graft.instrument.arguments import configured
    from graft.instrument.launch import Launch
    from graft.plugins.trace.folders import new_run_folder
    from graft.runtime.output import write_values

    options.refuse_job_flags()
    program = configured(loaded.cls, options.assignments or ())
    status = 0
    with progress_display() as progress:
        settings, plugins = options.settings(progress), options.plugins() if debug else []
        started = time.perf_counter()
        graph = options.read_graph(inputs, progress)
        load_seconds = time.perf_counter() - started
        config = options.debug_config(graph) if debug else None
        launch = Launch(program, graph, config, settings, plugins, loaded.origin)
        result = launch.result
        result.seconds["load"] = load_seconds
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
        write_values(output, list(result.values), list(result.values.values()))
    if facts["num_violations"] or facts["stopped"] in ("exception", "never_ends"):
        return status or FAILED
    return status or (BAD_INPUT if facts["num_checker_faults"] or result.faults else 0)
