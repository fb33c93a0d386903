"""The finding about scalars that are NaN or infinite. Only those that stay so mean that the weights are lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.findings.base import rule
from tracelens.analysers.training.series import Series, all_series, tags_of
from tracelens.model.columns import codes, whole, words
from tracelens.model.findings import Finding
from tracelens.model.notices import Severity
from tracelens.model.tensors import json_number
from tracelens.model.vocabulary.scalars import is_gradient, is_loss
from tracelens.store.reader import RunData

# A loss scaler may skip a few steps in a row, and a log may end on them.
_SKIPS_IN_A_ROW = 2
# Once it has found its scale, a scaler skips about one step in a thousand or two.
_MANY_SKIPS_SHARE = 0.1
_MANY_SKIPS = 5
_RESUME = "Look at the learning rate, the loss scale and the batch of that step, and resume from before it."


@dataclass(frozen=True)
class _Gaps:
    """The points of one tag that are not finite."""

    tag: str
    count: int
    points: int
    # How many of them begin the curve, and how many end it.
    leading: int
    trailing: int
    # Where the trailing ones begin; without any, the first.
    step: int
    value: float
    first_step: int

    @property
    def is_skipping(self) -> bool:
        """Gradients that overflow and come back: the optimiser did not apply them."""
        return is_gradient(self.tag) and self.trailing <= _SKIPS_IN_A_ROW and self.count < self.points

    @property
    def is_frequent(self) -> bool:
        """The leading ones do not count, since a scaler starts too high on purpose."""
        later = self.count - self.leading
        return later >= _MANY_SKIPS and later > _MANY_SKIPS_SHARE * (self.points - self.leading)


@rule("non_finite_scalar")
def non_finite_scalar(run: RunData, threshold: float) -> Iterator[Finding]:
    """The NaN or infinity that matters most. A loss or gradient that never recovers comes first."""
    series = all_series(run, "scalar", _tags_with_non_finite(run).__contains__).values()
    found = [gaps for gaps in map(_gaps, series) if gaps]
    has_lost_loss = any(gaps.trailing and is_loss(gaps.tag) for gaps in found)
    lasting = [gaps for gaps in found if gaps.trailing and (has_lost_loss or not gaps.is_skipping)]
    skipping = [gaps for gaps in found if gaps.is_skipping]
    passing = [gaps for gaps in found if not gaps.trailing and not gaps.is_skipping]
    has_loss = any(map(is_loss, tags_of(run, "scalar")))
    if has_lost_loss:
        yield _lasting(_earliest(lasting), found, "error", _RESUME)
    elif gradients := [gaps for gaps in lasting if is_gradient(gaps.tag)]:
        advice = f"Either every step is skipped, or the weights are lost, whatever the logged loss says. {_RESUME}"
        yield _lasting(_earliest(gradients), found, "warning", advice)
    elif losses := [gaps for gaps in passing if is_loss(gaps.tag)]:
        yield _passing(_earliest(losses), found)
    elif frequent := [gaps for gaps in skipping if gaps.is_frequent]:
        yield _skipped(_earliest(frequent), found)
    elif lasting:
        advice = "The loss does not go with it, so look at how this scalar is computed." if has_loss else _RESUME
        yield _lasting(_earliest(lasting), found, "warning", advice)
    elif passing:
        yield _passing(_earliest(passing), found)
    elif skipping:
        yield _skipped(_earliest(skipping), found)


def _lasting(gaps: _Gaps, found: Sequence[_Gaps], severity: Severity, advice: str) -> Finding:
    message = f"The scalar {gaps.tag} is {json_number(gaps.value)} at step {gaps.step}, and never finite after that."
    return _finding(gaps, found, severity, message, advice)


def _passing(gaps: _Gaps, found: Sequence[_Gaps]) -> Finding:
    message = f"The scalar {gaps.tag} is not finite {_how_often(gaps)}, and is finite again afterwards."
    if is_loss(gaps.tag):
        advice = (
            "The weights survived, as when a loss scaler skips the step. Look at that batch, and for values that "
            "are too large for float16."
        )
    else:
        advice = "Look at how it is computed: a mean of no values is NaN, for example."
    is_late_starter = gaps.count == gaps.leading and not is_loss(gaps.tag)
    return _finding(gaps, found, "info" if is_late_starter else "warning", message, advice)


def _skipped(gaps: _Gaps, found: Sequence[_Gaps]) -> Finding:
    message = f"The scalar {gaps.tag} is not finite {_how_often(gaps)}, as when the fp16 loss scaler skips a step."
    if gaps.is_frequent:
        advice = "So many skipped steps waste time and data. Train in bfloat16, or find the layer that overflows."
    elif gaps.trailing:
        advice = "A few skipped steps are normal. The log ends on one, so check that the next values are finite."
    else:
        advice = "A few skipped steps are normal, and leave the weights as they were. There is nothing to undo."
    return _finding(gaps, found, "warning" if gaps.is_frequent else "info", message, advice)


def _how_often(gaps: _Gaps) -> str:
    return f"at {gaps.count:,} of {gaps.points:,} points, first at step {gaps.first_step}"


def _finding(gaps: _Gaps, found: Sequence[_Gaps], severity: Severity, message: str, advice: str) -> Finding:
    others = f" In all, {len(found):,} tags have NaN or infinite values." if len(found) > 1 else ""
    return Finding(
        code="non_finite_scalar",
        severity=severity,
        message=message + others,
        advice=advice,
        ranks=[],
        evidence={
            "tag": gaps.tag,
            "step": gaps.step,
            "value": json_number(gaps.value),
            "points_count": gaps.count,
            "tags_count": len(found),
        },
        analysis="scalars",
    )


def _earliest(found: Sequence[_Gaps]) -> _Gaps:
    return min(found, key=lambda gaps: (gaps.step, not is_loss(gaps.tag), gaps.tag))


def _gaps(series: Series) -> _Gaps | None:
    values = series.floats("value")
    finite, others = np.flatnonzero(np.isfinite(values)), np.flatnonzero(~np.isfinite(values))
    if not len(others):
        return None
    leading = int(finite[0]) if len(finite) else len(values)
    trailing = len(values) - 1 - int(finite[-1]) if len(finite) else len(values)
    place = len(values) - trailing if trailing else others[0]
    return _Gaps(
        tag=series.tag,
        count=len(others),
        points=len(values),
        leading=leading,
        trailing=trailing,
        step=int(series.steps[place]),
        value=float(values[place]),
        first_step=int(series.steps[others[0]]),
    )


def _tags_with_non_finite(run: RunData) -> set[str]:
    tags = set()
    for part in (part for recording in run.recordings for part in recording.parts("scalars")):
        is_finite = np.isfinite(whole(part["value"]).to_numpy())
        names = words(part["tag"])
        tags |= {names[code] for code in np.unique(codes(part["tag"])[~is_finite])}
    return tags
