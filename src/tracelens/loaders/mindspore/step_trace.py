"""The step trace, in ticks of 10 ns: each step's phases, and three columns for each communication operator."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.mindspore.device import Device
from tracelens.loaders.mindspore.timeline import AI_CPU_PID
from tracelens.model.columns import UNKNOWN, Ints, ints, is_any, nullable, text_column
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import Kind
from tracelens.readers.csv import Header, plain_name, read_rows, text, whole_rows
from tracelens.readers.decimals import scaled_integer, scaled_integers
from tracelens.readers.files import RunFile
from tracelens.readers.text import read_text

_TICK_DIGITS = 1
_REQUIRED = {name: text(name, required=True) for name in ("step_num", "start_point", "total")}
_PHASES = {
    "duration_ns": ("total",),
    "interval_ns": ("iteration_interval",),
    "forward_backward_ns": ("fp_and_bp", "fp"),
    "tail_ns": ("tail",),
}
_POINTS = {
    "start_ns": "start_point",
    "end_ns": "end_point",
    "forward_start_ns": "fp_point",
    "backward_end_ns": "bp_point",
}
_MEAN = 0


@dataclass(frozen=True)
class StepTrace:
    """A row for each step, and one with the step `_MEAN`. Cells are nanoseconds on the device's clock."""

    header: Header
    steps: Ints
    cells: Ints

    def column(self, *names: str) -> Ints:
        place = self.header.find(text(*names))
        return self.cells[:, place[0]] if place else np.full(len(self.steps), UNKNOWN)


def add_step_trace(device: Device) -> int:
    """Steps are moved to the timeline's clock. Returns the device's clock at the timeline's origin."""
    first_ns = device.read("first_tick", _read_first_tick) if device.target == "ascend" else 0
    trace = device.read("step_trace", _read_step_trace)
    if trace is None:
        return first_ns or 0
    is_real = trace.steps != _MEAN
    starts = trace.column("start_point")
    if first_ns is None:
        first_ns = _estimated_first_ns(device, trace) if is_real.any() else 0
    if "fp" in trace.header.positions:
        device.draft.facts["inference"] = "true"
    phases = {name: trace.column(*headers) for name, headers in _PHASES.items()}
    phases = {name: np.where(values < 0, UNKNOWN, values) for name, values in phases.items()}
    marks = {"step": trace.steps[is_real], "start_ns": starts[is_real] - first_ns}
    device.add("step_phases", marks | {name: nullable(values[is_real]) for name, values in phases.items()})
    device.add("mean_step_phases", {name: nullable(values[~is_real]) for name, values in phases.items()})
    if is_real.any():
        device.draft.tables["step_marks"] = marks | {"duration_ns": phases["duration_ns"][is_real]}
    points = {name: trace.column(header) for name, header in _POINTS.items()}
    as_written = {name: nullable(values) for name, values in (points | phases).items()}
    device.add("step_trace_points", {"step": nullable(trace.steps, _MEAN), **as_written})
    _add_segments(device, trace, np.where(is_real, first_ns, starts))
    device.keep_document("step_points", dict[str, str | None] | list[dict[str, str | None]])  # type: ignore[arg-type]
    return first_ns


def _add_segments(device: Device, trace: StepTrace, origins: Ints) -> None:
    ending = re.compile(r"[ _]?start[ _]?point$", re.IGNORECASE)
    names = [name for header in trace.header.names if (name := ending.sub("", header)) not in ("", header)]
    if not names:
        return
    starts = np.stack([trace.column(f"{name}_start_point") for name in names], axis=1)
    durations = np.stack([trace.column(name) for name in names], axis=1)
    # Zeros mean that the operator did not run.
    rows, operators = np.nonzero((starts > 0) & (durations >= 0))
    segments = pa.table(
        {
            "step": trace.steps[rows],
            "name": text_column(operators, names),
            "start_ns": starts[rows, operators] - origins[rows],
            "duration_ns": durations[rows, operators],
        }
    )
    is_mean = trace.steps[rows] == _MEAN
    device.add("step_segments", segments.filter(~is_mean))
    device.add("mean_step_segments", segments.filter(is_mean).drop_columns("step"))


