"""The finding about a loss that rises, and the losses that rise by design."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from tracelens.analysers.findings.base import rule
from tracelens.analysers.training.series import Series, all_series, tags_of
from tracelens.model.findings import Finding
from tracelens.model.vocabulary.scalars import (
    is_adversarial_loss,
    is_loss,
    is_policy_objective,
    is_policy_statistic,
    is_reward,
    is_value_loss,
)
from tracelens.store.reader import RunData

_WINDOWS = 50
_SMALLEST_WINDOW = 5
_FEWEST_WINDOWS = 3
# A loss must rise by this many times the usual change from one point to the next.
_LOSS_ABOVE_NOISE = 4
_REWARD_ABOVE_NOISE = 2
# The reward has collapsed when it has lost this share of all that it spans.
_COLLAPSED = 0.5


@dataclass(frozen=True)
class _Trend:
    """Medians of windows, so that a spike does not count."""

    tag: str
    first: float
    lowest: float
    lowest_step: int
    highest: float
    last: float
    last_step: int
    noise: float

    @property
    def rise_share(self) -> float:
        """Of the lowest value, or of the fall to it if that is larger. A rise within the noise is none."""
        rise, scale = self.last - self.lowest, max(abs(self.lowest), self.first - self.lowest)
        if rise <= _LOSS_ABOVE_NOISE * self.noise:
            return 0.0
        return rise / scale if scale else np.inf


class _Reward(Enum):
    UNKNOWN = auto()
    CLIMBS = auto()
    FLAT = auto()
    COLLAPSES = auto()


@rule("loss_diverges", 0.5)
def loss_diverges(run: RunData, threshold: float) -> Iterator[Finding]:
    """The loss that ends furthest above its best, if that is beyond the threshold and the curve's noise."""
    losses = all_series(run, "scalar", _should_fall).values()
    rising = [trend for trend in map(_trend, losses) if trend and trend.rise_share > threshold]
    advice = (
        "Lower the learning rate or clip gradients, and resume from before the rise. If only a validation loss "
        "rises, the model overfits."
    )
    if rising and any(is_reward(tag) or is_policy_objective(tag) for tag in tags_of(run, "scalar")):
        reward = _reward(run)
        rising = [trend for trend in rising if not _is_by_design(trend.tag, reward)]
        if reward is _Reward.UNKNOWN:
            advice = f"In reinforcement learning that is normal while the reward climbs. If it does not: {advice}"
    if not rising:
        return
    worst = max(rising, key=lambda trend: (trend.rise_share, trend.tag))
    yield Finding(
        code="loss_diverges",
        severity="warning",
        message=f"{worst.tag} rose from {worst.lowest:.4g} around step {worst.lowest_step} to {worst.last:.4g} at "
        f"step {worst.last_step}.",
        advice=advice,
        ranks=[],
        evidence={
            "tag": worst.tag,
            "best_step": worst.lowest_step,
            "best_value": worst.lowest,
            "last_step": worst.last_step,
            "last_value": worst.last,
            "tags_count": len(rising),
        },
        analysis="scalars",
    )


def _should_fall(tag: str) -> bool:
    return is_loss(tag) and not is_policy_objective(tag) and not is_adversarial_loss(tag)


def _is_by_design(tag: str, reward: _Reward) -> bool:
    """In reinforcement learning the reward says whether a rise is a fault."""
    if is_value_loss(tag):
        # Its targets grow with the reward.
        return reward is _Reward.CLIMBS
    if is_policy_statistic(tag):
        return True
    # A total loss holds the penalty for moving away from the first policy, which grows whatever the reward does.
    return reward in (_Reward.CLIMBS, _Reward.FLAT)


def _reward(run: RunData) -> _Reward:
    """Of several rewards, the one with the shortest tag is taken for their total."""
    trends = [trend for trend in map(_trend, all_series(run, "scalar", is_reward).values()) if trend]
    if not trends:
        return _Reward.UNKNOWN
    reward = min(trends, key=lambda trend: len(trend.tag))
    noise = _REWARD_ABOVE_NOISE * reward.noise
    if reward.highest - reward.last > max(_COLLAPSED * (reward.highest - reward.lowest), 2 * noise):
        return _Reward.COLLAPSES
    return _Reward.CLIMBS if reward.last - reward.first > noise else _Reward.FLAT


def _trend(series: Series) -> _Trend | None:
    values = series.floats("value")
    steps, values = series.steps[np.isfinite(values)], values[np.isfinite(values)]
    size = max(len(values) // _WINDOWS, _SMALLEST_WINDOW)
    if len(values) < size * _FEWEST_WINDOWS:
        return None
    spare = len(values) % size
    with np.errstate(over="ignore", invalid="ignore"):
        medians = np.quantile(values[spare:].reshape(-1, size), 0.5, axis=1, method="lower")
        noise = float(np.median(np.abs(np.diff(values))))
    return _Trend(
        tag=series.tag,
        first=float(medians[0]),
        lowest=float(medians.min()),
        lowest_step=int(steps[spare + medians.argmin() * size + size // 2]),
        highest=float(medians.max()),
        last=float(medians[-1]),
        last_step=int(steps[-1]),
        noise=noise,
    )
