"""Options that several commands share. Each also has an environment variable."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


def _a_number(value: float) -> float:
    if math.isnan(value):
        raise typer.BadParameter("nan is not a number of seconds.")
    return value


_DAY_S = 86_400

RunPath = Annotated[Path, typer.Argument(help="A run's folder, or one profile file.", readable=False)]
OutputFormat = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the answer.")]
DataDir = Annotated[
    Path | None,
    typer.Option(envvar="TRACELENS_DATA_DIR", help="Where the cache is kept.", show_default="your user data folder"),
]
Workers = Annotated[
    int | None,
    typer.Option(
        envvar="TRACELENS_WORKERS",
        min=1,
        max=256,
        help="How many processes read files at once.",
        show_default="cores, up to 8",
    ),
]
CacheMb = Annotated[
    int, typer.Option(envvar="TRACELENS_CACHE_MB", min=1, help="The largest size of the disk cache, in MiB.")
]
MemoryMb = Annotated[
    int, typer.Option(envvar="TRACELENS_MEMORY_MB", min=1, help="The memory for runs that are kept open, in MiB.")
]
ReloadInterval = Annotated[
    float,
    typer.Option(
        envvar=["TRACELENS_RELOAD_INTERVAL", "MINDINSIGHT_RELOAD_INTERVAL"],
        min=0,
        max=2**31 - 1,
        callback=_a_number,
        help="Seconds between two scans for new and changed runs. 0 scans only once.",
    ),
]
QuestionTimeout = Annotated[
    float,
    typer.Option(
        envvar="TRACELENS_QUESTION_TIMEOUT",
        min=0.001,
        max=_DAY_S,
        callback=_a_number,
        help="Seconds in which an answer about a loaded run must be worked out, or the request gets 503.",
    ),
]
LoadTimeout = Annotated[
    float,
    typer.Option(
        envvar="TRACELENS_LOAD_TIMEOUT",
        min=0,
        max=_DAY_S,
        callback=_a_number,
        help="Seconds that a request waits for a loading run before it gets 503.",
    ),
]
