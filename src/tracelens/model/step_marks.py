"""Steps as the profiler marked them."""

import numpy as np
import pyarrow as pa

from tracelens.model.columns import UNKNOWN, Ints, ints, where_text
from tracelens.model.tables import Columns, Kind
from tracelens.model.vocabulary.host import is_step_mark, marked_step


def marks_among(spans: pa.Table) -> Columns:
    """The `step_marks` table, from the annotations that mark a step."""
    is_mark = where_text(spans["name"], is_step_mark, among=ints(spans["kind"]) == Kind.ANNOTATION)
    marks = spans.select(["name", "start_ns", "duration_ns"]).filter(is_mark)
    numbers = [marked_step(name) for name in marks["name"].to_pylist()]
    return {"step": numbers, "start_ns": marks["start_ns"], "duration_ns": marks["duration_ns"]}


def step_at(marks: pa.Table, instants: Ints) -> Ints:
    """The marked step in which each instant lies, or UNKNOWN."""
    if not len(marks):
        return np.full(len(instants), UNKNOWN)
    marks = marks.sort_by("start_ns")
    starts = ints(marks["start_ns"])
    mark = np.searchsorted(starts, instants, side="right") - 1
    inside = (mark >= 0) & (instants <= (starts + ints(marks["duration_ns"]))[mark])
    return np.where(inside, ints(marks["step"])[mark], UNKNOWN)
