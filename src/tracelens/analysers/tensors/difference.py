"""A slice of one tensor minus another."""

import numpy as np
from pydantic import Field

from tracelens.analysers.tensors.chunks import chunks, widened
from tracelens.analysers.tensors.metrics import DifferenceMetrics, difference_metrics, subtract
from tracelens.analysers.tensors.slicing import TensorSlice, dims_of_first, json_elements, selection
from tracelens.analysers.tensors.statistics import tensor_statistics
from tracelens.model.errors import ParameterError
from tracelens.model.tensors import Tensor


class TensorDifference(TensorSlice):
    """The first tensor minus the other."""

    threshold: float = Field(description="Differences no larger than this are shown as 0.")
    metrics: DifferenceMetrics = Field(description="Of the whole tensors, whatever dims and tolerance are.")
    beyond_tolerance_count: int = Field(description="Elements of the whole tensors that are beyond every tolerance.")


def tensor_difference(
    left: Tensor,
    right: Tensor,
    dims: str | None = None,
    tolerance: float = 0,
    *,
    rtol: float = 0,
    atol: float = 0,
    seek: bool = False,
) -> TensorDifference:
    """`left - right` where `dims` selects. A non-finite difference is shown whatever the tolerances.

    Without `dims`, `seek` chooses the plane of the first element that is beyond them.
    """
    if not 0 <= tolerance <= 1:
        raise ParameterError("tolerance: it must be from 0 to 1.")
    metrics = difference_metrics(left, right)
    threshold = tolerance * (metrics.max_finite_difference or 0)

    def is_tolerated(gap: Tensor, reference: Tensor) -> Tensor:
        with np.errstate(all="ignore"):
            allowed = np.fmax(threshold, atol + rtol * np.abs(widened(reference)))
        return np.asarray(np.isfinite(gap) & (np.abs(gap) <= allowed))

    def is_beyond(first: Tensor, second: Tensor) -> Tensor:
        is_same = (first == second) | (np.isnan(first) & np.isnan(second))
        return np.asarray(~is_same & ~is_tolerated(subtract(first, second), second))

    beyond_count = metrics.differing_count
    if threshold or rtol or atol:
        beyond_count = sum(int(mask.sum()) for mask in map(is_beyond, chunks(left), chunks(right)))
    if seek and dims is None:
        dims = dims_of_first(left, map(is_beyond, chunks(left), chunks(right)))
    dims, selector = selection(left, dims)
    first, second = np.asarray(left[selector]), np.asarray(right[selector])
    gap = subtract(first, second)
    is_hidden = is_tolerated(gap, second)
    shown = np.where(is_hidden, 0, gap)
    # Python's integers hold the difference of any two 64-bit ones.
    are_whole = left.dtype.kind in "biu" and right.dtype.kind in "biu"
    exact = np.asarray(first.astype(object) - second.astype(object), object) if are_whole else gap
    return TensorDifference(
        dims=dims,
        shape=list(shown.shape),
        data=json_elements(np.where(is_hidden, 0, exact)),
        tensor_shape=list(left.shape),
        dtype=left.dtype.name,
        statistics=tensor_statistics(shown),
        threshold=threshold,
        metrics=metrics,
        beyond_tolerance_count=beyond_count,
    )