def _estimated_first_ns(device: Device, trace: StepTrace) -> int:
    """Without the timeline's first tick: by its lane of steps, or else by its first AI Core task."""
    real = np.flatnonzero(trace.steps != _MEAN)
    starts = dict(zip(trace.steps[real].tolist(), trace.column("start_point")[real].tolist(), strict=True))
    for mark in device.table("step_marks").to_pylist():
        if mark["step"] in starts:
            return int(starts[mark["step"]] - mark["start_ns"])
    spans = device.table("spans")
    on_ai_cpu = pc.equal(device.table("lanes")["pid"], AI_CPU_PID).to_numpy()[ints(spans["lane"])]
    tasks = ints(spans["start_ns"])[is_any(ints(spans["kind"]), [Kind.COMPUTE]) & ~on_ai_cpu]
    if not len(tasks):
        return 0
    message = "There is no min_cycle_counter file, so the first step is taken to start with the timeline's first task."
    device.tell("clock_assumed", message, "step_trace")
    return int(min(starts.values()) - tasks.min())


def _read_first_tick(file: RunFile, notices: NoticeLog) -> int:
    first_ns = scaled_integer(read_text(file), _TICK_DIGITS)
    if first_ns < 0:
        raise UnreadableError("The file does not hold a count of ticks.")
    return first_ns


def _read_step_trace(file: RunFile, notices: NoticeLog) -> StepTrace:
    """It can have many thousands of columns, so all cells are converted as one array."""
    header, rows = _read_rows(file, notices)
    texts = pc.ascii_trim(pa.array([cell for row in rows for cell in row], pa.string()), ' \t"')
    # Ticks are whole, so a comma can only be a spreadsheet's decimal mark.
    texts = pc.replace_substring_regex(texts, r"^(\d+),(\d{1,2}|\d+[eE][+-]?\d+)$", r"\1.\2")
    cells = scaled_integers(texts, _TICK_DIGITS).reshape(len(rows), len(header.names))
    place = header.positions["stepnum"]
    steps = np.where(cells[:, place] < 0, UNKNOWN, cells[:, place] // 10**_TICK_DIGITS)
    steps[[row[place].strip() == "-" for row in rows]] = _MEAN
    cells[:, place] = 0
    trace = StepTrace(header, steps, cells)
    usable = (steps >= 0) & (trace.column("start_point") >= 0) & (trace.column("total") >= 0)
    usable[np.flatnonzero(steps == _MEAN)[:-1]] = False
    message = "Rows without a usable step_num, start_point and total were dropped."
    notices.add("incomplete_row", "warning", message, file.name, int((~usable).sum()))
    trace = StepTrace(header, steps[usable], cells[usable])
    invalid = int((trace.cells == UNKNOWN).sum())
    notices.add("invalid_number", "warning", "Cells that are not numbers were not read.", file.name, invalid)
    ends = trace.column("end_point")
    differs = (trace.steps != _MEAN) & (ends >= 0) & (ends != trace.column("start_point") + trace.column("total"))
    message = "start_point and total do not add up to end_point, as when a spreadsheet has rounded them."
    notices.add("rounded_times", "warning", message, file.name, int(differs.sum()))
    return trace


def _read_rows(file: RunFile, notices: NoticeLog) -> tuple[Header, list[list[str]]]:
    """Without the columns that users have added, such as notes."""
    header, rows = read_rows(file, _REQUIRED)
    known = {"stepnum", *(plain_name(name) for names in _PHASES.values() for name in names)}
    known |= {name.removesuffix("startpoint") for name in header.positions if name.endswith("startpoint")} - {""}
    kept = sorted(place for name, place in header.positions.items() if name in known or name.endswith("point"))
    cells = [[row[place] for place in kept] for row in whole_rows(rows, len(header.names), file, notices)]
    return Header([header.names[place].strip() for place in kept]), cells
