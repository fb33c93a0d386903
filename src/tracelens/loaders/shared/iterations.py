"""Graph mode's steps: the iterations of step_trace_*.csv and of the timelines' Step Trace lanes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from tracelens.model.drafts import RecordingDraft, lanes_of, on_lanes, table_of
from tracelens.model.tables import SCHEMAS
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.model.vocabulary.places import is_step_trace_lane, model_of_thread

WHOLE_STEP = 2**32 - 1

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
    spans = spans.filter(on_lanes(draft, spans, is_step_trace_lane))
    found: dict[tuple[int | None, int], Iteration] = {}
    for span in spans.select(["lane", "name", "start_ns", "duration_ns"]).to_pylist():
        if phase := _PHASE(span["name"] or ""):
            model, step = graph_of(model_of_thread(lanes[span["lane"]].thread)), int(phase[2] or phase[3])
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


def add_iterations(iterations: Iterable[Iteration], draft: RecordingDraft) -> None:
    """Of an iteration that is given twice, the first counts."""
    unique: dict[tuple[int | None, int], Iteration] = {}
    for iteration in iterations:
        unique.setdefault((iteration.model, iteration.step), iteration)
    if not unique:
        return
    for (model, step), iteration in unique.items():
        before = unique.get((model, step - 1))
        if iteration.interval_ns is None and iteration.forward_ns and before and before.start_ns is not None:
            gap = iteration.forward_ns - before.start_ns - (before.duration_ns or 0)
            iteration.interval_ns = gap if 0 <= gap < TIME_LIMIT_NS else None
    ordered = sorted(unique.values(), key=lambda iteration: (iteration.step, iteration.start_ns or 0))
    names = SCHEMAS["step_phases"].names
    draft.tables["step_phases"] = {name: [getattr(item, name) for item in ordered] for name in names}
    segments = [
        {"step": item.step, "model": item.model, "name": f"Reduce {place}", "start_ns": start, "duration_ns": length}
        for item in ordered
        for place, (start, length) in enumerate(sorted(item.segments))
    ]
    draft.tables["step_segments"] = pa.Table.from_pylist(segments, SCHEMAS["step_segments"])


def graph_of(model: int | None) -> int | None:
    return None if model == WHOLE_STEP else model
