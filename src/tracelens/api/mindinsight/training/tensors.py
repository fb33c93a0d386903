"""Tensors."""

import math
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tracelens.analysers.mindinsight.buckets import Bucket, on_shared_buckets
from tracelens.analysers.tensors.histogram import tensor_histogram
from tracelens.analysers.tensors.slicing import Elements, tensor_slice
from tracelens.analysers.tensors.statistics import TensorStatistics, tensor_statistics
from tracelens.analysers.training.series import Series, Step
from tracelens.analysers.training.tensors import LoggedTensor
from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.mindinsight.errors import PREFIX, Code, MindInsightError, mindinsight_router
from tracelens.api.mindinsight.runs import run_named
from tracelens.api.mindinsight.training.common import Required, absent_as, tagged_series
from tracelens.model.tensors import MAX_SLICE_ELEMENTS, Dims, parse_dims
from tracelens.workspace import RunData

router = mindinsight_router(f"{PREFIX}/datavisual")

_NON_FINITE = {"NaN": "NAN", "Infinity": "INF", "-Infinity": "-INF"}


class TensorsQuery(BaseModel):
    train_id: list[Required] = Field(max_length=100)
    tag: list[Required] = Field(max_length=1000)
    detail: Literal["stats", "histogram", "data"] | None = None
    step: Step | None = None
    dims: Dims | None = None


class OverallStatistics(BaseModel):
    """`max`, `min` and `avg` are 0 where no element is finite; the counts tell that case from a true 0."""

    max: float
    min: float
    avg: float
    count: int
    nan_count: int
    neg_inf_count: int
    pos_inf_count: int
    overall_max: float
    overall_min: float
    overall_avg: float
    overall_count: int
    overall_nan_count: int
    overall_neg_inf_count: int
    overall_pos_inf_count: int
    overall_zero_count: int
    overall_neg_zero_count: int = Field(description="Finite elements below 0.")
    overall_pos_zero_count: int = Field(description="Finite elements above 0.")


class TensorValue(BaseModel):
    dims: list[int]
    data_type: str
    statistics: OverallStatistics | None = None
    histogram_buckets: list[Bucket] | None = None
    data: Elements = None


class TensorAtStep(BaseModel):
    wall_time: float | None
    step: int
    value: TensorValue


class TaggedTensor(BaseModel):
    train_id: str
    tag: str
    values: list[TensorAtStep]


class TaggedTensors(BaseModel):
    tensors: list[TaggedTensor]


def _statistics(part: TensorStatistics, whole: TensorStatistics) -> OverallStatistics:
    def figures(statistics: TensorStatistics) -> dict[str, Any]:
        return {
            "max": statistics.max or 0,
            "min": statistics.min or 0,
            "avg": statistics.mean or 0,
            "count": statistics.count,
            "nan_count": statistics.nan_count,
            "neg_inf_count": statistics.negative_infinity_count,
            "pos_inf_count": statistics.positive_infinity_count,
        }

    return OverallStatistics(
        **figures(part),
        **{f"overall_{name}": figure for name, figure in figures(whole).items()},
        overall_zero_count=whole.zero_count,
        overall_neg_zero_count=whole.negative_count,
        overall_pos_zero_count=whole.positive_count,
    )


def _at_step(row: dict[str, Any], **details: Any) -> TensorAtStep:
    value = TensorValue(dims=row["shape"], data_type=f"DT_{row['dtype'].upper()}", **details)
    return TensorAtStep(wall_time=row["wall_time_s"], step=row["step"], value=value)


def _respelled(elements: Any) -> Any:
    if isinstance(elements, list):
        return list(map(_respelled, elements))
    return _NON_FINITE[elements] if isinstance(elements, str) else float(elements)


def _with_data(series: Series, step: int, dims: str) -> TensorAtStep:
    with absent_as(Code.NO_TENSOR_STEP):
        recording, row = series.at(step)
    axes = zip(parse_dims(dims), row["shape"], strict=False)
    if math.prod(len(range(length)[item]) for item, length in axes if isinstance(item, slice)) > MAX_SLICE_ELEMENTS:
        raise MindInsightError(Code.SLICE_TOO_LARGE, f"dims: at most {MAX_SLICE_ELEMENTS:,} elements are returned.")
    tensor = LoggedTensor.fetched(recording, row).values
    part = tensor_slice(tensor, dims)
    return _at_step(row, data=_respelled(part.data), statistics=_statistics(part.statistics, tensor_statistics(tensor)))


def _with_histograms(series: Series) -> list[TensorAtStep]:
    own = [(row, tensor_histogram(LoggedTensor.fetched(recording, row).values)) for recording, row in series.rows()]
    shared = on_shared_buckets([histogram for _, histogram in own])
    return [
        _at_step(row, statistics=_statistics(each.statistics, each.statistics), histogram_buckets=buckets)
        for (row, each), buckets in zip(own, shared, strict=True)
    ]


def _values(series: Series, query: TensorsQuery) -> list[TensorAtStep]:
    if query.detail == "data":
        if query.step is None or query.dims is None:
            raise MindInsightError(Code.PARAMETER_MISSING, "detail=data needs step and dims.")
        return [_with_data(series, query.step, query.dims)]
    if query.detail == "histogram":
        return _with_histograms(series)
    if query.detail is None:
        return [_at_step(row) for _, row in series.rows()]
    measured = (
        (row, tensor_statistics(LoggedTensor.fetched(recording, row).values)) for recording, row in series.rows()
    )
    return [_at_step(row, statistics=_statistics(statistics, statistics)) for row, statistics in measured]


def _tensors(train_id: str, query: TensorsQuery, run: RunData) -> list[TaggedTensor]:
    return [
        TaggedTensor(train_id=train_id, tag=tag, values=_values(tagged_series(run, tag, "tensor"), query))
        for tag in dict.fromkeys(query.tag)
    ]


@router.get("/tensors", operation_id="mindinsight_tensors", response_model=TaggedTensors)
async def tensors(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[TensorsQuery, Query()]
) -> Response:
    """The tensors of several runs and tags: every step's shape, statistics or histogram, or a slice of one step."""
    found = []
    for train_id in dict.fromkeys(query.train_id):
        found += await run_named(workspace, train_id).ask_async(
            partial(_tensors, train_id, query), service.load_timeout_s
        )
    return await json_answer(lambda: TaggedTensors(tensors=found), exclude_unset=True)
