"""The queues between the dataset pipeline and the device."""

from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, Field

from tracelens.analysers.input_pipeline import InputPipeline, QueueUse, batch_durations, input_pipeline_of
from tracelens.analysers.mindinsight.folders import Folder
from tracelens.model.columns import ints

EMPTY_PERCENT = 30
QueueName = Literal["get_next", "device_queue"]
_QueueCounts = dict[Literal["empty_queue", "full_queue"], int | None]
_SERIES = {"total": "avg_cost", "push": "push_cost", "get": "get_cost"}


class QueueInfo(BaseModel):
    size: int
    info: dict[Literal["queue"], list[int]]
    summary: dict[Literal["queue_summary"], _QueueCounts]


class QueueTimes(BaseModel):
    size: int
    info: dict[str, list[float]] = Field(description="In ms, for each batch.")
    summary: dict[Literal["time_summary"], dict[str, float | str | None]]


class QueueStage(BaseModel):
    status: Literal["normal", "warning"]


class BatchCounts(BaseModel):
    summary: dict[Literal["empty_batch_count", "full_batch_count", "total_batch"], int | None]


class ProcessSummary(BaseModel):
    """Empty without the host's queue."""

    device_queue_info: BatchCounts | None = None
    get_next_queue_info: BatchCounts | None = None
    data_process: QueueStage | None = None
    device_queue_warning: QueueStage | None = None
    data_transmission: QueueStage | None = None
    get_next: QueueStage | None = None
    fpbp: QueueStage | None = None


def queue_fills(folder: Folder, rank: int, queue: QueueName) -> QueueInfo:
    """What MindInsight calls the device queue is the host's."""
    table = "host_queue" if queue == "device_queue" else "device_queue"
    use: QueueUse | None = getattr(pipeline_of(folder, rank), table, None)
    counts: _QueueCounts = {"empty_queue": use.empty_samples if use else None}
    if queue == "device_queue":
        counts["full_queue"] = use.full_samples if use else None
    recording = folder.recording(rank, table)
    fills = recording.table(table)["fill"].to_pylist() if recording else []
    return QueueInfo(size=len(fills), info={"queue": fills}, summary={"queue_summary": counts})


def pipeline_of(folder: Folder, rank: int) -> InputPipeline | None:
    return input_pipeline_of(folder.run, rank) if rank in folder.run.ranks else None


def starved_stage(host: QueueUse, device: QueueUse | None) -> str | None:
    if 100 * host.empty_samples > EMPTY_PERCENT * host.samples:
        return "data_process"
    return "data_transmission" if device and device.empty_samples else None


def get_next_times(folder: Folder, rank: int) -> QueueTimes:
    recording = folder.recording(rank, "device_queue")
    times: list[float] = (ints(recording.table("device_queue")["duration_ns"]) / 1e6).tolist() if recording else []
    mean = str(fmean(times)) if times else None
    return QueueTimes(size=len(times), info={"get_next": times}, summary={"time_summary": {"avg_cost": mean}})


def host_times(folder: Folder, rank: int) -> QueueTimes:
    recording = folder.recording(rank, "batch_times")
    times: dict[str, list[float]] = {
        part: (batch_durations(recording, part) / 1e6).tolist() if recording else [] for part in _SERIES
    }
    return QueueTimes(
        size=len(times["total"]),
        info={f"{part}_cost": values for part, values in times.items()},
        summary={"time_summary": {key: fmean(times[part]) if times[part] else None for part, key in _SERIES.items()}},
    )


def process_summary(folder: Folder, rank: int) -> ProcessSummary:
    pipeline = pipeline_of(folder, rank)
    if not pipeline or not (host := pipeline.host_queue):
        return ProcessSummary()
    device = pipeline.device_queue
    counts = {
        "empty_batch_count": host.empty_samples,
        "full_batch_count": host.full_samples,
        "total_batch": host.samples,
    }
    summary: dict[str, Any] = {"device_queue_info": {"summary": counts}}
    if device:
        summary["get_next_queue_info"] = {
            "summary": {"empty_batch_count": device.empty_samples, "total_batch": device.samples}
        }
    warned = starved_stage(host, device) or "device_queue_warning"
    later_stages = ["data_transmission", "get_next"] if device else ["fpbp"]
    for stage in ("data_process", "device_queue_warning", *later_stages):
        summary[stage] = {"status": "warning" if stage == warned else "normal"}
    return ProcessSummary.model_validate(summary)
