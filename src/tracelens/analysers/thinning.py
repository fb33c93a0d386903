"""Thinning a curve without hiding its extremes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracelens.model.columns import Ints

# `thinned_rows` needs 4 points for one series, and may get only half of `max_points`.
_FEWEST_FOR_STRETCHES = 8


def thinned_rows(series: Sequence[NDArray[Any]], max_points: int) -> Ints:
    """At most `max_points` rows: the first, the last, and each series' lowest and highest in every stretch.

    `max_points` must be at least 2 + 2 * len(series): the two ends, and the extremes of one stretch.
    """
    count = len(series[0])
    if count <= max_points:
        return np.arange(count)
    stretches = (max_points - 2) // (2 * len(series))
    edges = np.arange(stretches) * count // stretches
    lengths = np.diff(edges, append=count)
    kept = [np.array([0, count - 1])]
    for values in series:
        for extreme in (np.minimum, np.maximum):
            reaching = np.flatnonzero(values == np.repeat(extreme.reduceat(values, edges), lengths))
            kept.append(reaching[np.searchsorted(reaching, edges)])
    return np.unique(np.concatenate(kept))


def evenly_spaced(count: int, at_most: int) -> Ints:
    """Rows at even distances: the last, and with room for two, the first."""
    if count <= at_most:
        return np.arange(count)
    return np.arange(at_most) * (count - 1) // (at_most - 1) if at_most > 1 else np.array([count - 1])


def thinned_floats(values: NDArray[np.float64], max_points: int) -> Ints:
    """`thinned_rows` for a curve that may hold NaN and infinities, and for any `max_points` from 1.

    All non-finite points are kept if they fit in half of `max_points`. Otherwise, the ends of each run of them are.
    """
    if len(values) <= max_points:
        return np.arange(len(values))
    is_finite = np.isfinite(values)
    finite, others = np.flatnonzero(is_finite), np.flatnonzero(~is_finite)
    if max_points < _FEWEST_FOR_STRETCHES:
        extremes = finite[[values[finite].argmax(), values[finite].argmin()]] if len(finite) else finite
        by_worth = dict.fromkeys([len(values) - 1, *others[:1], *extremes, 0])
        return np.sort(np.array(list(by_worth)[:max_points]))
    room = max(max_points // 2, max_points - len(finite))
    if len(others) > room:
        kinds = np.nan_to_num(values[others], nan=0, posinf=1, neginf=-1)
        breaks = np.flatnonzero((np.diff(others) > 1) | (np.diff(kinds) != 0))
        ends = np.unique([0, len(others) - 1, *breaks, *(breaks + 1)])
        others = others[ends[evenly_spaced(len(ends), room)]]
    return np.union1d(finite[thinned_rows([values[finite]], max_points - len(others))], others)
