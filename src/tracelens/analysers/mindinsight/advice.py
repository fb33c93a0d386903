"""MindInsight's advice for one device, with its keys and thresholds."""

from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from tracelens.analysers.input_pipeline import InputPipeline, PipelineOperator, input_uses
from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.queues import EMPTY_PERCENT, pipeline_of, starved_stage
from tracelens.analysers.mindinsight.step_trace import step_phases
from tracelens.analysers.mindinsight.units import MEAN

_INTERVAL_MS = 0.5
_BUSY_CPU_PERCENT = 80
_HEALTHY_USE = 0.8
_STARVED_SOURCE_USE = 0.6
_USE_GAP = 0.1


def device_advice(folder: Folder, rank: int) -> dict[str, JsonValue]:
    """The advice keys that apply, in order; each group begins with its label."""
    pipeline = pipeline_of(folder, rank)
    queues = _queue_advice(pipeline) if pipeline else {}
    is_seldom_empty = 0 < queues.get("minddata_device_queue_rate", {}).get("empty_rate", 0) <= EMPTY_PERCENT
    groups = {
        "step_trace": _step_advice(folder, rank),
        "minddata": queues,
        "minddata_pipeline": _operator_advice(pipeline.operators) if pipeline and not is_seldom_empty else {},
        "common": {"common-profiler_tutorial": None},
    }
    advice: dict[str, Any] = {}
    for name, keys in groups.items():
        if keys:
            advice |= {f"{name}-proposer_type_label": None, **keys}
    return advice


def _step_advice(folder: Folder, rank: int) -> dict[str, Any]:
    recording = folder.recording(rank, "step_phases")
    mean = step_phases(recording, MEAN) if recording else None
    is_long = mean and (mean.interval_ns or 0) > _INTERVAL_MS * 1e6
    return {"step_trace-iter_interval": [str(_INTERVAL_MS)]} if is_long else {}


def _queue_advice(pipeline: InputPipeline) -> dict[str, Any]:
    advice: dict[str, Any] = {}
    if host := pipeline.host_queue:
        if device := pipeline.device_queue:
            advice["minddata_get_next_queue"] = [device.empty_samples, device.samples]
        advice["minddata_device_queue"] = [host.empty_samples, host.samples, host.full_samples, host.samples]
        if starved_stage(host, device):
            rounded_up = -(-100 * host.empty_samples // host.samples)
            advice["minddata_device_queue_rate"] = {"empty_rate": rounded_up, "empty_warning_threshold": EMPTY_PERCENT}
        else:
            advice["device_queue_warning"] = ["warning"]
    idle = pipeline.host_cpu.idle if pipeline.host_cpu else None
    if idle is not None and 100 - round(idle) > _BUSY_CPU_PERCENT:
        advice["minddata_cpu_utilization"] = [100 - round(idle)]
    return advice


def _operator_advice(operators: Sequence[PipelineOperator]) -> dict[str, Any]:
    uses = {
        operator.id: operator.queue.use
        for operator in operators
        if operator.parent is not None and operator.queue and operator.queue.use is not None
    }
    if all(use >= _HEALTHY_USE for use in uses.values()):
        return {}
    known = [operator for operator in operators if operator.id in uses]
    inner = [op for op in known if any(use - uses[op.id] > _USE_GAP for use in input_uses(op, operators))]
    sources = [op for op in known if not op.children and uses[op.id] < _STARVED_SOURCE_USE]
    suspects = [*inner, *sources][::-1]
    groups = {"general": suspects, "dataset_op": sources[::-1]}
    for kind in ("Generator", "Map", "Batch"):
        groups[f"{kind.lower()}_op"] = [op for op in suspects if op.type.removesuffix("Op") == kind]
    return {f"minddata_pipeline-{key}": ["/".join(op.name for op in found)] for key, found in groups.items() if found}
