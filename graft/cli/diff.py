"""graft diff"""

import json
from typing import Annotated

import typer


def diff(
    first: Annotated[str, typer.Argument(metavar="TRACE", help="The run before.")],
    second: Annotated[str, typer.Argument(metavar="TRACE", help="The run after.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Find the first superstep and the vertices where two runs differ."""
    from graft.cli.boundary import FAILED
    from graft.cli.progress import progress_display
    from graft.cli.supervision import results_stream
    from graft.reproducer.diff import diffing
    from graft.runtime.text import printable

    with results_stream(exclusive=True) as stream:
        with progress_display() as progress:
            found = diffing.diff(first, second, progress=progress)
        text = json.dumps(found.to_json()) if as_json else printable("\n".join(found.text()))
        print(text, file=stream)
    if found.superstep is not None:
        raise typer.Exit(FAILED)
