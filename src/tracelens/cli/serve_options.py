"""The options of `serve` alone, with the spellings of MindInsight and of Caffe2's mint."""

import re
from pathlib import Path
from typing import Annotated

import typer

_SEGMENTS = re.compile(r"(/(?!\.\.?(/|$))[A-Za-z0-9_.-]+)*").fullmatch


def _prefix(value: str) -> str:
    prefix = f"/{value.strip('/')}".rstrip("/")
    if not _SEGMENTS(prefix):
        raise typer.BadParameter("write a path such as /tools/tracelens, of letters, digits, _, - and dots.")
    return prefix


def _not_zero(value: int) -> int:
    if not value:
        raise typer.BadParameter("give N for every N-th point, or -N for about N points.")
    return value


def _variables(name: str) -> list[str]:
    return [f"TRACELENS_{name}", f"MINDINSIGHT_{name}"]


Directory = Annotated[
    Path | None,
    typer.Argument(
        metavar="[DIR]", help="The folder of runs to watch.", show_default="the current one", readable=False
    ),
]
Root = Annotated[
    Path | None,
    typer.Option(
        "--root",
        "-r",
        "--summary-base-dir",
        envvar=["TRACELENS_DIR", "TRACELENS_ROOT", *_variables("SUMMARY_BASE_DIR")],
        help="The same as DIR.",
        readable=False,
    ),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        "--workspace",
        envvar=["TRACELENS_DATA_DIR", *_variables("WORKSPACE")],
        help="Where the cache, the uploads and the baselines are kept.",
        show_default="your user data folder",
    ),
]
Host = Annotated[str, typer.Option(envvar="TRACELENS_HOST", help="The address to listen on.")]
Port = Annotated[
    int, typer.Option("--port", "-p", envvar=_variables("PORT"), min=0, max=65535, help="The port; 0 picks a free one.")
]
UrlPathPrefix = Annotated[
    str,
    typer.Option(
        envvar=_variables("URL_PATH_PREFIX"), callback=_prefix, help="The path to serve below, behind a proxy."
    ),
]
MaxThreadsCount = Annotated[
    int | None, typer.Option(envvar=_variables("MAX_THREADS_COUNT"), min=1, help="An upper limit on --workers.")
]
Sample = Annotated[
    int,
    typer.Option(
        "--sample",
        "-s",
        envvar="TRACELENS_SAMPLE",
        min=-(10**9),
        max=10**9,
        callback=_not_zero,
        help="For charts of Caffe2's mint logs: N draws every N-th point, and -N about N points.",
    ),
]
MaxCurves = Annotated[
    int,
    typer.Option(
        "--max-curves",
        "--max_curves",
        envvar="TRACELENS_MAX_CURVES",
        min=1,
        max=1000,
        help="The most curves in a mint chart.",
    ),
]
ChartHeight = Annotated[
    int,
    typer.Option(
        "--chart-height",
        "--chart_height",
        envvar="TRACELENS_CHART_HEIGHT",
        min=1,
        max=10_000,
        help="Height of a mint chart, in pixels.",
    ),
]
MaxUploadMb = Annotated[int, typer.Option(envvar="TRACELENS_MAX_UPLOAD_MB", min=1, help="The largest upload, in MiB.")]
MaxUnpackedMb = Annotated[
    int, typer.Option(envvar="TRACELENS_MAX_UNPACKED_MB", min=1, help="The largest upload once it is unpacked, in MiB.")
]
MaxUploadEntries = Annotated[
    int, typer.Option(envvar="TRACELENS_MAX_UPLOAD_ENTRIES", min=1, help="The most files and folders in an upload.")
]
