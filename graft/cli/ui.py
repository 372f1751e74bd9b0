"""graft ui"""

from __future__ import annotations

import contextlib
import sys
import webbrowser
from typing import Annotated

import typer


def ui(
    trace: Annotated[
        str | None, typer.Argument(metavar="[TRACE]", help="A trace. Default: the latest run.")
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=65535, help="Default: any free port.", show_default=False
        ),
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open a browser, when run in a terminal.")] = True,
) -> None:
    """Step through a run in the browser."""
    from graft.viewer.server import Viewer

    with Viewer(trace, port) as viewer, contextlib.suppress(KeyboardInterrupt):
        print(f"The viewer is at {viewer.url}\nPress Ctrl-C to stop it.", flush=True)
        if browser and sys.stdout.isatty():
            webbrowser.open(viewer.url)
        viewer.wait()
