"""tracelens compare"""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from tracelens.cli import options, settings
from tracelens.cli.budget_file import read_budgets
from tracelens.cli.loading import loaded_runs
from tracelens.cli.verdicts import (
    BudgetFile,
    MaxSlowdown,
    Output,
    Top,
    VerdictFormat,
    differences_if_no_verdict,
    errors_as_junit,
    print_verdict,
)
from tracelens.model.answers.comparison import Comparison, Differences
from tracelens.model.file_names import display_name
from tracelens.model.settings import DEFAULT_CACHE_MB

Answer = TypeVar("Answer", Comparison, Differences)


def compare(
    baseline: Annotated[
        Path, typer.Argument(help="The run that you trust: a folder, or one profile file.", readable=False)
    ],
    candidate: Annotated[Path, typer.Argument(help="The run to judge against it.", readable=False)],
    output: Output = VerdictFormat.TEXT,
    max_slowdown: MaxSlowdown = None,
    budget_file: BudgetFile = None,
    top: Top = 10,
    collective: settings.Collective = None,
    threshold: settings.Threshold = None,
    peak_tflops: settings.PeakTflops = None,
    peak_memory_gb_per_s: settings.PeakMemory = None,
    export_raw: settings.ExportRaw = False,
    scheduler: settings.Scheduler = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    """Exits 1 if it is, or if it breaks a budget."""

    def named(answer: Answer) -> Answer:
        for run, path in ((answer.baseline, baseline), (answer.candidate, candidate)):
            if run.name == ".":
                run.name = display_name(path.resolve().name)
        return answer

    with errors_as_junit(output):
        budgets = read_budgets(budget_file, max_slowdown)
        chosen = settings.settings_from(collective, threshold, peak_tflops, peak_memory_gb_per_s, export_raw)
        with (
            loaded_runs([baseline, candidate], data_dir, workers, cache_mb, chosen, scheduler) as (before, after),
            differences_if_no_verdict(lambda: named(after.differences(before, top)), output),
        ):
            result = named(after.compare(before, top=top, **budgets))
    print_verdict(result, output)
    raise typer.Exit(int(result.verdict != "pass"))
