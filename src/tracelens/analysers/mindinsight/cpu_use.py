"""CPU use while the dataset pipeline ran, by step."""

from statistics import fmean
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.input_pipeline import NO_PIPELINE, batch_of_cpu_samples
from tracelens.analysers.mindinsight.folders import FilterError, Folder
from tracelens.model.columns import ints
from tracelens.model.errors import NotRecordedError
from tracelens.model.schemas.mindspore import CpuSamplingRow, CpuSeriesRow, PipelineOperatorRow


class Series(BaseModel):
    metrics: list[int | float | None]
    avg_value: int | None


class OperatorUse(BaseModel):
    op_id: int
    num_workers: int | None
    metrics: dict[str, Series]


class OperatorsUse(BaseModel):
    op_list: list[OperatorUse]
    total_op_avg_value: dict[str, int]


class CpuUtilisation(BaseModel):
    sampling_interval: int | None
    cpu_processor_num: int | None
    step_info: list[str] = Field(description="The step of each sample.")
    step_total_num: int
    device_info: dict[str, Series]
    process_info: dict[str, Series]
    op_info: OperatorsUse


def cpu_utilisation(folder: Folder, rank: int, start: int, end: int | None) -> CpuUtilisation:
    recording = folder.recording(rank, "cpu_sampling")
    if not recording or not recording.has("host_queue"):
        raise NotRecordedError(f"Device {rank} has no CPU samples with batches among its {NO_PIPELINE}")
    last = int(ints(recording.table("host_queue")["batch"]).max())
    end = last if end is None else end
    if start > min(end, last):
        raise FilterError(f"start_step is after end_step, or after the last step, {last}.")
    batches = batch_of_cpu_samples(recording)
    samples = np.flatnonzero((batches >= start) & (batches <= end)).tolist()
    groups: dict[Any, dict[str, Series]] = {"device": {}, "process": {}}
    for row in recording.rows_as(CpuSeriesRow):
        key = row.operator if row.scope == "operator" else row.scope
        groups.setdefault(key, {})[row.metric] = _series([row.values[sample] for sample in samples])
    device, process = groups.pop("device"), groups.pop("process")
    workers = {row.operator: row.workers for row in recording.rows_as(PipelineOperatorRow)}
    totals: dict[str, int] = {}
    for metrics in groups.values():
        for name, series in metrics.items():
            totals[name] = totals.get(name, 0) + (series.avg_value or 0)
    (sampling,) = recording.rows_as(CpuSamplingRow)
    return CpuUtilisation(
        sampling_interval=sampling.interval_ns and sampling.interval_ns // 10**6,
        cpu_processor_num=sampling.processors,
        step_info=list(map(str, batches[samples].tolist())),
        step_total_num=last,
        device_info=device,
        process_info=process,
        op_info=OperatorsUse(
            op_list=[OperatorUse(op_id=key, num_workers=workers.get(key), metrics=use) for key, use in groups.items()],
            total_op_avg_value=totals,
        ),
    )


def _series(values: list[float | None]) -> Series:
    known = [value for value in values if value is not None]
    metrics = [int(value) if value is not None and value.is_integer() else value for value in values]
    return Series(metrics=metrics, avg_value=round(fmean(known)) if known else None)
