"""The commands, and the options that come before them."""

from importlib import import_module
from typing import Annotated

import typer

_MODULE_OF_COMMAND = {
    "serve": "serve",
    "demo": "serve",
    "report": "report",
    "analyse": "analyse",
    "compare": "gate",
    "push": "gate",
    "export": "gate",
    "convert": "convert",
    "diff": "diff",
    "msprof": "msprof",
}


def command_line(first_argument: str = "") -> typer.Typer:
    """If the first argument names a command, the others are neither imported nor built."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_tracelens)
    for name in [first_argument] if first_argument in _MODULE_OF_COMMAND else _MODULE_OF_COMMAND:
        app.command()(getattr(import_module(f"tracelens.cli.{_MODULE_OF_COMMAND[name]}"), name))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tracelens {version('tracelens-server')}")
        raise typer.Exit


def _tracelens(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Exact answers from training profiles.

    Exit codes: 0 success, 1 a negative verdict, 2 the job could not be done.
    """
