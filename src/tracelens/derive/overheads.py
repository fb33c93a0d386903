"""Sums that rules need, taken at load time so that no cluster question reads every event."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from tracelens.derive.kernels import base_name
from tracelens.model.columns import UNKNOWN, Column, Groups, Ints, Mask, codes, ints, is_any, where_text
from tracelens.model.intervals import Union
from tracelens.model.tables import DEVICE_WORK, Columns, Kind

_CONVERTING_TYPE = re.compile(r"TransData|Transpose|TransposeD|Cast|aten::(_to_copy|copy_|contiguous)").fullmatch
# cuDNN and MIOpen convert inside other operators.
_CONVERTING_KERNEL = re.compile(r"nchwToNhwc|nhwcToNchw|batched_transpose").search
_INPUT = re.compile(
    r"enumerate\(DataLoader\)|^(data_?load(er|ing)?|(load|get|next|fetch|read)_?(batch|data))$", re.IGNORECASE
).search
_WAITING = re.compile(r"ProfilerStep#|(gloo|nccl|mpi):|c10d::|_c10d_functional::wait|record_param_comms").match

Row = dict[str, Any]


def kernel_overheads(kernels: pa.Table, totals: pa.Table) -> list[Row]:
    computes = ints(totals["kind"]) == Kind.COMPUTE
    by_type = computes & where_text(totals["type"], _CONVERTING_TYPE)
    by_name = computes & ~by_type & where_text(totals["name"], _CONVERTING_KERNEL)
    times, counts = ints(totals["total_ns"], 0), ints(totals["count"], 0)
    on_ai_cpu = where_text(kernels["core"], lambda core: core.upper().replace("_", "") == "AICPU")
    # Fetching a batch is the AI CPU's proper job, and its time is waiting.
    on_ai_cpu &= (ints(kernels["kind"]) == Kind.COMPUTE) & ~where_text(kernels["type"], "GetNext".__eq__)
    return [
        *_summed("conversion", totals["type"], by_type, times, counts),
        *_summed("conversion", totals["name"], by_name, times, counts),
        *_summed("ai_cpu", kernels["type"], on_ai_cpu, ints(kernels["duration_ns"]), np.ones(len(kernels), np.int8)),
    ]


def late_launches(spans: pa.Table, launches: dict[str, Ints]) -> list[Row]:
    """The time that the device stood idle before work whose launch had not yet returned."""
    starts, kinds = ints(spans["start_ns"]), ints(spans["kind"])
    durations = ints(spans["duration_ns"])
    work = np.flatnonzero(is_any(kinds, DEVICE_WORK))
    # With most launches missing, nothing can be said.
    if not len(work) or len(launches["work"]) < len(work) / 2:
        return []
    busy = Union.of(starts[work], starts[work] + durations[work])
    begins, calls = starts[launches["work"]], launches["call"]
    stretch = np.minimum(np.searchsorted(busy.starts, begins), len(busy.starts) - 1)
    opens_stretch = (busy.starts[stretch] == begins) & (stretch > 0)
    launched_at = np.minimum(starts[calls] + durations[calls], begins)
    late = np.zeros(len(busy.starts), np.int64)
    np.maximum.at(late, stretch[opens_stretch], (launched_at - busy.ends[stretch - 1])[opens_stretch])
    return [{"subject": "late_launch", "count": int((late > 0).sum()), "time_ns": int(late.sum())}]


def host_steps(operators: pa.Table) -> Columns:
    rows = operators.filter(ints(operators["step"]) != UNKNOWN)
    is_input = where_text(rows["name"], _INPUT)
    steps = Groups.by(ints(rows["step"]))
    totals = ints(rows["total_ns"], 0)
    # Names for reading input nest, so the longest stands for all.
    waited = steps.max(np.where(is_input, totals, 0))
    working = steps.sum(np.where(where_text(rows["name"], _WAITING), 0, ints(rows["self_ns"], 0)))
    longest = rows["name"][int(np.argmax(np.where(is_input, totals, -1)))].as_py() if is_input.any() else None
    return {
        "step": ints(rows["step"])[steps.sample_row],
        "busy_ns": np.maximum(working - waited, 0),
        "input_ns": waited,
        "input_name": [longest] * len(steps),
    }


def _summed(subject: str, labels: Column, chosen: Mask, times: Ints, counts: Ints) -> list[Row]:
    rows = np.flatnonzero(chosen)
    if not len(rows):
        return []
    types = Groups.by(codes(labels)[rows])
    by_type = types.sum(times[rows])
    largest = base_name(labels[int(rows[types.sample_row[by_type.argmax()]])].as_py() or "")
    return [{"subject": subject, "count": int(counts[rows].sum()), "time_ns": int(by_type.sum()), "largest": largest}]
