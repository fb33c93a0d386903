"""The commands, and the options that come before them."""

import inspect
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

# Each is the function of this name, in the module of this name. Its docstring adds to the summary.
_SUMMARIES = {
    "serve": "Watch a folder of runs, and serve the web pages and the API.",
    "demo": "Make synthetic sample runs, each with a planted fault, and serve them.",
    "report": "Say what is wrong with a run, and where its time went.",
    "what-if": "Predict the step time if some work took less or more time.",
    "analyse": "Print any analysis of a run as JSON.",
    "query": "Ask a run a question in SQL.",
    "views": "List the views (tables) that SQL can read, and their columns.",
    "compare": "Say whether a run is slower than its baseline, and why.",
    "push": "Upload a run to a server.",
    "export": "Write a run's tables as Parquet or CSV, or all its ranks as one Chrome trace.",
    "convert": "Convert Ascend dump files to .npy or .bin.",
    "diff": "Find the first difference between two tensor dumps, or two tensor files.",
    "check": "Check a tensor dump for overflows, values out of range and weights that do not learn.",
    "msprof": "Export raw Ascend profiles with the vendor's msprof.",
}


def command_line(only: str | None = None) -> typer.Typer:
    """With `only`, the other commands are listed but not imported, so that none pays for another's libraries."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_tracelens)
    for name, summary in _SUMMARIES.items():
        if only in (None, name):
            identifier = name.replace("-", "_")
            command = getattr(import_module(f"tracelens.cli.{identifier}"), identifier)
            app.command(name, help=f"{summary}\n\n{inspect.getdoc(command) or ''}")(command)
        else:
            app.command(name, help=summary)(lambda: None)
    return app


def _print_version(asked: bool) -> None:
    if asked:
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
