"""The phases of each step in graph mode, and the communication inside it."""

from collections.abc import Sequence
from typing import Literal

import pyarrow.compute as pc
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import sorted_page
from tracelens.model.columns import UNKNOWN, ints
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.queries import Index, Order, Page, PageQuery, RankQuery
from tracelens.model.schemas.profile import StepPhasesRow
from tracelens.store.reader import Recording, RunData

NO_PHASES = "step trace. MindSpore and msprof write one in graph mode."
_PHASES = ("duration_ns", "interval_ns", "forward_backward_ns", "tail_ns")


class StepPhases(BaseModel):
    step: int
    model: int | None = Field(description="The graph; null for a whole step. The two overlap and must not be added.")
    start_ns: int | None = Field(description="Offset from the run's origin.")
    duration_ns: int | None
    interval_ns: int | None = Field(
        description="From the previous step's end to the forward pass: mostly waiting for data."
    )
    forward_backward_ns: int | None = Field(description="In inference, the forward pass.")
    tail_ns: int | None = Field(description="After the backward pass: gradient exchange and the optimiser.")
    segment_count: int


class MeanPhases(BaseModel):
    """The first step is a warm-up, and is left out unless it is the only one."""

    steps: int
    duration_ns: float | None
    interval_ns: float | None
    forward_backward_ns: float | None
    tail_ns: float | None


class Phases(Page[StepPhases]):
    rank: int
    recording: int
    models: list[int | None] = Field(description="The graphs that have steps; null stands for whole steps.")
    mean: MeanPhases


class Segment(BaseModel):
    name: str
    start_ns: int = Field(description="Offset from the run's origin. It may lie before the step.")
    duration_ns: int


class Segments(Page[Segment]):
    rank: int
    recording: int
    step: StepPhases


class _ModelQuery(RankQuery, PageQuery):
    recording: Index | None = Field(default=None, description="Default: the rank's first with a step trace.")
    model: Index | None = Field(default=None, description="Default: whole steps, or else the graph that ran longest.")


class PhasesQuery(_ModelQuery):
    sort: Literal["step", "duration_ns", "interval_ns", "forward_backward_ns", "tail_ns"] = "step"
    order: Order = "asc"


class SegmentsQuery(_ModelQuery):
    step: Index


@analyser("phases", needs=("step_phases",))
def phases(run: RunData, query: PhasesQuery) -> Phases:
    """Each step's interval, forward and backward pass and tail, in graph mode."""
    number, recording = _chosen_recording(run, query)
    steps = phases_of(recording, run.origin_ns, query.model)
    return Phases(
        items=sorted_page(steps, query),
        total=len(steps),
        rank=recording.rank,
        recording=number,
        models=sorted(
            recording.table("step_phases")["model"].unique().to_pylist(), key=lambda id_: (id_ is not None, id_)
        ),
        mean=mean_of(steps),
    )


@analyser("phases/segments", needs=("step_phases",))
def phase_segments(run: RunData, query: SegmentsQuery) -> Segments:
    """One step's phases and each of its communication operators, earliest first."""
    number, recording = _chosen_recording(run, query)
    step = next((step for step in phases_of(recording, run.origin_ns, query.model) if step.step == query.step), None)
    if step is None:
        raise NotFoundError(f"The step trace of rank {recording.rank} has no step {query.step}.")
    found = segments_of(recording, run.origin_ns, step)
    return Segments(items=query.page_of(found), total=len(found), rank=recording.rank, recording=number, step=step)


def phases_of(recording: Recording, origin_ns: int, model: int | None = None) -> list[StepPhases]:
    by_model: dict[int | None, list[StepPhasesRow]] = {}
    for row in recording.rows_as(StepPhasesRow):
        if row.step is not None:
            by_model.setdefault(row.model, []).append(row)
    if model is None and None not in by_model:
        model = max(by_model, key=lambda key: sum(row.duration_ns or 0 for row in by_model[key]), default=None)
    if model is not None and model not in by_model:
        raise NotFoundError(f"The step trace of rank {recording.rank} has no model {model}.")
    segments = recording.table("step_segments")
    of_model = segments["step"].filter(ints(segments["model"]) == (UNKNOWN if model is None else model))
    counts = {entry["values"]: entry["counts"] for entry in pc.value_counts(of_model).to_pylist()}
    steps = [
        StepPhases(
            step=row.step,
            model=row.model,
            start_ns=None if row.start_ns is None else row.start_ns - origin_ns,
            duration_ns=row.duration_ns,
            interval_ns=row.interval_ns,
            forward_backward_ns=row.forward_backward_ns,
            tail_ns=row.tail_ns,
            segment_count=counts.get(row.step, 0),
        )
        for row in by_model.get(model, [])
    ]
    return sorted(steps, key=lambda step: step.step)


def segments_of(recording: Recording, origin_ns: int, step: StepPhases) -> list[Segment]:
    table = recording.table("step_segments")
    in_step = ints(table["step"]) == step.step
    of_model = ints(table["model"]) == (UNKNOWN if step.model is None else step.model)
    chosen = table.filter(in_step & of_model).select(["name", "start_ns", "duration_ns"]).drop_null()
    columns = (column.to_pylist() for column in chosen.sort_by("start_ns").columns)
    return [
        Segment(name=name, start_ns=start_ns - origin_ns, duration_ns=duration_ns)
        for name, start_ns, duration_ns in zip(*columns, strict=True)
    ]


def mean_of(steps: Sequence[StepPhases]) -> MeanPhases:
    settled = steps[1:] or steps
    known = {name: [value for step in settled if (value := getattr(step, name)) is not None] for name in _PHASES}
    means = {name: sum(values) / len(values) if values else None for name, values in known.items()}
    return MeanPhases(steps=len(settled), **means)


def _chosen_recording(run: RunData, query: _ModelQuery) -> tuple[int, Recording]:
    rank = run.rank_with("step_phases", query.rank, NO_PHASES)
    for number, recording in enumerate(run.ranks[rank]):
        if query.recording in (None, number) and recording.has("step_phases"):
            return number, recording
    raise NotRecordedError(f"Recording {query.recording} of rank {rank} has no {NO_PHASES}")
