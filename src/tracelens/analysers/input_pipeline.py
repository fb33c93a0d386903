"""The input pipeline: whether the device waits for data, and which operator holds the data up."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.model.columns import Ints, ints, where_text
from tracelens.model.errors import NotRecordedError
from tracelens.model.queries import RankQuery
from tracelens.model.schemas.mindspore import CpuSamplingRow, CpuSeriesRow, PipelineOperatorRow
from tracelens.store.reader import Recording, RunData

NO_PIPELINE = "dataset records. Record with MindSpore's Profiler(data_process=True), made before the dataset."
_TABLES = ("pipeline_operators", "host_queue", "device_queue", "cpu_series")
# An operator can be the bottleneck only if its output queue is less full than this,
_STARVED_USE = 0.6
# and emptier than its input queue by at least this.
_NOTABLE_DROP = 0.1


class QueueUse(BaseModel):
    capacity: int | None
    samples: int
    empty_samples: int
    full_samples: int | None
    mean_fill: float
    use: float | None = Field(description="How full it is on average, from 0 to 1.")
    empty_share: float


class CpuUse(BaseModel):
    """Means over all samples, in percent as the profiler recorded them."""

    user: float | None
    system: float | None
    io: float | None = None
    idle: float | None = None


class PipelineOperator(BaseModel):
    id: int
    type: str
    name: str = Field(description="Type and id, such as MapOp_1.")
    workers: int | None
    parent: int | None = Field(description="The operator that takes this one's output.")
    children: list[int]
    queue: QueueUse | None = Field(description="Its output queue.")
    cpu: CpuUse | None


class BatchTimes(BaseModel):
    """Means for one batch on the host."""

    get_ns: float | None = Field(description="Waiting for the pipeline.")
    push_ns: float | None = Field(description="Sending to the device.")
    total_ns: float | None


class InputPipeline(BaseModel):
    rank: int
    operators: list[PipelineOperator] = Field(description="From the root, which feeds the device, to the sources.")
    bottleneck: PipelineOperator | None = Field(
        description="The slowest operator. It costs training time only if the queue is often empty."
    )
    empty_queue_share: float | None = Field(description="How often no batch was ready, from 0 to 1.")
    empty_queue_source: Literal["host_queue", "device_queue", "root_operator"] | None
    host_queue: QueueUse | None = Field(description="At the pipeline's end, sampled once for each batch.")
    device_queue: QueueUse | None = Field(description="On the device, as its GetNext operator found it.")
    batch_times: BatchTimes | None
    processors: int | None
    host_cpu: CpuUse | None
    process_cpu: CpuUse | None


@analyser("pipeline", needs=("pipeline_operators", "host_queue", "device_queue"))
def pipeline(run: RunData, query: RankQuery) -> InputPipeline:
    """MindSpore's dataset operators with their queue and CPU use, how often no batch was ready, and the bottleneck."""
    for rank in run.ranks if query.rank is None else [query.rank]:
        if found := input_pipeline_of(run, rank):
            return found
    raise NotRecordedError(f"{'This run' if query.rank is None else f'Rank {query.rank}'} has no {NO_PIPELINE}")


def input_pipeline_of(run: RunData, rank: int) -> InputPipeline | None:
    """None if the rank has no dataset records."""
    recording = next((each for each in reversed(run.of_rank(rank)) if any(map(each.has, _TABLES))), None)
    return describe_pipeline(recording) if recording else None


def describe_pipeline(recording: Recording) -> InputPipeline:
    series = recording.rows_as(CpuSeriesRow)
    operators = [_operator(row, series) for row in recording.rows_as(PipelineOperatorRow)]
    host = recording.table("host_queue")
    queues: dict[Any, QueueUse | None] = {
        "host_queue": _queue_use(ints(host["fill"]), ints(host["capacity"])),
        "device_queue": _queue_use(ints(recording.table("device_queue")["fill"]), None),
        "root_operator": next((operator.queue for operator in operators if operator.queue), None),
    }
    source, queue = next(((name, queue) for name, queue in queues.items() if queue), (None, None))
    return InputPipeline(
        rank=recording.rank,
        operators=operators,
        bottleneck=_bottleneck(operators),
        empty_queue_share=queue.empty_share if queue else None,
        empty_queue_source=source,
        host_queue=queues["host_queue"],
        device_queue=queues["device_queue"],
        batch_times=_batch_times(recording),
        processors=next((row.processors for row in recording.rows_as(CpuSamplingRow)), None),
        host_cpu=_cpu_use(series, "device"),
        process_cpu=_cpu_use(series, "process"),
    )


