"""Steps, and the split of device time in each and overall."""

from collections import Counter

import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import UNKNOWN, Groups, Ints, ints, nullable
from tracelens.model.drafts import RecordingDraft
from tracelens.model.intervals import Union, split_device_time
from tracelens.model.rows import columns_of
from tracelens.model.schemas.profile import DEVICE_TIME_COLUMNS, StepPhasesRow
from tracelens.model.step_marks import marks_among
from tracelens.model.tables import Kind, with_all_columns

_REPEATED_STEP = (
    "Step numbers are marked more than once, as in traces that were joined. Each mark is timed, but work is summed by "
    "number. Keep each recording in its own file."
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
    """The split over all kernels, and for each step."""
    kernels = tables["kernels"]
    starts = ints(kernels["start_ns"])
    ends = starts + ints(kernels["duration_ns"])
    has_steps = kernels["step"].null_count < len(kernels)
    by_step = split_by_step(kernels, ints(kernels["step"]), tables.draft) if has_steps else {}
    if "device_time" not in tables:
        if tables.draft.steps_recorded_apart and not kernels["step"].null_count:
            tables["device_time"] = {name: [by_step[name].sum()] for name in DEVICE_TIME_COLUMNS if name in by_step}
        else:
            tables["device_time"] = _split(kernels, starts.min(keepdims=True), ends.max(keepdims=True), tables.draft)
    if has_steps and "steps" not in tables:
        tables["steps"] = by_step


def split_by_step(work: pa.Table, steps: Ints, draft: RecordingDraft) -> dict[str, Ints]:
    """Columns of `steps`, from device work and the step of each piece.

    A step's window runs from its first kernel to the next step's first. If the next step was not recorded, it ends with
    its own last kernel.
    """
    starts = ints(work["start_ns"])
    ends = starts + ints(work["duration_ns"])
    in_step = steps != UNKNOWN
    groups = Groups.by(steps[in_step])
    first = groups.min(starts[in_step])
    order = np.argsort(first, kind="stable")
    numbers, opens = steps[in_step][groups.sample_row][order], first[order]
    work_ends = groups.max(ends[in_step])[order]
    closes = work_ends.copy()
    if len(opens) and not draft.steps_recorded_apart:
        is_followed = np.diff(numbers) <= 1
        closes[:-1] = np.where(is_followed, opens[1:], np.minimum(work_ends[:-1], opens[1:]))
        closes[-1] = work_ends.max()
    return {
        "step": numbers,
        "start_ns": opens,
        **_split(work, opens, closes, draft),
        "work_end_ns": work_ends,
        "earlier_work_end_ns": _end_of_earlier_work(work, steps, numbers),
    }


def _split(work: pa.Table, opens: Ints, closes: Ints, draft: RecordingDraft) -> dict[str, Ints]:
    starts = ints(work["start_ns"])
    split = split_device_time(ints(work["kind"]), starts, starts + ints(work["duration_ns"]), opens, closes)
    if not draft.copies_recorded:
        split["idle_ns"] += split.pop("exposed_memory_ns")
    return split


def _end_of_earlier_work(work: pa.Table, steps: Ints, numbers: Ints) -> pa.Array:
    """For each of the steps `numbers`: when the device had worked off what was launched before the marks began.

    A copy on a stream of its own can overtake that backlog, so a step's work is taken to begin with its first kernel.
    """
    starts = ints(work["start_ns"])
    earlier = steps == UNKNOWN
    own = ~earlier & (ints(work["kind"]) == Kind.COMPUTE)
    groups = Groups.by(steps[own])
    first_kernel = dict(zip(steps[own][groups.sample_row].tolist(), groups.min(starts[own]).tolist(), strict=True))
    backlog = Union.of(starts[earlier], starts[earlier] + ints(work["duration_ns"])[earlier])
    begins = np.array([first_kernel.get(number, UNKNOWN) for number in numbers.tolist()], np.int64)
    last_before = np.searchsorted(backlog.starts, begins) - 1
    return nullable(np.minimum(np.append(backlog.ends, UNKNOWN)[last_before], begins))


def join_marks(tables: Derivation) -> None:
    marks = tables["step_marks"]
    repeated = len(marks) - len(marks["step"].unique())
    tables.notices.add("repeated_step", "info", _REPEATED_STEP, tables.source, repeated)
    steps = tables["steps"]
    if repeated:
        # It is not known which of a number's marks launched the work.
        steps = with_all_columns("steps", steps.drop_columns(["work_end_ns", "earlier_work_end_ns"]))
    tables["steps"] = _with_stub_marked(with_marks(steps, marks), tables["operator_totals"])


def with_marks(steps: pa.Table, marks: pa.Table) -> pa.Table:
    """One row for each marked step, joined to the device's row of the same number; then the unmarked ones."""
    unmarked = {row["step"]: row for row in steps.to_pylist()}
    rows = [
        unmarked.pop(mark["step"], {})
        | {"step": mark["step"], "start_ns": mark["start_ns"], "marked_ns": mark["duration_ns"]}
        # A server that has nothing to do still marks a step.
        | {"phase": mark["phase"], "tokens": mark["tokens"], "is_stub": True if mark["tokens"] == 0 else None}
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
    is_stub = pa.array([*map(bool, steps["is_stub"].to_pylist()[:-1]), True])
    return steps.set_column(steps.column_names.index("is_stub"), "is_stub", is_stub)
