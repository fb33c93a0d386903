"""What compare and push share: the options of a comparison, and printing its verdict."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli import options
from tracelens.cli.comparison_document import comparison_document, comparison_junit, error_junit
from tracelens.cli.documents import print_document
from tracelens.cli.terminal import write_utf8
from tracelens.model.answers.comparison import Comparison
from tracelens.model.errors import TraceLensError


class VerdictFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"
    JUNIT = "junit"


Output = Annotated[VerdictFormat, typer.Option("--format", case_sensitive=False, help="How to print the answer.")]
MaxSlowdown = Annotated[str | None, typer.Option(help="How much slower a step may become.", show_default="5%")]
BudgetFile = Annotated[Path | None, typer.Option("--budgets", help="A TOML file of budgets.", readable=False)]
Top = Annotated[int, typer.Option(min=0, max=10**9, help="Rows in each ranking; 0 for all.")]


def print_verdict(result: Comparison, output: VerdictFormat) -> None:
    if output is VerdictFormat.JSON:
        write_utf8(result.model_dump_json())
    elif output is VerdictFormat.JUNIT:
        write_utf8(comparison_junit(result))
    else:
        print_document(comparison_document(result), options.Format(output.value))


@contextmanager
def errors_as_junit(output: VerdictFormat) -> Iterator[None]:
    try:
        yield
    except TraceLensError as error:
        if output is VerdictFormat.JUNIT:
            write_utf8(error_junit(str(error)))
        raise
