"""Logged tensors. Each is read from its file when it is asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.tensors.difference import TensorDifference, tensor_difference
from tracelens.analysers.tensors.histogram import BinsQuery, TensorHistogram, tensor_histogram
from tracelens.analysers.tensors.slicing import TensorSlice, tensor_slice
from tracelens.analysers.tensors.statistics import TensorStatistics, tensor_statistics
from tracelens.analysers.training.series import LoggedAt, Step, Tag, series_of
from tracelens.analysers.training.tags import StepsQuery
from tracelens.model.errors import ParameterError
from tracelens.model.queries import Page, Query
from tracelens.model.tensors import Dims, Tensor, Tolerance
from tracelens.store.reader import Recording, RunData


class TensorStep(LoggedAt):
    shape: list[int]
    dtype: str = Field(description="As logged. MindSpore rounds every dtype to float32 when it writes.")


class TensorStepStatistics(TensorStep):
    statistics: TensorStatistics


class TensorQuery(Query):
    tag: Tag
    step: Step | None = Field(default=None, description="Default: the last.")


class TensorHistogramQuery(TensorQuery, BinsQuery):
    pass


class SliceQuery(TensorQuery):
    dims: Dims | None = None


class DifferenceQuery(SliceQuery):
    other_tag: Tag | None = Field(default=None, description="Default: the same tag.")
    other_step: Step | None = Field(
        default=None, description="Default: the same step of another run or tag, or else the step before."
    )
    tolerance: Tolerance = 0


@dataclass(frozen=True)
class LoggedTensor:
    step: int
    dtype: str
    values: Tensor

    @classmethod
    def fetched(cls, recording: Recording, row: dict[str, Any]) -> "LoggedTensor":
        return cls(row["step"], row["dtype"], np.asarray(recording.fetch(row["locator"])))


def logged_tensor(run: RunData, tag: str, step: int | None) -> LoggedTensor:
    return LoggedTensor.fetched(*series_of(run, "tensor", tag).at(step))


@analyser("tensors", needs=("summary_tensors",))
def tensors(run: RunData, query: StepsQuery) -> Page[TensorStep]:
    """The steps at which a tag has a tensor."""
    series = series_of(run, "tensor", query.tag).within(query)
    items = [TensorStep(**row) for _, row in series.only(query.rows).rows()]
    return Page[TensorStep](items=items, total=len(series))


@analyser("tensors/statistics", needs=("summary_tensors",))
def statistics_by_step(run: RunData, query: StepsQuery) -> Page[TensorStepStatistics]:
    """The statistics of a tag's tensor at each step. Every tensor of the page is read."""
    series = series_of(run, "tensor", query.tag).within(query)
    items = [
        TensorStepStatistics(**row, statistics=tensor_statistics(LoggedTensor.fetched(recording, row).values))
        for recording, row in series.only(query.rows).rows()
    ]
    return Page[TensorStepStatistics](items=items, total=len(series))


@analyser("tensors/histogram", needs=("summary_tensors",))
def histogram_at_step(run: RunData, query: TensorHistogramQuery) -> TensorHistogram:
    """The exact histogram of one tensor."""
    return tensor_histogram(logged_tensor(run, query.tag, query.step).values, query)


@analyser("tensors/slice", needs=("summary_tensors",))
def slice_at_step(run: RunData, query: SliceQuery) -> TensorSlice:
    """Up to two axes of one tensor; without `dims`, the start of its first plane."""
    tensor = logged_tensor(run, query.tag, query.step)
    return tensor_slice(tensor.values, query.dims).model_copy(update={"dtype": tensor.dtype})


@analyser("tensors/diff", needs=("summary_tensors",))
def difference_of_steps(run: RunData, query: DifferenceQuery) -> TensorDifference:
    """The tensor at `step` minus that at `other_step`. /api/v1/tensors/diff takes them from two runs."""
    left = logged_tensor(run, query.tag, query.step)
    if query.other_step is not None or query.other_tag not in (None, query.tag):
        return minus_other(run, left, query)
    series = series_of(run, "tensor", query.tag)
    if left.step == series.steps[0]:
        raise ParameterError(f"other_step: it is needed, since {left.step} is the tag's first step.")
    return _difference(left, LoggedTensor.fetched(*series.only(series.steps < left.step).at(None)), query)


def minus_other(other_run: RunData, left: LoggedTensor, query: DifferenceQuery) -> TensorDifference:
    tag = query.tag if query.other_tag is None else query.other_tag
    right = logged_tensor(other_run, tag, left.step if query.other_step is None else query.other_step)
    return _difference(left, right, query)


def _difference(left: LoggedTensor, right: LoggedTensor, query: DifferenceQuery) -> TensorDifference:
    if left.dtype != right.dtype:
        raise ParameterError(f"The dtypes must match, and they are {left.dtype} and {right.dtype}.")
    # Two formats may store one dtype differently.
    common = np.result_type(left.values, right.values)
    first, second = left.values.astype(common, copy=False), right.values.astype(common, copy=False)
    return tensor_difference(first, second, query.dims, query.tolerance).model_copy(update={"dtype": left.dtype})
