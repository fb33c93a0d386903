"""Steps, and the split of device time in each and overall."""

from collections import Counter

import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import UNKNOWN, Groups, ints
from tracelens.model.intervals import split_device_time
from tracelens.model.rows import columns_of
from tracelens.model.schemas.profile import StepPhasesRow
from tracelens.model.step_marks import marks_among

_REPEATED_STEP = (
    "Step numbers are marked more than once, as in traces that were joined. Each mark is listed, but work is summed by "
    "number and `compare` takes the longest mark. Keep each recording in its own file."
)


def add_annotated_marks(tables: Derivation) -> None:
    tables["step_marks"] = marks_among(tables["spans"])


def add_iteration_marks(tables: Derivation) -> None:
    """Graph mode's whole-step rows; without any, those of the graph that ran longest, as each graph counts its own."""
    iterations = [StepPhasesRow(**row) for row in tables["step_phases"].to_pylist()]
    totals: Counter[int | None] = Counter()
    for iteration in iterations:
        totals[iteration.model] += iteration.duration_ns or 0
    model = None if None in totals else totals.most_common(1)[0][0]
    if model is not None and len(totals) > 1:
        tables.draft.facts["steps_are_of_model"] = str(model)
    steps = columns_of([iteration for iteration in iterations if iteration.model == model])
    if None not in (*steps["start_ns"], *steps["duration_ns"]):
        tables["step_marks"] = {name: steps[name] for name in ("step", "start_ns", "duration_ns")}
    elif "steps" not in tables:
        tables["steps"] = {"step": steps["step"], "marked_ns": steps["duration_ns"]}


def add_device_time(tables: Derivation) -> None:
    """The split over all kernels, and for each step.

    A step's window runs from its first kernel to the next step's first; the last step's ends with its last kernel.
    """
    kernels = tables["kernels"]
    starts = ints(kernels["start_ns"])
    ends = starts + ints(kernels["duration_ns"])
    steps = ints(kernels["step"])
    in_step = steps != UNKNOWN
    groups = Groups.by(steps[in_step])
    first, last = groups.min(starts[in_step]), groups.max(ends[in_step])
    order = np.argsort(first, kind="stable")
    opens, closes = first[order], last[order]
    if len(opens) and not tables.draft.steps_recorded_apart:
        closes = np.append(opens[1:], last.max())

    # The first window is the whole recording's.
    split = split_device_time(
        ints(kernels["kind"]), starts, ends, np.r_[starts.min(), opens], np.r_[ends.max(), closes]
    )
    if not tables.draft.copies_recorded:
        split["idle_ns"] += split.pop("exposed_memory_ns")
    overall = {name: values[:1] for name, values in split.items()}
    by_step = {name: values[1:] for name, values in split.items()}
    if tables.draft.steps_recorded_apart and in_step.all():
        overall = {name: values.sum(keepdims=True) for name, values in by_step.items()}
    if "device_time" not in tables:
        tables["device_time"] = overall
    if "steps" not in tables:
        tables["steps"] = {"step": steps[in_step][groups.sample_row][order], "start_ns": opens, **by_step}


def join_marks(tables: Derivation) -> None:
    marks = tables["step_marks"]
    repeated = len(marks) - len(marks["step"].unique())
    tables.notices.add("repeated_step", "info", _REPEATED_STEP, tables.source, repeated)
    tables["steps"] = _with_stub_marked(_with_marks(tables["steps"], marks), tables["operator_totals"])


def _with_marks(steps: pa.Table, marks: pa.Table) -> pa.Table:
    """One row for each marked step, joined to the device's row of the same number; then the unmarked ones."""
    unmarked = {row["step"]: row for row in steps.to_pylist()}
    rows = [
        unmarked.pop(mark["step"], {})
        | {"step": mark["step"], "start_ns": mark["start_ns"], "marked_ns": mark["duration_ns"]}
        for mark in marks.sort_by("start_ns").to_pylist()
    ]
    return pa.Table.from_pylist([*rows, *unmarked.values()], steps.schema).sort_by([("step", "ascending")])


def _with_stub_marked(steps: pa.Table, operators: pa.Table) -> pa.Table:
    """PyTorch opens a step after the last batch too. It holds a tenth of the others' calls at most, and no work."""
    numbers, counts = ints(operators["step"]), ints(operators["count"], 0)
    groups = Groups.by(numbers)
    calls_in = dict(zip(numbers[groups.sample_row].tolist(), groups.sum(counts).tolist(), strict=True))
    calls = [calls_in.get(step, 0) for step in steps["step"].to_pylist()]
    if len(calls) < 2 or steps["window_ns"][-1].is_valid or calls[-1] * 10 > np.median(calls[:-1]) or not calls[-1]:
        return steps
    is_stub = pa.array(np.arange(len(steps)) == len(steps) - 1)
    return steps.set_column(steps.column_names.index("is_stub"), "is_stub", is_stub)
