"""The `graft` command."""

import importlib
import sys

import typer

from graft.cli.boundary import run_app
from graft.cli.resuming import with_recorded_command
from graft.cli.supervision import is_supervised, supervise, supervised

# Each is the function of that name in the module of that name.
_COMMANDS = (
    "demo",
    "run",
    "runs",
    "show",
    "debug",
    "reproduce",
    "minimize",
    "why",
    "diff",
    "perturb",
    "ui",
    "generate",
)
_RUN_NO_USER_CODE = ("runs", "ui", "generate")


def _app(commands: tuple[str, ...]) -> typer.Typer:
    app = typer.Typer(
        name="graft",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback()
    def graft() -> None:
        """Debug Pregel-style graph programs and MapReduce jobs."""

    for name in commands:
        app.command(name)(getattr(importlib.import_module(f"graft.cli.{name}"), name))
    return app


def main() -> None:
    arguments = sys.argv[1:]
    sys.argv[0] = "graft"
    command = arguments[0] if arguments else ""
    if command not in _COMMANDS:
        run_app(_app(_COMMANDS))
    elif is_supervised():
        with supervised():
            if command == "run":
                sys.argv[1:] = with_recorded_command(arguments)
            run_app(_app((command,)))
    elif command in _RUN_NO_USER_CODE or "--help" in arguments:
        run_app(_app((command,)))
    else:
        sys.exit(supervise(arguments))