def batch_durations(recording: Recording, part: str) -> Ints:
    times = recording.table("batch_times")
    return ints(times["duration_ns"])[where_text(times["part"], part.__eq__)]


def batch_of_cpu_samples(recording: Recording) -> Ints:
    """For each CPU sample, the last batch that was handed on by then; 0 before the first, or where it has no value."""
    times = np.array(recording.rows_as(CpuSamplingRow)[0].times_ns, np.int64)
    queue = recording.table("host_queue").select(["time_ns", "batch"]).drop_null().sort_by("time_ns")
    handed_on = np.searchsorted(ints(queue["time_ns"]), times, side="right")
    batches = np.append(0, ints(queue["batch"]))[handed_on]
    has_value = np.zeros(len(times), np.bool_)
    for row in recording.rows_as(CpuSeriesRow):
        has_value |= np.array([value is not None for value in row.values], np.bool_)
    return np.where(has_value, batches, 0)


def input_uses(operator: PipelineOperator, operators: Sequence[PipelineOperator]) -> list[float]:
    """The use of the queues that feed an operator. A child without a queue passes on its own children's."""
    by_id = {other.id: other for other in operators}
    waiting, uses = list(operator.children), []
    while waiting:
        if child := by_id.pop(waiting.pop(), None):
            if child.queue and child.queue.use is not None:
                uses.append(child.queue.use)
            else:
                waiting += child.children
    return uses


def _bottleneck(operators: Sequence[PipelineOperator]) -> PipelineOperator | None:
    """Queues are full before the slowest operator and empty after it. A source's input counts as full."""
    drops = [
        (min(input_uses(operator, operators), default=1.0) - use, operator)
        for operator in operators
        if operator.queue and (use := operator.queue.use) is not None and use < _STARVED_USE
    ]
    drop, slowest = max(drops, key=lambda pair: pair[0], default=(0.0, None))
    return slowest if drop > _NOTABLE_DROP else None


def _operator(row: PipelineOperatorRow, series: Sequence[CpuSeriesRow]) -> PipelineOperator:
    fills = np.array(row.queue_fills or [], np.int64)
    capacities = np.full(len(fills), row.queue_capacity) if row.queue_capacity else None
    return PipelineOperator(
        id=row.operator,
        type=row.type,
        name=f"{row.type}_{row.operator}",
        workers=row.workers,
        parent=row.parent,
        children=row.children or [],
        queue=_queue_use(fills, capacities),
        cpu=_cpu_use(series, "operator", row.operator),
    )


def _queue_use(fills: Ints, capacities: Ints | None) -> QueueUse | None:
    if not len(fills):
        return None
    capacity = None if capacities is None else max(int(capacities.max()), 0) or None
    empty, mean = int((fills == 0).sum()), float(fills.mean())
    return QueueUse(
        capacity=capacity,
        samples=len(fills),
        empty_samples=empty,
        full_samples=None if capacities is None else int(((fills >= capacities) & (fills > 0)).sum()),
        mean_fill=mean,
        use=mean / capacity if capacity else None,
        empty_share=empty / len(fills),
    )


def _batch_times(recording: Recording) -> BatchTimes | None:
    durations = {f"{part}_ns": batch_durations(recording, part) for part in ("get", "push", "total")}
    means = {name: float(values.mean()) if len(values) else None for name, values in durations.items()}
    return BatchTimes(**means) if recording.has("batch_times") else None


def _cpu_use(series: Sequence[CpuSeriesRow], scope: str, operator: int | None = None) -> CpuUse | None:
    means = {
        row.metric.removesuffix("_utilization"): sum(known) / len(known)
        for row in series
        if (row.scope, row.operator) == (scope, operator)
        and (known := [value for value in row.values if value is not None])
    }
    if not means:
        return None
    return CpuUse(user=means.get("user"), system=means.get("sys"), io=means.get("io"), idle=means.get("idle"))
