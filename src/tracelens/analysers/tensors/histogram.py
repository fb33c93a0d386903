"""The histogram of a tensor."""

import math
import sys
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from tracelens.analysers.tensors.chunks import real_chunks
from tracelens.analysers.tensors.statistics import TensorStatistics, tensor_statistics
from tracelens.model.errors import ParameterError
from tracelens.model.queries import Query
from tracelens.model.tensors import Tensor

MAX_BINS = 1000


class BinsQuery(Query):
    min: FiniteFloat | None = Field(default=None, description="The first edge. Default: the least finite value.")
    max: FiniteFloat | None = Field(default=None, description="The last edge. Default: the greatest finite value.")
    bins: int | None = Field(default=None, ge=1, le=MAX_BINS, description="Default: up to 30, by the element count.")

    @model_validator(mode="after")
    def _max_above_min(self) -> Self:
        if self.min is not None and self.max is not None and self.max <= self.min:
            raise ValueError("max must be greater than min")
        return self


class TensorHistogram(BaseModel):
    edges: list[float] = Field(description="One more than counts. Empty when no element is finite.")
    counts: list[int] = Field(description="A bin holds its left edge; the last holds both.")
    below: int = Field(description="Finite elements below the first edge.")
    above: int = Field(description="Finite elements above the last edge.")
    statistics: TensorStatistics


def automatic_bins(finite_count: int) -> int:
    if finite_count <= 10:
        return 1 + math.ceil(finite_count / 5)
    return min(30, math.ceil(finite_count / 10) + 1)


def tensor_histogram(tensor: Tensor, query: BinsQuery | None = None) -> TensorHistogram:
    """Equal bins over the finite elements."""
    query = query or BinsQuery()
    statistics = tensor_statistics(tensor)
    low = statistics.min if query.min is None else query.min
    high = statistics.max if query.max is None else query.max
    if low is None or high is None:
        return TensorHistogram(edges=[], counts=[], below=0, above=0, statistics=statistics)
    if high < low:
        raise ParameterError(f"max must be greater than min; the values span {statistics.min} to {statistics.max}.")
    edges = _edges(low, high, query.bins or automatic_bins(statistics.finite_count))
    counts = np.zeros(len(edges) - 1, np.int64)
    below = 0
    for chunk in real_chunks(tensor):
        chunk = chunk[np.isfinite(chunk)]
        counts += np.histogram(chunk, edges)[0]
        below += int(np.count_nonzero(chunk < edges[0]))
    above = statistics.finite_count - below - int(counts.sum())
    return TensorHistogram(
        edges=edges.tolist(), counts=counts.tolist(), below=below, above=above, statistics=statistics
    )


def _edges(low: float, high: float, bins: int) -> Tensor:
    if low == high:
        margin = max(0.5, abs(low) * 1e-9)
        low, high = max(low - margin, -sys.float_info.max), min(high + margin, sys.float_info.max)
    # Halves, because the span of two finite doubles may overflow.
    with np.errstate(over="ignore"):
        edges = np.clip(np.linspace(low / 2, high / 2, bins + 1) * 2, low, high)
    edges[0], edges[-1] = low, high
    return np.maximum.accumulate(edges)
