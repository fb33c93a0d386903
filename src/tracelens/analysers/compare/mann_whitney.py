"""Is one series of step times slower than another? The Hodges-Lehmann ratio, bounded by the Mann-Whitney test."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The chance that the true ratio lies beyond a bound, for each of the two.
RISK = 0.01
_MIN_STEPS = 3
_EXACT_UP_TO_PAIRS = 2500
_MAX_STEPS = 1000


@dataclass(frozen=True)
class Ratio:
    """Candidate over baseline. The bounds are None if there are too few steps for a test."""

    estimate: float
    low: float | None = None
    high: float | None = None

    def exceeds(self, max_slowdown: float) -> bool:
        return round((self.estimate if self.low is None else self.low) - 1, 9) > max_slowdown


def ratio_of(baseline: Floats, candidate: Floats) -> Ratio:
    baseline, candidate = _thinned(baseline), _thinned(candidate)
    few, many = sorted((len(baseline), len(candidate)))
    rejected = _pairs_beyond_bound(few, many) if few >= _MIN_STEPS else -1
    if rejected < 0:
        return Ratio(float(np.median(candidate) / np.median(baseline)))
    ratios = np.sort(np.divide.outer(candidate, baseline), axis=None)
    return Ratio(float(np.median(ratios)), float(ratios[rejected]), float(ratios[-1 - rejected]))


def _thinned(times: Floats) -> Floats:
    """Evenly spaced quantiles, to limit the number of pairs. Fewer values only make the confidence bounds wider."""
    if len(times) <= _MAX_STEPS:
        return times
    return np.sort(times).take(((np.arange(_MAX_STEPS) + 0.5) * len(times) / _MAX_STEPS).astype(np.int64))


@lru_cache(maxsize=256)
def _pairs_beyond_bound(few: int, many: int) -> int:
    """The critical value of Mann-Whitney's U at the level RISK, or -1 if so few steps have none."""
    pairs = few * many
    if pairs > _EXACT_UP_TO_PAIRS:
        sigma = math.sqrt(pairs * (few + many + 1) / 12)
        return math.floor(pairs / 2 + NormalDist().inv_cdf(RISK) * sigma - 0.5)
    # The orders that give each U are counted by the coefficients of a Gaussian binomial.
    orders = [1] + [0] * (pairs // 2)
    for step in range(1, few + 1):
        for u in range(len(orders) - 1, many + step - 1, -1):
            orders[u] -= orders[u - many - step]
        for u in range(step, len(orders)):
            orders[u] += orders[u - step]
    chances = np.cumsum([count / math.comb(few + many, few) for count in orders])
    return int(np.searchsorted(chances, RISK, side="right")) - 1
