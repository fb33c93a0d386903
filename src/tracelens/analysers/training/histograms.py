"""Logged histograms, re-sampled onto bins that all steps share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.tensors.histogram import BinsQuery, automatic_bins, tensor_histogram
from tracelens.analysers.thinning import evenly_spaced
from tracelens.analysers.training.series import LoggedAt, StepRangeQuery, Tag, series_of
from tracelens.model.errors import ParameterError
from tracelens.model.queries import Index
from tracelens.store.reader import RunData

Floats = NDArray[np.float64]
MAX_CELLS = 5_000_000


class HistogramsQuery(BinsQuery, StepRangeQuery):
    tag: Tag
    max_steps: Index = Field(default=500, description="0 for all. Thinning keeps evenly spaced steps and the last.")


class StepHistogram(LoggedAt):
    counts: list[float] = Field(description="With below and above, they add up to count.")
    below: float = Field(description="Values below the first edge.")
    above: float = Field(description="Values above the last edge.")
    count: float = Field(description="Finite values.")
    min: float | None
    max: float | None
    sum: float | None
    nan_count: int | None = Field(description="TensorBoard's files do not record it, nor the infinities.")
    positive_infinity_count: int | None
    negative_infinity_count: int | None


class Histograms(BaseModel):
    tag: str
    edges: list[float] = Field(description="One more than a step's counts. Empty when no value is finite.")
    steps: list[StepHistogram]
    total: int = Field(description="Steps in the range, before thinning.")
    thinned: bool


@dataclass(frozen=True)
class Buckets:
    """Ascending. The values of a bucket are taken to be spread evenly over it."""

    lefts: Floats
    rights: Floats
    counts: Floats

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Buckets":
        """No value lies beyond the recorded extremes, though the outer buckets may."""
        edges = np.array([row["lefts"], row["rights"]], np.float64)
        lefts, rights = np.clip(edges, row["min"], row["max"]) if row["counts"] else edges
        return cls(lefts, np.maximum.accumulate(rights), np.array(row["counts"], np.float64))

    def spread_over(self, edges: Floats) -> Floats:
        """What lies below the edges, in each bin, and above. A bin holds its left edge; the last holds both."""
        if not len(self.counts):
            return np.zeros(len(edges) + 1)
        passed = np.searchsorted(self.rights, edges)
        passed[-1] = np.searchsorted(self.rights, edges[-1], "right")
        lefts, rights, counts = (np.append(part, 0)[passed] for part in (self.lefts, self.rights, self.counts))
        # Halves, because the span of two finite doubles may overflow.
        widths = rights / 2 - lefts / 2
        shares = np.clip(edges / 2 - lefts / 2, 0, widths) / np.where(widths > 0, widths, 1)
        before = np.append(0, np.cumsum(self.counts))
        return np.diff(np.maximum.accumulate([0, *(before[passed] + shares * counts), before[-1]]))


def shared_edges(low: float | None, high: float | None, most_values: float, query: BinsQuery) -> Floats:
    """The bins of a tensor with these extremes, and as many values as the largest step has."""
    extremes = np.array([] if low is None else [low, high], np.float64)
    bins = query.bins or automatic_bins(math.ceil(most_values))
    return np.array(tensor_histogram(extremes, BinsQuery(min=query.min, max=query.max, bins=bins)).edges, np.float64)


@analyser("histograms", needs=("histograms",))
def histograms(run: RunData, query: HistogramsQuery) -> Histograms:
    """A tag's histograms on one set of bins. Each stored bucket is shared out by overlap, so totals are preserved."""
    series = series_of(run, "histogram", query.tag).within(query)
    shown = series.only(evenly_spaced(len(series), query.max_steps or len(series)))
    if len(shown) * (query.bins or automatic_bins(MAX_CELLS)) > MAX_CELLS:
        raise ParameterError(f"At most {MAX_CELLS:,} counts are returned. Lower max_steps or bins.")
    rows = [row for _, row in shown.rows()]
    lows, highs = (values[np.isfinite(values)].tolist() for values in map(series.floats, ("min", "max")))
    most_values = max((sum(row["counts"]) for row in rows), default=0)
    edges = shared_edges(min(lows, default=None), max(highs, default=None), most_values, query)
    return Histograms(
        tag=query.tag,
        edges=edges.tolist(),
        steps=[_step_histogram(row, edges) for row in rows],
        total=len(series),
        thinned=len(shown) < len(series),
    )


def _step_histogram(row: dict[str, Any], edges: Floats) -> StepHistogram:
    spread = Buckets.of(row).spread_over(edges).tolist()
    recorded = ("step", "wall_time_s", "min", "max", "nan_count", "positive_infinity_count", "negative_infinity_count")
    return StepHistogram(
        **{name: row[name] for name in recorded},
        counts=spread[1:-1],
        below=spread[0],
        above=spread[-1],
        count=sum(row["counts"]),
        sum=row["sum"] if row["sum"] is not None and math.isfinite(row["sum"]) else None,
    )
