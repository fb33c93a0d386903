"""Scalar curves."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.thinning import thinned_floats
from tracelens.analysers.training.series import Series, StepRangeQuery, Tag, all_series, series_of
from tracelens.model.queries import Index
from tracelens.model.tensors import NonFinite, json_number
from tracelens.store.reader import RunData

CSV_HEADER = "run,tag,step,wall_time_s,value\r\n"
_CSV_ROWS_AT_ONCE = 20_000


class CurveQuery(StepRangeQuery):
    max_points: Index = Field(default=1000, description="0 for all. Thinning keeps spikes and non-finite points.")
    keep_superseded: bool = Field(
        default=False, description="Every value in the order of logging, also those that a restart replaced."
    )


class SmoothingQuery(CurveQuery):
    smoothing: float = Field(default=0, ge=0, lt=1, description="The weight of the past in `smoothed`; 0 for none.")


class ScalarsQuery(SmoothingQuery):
    tag: Tag


class SmoothedCurve(BaseModel):
    """An exponential moving average over all finite values from the first on. It is thinned afterwards."""

    steps: list[int]
    values: list[float | None] = Field(description="Null where the logged value is not finite.")


class Scalars(BaseModel):
    tag: str
    steps: list[int]
    values: list[float | NonFinite]
    wall_times_s: list[float | None] = Field(description="Seconds since 1970, as the writer's clock gave them.")
    total: int = Field(description="Points in the range of steps, before thinning.")
    thinned: bool
    superseded: int = Field(description="Values of the tag that a restart or a later value of the same step replaced.")
    non_positive: int = Field(default=0, description="Of `total`, those of 0 or less, which a log scale cannot show.")
    smoothed: SmoothedCurve | None = None


@analyser("scalars", needs=("scalars",))
def scalars(run: RunData, query: ScalarsQuery) -> Scalars:
    """One tag's curve. Non-finite values are "NaN", "Infinity" and "-Infinity"."""
    return curve(series_of(run, "scalar", query.tag, keep_superseded=query.keep_superseded), query)


def chosen_series(run: RunData, tags: Sequence[str], query: CurveQuery) -> list[Series]:
    """Those of `tags` that the run has, in their order; without any, all."""
    found = all_series(run, "scalar", set(tags).__contains__ if tags else None, keep_superseded=query.keep_superseded)
    return [found[tag] for tag in dict.fromkeys(tags or found) if tag in found]


def curve(series: Series, query: SmoothingQuery) -> Scalars:
    smoothed = _smoothed(series, query) if query.smoothing else None
    series = series.within(query)
    shown = _thinned(series, query.max_points)
    return Scalars.model_construct(
        tag=series.tag,
        steps=shown.steps.tolist(),
        values=_spelled(shown.floats("value")),
        wall_times_s=finite_or_null(shown.floats("wall_time_s")),
        total=len(series),
        thinned=len(shown) < len(series),
        superseded=series.superseded,
        non_positive=int(np.count_nonzero(series.floats("value") <= 0)),
        smoothed=smoothed,
    )


def _smoothed(series: Series, query: SmoothingQuery) -> SmoothedCurve:
    values = series.floats("value")
    is_finite = np.isfinite(values)
    averages = np.full(len(values), np.nan)
    averages[is_finite] = _moving_average(values[is_finite], query.smoothing)
    is_shown = np.isin(series.steps, series.within(query).steps)
    steps, averages = series.steps[is_shown], averages[is_shown]
    kept = thinned_floats(averages, query.max_points or len(averages))
    return SmoothedCurve.model_construct(steps=steps[kept].tolist(), values=finite_or_null(averages[kept]))


def _moving_average(values: NDArray[np.float64], weight: float) -> NDArray[np.float64]:
    """Corrected for its start, as in TensorBoard. Each pass doubles how far back the sums reach."""
    sums = values * (1 - weight)
    reach = 1
    while reach < len(sums) and weight**reach > 0:
        sums[reach:] += weight**reach * sums[:-reach]
        reach *= 2
    return sums / (1 - weight ** np.arange(1, len(sums) + 1))


def csv_lines(run_name: str, series: Series, query: CurveQuery) -> Iterator[str]:
    """The rows under CSV_HEADER, many at a time."""
    shown = _thinned(series.within(query), query.max_points)
    times, values = shown.floats("wall_time_s"), shown.floats("value")
    names = _inert(run_name), _inert(series.tag)
    for start in range(0, len(shown), _CSV_ROWS_AT_ONCE):
        part = slice(start, start + _CSV_ROWS_AT_ONCE)
        columns = shown.steps[part].tolist(), finite_or_null(times[part]), _spelled(values[part])
        lines = io.StringIO()
        csv.writer(lines).writerows(names + row for row in zip(*columns, strict=True))
        yield lines.getvalue()


def finite_or_null(values: NDArray[np.float64]) -> list[float | None]:
    listed: list[float | None] = values.tolist()
    for place in np.flatnonzero(~np.isfinite(values)).tolist():
        listed[place] = None
    return listed


def _thinned(series: Series, max_points: int) -> Series:
    return series.only(thinned_floats(series.floats("value"), max_points)) if max_points else series


def _spelled(values: NDArray[np.float64]) -> list[Any]:
    listed: list[Any] = values.tolist()
    for place in np.flatnonzero(~np.isfinite(values)).tolist():
        listed[place] = json_number(listed[place])
    return listed


def _inert(cell: str) -> str:
    """A spreadsheet would run such text as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell
