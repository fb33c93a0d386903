"""Sums that rules need, taken at load time so that no cluster question reads every event."""

import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import UNKNOWN, Column, Groups, Ints, Mask, codes, ints, is_any, where_text
from tracelens.model.intervals import Union
from tracelens.model.rows import columns_of
from tracelens.model.schemas.cluster import OverheadRow
from tracelens.model.tables import HOST_WORK, Kind
from tracelens.model.vocabulary.host import is_input, is_waiting
from tracelens.model.vocabulary.kernels import (
    base_name,
    is_ai_cpu_core,
    is_batch_fetch,
    is_converting_kernel,
    is_converting_type,
)


def add_overheads(tables: Derivation) -> None:
    kernels = tables["kernels"]
    rows = _kernel_overheads(kernels, tables["kernel_totals"])
    if "steps" not in tables:
        starts = ints(kernels["start_ns"])
        rows += _input_wait(tables["spans"], Union.of(starts, starts + ints(kernels["duration_ns"])))
    tables["overheads"] = columns_of(rows)


def _input_wait(spans: pa.Table, busy: Union) -> list[OverheadRow]:
    """The time in which the host read input, and a device that had begun its work had none."""
    reads = spans.select(["name", "start_ns", "duration_ns"]).filter(
        where_text(spans["name"], is_input, among=is_any(ints(spans["kind"]), HOST_WORK))
    )
    if not len(reads):
        return []
    starts, durations = ints(reads["start_ns"]), ints(reads["duration_ns"])
    reading = Union.of(starts, starts + durations)
    opens, closes = reading.starts, reading.ends
    if len(busy.starts):
        opens, closes = np.clip([opens, closes], busy.starts[0], busy.ends[-1])
    waited_ns = int((closes - opens - busy.within(opens, closes)).sum())
    name = reads["name"][int(durations.argmax())].as_py()
    return [OverheadRow(subject="input", count=len(opens), time_ns=waited_ns, largest=name)]


def _kernel_overheads(kernels: pa.Table, totals: pa.Table) -> list[OverheadRow]:
    computes = ints(totals["kind"]) == Kind.COMPUTE
    by_type = computes & where_text(totals["type"], is_converting_type)
    by_name = computes & ~by_type & where_text(totals["name"], is_converting_kernel)
    times, counts = ints(totals["total_ns"], 0), ints(totals["count"], 0)
    on_ai_cpu = where_text(kernels["core"], is_ai_cpu_core)
    on_ai_cpu &= (ints(kernels["kind"]) == Kind.COMPUTE) & ~where_text(kernels["type"], is_batch_fetch)
    return [
        *_summed("conversion", totals["type"], by_type, times, counts),
        *_summed("conversion", totals["name"], by_name, times, counts),
        *_summed("ai_cpu", kernels["type"], on_ai_cpu, ints(kernels["duration_ns"]), np.ones(len(kernels), np.int8)),
    ]


def add_host_steps(tables: Derivation) -> None:
    operators = tables["operator_totals"]
    rows = operators.filter(ints(operators["step"]) != UNKNOWN)
    reads_input = where_text(rows["name"], is_input)
    steps = Groups.by(ints(rows["step"]))
    totals = ints(rows["total_ns"], 0)
    # Names for reading input nest, so the longest stands for all.
    waited = steps.max(np.where(reads_input, totals, 0))
    working = steps.sum(np.where(where_text(rows["name"], is_waiting), 0, ints(rows["self_ns"], 0)))
    longest = rows["name"][int(np.argmax(np.where(reads_input, totals, -1)))].as_py() if reads_input.any() else None
    tables["host_steps"] = {
        "step": ints(rows["step"])[steps.sample_row],
        "busy_ns": np.maximum(working - waited, 0),
        "input_ns": waited,
        "input_name": [longest] * len(steps),
    }


def _summed(subject: str, labels: Column, chosen: Mask, times: Ints, counts: Ints) -> list[OverheadRow]:
    rows = np.flatnonzero(chosen)
    if not len(rows):
        return []
    types = Groups.by(codes(labels)[rows])
    by_type = types.sum(times[rows])
    largest = base_name(labels[int(rows[types.sample_row[by_type.argmax()]])].as_py() or "")
    return [OverheadRow(subject=subject, count=int(counts[rows].sum()), time_ns=int(by_type.sum()), largest=largest)]
