"""How far apart two tensors are, in double precision and bounded memory."""

import math
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.tensors.chunks import chunks, widened
from tracelens.model.errors import ParameterError
from tracelens.model.tensors import Number, Tensor


class DifferenceMetrics(BaseModel):
    """`right` is the reference. The six measures are null for empty tensors and with non_finite_mismatches."""

    count: int
    differing_count: int = Field(description="Elements where |left - right| > atol + rtol * |right|, and mismatches.")
    non_finite_mismatches: int = Field(description="Elements that are NaN or infinite on one side and not the same.")
    left_non_finite_count: int
    right_non_finite_count: int
    max_finite_difference: float | None = Field(description="The largest finite |left - right|, mismatches or not.")
    cosine: Number | None = Field(default=None, description="Also null for one element, or when one side is all 0.")
    euclidean_distance: Number | None = None
    max_absolute_error: Number | None = None
    max_relative_error: Number | None = None
    one_thousandth_ratio: float | None = Field(default=None, description="Share with a relative error below 0.001.")
    five_thousandths_ratio: float | None = Field(default=None, description="Share with a relative error below 0.005.")


def _loses_digits(left: Tensor, right: Tensor) -> bool:
    """Whether they are 64-bit integers, which a double cannot hold exactly."""
    common = np.result_type(left, right)
    return bool(common.kind in "iu" and common.itemsize == 8)


def subtract(left: Tensor, right: Tensor) -> Tensor:
    """`left - right` in double precision. Integers are subtracted before they are rounded, and never wrap."""
    with np.errstate(all="ignore"):
        if _loses_digits(left, right):
            gap = np.maximum(left, right).astype(np.uint64) - np.minimum(left, right).astype(np.uint64)
            return np.where(left < right, -1.0, 1.0) * gap
        return np.asarray(widened(left) - widened(right))


def require_same_shape(left: Tensor, right: Tensor) -> None:
    if left.shape != right.shape:
        raise ParameterError(f"The shapes must match, and they are {list(left.shape)} and {list(right.shape)}.")


def difference_metrics(left: Tensor, right: Tensor, rtol: float = 0, atol: float = 0) -> DifferenceMetrics:
    """The dtypes may differ. A NaN or an infinity that both sides share counts as 0 on both."""
    require_same_shape(left, right)
    totals = _Totals(rtol, atol, float(np.finfo(right.dtype if right.dtype.kind in "fc" else np.float64).eps))
    with np.errstate(all="ignore"):
        for pair in zip(chunks(left), chunks(right), strict=True):
            totals.add(*pair)
    metrics = DifferenceMetrics(
        count=left.size,
        differing_count=totals.differing + totals.mismatches,
        non_finite_mismatches=totals.mismatches,
        left_non_finite_count=totals.left_non_finite,
        right_non_finite_count=totals.right_non_finite,
        max_finite_difference=totals.max_finite,
    )
    if left.size and not totals.mismatches:
        metrics.cosine = totals.cosine() if left.size > 1 else None
        metrics.euclidean_distance = totals.distance
        metrics.max_absolute_error = totals.max_absolute
        metrics.max_relative_error = totals.max_relative
        metrics.one_thousandth_ratio = totals.within_one / left.size
        metrics.five_thousandths_ratio = totals.within_five / left.size
    return metrics


@dataclass
class _Totals:
    rtol: float
    atol: float
    epsilon: float
    differing: int = 0
    mismatches: int = 0
    left_non_finite: int = 0
    right_non_finite: int = 0
    within_one: int = 0
    within_five: int = 0
    max_finite: float | None = None
    max_absolute: float = 0
    max_relative: float = 0
    distance: float = 0
    # For each chunk: the scale of each side, and the products left.left, right.right and left.right in those scales.
    products: list[tuple[float, float, float, float, float]] = field(default_factory=list)

    def add(self, left: Tensor, right: Tensor) -> None:
        exact = subtract(left, right) if _loses_digits(left, right) else None
        left, right = widened(left), widened(right)
        gap = np.abs(left - right if exact is None else exact)
        largest = float(gap.max())
        if math.isfinite(largest):
            self.max_finite = max(self.max_finite or 0, largest)
        else:
            left, right, gap = self._without_non_finite(left, right, gap)
            largest = float(gap.max())
        if not largest:
            # Equal chunks are the usual case, since two runs agree until the first fault.
            self.within_one += gap.size
            self.within_five += gap.size
            scale, _, squares = _scaled(right)
            self.products.append((scale, scale, squares, squares, squares))
            return
        self.max_absolute = max(self.max_absolute, largest)
        size = np.abs(right)
        self.differing += int(np.count_nonzero(gap > self.atol + self.rtol * size))
        relative = gap / np.where(size == 0, self.epsilon, size)
        self.max_relative = max(self.max_relative, float(relative.max()))
        self.within_one += int(np.count_nonzero(relative < 0.001))
        self.within_five += int(np.count_nonzero(relative < 0.005))
        gap_scale, _, gaps = _scaled(gap)
        self.distance = math.hypot(self.distance, gap_scale * math.sqrt(gaps))
        (left_scale, left, lefts), (right_scale, right, rights) = _scaled(left), _scaled(right)
        self.products.append((left_scale, right_scale, lefts, rights, _dot(left, right)))

    def _without_non_finite(self, left: Tensor, right: Tensor, gap: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if (finite_gaps := gap[np.isfinite(gap)]).size:
            self.max_finite = max(self.max_finite or 0, float(finite_gaps.max()))
        left_bad, right_bad = ~np.isfinite(left), ~np.isfinite(right)
        bad = left_bad | right_bad
        self.left_non_finite += int(left_bad.sum())
        self.right_non_finite += int(right_bad.sum())
        self.mismatches += int((bad & (left != right) & ~(np.isnan(left) & np.isnan(right))).sum())
        return np.where(bad, 0, left), np.where(bad, 0, right), np.where(bad, 0, gap)

    def cosine(self) -> float | None:
        left_scales, right_scales, lefts, rights, crossed = np.array(self.products).T
        if not (left_scales.any() and right_scales.any()):
            return None if left_scales.any() or right_scales.any() else 1.0
        left_scales, right_scales = left_scales / left_scales.max(), right_scales / right_scales.max()
        squares = (lefts * left_scales**2).sum() * (rights * right_scales**2).sum()
        return float(np.clip((crossed * (left_scales * right_scales)).sum() / math.sqrt(squares), -1, 1))


def _scaled(values: Tensor) -> tuple[float, Tensor, float]:
    """A scale in which squares neither overflow nor vanish, the values in it, and the sum of their squares."""
    if 1e-100 < (squares := _dot(values, values)) < 1e100:
        return 1.0, values, squares
    scale = float(np.abs(values).max())
    values = values / scale if 0 < scale < math.inf else values
    return scale, values, _dot(values, values)


def _dot(left: Tensor, right: Tensor) -> float:
    # Not BLAS, whose threads cost more than they gain on a chunk.
    return float(np.einsum("i,i->", left.conj() if left.dtype.kind == "c" else left, right).real)
