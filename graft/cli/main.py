"""The `graft` command. A supervisor parses nothing, so only its child waits for click to load."""

import gc
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from graft.cli import typed
from graft.cli.boundary import error_boundary
from graft.cli.supervision import is_supervised, supervise, supervised

# Each is the function of that name in the module of that name.
_TOPICS = {
    "Find what is to blame": ("run", "minimize", "perturb"),
    "Look into a run": ("show", "ui", "why", "diff"),
    "Repeat one call": ("debug", "reproduce"),
    "Manage traces": ("runs", "clean"),
    "Try Graft": ("demo", "generate"),
}
_COMMANDS = tuple(name for names in _TOPICS.values() for name in names)
_RUN_NO_USER_CODE = ("runs", "clean", "ui", "generate")


def main() -> None:
    arguments = sys.argv[1:]
    sys.argv[:] = ["graft"]  # The user's code, whenever it runs, must not take these for its own.
    command = arguments[0] if arguments else ""
    if command in _COMMANDS and is_supervised():
        with supervised():
            _run_as_child(arguments)
    elif command in _COMMANDS and command not in _RUN_NO_USER_CODE and "--help" not in arguments:
        gc.freeze()  # Nothing here needs collecting, and the exit would wait for it.
        sys.exit(supervise(arguments))
    else:
        with error_boundary():
            perform(arguments)


def perform(arguments: list[str]) -> None:
    """Carry out a command line in this process."""
    chosen = arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS
    if arguments[:1] == ["run"]:
        from graft.cli.resuming import with_recorded_command

        arguments = with_recorded_command(arguments)
    typed.words[:] = arguments
    command_line(chosen)(arguments, prog_name="graft")


def _run_as_child(arguments: list[str]) -> None:
    # What is imported here lasts to the end. Searching it for garbage, now and again at exit, would
    # take a fifth of a short run. The user's objects come later, and are collected as usual.
    gc.disable()
    importlib.import_module(f"graft.cli.{arguments[0]}")
    importlib.import_module("graft.instrument.loading.programs")
    importlib.import_module("graft.instrument.launch.launch")
    if "--no-debug" not in arguments:
        importlib.import_module("graft.plugins.trace.writer")
    gc.freeze()
    gc.enable()
    perform(arguments)


def command_line(commands: Sequence[str] = _COMMANDS) -> Any:
    import click

    from graft.cli.declaring import HELP, Command

    class Commands(click.Group):
        def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            for topic, names in _TOPICS.items():
                with formatter.section(topic):
                    formatter.write_dl([(f"{n:9}", self.commands[n].help or "") for n in names])

    modules = {name: importlib.import_module(f"graft.cli.{name}") for name in commands}
    return Commands(
        "graft",
        [Command(getattr(module, name)) for name, module in modules.items()],
        context_settings=HELP,
        help="Debug data scripts, MapReduce jobs and Pregel-style graph programs.",
    )
