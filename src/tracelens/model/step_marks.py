"""Steps as the profiler marked them."""

import numpy as np
import pyarrow as pa

from tracelens.model.columns import UNKNOWN, Ints, ints, where_text
from tracelens.model.rows import columns_of
from tracelens.model.schemas.profile import StepMarkRow
from tracelens.model.tables import Columns, Kind, make_table
from tracelens.model.vocabulary.host import is_step_mark, marked_step
from tracelens.model.vocabulary.inference import served_batch


def marks_among(spans: pa.Table) -> Columns:
    """The `step_marks` table, from the annotations that mark a step."""
    is_mark = where_text(spans["name"], is_step_mark, among=ints(spans["kind"]) == Kind.ANNOTATION)
    found = spans.select(["name", "start_ns", "duration_ns"]).filter(is_mark)
    numbered, served = [], []
    for name, start_ns, duration_ns in zip(*(column.to_pylist() for column in found.columns), strict=True):
        if batch := served_batch(name):
            served.append(StepMarkRow(step=0, start_ns=start_ns, duration_ns=duration_ns, **batch._asdict()))
        elif (number := marked_step(name)) is not None:
            numbered.append(StepMarkRow(step=number, start_ns=start_ns, duration_ns=duration_ns))
    return columns_of(_with_batches(numbered, _outermost(served)) if served else numbered)


def _outermost(marks: list[StepMarkRow]) -> list[StepMarkRow]:
    """A server's marks, numbered in order of time. One inside another is the same step."""
    steps: list[StepMarkRow] = []
    for mark in sorted(marks, key=lambda mark: (mark.start_ns, -mark.duration_ns)):
        if not steps or mark.start_ns + mark.duration_ns > steps[-1].start_ns + steps[-1].duration_ns:
            mark.step = len(steps) + 1
            steps.append(mark)
    return steps


def _with_batches(numbered: list[StepMarkRow], served: list[StepMarkRow]) -> list[StepMarkRow]:
    """The profiler's own marks are the steps if each holds one of the server's at most. Otherwise the server's are."""
    if not numbered:
        return served
    starts = np.array([mark.start_ns for mark in served])
    holders = step_at(make_table("step_marks", columns_of(numbered)), starts).tolist()
    if UNKNOWN in holders or len(set(holders)) < len(holders):
        return served
    batch_of = dict(zip(holders, served, strict=True))
    for mark in numbered:
        if batch := batch_of.get(mark.step):
            mark.phase, mark.tokens = batch.phase, batch.tokens
    return numbered


def step_at(marks: pa.Table, instants: Ints) -> Ints:
    """The marked step in which each instant lies, or UNKNOWN."""
    if not len(marks):
        return np.full(len(instants), UNKNOWN)
    marks = marks.sort_by("start_ns")
    starts = ints(marks["start_ns"])
    mark = np.searchsorted(starts, instants, side="right") - 1
    inside = (mark >= 0) & (instants <= (starts + ints(marks["duration_ns"]))[mark])
    return np.where(inside, ints(marks["step"])[mark], UNKNOWN)
