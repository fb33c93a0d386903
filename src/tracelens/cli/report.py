"""tracelens report"""

from typing import Annotated

import typer

from tracelens.cli import options, settings
from tracelens.cli.documents import print_answer
from tracelens.cli.loading import loaded_runs
from tracelens.cli.report_document import report_document
from tracelens.model.errors import NotFoundError
from tracelens.model.file_names import display_name
from tracelens.model.settings import DEFAULT_CACHE_MB


def report(
    path: options.RunPath,
    output: options.OutputFormat = options.Format.TEXT,
    top: Annotated[int, typer.Option(min=0, help="Rows in each ranking; 0 for all.")] = 10,
    rank: Annotated[
        list[int] | None, typer.Option(min=0, help="List this rank's kernels and operators. JSON has all ranks.")
    ] = None,
    threshold: settings.Threshold = None,
    collective: settings.Collective = None,
    peak_tflops: settings.PeakTflops = None,
    peak_memory_gb_per_s: settings.PeakMemory = None,
    export_raw: settings.ExportRaw = False,
    scheduler: settings.Scheduler = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    chosen = settings.settings_from(collective, threshold, peak_tflops, peak_memory_gb_per_s, export_raw)
    with loaded_runs([path], data_dir, workers, cache_mb, chosen, scheduler) as (run,):
        result = run.report(top)
    if result.name == ".":
        result.name = display_name(path.resolve().name)
    if unknown := set(rank or ()) - {entry.rank for entry in result.ranks}:
        raise NotFoundError(f"--rank: the run has no rank {min(unknown)}.")
    print_answer(result, output, lambda: report_document(result, rank or ()))
