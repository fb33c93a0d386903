"""Graph mode's steps: the iterations of step_trace_*.csv and of the timelines' Step Trace lanes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tracelens.derive.steps import step_at
from tracelens.loaders.ascend.drafts import lanes_of, on_lanes, set_column, table_of
from tracelens.model.columns import UNKNOWN, Groups, ints, nullable
from tracelens.model.drafts import RecordingDraft
from tracelens.model.intervals import split_device_time
from tracelens.model.queries import TIME_LIMIT_NS
from tracelens.model.tables import SCHEMAS

WHOLE_STEP = 2**32 - 1

_MODEL = re.compile(r"Model ID: ?([0-9]{1,10})", re.IGNORECASE).search
_PHASE = re.compile(r"(Iteration|FP_BP Time|Iteration Refresh) ([0-9]{1,18})|Reduce_([0-9]{1,18})_[0-9]+").fullmatch


@dataclass
class Iteration:
    step: int
    model: int | None
    device: int | None = None
    start_ns: int | None = None
    duration_ns: int | None = None
    interval_ns: int | None = None
    forward_backward_ns: int | None = None
    tail_ns: int | None = None
    forward_ns: int | None = None
    segments: set[tuple[int, int]] = field(default_factory=set)


def timeline_iterations(draft: RecordingDraft) -> list[Iteration]:
    spans, lanes = table_of(draft, "spans"), lanes_of(draft)
    spans = spans.filter(on_lanes(draft, spans, lambda lane: "Step Trace" in lane.process + lane.thread))
    found: dict[tuple[int | None, int], Iteration] = {}
    for span in spans.select(["lane", "name", "start_ns", "duration_ns"]).to_pylist():
        if phase := _PHASE(span["name"] or ""):
            named = _MODEL(lanes[span["lane"]].thread)
            model, step = graph_of(int(named[1]) if named else None), int(phase[2] or phase[3])
            iteration = found.setdefault((model, step), Iteration(step, model))
            if phase[1] == "Iteration":
                iteration.start_ns, iteration.duration_ns = span["start_ns"], span["duration_ns"]
            elif phase[1] == "FP_BP Time":
                iteration.forward_ns, iteration.forward_backward_ns = span["start_ns"], span["duration_ns"]
            elif phase[1]:
                iteration.tail_ns = span["duration_ns"]
            else:
                iteration.segments.add((span["start_ns"], span["duration_ns"]))
    return [iteration for iteration in found.values() if iteration.duration_ns is not None]


def add_iterations(iterations: Iterable[Iteration], draft: RecordingDraft) -> bool:
    """Of an iteration that is given twice, the first counts. Says whether they became the draft's steps."""
    unique: dict[tuple[int | None, int], Iteration] = {}
    for iteration in iterations:
        unique.setdefault((iteration.model, iteration.step), iteration)
    if not unique:
        return False
    for (model, step), iteration in unique.items():
        before = unique.get((model, step - 1))
        if iteration.interval_ns is None and iteration.forward_ns and before and before.start_ns is not None:
            gap = iteration.forward_ns - before.start_ns - (before.duration_ns or 0)
            iteration.interval_ns = gap if 0 <= gap < TIME_LIMIT_NS else None
    ordered = sorted(unique.values(), key=lambda iteration: (iteration.step, iteration.start_ns or 0))
    draft.tables["step_phases"] = _columns(ordered, *SCHEMAS["step_phases"].names)
    segments = [
        {"step": item.step, "model": item.model, "name": f"Reduce {place}", "start_ns": start, "duration_ns": length}
        for item in ordered
        for place, (start, length) in enumerate(sorted(item.segments))
    ]
    draft.tables["step_segments"] = pa.Table.from_pylist(segments, SCHEMAS["step_segments"])
    if len(table_of(draft, "step_marks")):
        return False
    steps = _steps_among(ordered, draft)
    if all(step.start_ns is not None for step in steps):
        draft.tables["step_marks"] = _columns(steps, "step", "start_ns", "duration_ns")
    else:
        draft.tables["steps"] = _columns(steps, "step") | {"marked_ns": [step.duration_ns for step in steps]}
    return True


def number_kernels(draft: RecordingDraft) -> None:
    """Give kernels that have no step the one in which they started."""
    kernels, marks = table_of(draft, "kernels"), table_of(draft, "step_marks")
    if len(marks) and 0 < len(kernels) == kernels["step"].null_count:
        set_column(draft, "kernels", "step", nullable(step_at(marks, ints(kernels["start_ns"]))))


def time_each_iteration(draft: RecordingDraft) -> None:
    """An export of single iterations does not show what lies between them, so that is not idle time."""
    kernels = table_of(draft, "kernels")
    numbers, starts = ints(kernels["step"]), ints(kernels["start_ns"])
    if not len(kernels) or (numbers == UNKNOWN).all():
        return
    ends, inside = starts + ints(kernels["duration_ns"]), numbers != UNKNOWN
    steps = Groups.by(numbers[inside])
    opens = steps.min(starts[inside])
    split = split_device_time(ints(kernels["kind"]), starts, ends, opens, steps.max(ends[inside]))
    if not draft.copies_recorded:
        split["idle_ns"] += split.pop("exposed_memory_ns")
    draft.tables["steps"] = {"step": numbers[inside][steps.sample_row], "start_ns": opens, **split}
    if inside.all():
        draft.tables["device_time"] = {name: np.array([values.sum()]) for name, values in split.items()}


def _steps_among(iterations: list[Iteration], draft: RecordingDraft) -> list[Iteration]:
    """The whole-step rows; without any, those of the graph that ran longest, as each graph counts its own."""
    totals: Counter[int | None] = Counter()
    for iteration in iterations:
        totals[iteration.model] += iteration.duration_ns or 0
    model = None if None in totals else totals.most_common(1)[0][0]
    if model is not None and len(totals) > 1:
        draft.facts["steps_are_of_model"] = str(model)
    return [iteration for iteration in iterations if iteration.model == model]


def graph_of(model: int | None) -> int | None:
    return None if model == WHOLE_STEP else model


def _columns(iterations: list[Iteration], *names: str) -> dict[str, list[Any]]:
    return {name: [getattr(iteration, name) for iteration in iterations] for name in names}
