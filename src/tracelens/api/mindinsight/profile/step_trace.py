"""One device's step trace, in ms."""

import re
from collections import defaultdict
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tracelens.analysers.phases import NO_PHASES, Segment, mean_of, phases_of, segments_of
from tracelens.api.mindinsight.errors import Code, MindInsightError, refused_as
from tracelens.api.mindinsight.profile.folders import ByDir, DeviceId, Folder, is_mindspores, profile_router
from tracelens.api.mindinsight.profile.units import MEAN, ms
from tracelens.model.columns import words
from tracelens.model.errors import NotRecordedError
from tracelens.store.reader import Recording

router = profile_router()

PHASES = {"iteration_interval": "interval_ns", "fp_and_bp": "forward_backward_ns", "tail": "tail_ns"}
_INFERENCE_PHASES = {"iteration_interval": "interval_ns", "fp": "forward_backward_ns"}
_STREAM = re.compile(r"(stream_\d+)?").match

Summary = Annotated[
    dict[str, float | int | str | None],
    Field(description="The mean step: total_time, each phase, <phase>_percent as text, and total_steps."),
]


class Bar(BaseModel):
    name: str
    start: float | None
    duration: float | None


class StepGraph(BaseModel):
    """Empty in PyNative mode, with dynamic shapes, or without a step trace."""

    size: int = 0
    summary: Summary = {}
    point_info: dict[str, str | None] = {}
    training_trace_graph: list[list[Bar]] = Field(default=[], description="The step, its phases, then each stream.")


class PhaseTimes(BaseModel):
    size: int
    summary: Summary
    info: dict[str, list[float | None]]


@router.get("/training-trace/graph", operation_id="mindinsight_training_trace_graph", response_model=StepGraph)
async def training_trace_graph(
    named: ByDir,
    device_id: DeviceId = 0,
    step: Annotated[int, Query(alias="type", description="The step; 0 is the mean step.")] = MEAN,
) -> Response:
    """One step's phases and communication, as bars."""
    return await named.answer(lambda folder: _graph(folder, device_id, step))


@router.get(
    "/training-trace/target-time-info", operation_id="mindinsight_training_trace_times", response_model=PhaseTimes
)
async def training_trace_times(
    named: ByDir,
    device_id: DeviceId = 0,
    phase: Annotated[
        Literal["iteration_interval", "fp_and_bp", "fp", "tail"] | None,
        refused_as(Code.PROFILER_PARAMETER, "type"),
        Query(alias="type", description="Required."),
    ] = None,
) -> Response:
    """One phase's duration in every step."""
    if phase is None:
        raise MindInsightError(Code.PROFILER_PARAMETER, "The parameter type is required.")

    def times(folder: Folder) -> PhaseTimes:
        if not (recording := folder.recording(device_id, "step_phases")):
            raise NotRecordedError(f"Device {device_id} has no {NO_PHASES}")
        column = _phases(recording).get(phase)
        steps = phases_of(recording, 0)
        values = [ms(getattr(step, column), 4) if column else None for step in steps]
        return PhaseTimes(size=len(steps), summary=_summary(recording, len(steps)), info={phase: values})

    return await named.answer(times)


def step_row(recording: Recording, step: int) -> dict[str, Any] | None:
    """A step's phases. The mean step is the file's own where it has one."""
    if step == MEAN:
        row = next(iter(recording.rows("mean_step_phases")), None) or mean_of(phases_of(recording, 0)).model_dump()
    elif not (row := next((found.model_dump() for found in phases_of(recording, 0) if found.step == step), {})):
        return None
    if not is_mindspores(recording) and row["duration_ns"] is not None:
        # msprof can begin a step after its interval; MindInsight's steps hold theirs.
        before = max(sum(row[column] or 0 for column in PHASES.values()) - row["duration_ns"], 0)
        row |= {"duration_ns": row["duration_ns"] + before, "start_ns": (row.get("start_ns") or 0) - round(before)}
    return row


def _phases(recording: Recording) -> dict[str, str]:
    return _INFERENCE_PHASES if "inference" in recording.info.facts else PHASES


def _summary(recording: Recording, steps: int) -> dict[str, Any]:
    mean = step_row(recording, MEAN) or {}
    total = mean["duration_ns"]
    summary: dict[str, Any] = {"total_time": ms(total, 4), "total_steps": steps}
    for name, column in _phases(recording).items():
        summary[name] = ms(mean[column], 4)
        is_known = total and mean[column] is not None
        summary[f"{name}_percent"] = f"{round(mean[column] / total * 100, 2)}%" if is_known else None
    return summary


def _graph(folder: Folder, rank: int, step: int) -> StepGraph:
    recording = folder.recording(rank, "step_phases")
    if not recording or recording.info.facts.get("mode") == "pynative" or "dynamic_shapes" in recording.info.facts:
        return StepGraph()
    steps = phases_of(recording, 0)
    if (row := step_row(recording, step)) is None:
        raise MindInsightError(Code.NO_STEP, f"Device {rank} has no step {step}; it has {len(steps)} steps.")
    if step == MEAN:
        segments = [Segment(**segment) for segment in recording.rows("mean_step_segments")]
    else:
        segments = segments_of(recording, row["start_ns"] or 0, next(found for found in steps if found.step == step))
    phases, reached = [], 0
    for name, column in _phases(recording).items():
        if row[column] is not None:
            phases.append(_bar(name, reached, row[column]))
            reached += row[column]
    points = folder.document(rank, "step_points") or {}
    if isinstance(points, list):
        points = points[max(step, 1) - 1] if step <= len(points) else {}
    return StepGraph(
        size=len(steps),
        summary=_summary(recording, len(steps)),
        point_info=points,
        training_trace_graph=[[_bar("", 0, row["duration_ns"])], phases, *_stream_lanes(recording, segments, row)],
    )


def _stream_lanes(recording: Recording, segments: list[Segment], step: dict[str, Any]) -> list[list[Bar]]:
    """Unnamed bars fill the gaps from the start of the forward pass to the step's end."""
    streams: dict[str, list[Segment]] = defaultdict(list)
    for name in words(recording.table("step_segments")["name"]):
        streams[_stream(name)] = []
    for segment in sorted(segments, key=lambda segment: segment.start_ns + segment.duration_ns):
        streams[_stream(segment.name)].append(segment)
    lanes = []
    for ordered in filter(None, streams.values()):
        bars, reached = [], step["interval_ns"] or 0
        for segment in ordered:
            if segment.start_ns > reached:
                bars.append(_bar("", reached, segment.start_ns - reached))
            bars.append(_bar(segment.name, segment.start_ns, segment.duration_ns))
            reached = segment.start_ns + segment.duration_ns
        if (step["duration_ns"] or 0) > reached:
            bars.append(_bar("", reached, step["duration_ns"] - reached))
        lanes.append(bars)
    return lanes


def _stream(name: str) -> str:
    return match[0] if (match := _STREAM(name)) else ""


def _bar(name: str, start_ns: float, duration_ns: float | None) -> Bar:
    return Bar(name=name, start=ms(start_ns, 4), duration=ms(duration_ns, 4))
