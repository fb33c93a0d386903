"""Iterations, inferred for a recording that marks no steps.

The layers of one forward pass repeat too, and a wrong iteration is worse than none. So it takes either a call that a
training loop makes once a round, or kernels of which every one comes back in every round.
"""

import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.derive.kernels import steps_of_work
from tracelens.derive.steps import split_by_step, with_marks
from tracelens.model.columns import Ints, Mask, codes, ints, is_any, where_text
from tracelens.model.step_marks import step_at
from tracelens.model.tables import DEVICE_WORK, HOST_WORK, Kind, make_table, with_all_columns
from tracelens.model.vocabulary.frames import is_optimizer_step
from tracelens.model.vocabulary.host import is_input

_FEWEST_ROUNDS = 3
# Kernels alone are weaker evidence.
_FEWEST_KERNEL_ROUNDS = 4
# A host can run a bare stack of layers once. Few layers have this many kernels, and most whole models do.
_MORE_THAN_A_LAYER = 50
# Two rounds are alike if they differ in at most this part of their calls.
_DIFFERENCE = 0.05
_MOSTLY = 0.75
_COVERED = 0.9
# Names are counted in this many bins, which bounds the memory for a long recording.
_BINS = 127


def add_iterations(tables: Derivation) -> None:
    if "steps" in tables:
        return
    if (bounds := _by_training_loop(tables["spans"])) is not None:
        marks = _marks(bounds)
        iterations = with_marks(_device_time(tables, marks, by_launch=True), marks)
    elif (bounds := _by_kernels(tables["kernels"], has_host="operator_totals" in tables)) is not None:
        iterations = _device_time(tables, _marks(bounds), by_launch=False)
    else:
        return
    tables["iterations"] = iterations
    message = (
        f"No steps are marked, but the work repeats {len(iterations):,} times, and these iterations are timed. "
        "Findings are about the whole recording."
    )
    tables.notices.add("steps_inferred", "info", message, rank=tables.draft.rank)


def _by_training_loop(spans: pa.Table) -> Ints | None:
    """The instants between iterations: where the optimizer has stepped, or else where a batch is asked for."""
    on_host = is_any(ints(spans["kind"]), HOST_WORK)
    starts, durations = ints(spans["start_ns"]), ints(spans["duration_ns"])
    if len(stepped := _rarest(spans, where_text(spans["name"], is_optimizer_step, among=on_host))):
        bounds = np.r_[starts[on_host].min(), np.sort(starts[stepped] + durations[stepped])]
    elif len(fetched := _rarest(spans, where_text(spans["name"], is_input, among=on_host))):
        bounds = np.r_[np.sort(starts[fetched]), (starts + durations)[on_host].max()]
    else:
        return None
    is_operator = ints(spans["kind"]) == Kind.OPERATOR
    calls = _calls_in_rounds(bounds, starts[is_operator], codes(spans["name"])[is_operator])
    is_alike, sizes = _are_alike(calls), calls.sum(axis=1)
    # A recording can begin and end in the middle of an iteration. A first one with more calls is a warm-up.
    first = 0 if is_alike[0] or sizes[0] > np.median(sizes) else 1
    end = len(calls) if is_alike[-1] else len(calls) - 1
    is_clear = end - first >= _FEWEST_ROUNDS and is_alike[1:end].mean() >= _MOSTLY
    covers_recording = sizes[first:end].sum() >= max(_COVERED * is_operator.sum(), 1)
    return bounds[first : end + 1] if is_clear and covers_recording else None


def _rarest(spans: pa.Table, chosen: Mask) -> Ints:
    """The rows of the name that is chosen least often, among those that repeat."""
    rows = np.flatnonzero(chosen)
    names = codes(spans["name"])[rows]
    distinct, counts = np.unique(names, return_counts=True)
    repeats = counts >= _FEWEST_ROUNDS
    if not repeats.any():
        return rows[:0]
    rarest: Ints = rows[names == distinct[repeats][counts[repeats].argmin()]]
    return rarest


def _by_kernels(kernels: pa.Table, *, has_host: bool) -> Ints | None:
    """The instants between iterations, if the device does nothing but repeat one sequence.

    One forward pass fails this, because the kernels before and after its layers run only once.
    """
    rows = np.flatnonzero(ints(kernels["kind"]) == Kind.COMPUTE)
    rows = rows[np.argsort(ints(kernels["start_ns"])[rows], kind="stable")]
    starts = ints(kernels["start_ns"])[rows]
    _, names, counts = np.unique(codes(kernels["name"])[rows], return_inverse=True, return_counts=True)
    if len(counts) < 2 or counts.min() < _FEWEST_KERNEL_ROUNDS:
        return None
    anchors = _steadiest_of_rarest(names, counts)
    length = int(np.median(np.diff(anchors)))
    if has_host and length < _MORE_THAN_A_LAYER:
        return None
    # Rounds are counted from the recording's first kernel.
    cuts = np.r_[anchors, anchors[-1] + length] - anchors[0]
    cuts = cuts[cuts <= len(rows)]
    end_ns = (ints(kernels["start_ns"]) + ints(kernels["duration_ns"])).max()
    bounds: Ints = np.r_[starts, end_ns][cuts]
    is_clear = len(cuts) > _FEWEST_KERNEL_ROUNDS and len(rows) - cuts[-1] < length
    return bounds if is_clear and _are_alike(_calls_in_rounds(bounds, starts, names)).all() else None


def _steadiest_of_rarest(names: Ints, counts: Ints) -> Ints:
    """The positions of a kernel that runs once a round. Where streams race, not all keep their place."""
    rare = np.flatnonzero(counts[names] == counts.min())
    positions = rare[np.argsort(names[rare], kind="stable")].reshape(-1, counts.min())
    steadiest: Ints = positions[np.lexsort((positions[:, 0], np.diff(positions).std(axis=1)))[0]]
    return steadiest


def _calls_in_rounds(bounds: Ints, starts: Ints, names: Ints) -> Ints:
    """A row for each round, with the number of calls of each name."""
    rounds = np.searchsorted(bounds, starts, side="right") - 1
    inside = (rounds >= 0) & (rounds < len(bounds) - 1)
    cells = rounds[inside] * _BINS + names[inside] % _BINS
    return np.bincount(cells, minlength=(len(bounds) - 1) * _BINS).reshape(-1, _BINS)


def _are_alike(calls: Ints) -> Mask:
    usual = np.median(calls, axis=0)
    is_alike: Mask = np.abs(calls - usual).sum(axis=1) <= _DIFFERENCE * usual.sum()
    return is_alike


def _marks(bounds: Ints) -> pa.Table:
    numbers = np.arange(1, len(bounds))
    marks = {"step": numbers, "start_ns": bounds[:-1], "duration_ns": np.diff(bounds)}
    return with_all_columns("step_marks", make_table("step_marks", marks))


def _device_time(tables: Derivation, marks: pa.Table, *, by_launch: bool) -> pa.Table:
    work = tables["kernels"]
    steps = step_at(marks, ints(work["start_ns"]))
    if by_launch and "launches" in tables:
        rows = np.flatnonzero(is_any(ints(tables["spans"]["kind"]), DEVICE_WORK))
        work = tables["spans"].select(["kind", "start_ns", "duration_ns"]).take(rows)
        steps = steps_of_work(tables, rows, marks)
    return with_all_columns("iterations", make_table("iterations", split_by_step(work, steps, tables.draft)))
