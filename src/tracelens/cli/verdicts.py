"""What compare and push share: the options of a comparison, and printing its verdict."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli import options
from tracelens.cli.comparison_document import comparison_document, comparison_junit, differences_document, error_junit
from tracelens.cli.documents import print_answer
from tracelens.cli.terminal import write_utf8
from tracelens.model.answers.comparison import Comparison, Differences
from tracelens.model.errors import NotComparableError, TraceLensError


class VerdictFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"
    JUNIT = "junit"


Output = Annotated[VerdictFormat, typer.Option("--format", case_sensitive=False, help="How to print the answer.")]
MaxSlowdown = Annotated[str | None, typer.Option(help="How much slower a step may become.", show_default="5%")]
BudgetFile = Annotated[
    Path | None, typer.Option("--budgets", help="A TOML file of fixed limits, such as max_peak_memory.", readable=False)
]
Top = Annotated[int, typer.Option(min=0, max=10**9, help="Rows in each ranking; 0 for all.")]


def print_verdict(result: Comparison, output: VerdictFormat) -> None:
    if output is VerdictFormat.JUNIT:
        write_utf8(comparison_junit(result))
    else:
        print_answer(result, options.Format(output.value), lambda: comparison_document(result))


@contextmanager
def differences_if_no_verdict(differences: Callable[[], Differences], output: VerdictFormat) -> Iterator[None]:
    """Where the block's comparison has no verdict, print what differs. The error still ends the command."""
    try:
        yield
    except TraceLensError as error:
        if error.code == NotComparableError.code and output is not VerdictFormat.JUNIT:
            # A run without any timing has nothing to show.
            with suppress(TraceLensError):
                found = differences().model_copy(update={"summary": str(error)})
                print_answer(found, options.Format(output.value), lambda: differences_document(found))
        raise


@contextmanager
def errors_as_junit(output: VerdictFormat) -> Iterator[None]:
    try:
        yield
    except TraceLensError as error:
        if output is VerdictFormat.JUNIT:
            write_utf8(error_junit(str(error)))
        raise
