"""`graft perturb`."""

import json
import sys

from graft.cli.boundary import FAILED
from graft.cli.options import Inputs, Json, Program, RunOptions, takes_run_options
from graft.cli.progress import progress_display
from graft.cli.supervision import results_stream
from graft.runtime.errors import GraftError
from graft.runtime.text import printable


@takes_run_options
def perturb(program: Program, inputs: Inputs, options: RunOptions, as_json: Json = False) -> None:
    """Find results that depend on the order of messages, on splits or on the combiner."""
    from graft.cli.job_run import job_and_inputs, job_options
    from graft.instrument.loading import load_program
    from graft.reproducer.job_perturbing import perturb_job

    if options.cluster is not None:
        raise GraftError("perturb runs on one machine. Leave out --cluster.")
    with results_stream(as_json) as stream:
        loaded = load_program(program, rewrite=True)
        with progress_display() as progress:
            job, paths = job_and_inputs(loaded, inputs, options)
            found = perturb_job(job, paths, progress=progress, **job_options(options))
        text = json.dumps(found.to_json()) if as_json else printable("\n".join(found.text()))
        print(text, file=stream)
    sys.exit(FAILED if found.differences else 0)
