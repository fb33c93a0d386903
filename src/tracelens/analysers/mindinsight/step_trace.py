"""One device's step trace, in ms."""

from collections import defaultdict
from typing import Annotated, Any

from pydantic import BaseModel, Field

from tracelens.analysers.mindinsight.folders import (
    Folder,
    NoStepError,
    is_from_mindspore,
)
from tracelens.analysers.mindinsight.units import MEAN, ms
from tracelens.analysers.phases import NO_PHASES, MeanPhases, Segment, StepPhases, mean_of, phases_of, segments_of
from tracelens.model.columns import words
from tracelens.model.errors import NotRecordedError
from tracelens.model.vocabulary.collectives import stream_in_name
from tracelens.store.reader import Recording

PHASES = {"iteration_interval": "interval_ns", "fp_and_bp": "forward_backward_ns", "tail": "tail_ns"}
_INFERENCE_PHASES = {"iteration_interval": "interval_ns", "fp": "forward_backward_ns"}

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


class DynamicStepGraph(StepGraph):
    is_heterogeneous: bool = Field(description="Whether the job also has operators on the host.")


class PhaseTimes(BaseModel):
    size: int
    summary: Summary
    info: dict[str, list[float | None]]


def phase_times(folder: Folder, rank: int, phase: str) -> PhaseTimes:
    if not (recording := folder.recording(rank, "step_phases")):
        raise NotRecordedError(f"Device {rank} has no {NO_PHASES}")
    column = _phases(recording).get(phase)
    steps = phases_of(recording, 0)
    values = [ms(getattr(step, column), 4) if column else None for step in steps]
    return PhaseTimes(size=len(steps), summary=_summary(recording, len(steps)), info={phase: values})


def step_phases(recording: Recording, step: int) -> StepPhases | MeanPhases | None:
    """The mean step is the file's own where it has one."""
    steps = phases_of(recording, 0)
    found: StepPhases | MeanPhases | None = next((each for each in steps if each.step == step), None)
    if step == MEAN:
        written = recording.rows("mean_step_phases")
        found = MeanPhases(steps=len(steps), **written[0]) if written else mean_of(steps)
    if found and found.duration_ns is not None and not is_from_mindspore(recording):
        # msprof can begin a step after its interval; MindInsight's steps hold theirs.
        before: Any = max(sum(getattr(found, column) or 0 for column in PHASES.values()) - found.duration_ns, 0)
        found.duration_ns += before
        if isinstance(found, StepPhases):
            found.start_ns = (found.start_ns or 0) - before
    return found


def _phases(recording: Recording) -> dict[str, str]:
    return _INFERENCE_PHASES if "inference" in recording.info.facts else PHASES


def _summary(recording: Recording, steps: int) -> Summary:
    mean = step_phases(recording, MEAN)
    total = mean.duration_ns if mean else None
    summary: Summary = {"total_time": ms(total, 4), "total_steps": steps}
    for name, column in _phases(recording).items():
        phase_ns = getattr(mean, column)
        summary[name] = ms(phase_ns, 4)
        summary[f"{name}_percent"] = f"{round(phase_ns / total * 100, 2)}%" if total and phase_ns is not None else None
    return summary


def step_graph(folder: Folder, rank: int, step: int) -> StepGraph:
    recording = folder.recording(rank, "step_phases")
    if not recording or recording.info.facts.get("mode") == "pynative" or "dynamic_shapes" in recording.info.facts:
        return StepGraph()
    return _bars_of(folder, recording, step)


def dynamic_step_graph(folder: Folder, rank: int, step: int) -> DynamicStepGraph:
    """With dynamic shapes, MindInsight shows the step trace beside those."""
    recording = folder.recording(rank, "step_phases")
    graph = _bars_of(folder, recording, step) if recording else StepGraph()
    return DynamicStepGraph(**graph.model_dump(exclude_unset=True), is_heterogeneous=folder.has_host_operators(rank))


def _bars_of(folder: Folder, recording: Recording, step: int) -> StepGraph:
    rank, steps = recording.rank, phases_of(recording, 0)
    if (row := step_phases(recording, step)) is None:
        raise NoStepError(f"Device {rank} has no step {step}; it has {len(steps)} steps.")
    if isinstance(row, StepPhases):
        segments = segments_of(recording, row.start_ns or 0, row)
    else:
        segments = [Segment(**segment) for segment in recording.rows("mean_step_segments")]
    phases, reached = [], 0
    for name, column in _phases(recording).items():
        if (phase_ns := getattr(row, column)) is not None:
            phases.append(_bar(name, reached, phase_ns))
            reached += phase_ns
    points = folder.document(rank, "step_points") or {}
    if isinstance(points, list):
        points = points[max(step, 1) - 1] if step <= len(points) else {}
    return StepGraph(
        size=len(steps),
        summary=_summary(recording, len(steps)),
        point_info=points,
        training_trace_graph=[[_bar("", 0, row.duration_ns)], phases, *_stream_lanes(recording, segments, row)],
    )


def _stream_lanes(recording: Recording, segments: list[Segment], step: StepPhases | MeanPhases) -> list[list[Bar]]:
    """Unnamed bars fill the gaps from the start of the forward pass to the step's end."""
    streams: dict[str, list[Segment]] = defaultdict(list)
    for name in words(recording.table("step_segments")["name"]):
        streams[stream_in_name(name)] = []
    for segment in sorted(segments, key=lambda segment: segment.start_ns + segment.duration_ns):
        streams[stream_in_name(segment.name)].append(segment)
    lanes = []
    for ordered in filter(None, streams.values()):
        bars, reached = [], step.interval_ns or 0
        for segment in ordered:
            if segment.start_ns > reached:
                bars.append(_bar("", reached, segment.start_ns - reached))
            bars.append(_bar(segment.name, segment.start_ns, segment.duration_ns))
            reached = segment.start_ns + segment.duration_ns
        if step.duration_ns and step.duration_ns > reached:
            bars.append(_bar("", reached, step.duration_ns - reached))
        lanes.append(bars)
    return lanes


def _bar(name: str, start_ns: float, duration_ns: float | None) -> Bar:
    return Bar(name=name, start=ms(start_ns, 4), duration=ms(duration_ns, 4))
