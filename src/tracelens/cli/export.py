"""tracelens export"""

import os
from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli import options, settings
from tracelens.cli.loading import loaded_runs, say_damage
from tracelens.cli.terminal import printable, write_utf8
from tracelens.model.errors import ParameterError
from tracelens.model.queries import ExportFormat
from tracelens.model.settings import DEFAULT_CACHE_MB


def export(
    path: options.RunPath,
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.", readable=False)],
    file_format: Annotated[
        ExportFormat, typer.Option("--format", case_sensitive=False, help="The kind of file to write.")
    ] = "parquet",
    table: Annotated[str | None, typer.Option(help="Only this table, such as kernels.")] = None,
    collective: settings.Collective = None,
    export_raw: settings.ExportRaw = False,
    scheduler: settings.Scheduler = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    if os.path.realpath(folder) == os.path.realpath(path):
        raise ParameterError("--output is the run's own folder, where the export would mix with the profile.")
    chosen = settings.settings_from(collective, None, None, None, export_raw)
    with loaded_runs([path], data_dir, workers, cache_mb, chosen, scheduler) as (run,):
        written = run.export(folder, file_format, table)
        say_damage(run)
    write_utf8("\n".join(printable(str(file)) for file in written))
