"""tracelens compare, push and export"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracelens.cli import options, settings, tokens
from tracelens.cli.documents import print_document
from tracelens.cli.loading import loaded_runs
from tracelens.cli.terminal import printable, progress_bar, write_utf8
from tracelens.model.errors import ParameterError, TraceLensError
from tracelens.model.settings import DEFAULT_CACHE_MB
from tracelens.model.units import size

if TYPE_CHECKING:
    from tracelens.model.answers.comparison import Comparison


class VerdictFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"
    JUNIT = "junit"


class ExportFormat(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"
    CHROME = "chrome"


RunPath = Annotated[Path, typer.Argument(help="A run's folder, or one profile file.", readable=False)]
Output = Annotated[VerdictFormat, typer.Option("--format", case_sensitive=False, help="How to print the answer.")]
MaxSlowdown = Annotated[str | None, typer.Option(help="How much slower a step may become.", show_default="5%")]
BudgetFile = Annotated[Path | None, typer.Option("--budgets", help="A TOML file of budgets.", readable=False)]
Top = Annotated[int, typer.Option(min=0, max=10**9, help="Rows in each ranking; 0 for all.")]


def compare(
    baseline: RunPath,
    candidate: RunPath,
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
    """Say whether a run is slower than its baseline, and why. Exits 1 if it is, or if it breaks a budget."""
    from tracelens.cli.budget_file import read_budgets
    from tracelens.model.file_names import display_name

    with _errors_as_junit(output):
        budgets = read_budgets(budget_file, max_slowdown)
        chosen = settings.settings_from(collective, threshold, peak_tflops, peak_memory_gb_per_s, export_raw)
        with loaded_runs([baseline, candidate], data_dir, workers, cache_mb, chosen, scheduler) as (before, after):
            result = after.compare(before, top=top, **budgets)
    for run, path in ((result.baseline, baseline), (result.candidate, candidate)):
        if run.name == ".":
            run.name = display_name(path.resolve().name)
    _print_verdict(result, output)
    raise typer.Exit(int(result.verdict != "pass"))


def push(
    path: Annotated[Path, typer.Argument(help="A run's folder, one profile file, or an archive.", readable=False)],
    server: Annotated[str, typer.Option(envvar="TRACELENS_SERVER", help="Such as https://lens.example.org.")],
    name: Annotated[str, typer.Option(help="The run's name on the server.")],
    baseline: Annotated[str | None, typer.Option(help="Compare with this named baseline, or else this run.")] = None,
    set_baseline: Annotated[
        str | None, typer.Option(help="Point this baseline at the run, unless the run fails its comparison.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Such as branch=main.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an upload of this name.")] = False,
    output: Output = VerdictFormat.TEXT,
    max_slowdown: MaxSlowdown = None,
    budget_file: BudgetFile = None,
    top: Top = 10,
    token_file: tokens.TokenFile = None,
    retries: Annotated[int, typer.Option(min=0, help="Further attempts if the server is absent or busy.")] = 4,
    timeout: Annotated[int, typer.Option(min=1, max=10**6, help="Seconds to wait for an answer.")] = 3600,
) -> None:
    """Upload a run to a server. With --baseline, exits 1 if it is slower or breaks a budget."""
    from tracelens.cli.budget_file import read_budgets
    from tracelens.client import Client

    with _errors_as_junit(output):
        budgets = read_budgets(budget_file, max_slowdown)
        if baseline is None and (budgets or output not in (VerdictFormat.TEXT, VerdictFormat.JSON)):
            raise ParameterError("--budgets, --max-slowdown and this --format are for a comparison. Give --baseline.")
        if baseline == name:
            raise ParameterError("--baseline and --name are the same, so the run would be compared with itself.")
        labels = _checked_labels(label or [], baseline, set_baseline)
        with Client(server, tokens.read_token(token_file), retries=retries, timeout_s=timeout, notify=_say) as client:
            with progress_bar("Uploading") as advance:
                run = client.upload(path, name, labels=labels, replace=replace, progress=advance)
            _say(f"The server has {run.name} ({size(run.size_bytes)} of profile), with the id {run.id}.")
            result = None if baseline is None else client.compare(baseline, run.id, top=top, **budgets)
            has_passed = result is None or result.verdict == "pass"
            if set_baseline is not None and has_passed:
                client.set_baseline(set_baseline, run.id)
                _say(f"The baseline {set_baseline} now points at {run.name}.")
    if result:
        _print_verdict(result, output)
    elif output is VerdictFormat.JSON:
        write_utf8(run.model_dump_json())
    raise typer.Exit(int(not has_passed))


def export(
    path: RunPath,
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.", readable=False)],
    file_format: Annotated[ExportFormat, typer.Option("--format", case_sensitive=False)] = ExportFormat.PARQUET,
    table: Annotated[str | None, typer.Option(help="Only this table, such as kernels.")] = None,
    collective: settings.Collective = None,
    export_raw: settings.ExportRaw = False,
    scheduler: settings.Scheduler = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    """Write a run's tables as Parquet or CSV, or all its ranks as one Chrome trace."""
    if os.path.realpath(folder) == os.path.realpath(path):
        raise ParameterError("--output is the run's own folder, where the export would mix with the profile.")
    chosen = settings.settings_from(collective, None, None, None, export_raw)
    with loaded_runs([path], data_dir, workers, cache_mb, chosen, scheduler) as (run,):
        written = run.export(folder, file_format.value, table)
        for notice in run.ask(lambda data: data.notices):
            if notice.severity != "info":
                _say(f"{notice.severity}: {notice.file or run.name}: {notice.message}")
    write_utf8("\n".join(printable(str(file)) for file in written))


def _checked_labels(texts: list[str], baseline: str | None, set_baseline: str | None) -> dict[str, str]:
    """Checked before the upload, which may take long."""
    from tracelens.model.queries import validated
    from tracelens.model.user_data import Named, parse_labels

    if baseline is not None and not (baseline and baseline.isprintable()):
        raise ParameterError("--baseline is empty or not printable.")
    try:
        if set_baseline is not None:
            validated(Named, {"name": set_baseline})
        return parse_labels(texts)
    except ParameterError as error:
        raise ParameterError(f"--set-baseline {error}") from None
    except ValueError as error:
        raise ParameterError(f"--label: {error}.") from None


def _print_verdict(result: "Comparison", output: VerdictFormat) -> None:
    from tracelens.cli.comparison_document import comparison_document, comparison_junit

    if output is VerdictFormat.JSON:
        write_utf8(result.model_dump_json())
    elif output is VerdictFormat.JUNIT:
        write_utf8(comparison_junit(result))
    else:
        print_document(comparison_document(result), options.Format(output.value))


@contextmanager
def _errors_as_junit(output: VerdictFormat) -> Iterator[None]:
    try:
        yield
    except TraceLensError as error:
        if output is VerdictFormat.JUNIT:
            from tracelens.cli.comparison_document import error_junit

            write_utf8(error_junit(str(error)))
        raise


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
