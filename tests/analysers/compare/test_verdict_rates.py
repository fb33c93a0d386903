"""A seeded simulation of the verdict: 10 steps with 5% jitter, judged at the default 5%."""

from itertools import combinations

import numpy as np
import pytest

from tracelens.analysers.compare.mann_whitney import RISK, ratio_of
from tracelens.analysers.step_time import StepTimes, TimedStep
from tracelens.model.schemas.profile import StepRow

TRIALS = 2000


def recorded(chance, factor, is_rough, steps=10):
    times = 1e8 * factor * (1 + 0.05 * chance.standard_normal(steps))
    if is_rough:
        times[0] *= chance.uniform(1.5, 10)
        times[chance.integers(1, steps)] *= chance.uniform(1.5, 4)
    timed = {(0, step): TimedStep(0, StepRow(step=step), int(times[step]), 0, step == 0) for step in range(steps)}
    return np.array(StepTimes.of("marked", {0: timed}).typical_ns, float)


def alarm_rate(factor, is_rough):
    chance = np.random.default_rng(1)
    pairs = ((recorded(chance, 1, is_rough), recorded(chance, factor, is_rough)) for _ in range(TRIALS))
    rate = np.mean([ratio_of(*pair).exceeds(0.05) for pair in pairs])
    print(f"{factor - 1:+.0%}, {'with' if is_rough else 'no'} warm-up and outlier: {rate:.2%} regressions")
    return rate


@pytest.mark.parametrize("is_rough", [False, True])
def test_under_one_percent_false_alarms_and_95_percent_of_slowdowns_caught(is_rough):
    assert alarm_rate(1, is_rough) < 0.01
    assert alarm_rate(1.2, is_rough) >= 0.95


def test_a_rerun_that_is_slower_by_the_limit_itself_rarely_fails():
    assert alarm_rate(1.05, is_rough=False) < 1.5 * RISK


@pytest.mark.parametrize(("few", "many"), [(4, 4), (4, 5), (3, 9), (6, 7)])
def test_the_bound_is_wrong_in_at_most_one_percent_of_all_orders(few, many):
    times = np.arange(100.0, 100 + few + many)
    splits = [list(chosen) for chosen in combinations(range(few + many), few)]
    lows = [ratio_of(times[chosen], np.delete(times, chosen)).low for chosen in splits]
    if len(splits) < 1 / RISK:
        assert set(lows) == {None}
    else:
        assert RISK / 2 < np.mean([low > 1 for low in lows]) <= RISK


def test_long_recordings_resolve_small_slowdowns():
    chance = np.random.default_rng(1)
    ratio = ratio_of(recorded(chance, 1, True, 50_000), recorded(chance, 1.06, True, 20_000))
    assert 1.05 < ratio.low < 1.06 < ratio.high < 1.07
