"""Steps, and the split of device time in each and overall."""

import numpy as np
import pyarrow as pa

from tracelens.model.columns import UNKNOWN, Groups, Ints, ints
from tracelens.model.intervals import split_device_time
from tracelens.model.tables import Columns


def step_at(marks: pa.Table, instants: Ints) -> Ints:
    """The marked step in which each instant lies, or UNKNOWN."""
    if not len(marks):
        return np.full(len(instants), UNKNOWN)
    marks = marks.sort_by("start_ns")
    starts = ints(marks["start_ns"])
    mark = np.searchsorted(starts, instants, side="right") - 1
    inside = (mark >= 0) & (instants <= (starts + ints(marks["duration_ns"]))[mark])
    return np.where(inside, ints(marks["step"])[mark], UNKNOWN)


def device_time_tables(kernels: pa.Table, copies_recorded: bool) -> tuple[Columns, Columns]:
    """The split over all kernels, and for each step.

    A step's window runs from its first kernel to the next step's first; the last step's ends with its last kernel.
    """
    starts = ints(kernels["start_ns"])
    ends = starts + ints(kernels["duration_ns"])
    steps = ints(kernels["step"])
    in_step = steps != UNKNOWN
    groups = Groups.by(steps[in_step])
    first = groups.min(starts[in_step])
    order = np.argsort(first, kind="stable")
    opens = first[order]
    closes = np.r_[opens[1:], ends[in_step].max()] if len(opens) else opens

    split = split_device_time(
        ints(kernels["kind"]), starts, ends, np.r_[starts.min(), opens], np.r_[ends.max(), closes]
    )
    if not copies_recorded:
        split["idle_ns"] += split.pop("exposed_memory_ns")
    by_step = {"step": steps[in_step][groups.sample_row][order], "start_ns": opens}
    overall = {name: values[:1] for name, values in split.items()}
    return overall, by_step | {name: values[1:] for name, values in split.items()}


def with_marks(steps: pa.Table, marks: pa.Table) -> pa.Table:
    """One row for each marked step, joined to the device's row of the same number; then the unmarked ones."""
    unmarked = {row["step"]: row for row in steps.to_pylist()}
    rows = [
        unmarked.pop(mark["step"], {})
        | {"step": mark["step"], "start_ns": mark["start_ns"], "marked_ns": mark["duration_ns"]}
        for mark in marks.sort_by("start_ns").to_pylist()
    ]
    return pa.Table.from_pylist([*rows, *unmarked.values()], steps.schema).sort_by([("step", "ascending")])


def with_stub_marked(steps: pa.Table, operators: pa.Table) -> pa.Table:
    """PyTorch opens a step after the last batch too. It holds a tenth of the others' calls at most, and no work."""
    numbers, counts = ints(operators["step"]), ints(operators["count"], 0)
    groups = Groups.by(numbers)
    calls_in = dict(zip(numbers[groups.sample_row].tolist(), groups.sum(counts).tolist(), strict=True))
    calls = [calls_in.get(step, 0) for step in steps["step"].to_pylist()]
    if len(calls) < 2 or steps["window_ns"][-1].is_valid or calls[-1] * 10 > np.median(calls[:-1]) or not calls[-1]:
        return steps
    is_stub = pa.array(np.arange(len(steps)) == len(steps) - 1)
    return steps.set_column(steps.column_names.index("is_stub"), "is_stub", is_stub)
