"""The charts of Caffe2's mint files."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.thinning import thinned_floats
from tracelens.analysers.training.scalars import finite_or_null
from tracelens.model.columns import Ints, whole
from tracelens.model.errors import NotFoundError, ParameterError, UnreadableError
from tracelens.model.queries import Page, PageQuery, Query
from tracelens.model.schemas.training import MINT
from tracelens.store.reader import Recording, RunData

Floats = NDArray[np.float64]
MAX_POINTS = 5_000_000


def _not_zero(sample: int) -> int:
    if not sample:
        raise ValueError("it cannot be 0: give a stride, or minus the number of points")
    return sample


class ChartQuery(Query):
    file: str = Field(max_length=4096, description="Relative to the run; from `charts/files`.")
    sample: Annotated[int, Field(gt=-(2**53), lt=2**53), AfterValidator(_not_zero)] | None = Field(
        default=None, description="Positive: a stride. Negative: about that many points. Default: the server's, -200."
    )
    max_curves: int | None = Field(default=None, ge=1, lt=2**53, description="Default: the server's, 5.")
    keep_extremes: bool = Field(
        default=False, description="In place of every stride-th line: as many, with the spikes and the newest line."
    )


class ChartFile(BaseModel):
    file: str
    kind: Literal["summary", "log"]
    rows: int


class ChartSeries(BaseModel):
    name: str
    x: list[int] = Field(description="Line numbers, from 0.")
    y: list[float | None] = Field(description="Null where a value is missing or not finite.")


class Chart(ChartFile):
    series: list[ChartSeries]
    columns: int = Field(description="The longest row's length. A log's chart shows the first max_curves.")
    stride: int
    thinned: bool
    chart_height: int = Field(description="In pixels, from --chart_height.")


class _Rows:
    def __init__(self, recording: Recording) -> None:
        lists = whole(recording.table("chart_rows")["values"])
        self._values: Floats = lists.values.to_numpy()
        self._starts: Ints = lists.offsets.to_numpy() if len(lists) else np.zeros(1, np.int64)
        self.lengths = np.diff(self._starts)

    def column(self, number: int, rows: Ints) -> Floats:
        column = np.full(len(rows), np.nan)
        is_there = self.lengths[rows] > number
        column[is_there] = self._values[self._starts[rows[is_there]] + number]
        return np.where(np.isfinite(column), column, np.nan)


@analyser("charts/files", needs=("chart_rows",))
def chart_files(run: RunData, query: PageQuery) -> Page[ChartFile]:
    """The run's mint files, by name."""
    files = [_chart_file(recording) for recording in run.recordings if recording.info.format == MINT]
    return Page[ChartFile](items=query.page_of(files), total=len(files))


@analyser("charts", needs=("chart_rows",))
def charts(run: RunData, query: ChartQuery) -> Chart:
    """The curves of one mint file: its columns, or for a *.summary the minimum, maximum, mean and spread."""
    recording = _recording_of(run, query.file)
    file, rows = _chart_file(recording), _Rows(recording)
    sample = query.sample or run.settings.sample
    stride = sample if sample > 0 else max(file.rows // max(-sample, 1), 1)
    x, columns = np.arange(0, file.rows, stride), int(rows.lengths.max(initial=0))
    stem = PurePosixPath(file.file).stem
    lines = np.arange(file.rows) if query.keep_extremes else x
    series = []
    if file.kind == "summary":
        curves = _summary_curves(rows, lines)
    elif columns == 1:
        windows = rows.column(0, np.arange(file.rows - file.rows % stride)).reshape(-1, min(stride, file.rows))
        for name, extreme in (("running_min", np.fmin), ("running_max", np.fmax)):
            series.append(_series(name, x[: len(windows)], extreme.reduce(windows, axis=1), len(x)))
        curves = iter([(stem, rows.column(0, lines))])
    else:
        shown = min(columns, query.max_curves or run.settings.max_curves)
        if shown * len(x) > MAX_POINTS:
            raise ParameterError(f"sample: at most {MAX_POINTS:,} points are returned. Ask for fewer, or fewer curves.")
        curves = ((f"{stem}[{number}]", rows.column(number, lines)) for number in range(shown))
    series += [_series(name, lines, y, len(x)) for name, y in curves]
    return Chart(
        **file.model_dump(),
        series=series,
        columns=columns,
        stride=stride,
        thinned=len(x) < file.rows,
        chart_height=run.settings.chart_height,
    )


def _summary_curves(rows: _Rows, lines: Ints) -> Iterator[tuple[str, Floats]]:
    low, high, mean, spread = (rows.column(number, lines) for number in range(4))
    with np.errstate(over="ignore"):
        above, below = mean + spread, mean - spread
    yield from [("min", low), ("max", high), ("mean", mean), ("m+std", above), ("m-std", below)]


def _series(name: str, x: Ints, y: Floats, max_points: int) -> ChartSeries:
    kept = thinned_floats(y, max_points)
    return ChartSeries(name=name, x=x[kept].tolist(), y=finite_or_null(y[kept]))


def _chart_file(recording: Recording) -> ChartFile:
    name, rows = recording.info.source, recording.info.table_rows.get("chart_rows", 0)
    return ChartFile(file=name, kind="summary" if name.lower().endswith(".summary") else "log", rows=rows)


def _recording_of(run: RunData, file: str) -> Recording:
    for recording in run.recordings:
        if (recording.info.format, recording.info.source) == (MINT, file):
            return recording
    for notice in run.notices:
        if notice.file == file and notice.severity == "error":
            raise UnreadableError(f"{file}: {notice.message}")
    raise NotFoundError(
        f"This run has no mint file {file}. That is a *.summary or *.log in UTF-8, with LF or CRLF, whose lines, "
        "from the first on, are numbers with a decimal point, separated by commas or spaces. "
        "A subfolder is a run of its own."
    )
