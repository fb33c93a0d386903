"""The figures of one dumped tensor that conditions set limits on."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

import numpy as np

from tracelens.analysers.dumps.catalog import Catalog
from tracelens.analysers.tensors.chunks import real_chunks
from tracelens.analysers.tensors.statistics import TensorStatistics, tensor_statistics
from tracelens.analysers.watchpoints.conditions import NotChanged, Range, Watchpoint
from tracelens.model.errors import NotRecordedError, UnreadableError
from tracelens.model.tensors import Tensor

Reason = Literal["nan", "inf", "no_prev_tensor", "no_values", "unreadable", "padding"]

# Keeps the ratio of a weight of zeros finite.
_EPSILON = 1e-9
# The device pads with zeros, which would count in all other measures.
_UNMOVED_BY_PADDING = ("non_finite_count", "unchanged_percentage", "abs_mean_update_ratio")


class UncheckedError(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason: Reason = reason


class Measured:
    """Values are read once, when a measure first needs them. `earlier` is the row of the iteration before, or -1."""

    def __init__(self, catalog: Catalog, row: int, earlier: int = -1) -> None:
        self._catalog = catalog
        self._row = row
        self._earlier = earlier

    def measure(self, name: str, watchpoint: Watchpoint) -> float:
        """Raises UncheckedError."""
        is_moved = name not in _UNMOVED_BY_PADDING and not _asks_all_zero(name, watchpoint)
        if is_moved and self._catalog.cell("may_hold_padding", self._row):
            raise UncheckedError("padding")
        if self._catalog.cell("locator", self._row) is None:
            return self._recorded(name, watchpoint)
        statistics = self._statistics
        if name == "non_finite_count":
            return statistics.count - statistics.finite_count
        low, high, mean = self._finite_figures()
        measures: dict[str, Callable[[], float]] = {
            "max": lambda: high,
            "min": lambda: low,
            "mean": lambda: mean,
            "max_min": lambda: high - low,
            "abs_mean": lambda: self._abs_mean,
            "zero_percentage": lambda: 100 * statistics.zero_count / statistics.count,
            "abs_mean_update_ratio": self._update_ratio,
        }
        if isinstance(watchpoint, Range) and name == "range_percentage":
            return self._percentage_within(watchpoint)
        if isinstance(watchpoint, NotChanged):
            return self._percentage_unchanged(watchpoint)
        return measures[name]()

    def _recorded(self, name: str, watchpoint: Watchpoint) -> float:
        """A dump of statistics alone."""
        is_finite = self._catalog.cell("is_finite", self._row)
        if is_finite is None:
            raise UncheckedError("unreadable" if self._catalog.cell("problem", self._row) else "no_values")
        if name == "non_finite_count":
            # How many is not recorded.
            return 0 if is_finite else math.nan
        figures: dict[str, float | None] = {key: self._catalog.cell(key, self._row) for key in ("max", "min", "mean")}
        high, low = figures["max"], figures["min"]
        if not is_finite:
            raise UncheckedError("inf" if high == math.inf or low == -math.inf else "nan")
        if high is not None and low is not None:
            figures["max_min"] = high - low
        if high == low == 0:
            figures |= {"zero_percentage": 100, "abs_mean": 0}
        elif high is not None and low is not None and _asks_all_zero(name, watchpoint):
            # The share is not recorded, but it is not all.
            return math.nan
        if (value := figures.get(name)) is None:
            raise UncheckedError("no_values")
        return value

    @cached_property
    def _values(self) -> Tensor:
        try:
            return self._catalog.values(self._row)
        except NotRecordedError:
            raise UncheckedError("no_values") from None
        except UnreadableError:
            raise UncheckedError("unreadable") from None

    @cached_property
    def _statistics(self) -> TensorStatistics:
        try:
            return tensor_statistics(self._values)
        except UnreadableError:
            raise UncheckedError("unreadable") from None

    def _finite_figures(self) -> tuple[float, float, float]:
        """The minimum, maximum and mean. NaN or an infinity would make any limit meaningless."""
        statistics = self._statistics
        if statistics.finite_count < statistics.count:
            raise UncheckedError("nan" if statistics.nan_count else "inf")
        if statistics.min is None or statistics.max is None or statistics.mean is None:
            raise UncheckedError("no_values")
        return statistics.min, statistics.max, statistics.mean

    @cached_property
    def _abs_mean(self) -> float:
        return sum(float((np.abs(chunk) / self._values.size).sum()) for chunk in real_chunks(self._values))

    @cached_property
    def _before(self) -> "Measured":
        before = Measured(self._catalog, self._earlier)
        if self._earlier < 0 or before._values.shape != self._values.shape:
            raise UncheckedError("no_prev_tensor")
        before._finite_figures()
        return before

    def _pairs(self) -> Iterator[tuple[Tensor, Tensor]]:
        return zip(real_chunks(self._values), real_chunks(self._before._values), strict=True)

    def _update_ratio(self) -> float:
        change = sum(float((np.abs(now - before) / self._values.size).sum()) for now, before in self._pairs())
        return change / (self._before._abs_mean + _EPSILON)

    def _percentage_unchanged(self, given: NotChanged) -> float:
        close = (np.isclose(now, before, given.rtol, given.atol) for now, before in self._pairs())
        return 100 * sum(int(each.sum()) for each in close) / self._values.size

    def _percentage_within(self, given: Range) -> float:
        start = -math.inf if given.range_start_inclusive is None else given.range_start_inclusive
        end = math.inf if given.range_end_inclusive is None else given.range_end_inclusive
        inside = sum(int(((chunk >= start) & (chunk <= end)).sum()) for chunk in real_chunks(self._values))
        return 100 * inside / self._values.size


def _asks_all_zero(name: str, watchpoint: Watchpoint) -> bool:
    return name == "zero_percentage" and watchpoint.limits["zero_percentage_ge"] == 100
