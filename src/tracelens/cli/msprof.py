"""tracelens msprof"""

import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli import options
from tracelens.cli.terminal import printable, say
from tracelens.loaders.ascend.raw_loader import RawMsprofLoader
from tracelens.model.errors import ParameterError
from tracelens.model.settings import DEFAULT_MSPROF_TIME_S, MAX_MSPROF_TIME_S
from tracelens.tasks.msprof import Decoding, describe
from tracelens.workspace import Workspace


def msprof(
    path: Annotated[Path, typer.Argument(help="A PROF_* folder, a run, or a folder of runs.", readable=False)],
    time_limit: Annotated[
        float, typer.Option(help="The most seconds that msprof may take for one folder.")
    ] = DEFAULT_MSPROF_TIME_S,
    force: Annotated[bool, typer.Option("--force", help="Export again the folders that were exported before.")] = False,
    data_dir: options.DataDir = None,
) -> None:
    """It decodes a copy in the data folder; report and serve then read its output."""
    if not 0 < time_limit <= MAX_MSPROF_TIME_S:
        raise ParameterError(f"--time-limit must be above 0 and at most {MAX_MSPROF_TIME_S:g} seconds.")
    with Workspace(path, data_dir=data_dir, workers=1) as workspace:
        sources = [
            source for info in workspace.runs() for source in workspace.run(info.id).sources(RawMsprofLoader.name)
        ]
    decoding = Decoding.of(sources, workspace.data_dir)

    def announce(done: int, total: int) -> None:
        if done < total and sys.stderr.isatty():
            say(f"Decoding {decoding.profiles[done].shown_name} ({done + 1} of {total})")

    outcomes = decoding.run(threading.Event(), announce, time_limit_s=time_limit, force=force)
    for outcome in outcomes:
        print(printable(describe(outcome)), file=sys.stderr if outcome.status == "failed" else sys.stdout)
    if failed := sum(outcome.status == "failed" for outcome in outcomes):
        raise typer.Exit(2 if failed == len(outcomes) else 1)
