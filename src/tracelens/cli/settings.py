"""The options that change how runs are read and judged."""

import math
import re
from collections.abc import Sequence
from typing import Annotated

import typer

from tracelens.analysers.findings.thresholds import parse_thresholds
from tracelens.model.answers.sql import MAX_QUERY_ROWS, MAX_QUERY_SECONDS
from tracelens.model.errors import ParameterError
from tracelens.model.settings import Settings


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number above 0.")
    return value


Scheduler = Annotated[
    str | None,
    typer.Option(envvar="TRACELENS_SCHEDULER", help="Read the profiles on this Dask cluster, such as tcp://host:8786."),
]
Collective = Annotated[
    list[str] | None,
    typer.Option(
        envvar="TRACELENS_COLLECTIVE",
        help="Count kernels that match this regular expression as communication. May be repeated.",
    ),
]
Threshold = Annotated[
    list[str] | None,
    typer.Option(
        envvar="TRACELENS_THRESHOLD",
        metavar="CODE=VALUE",
        help="The threshold from which a finding is reported, such as slow_rank=10%. May be repeated.",
    ),
]
PeakTflops = Annotated[
    float | None,
    typer.Option(
        envvar="TRACELENS_PEAK_TFLOPS", callback=_positive, help="One device's peak TFLOP/s, for MFU and the roofline."
    ),
]
PeakMemory = Annotated[
    float | None,
    typer.Option(
        envvar="TRACELENS_PEAK_MEMORY_GB_PER_S",
        callback=_positive,
        help="One device's peak memory bandwidth, for the roofline.",
    ),
]
ExportRaw = Annotated[
    bool, typer.Option("--export-raw", envvar="TRACELENS_EXPORT_RAW", help="Run msprof on raw Ascend profiles.")
]
QueryRows = Annotated[
    int,
    typer.Option(
        envvar="TRACELENS_QUERY_ROWS", min=1, max=MAX_QUERY_ROWS, help="The most rows in the answer to an SQL query."
    ),
]
QuerySeconds = Annotated[
    float,
    typer.Option(
        envvar="TRACELENS_QUERY_SECONDS",
        max=MAX_QUERY_SECONDS,
        callback=_positive,
        help="The longest time that an SQL query may take.",
    ),
]
QueryMemoryMb = Annotated[
    int,
    typer.Option(
        envvar="TRACELENS_QUERY_MEMORY_MB", min=32, max=2**24, help="The most memory that an SQL query may use, in MiB."
    ),
]


def settings_from(
    collective: Sequence[str] | None,
    threshold: Sequence[str] | None,
    peak_tflops: float | None,
    peak_memory_gb_per_s: float | None,
    export_raw: bool,
) -> Settings:
    for pattern in collective or ():
        try:
            re.compile(pattern)
        except re.error as error:
            raise ParameterError(f"--collective {pattern} is not a valid regular expression: {error}.") from None
    return Settings(
        collective_patterns=tuple(collective or ()),
        export_raw=export_raw,
        thresholds=parse_thresholds(threshold or ()),
        peak_tflops=peak_tflops,
        peak_memory_gb_per_s=peak_memory_gb_per_s,
    )
