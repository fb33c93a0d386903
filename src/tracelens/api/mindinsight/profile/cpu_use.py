"""CPU use while the dataset pipeline ran, by step."""

from statistics import fmean
from typing import Annotated, Any

import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field

from tracelens.analysers.input_pipeline import NO_PIPELINE, batch_of_cpu_samples
from tracelens.api.mindinsight.errors import Code, MindInsightError, refused_as
from tracelens.api.mindinsight.profile.folders import ByProfile, Folder, profile_router
from tracelens.api.mindinsight.profile.search import DeviceBody, StepId
from tracelens.model.errors import NotRecordedError

router = profile_router()


class StepRange(BaseModel):
    start_step: StepId = Field(default=1, ge=1)
    end_step: StepId | None = Field(default=None, description="Default: the last.")


class CpuSearch(DeviceBody):
    filter_condition: Annotated[StepRange, refused_as(Code.FILTER_CONDITION, "filter_condition")] = StepRange()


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


@router.post("/minddata-cpu-utilization-summary", operation_id="mindinsight_cpu_use", response_model=CpuUtilisation)
async def cpu_utilization_summary(named: ByProfile, search: CpuSearch | None = None) -> Response:
    """The samples of the host, the process and each dataset operator in a range of steps."""
    return await named.answer(lambda folder: _summary(folder, search or CpuSearch()))


def _summary(folder: Folder, search: CpuSearch) -> CpuUtilisation:
    recording = folder.recording(search.rank, "cpu_sampling")
    if not recording or not recording.has("host_queue"):
        raise NotRecordedError(f"Device {search.rank} has no CPU samples with batches among its {NO_PIPELINE}")
    wanted = search.filter_condition
    last = max(row["batch"] for row in recording.rows("host_queue"))
    end = last if wanted.end_step is None else wanted.end_step
    if wanted.start_step > min(end, last):
        raise MindInsightError(Code.FILTER_CONDITION, f"start_step is after end_step, or after the last step, {last}.")
    batches = batch_of_cpu_samples(recording)
    samples = np.flatnonzero((batches >= wanted.start_step) & (batches <= end)).tolist()
    groups: dict[Any, dict[str, Series]] = {"device": {}, "process": {}}
    for row in recording.rows("cpu_series"):
        key = row["operator"] if row["scope"] == "operator" else row["scope"]
        groups.setdefault(key, {})[row["metric"]] = _series([row["values"][sample] for sample in samples])
    device, process = groups.pop("device"), groups.pop("process")
    workers = {row["operator"]: row["workers"] for row in recording.rows("pipeline_operators")}
    totals: dict[str, int] = {}
    for metrics in groups.values():
        for name, series in metrics.items():
            totals[name] = totals.get(name, 0) + (series.avg_value or 0)
    (sampling,) = recording.rows("cpu_sampling")
    return CpuUtilisation(
        sampling_interval=sampling["interval_ns"] and sampling["interval_ns"] // 10**6,
        cpu_processor_num=sampling["processors"],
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
