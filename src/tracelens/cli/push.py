"""tracelens push"""

from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli import tokens
from tracelens.cli.budget_file import read_budgets
from tracelens.cli.terminal import progress_bar, say, write_utf8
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
from tracelens.client import Client
from tracelens.model.errors import ParameterError
from tracelens.model.queries import validated
from tracelens.model.units import size
from tracelens.model.user_data import Named, parse_labels


def push(
    path: Annotated[Path, typer.Argument(help="A run's folder, one profile file, or an archive.", readable=False)],
    server: Annotated[
        str, typer.Option(envvar="TRACELENS_SERVER", help="The server's address, such as https://lens.example.org.")
    ],
    name: Annotated[str, typer.Option(help="The run's name on the server.")],
    baseline: Annotated[
        str | None,
        typer.Option(help="Compare with the baseline of this name or, if there is none, the run of this name."),
    ] = None,
    set_baseline: Annotated[
        str | None, typer.Option(help="Make the run the baseline of this name, unless it fails its comparison.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A label for the run, such as branch=main. May be repeated."),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an upload of this name.")] = False,
    output: Output = VerdictFormat.TEXT,
    max_slowdown: MaxSlowdown = None,
    budget_file: BudgetFile = None,
    top: Top = 10,
    token_file: tokens.TokenFile = None,
    retries: Annotated[
        int, typer.Option(min=0, help="How often to try again if the server is unreachable or busy.")
    ] = 4,
    timeout: Annotated[int, typer.Option(min=1, max=10**6, help="Seconds to wait for an answer.")] = 3600,
) -> None:
    """With --baseline, exits 1 if it is slower or breaks a budget."""
    with errors_as_junit(output):
        budgets = read_budgets(budget_file, max_slowdown)
        if baseline is None and (budgets or output not in (VerdictFormat.TEXT, VerdictFormat.JSON)):
            raise ParameterError("--budgets, --max-slowdown and this --format are for a comparison. Give --baseline.")
        if baseline == name:
            raise ParameterError("--baseline and --name are the same, so the run would be compared with itself.")
        labels = _checked_labels(label or [], baseline, set_baseline)
        with Client(server, tokens.read_token(token_file), retries=retries, timeout_s=timeout, notify=say) as client:
            with progress_bar("Uploading") as advance:
                run = client.upload(path, name, labels=labels, replace=replace, progress=advance)
            say(f"The server has {run.name} ({size(run.size_bytes)} of profile), with the id {run.id}.")
            result = None
            if baseline is not None:
                with differences_if_no_verdict(lambda: client.differences(baseline, run.id, top), output):
                    result = client.compare(baseline, run.id, top=top, **budgets)
            has_passed = result is None or result.verdict == "pass"
            if set_baseline is not None and has_passed:
                client.set_baseline(set_baseline, run.id)
                say(f"The baseline {set_baseline} now points at {run.name}.")
    if result:
        print_verdict(result, output)
    elif output is VerdictFormat.JSON:
        write_utf8(run.model_dump_json())
    raise typer.Exit(int(not has_passed))


def _checked_labels(texts: list[str], baseline: str | None, set_baseline: str | None) -> dict[str, str]:
    """Checked before the upload, which may take long."""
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
