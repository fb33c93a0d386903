"""One rank against its peers, step by step. Noise that they all share, as on a busy machine, then cancels."""

import math
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tracelens.analysers.step_time import StepId

# The chance of accusing any rank of a healthy group, if steps were independent.
_RISK = 0.01
_MIN_STEPS = 4


class PairedSteps:
    def __init__(self, ranks: Sequence[Mapping[StepId, int]]) -> None:
        self._risk = _RISK / len(ranks)
        self._ascending: dict[StepId, list[int]] = defaultdict(list)
        for rank in ranks:
            for step, time in rank.items():
                self._ascending[step].append(time)
        for times in self._ascending.values():
            times.sort()

    def behind_by(self, own: Mapping[StepId, int], least_ns: float) -> int | None:
        """The median of what one of the ranks takes beyond the others, if that is `least_ns` and passes a t-test."""
        shared = [(time, times) for step, time in own.items() if len(times := self._ascending[step]) > 1]
        extras = [time - _median_without(times, time) for time, times in shared]
        if len(extras) < _MIN_STEPS or (extra := statistics.median(extras)) < least_ns:
            return None
        error = statistics.stdev(extras) / math.sqrt(len(extras))
        return round(extra) if statistics.fmean(extras) > critical_t(self._risk, len(extras) - 1) * error else None


def critical_t(risk: float, degrees: int) -> float:
    """The value that Student's t exceeds with this chance, from the normal's; good to a few percent."""
    normal = statistics.NormalDist().inv_cdf(risk)
    return math.sqrt(degrees * math.expm1(normal**2 * (degrees - 1.5) / (degrees - 1) ** 2))


def _median_without(ascending: Sequence[int], value: int) -> float:
    skipped, count = bisect_left(ascending, value), len(ascending) - 1
    return sum(ascending[place + (place >= skipped)] for place in ((count - 1) // 2, count // 2)) / 2
