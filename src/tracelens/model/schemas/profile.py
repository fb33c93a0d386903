"""Timelines, kernels, operators and steps."""

from decimal import Decimal

import pyarrow as pa

from tracelens.model.rows import Row
from tracelens.model.schemas.types import FLOAT, INT, KIND, TEXT, TableColumns

_LANE = pa.int32()

# Facts of a recording: its label in a merged trace, and the number of GPUs where its process drove several.
MERGED_LABEL = "merged_label"
GPUS_OF_PROCESS = "gpus_of_process"


class DeviceTimeRow(Row, kw_only=True):
    """One row: the split of all of a recording's device time."""

    table_name = "device_time"

    window_ns: int | None = None
    compute_ns: int | None = None
    communication_ns: int | None = None
    overlap_ns: int | None = None
    exposed_communication_ns: int | None = None
    exposed_memory_ns: int | None = None
    idle_ns: int | None = None


class StepMarkRow(Row, kw_only=True):
    """`phase` (prefill, decode or mixed) and `tokens` are those of an inference server's step."""

    table_name = "step_marks"

    step: int
    start_ns: int
    duration_ns: int
    phase: str | None = None
    tokens: int | None = None


class StepRow(Row, kw_only=True):
    """A step's mark, and the split of its device time. Either can be unknown."""

    table_name = "steps"

    step: int
    start_ns: int | None = None
    marked_ns: int | None = None
    is_stub: bool | None = None
    window_ns: int | None = None
    compute_ns: int | None = None
    communication_ns: int | None = None
    overlap_ns: int | None = None
    exposed_communication_ns: int | None = None
    exposed_memory_ns: int | None = None
    idle_ns: int | None = None
    # The instant at which the device work that the step launched had ended, and the work launched before the step.
    work_end_ns: int | None = None
    earlier_work_end_ns: int | None = None
    phase: str | None = None
    tokens: int | None = None


class IterationRow(StepRow, kw_only=True):
    """Derived: one repetition of the work in a recording without steps. `marked_ns` is its length on the host."""

    table_name = "iterations"


class StepPhasesRow(Row, kw_only=True):
    """Graph mode. `model` is null on whole-step rows, which overlap single graphs' rows and are never added to them."""

    table_name = "step_phases"

    step: int | None = None
    model: int | None = None
    start_ns: int | None = None
    duration_ns: int | None = None
    interval_ns: int | None = None
    forward_backward_ns: int | None = None
    tail_ns: int | None = None


class SpanTotalsRow(Row, kw_only=True):
    table_name = "span_totals"

    count: int
    total_ns: Decimal  # spans overlap, so their sum can exceed 64 bits


DEVICE_TIME_COLUMNS = tuple(DeviceTimeRow.columns())

# `args` columns hold row numbers in the recording's argument blocks; `lane` columns, row numbers in `lanes`.
COLUMNS: TableColumns = {
    "lanes": {"process": pa.string(), "thread": pa.string(), "pid": pa.string(), "tid": pa.string()},
    "spans": {
        "lane": _LANE,
        "name": TEXT,
        "category": TEXT,
        "kind": KIND,
        "start_ns": INT,
        "duration_ns": INT,
        "args": INT,
        "end_args": INT,
        "input_shapes": TEXT,
        "input_types": TEXT,
        "input_values": TEXT,  # only where the arithmetic depends on them
        "elapsed_ns": INT,  # derived: running sum of duration_ns
    },
    # Row numbers in `spans`: device work, the host span that launched it, and (derived) the operator around that.
    "launches": {"work": INT, "call": INT, "operator": INT},
    # The launches that were captured into graphs, and the spans around them. Each capture has its own clock.
    # A launch has the number of its `graph`, and on ROCm the name of its `kernel`.
    "captured_spans": {
        "capture": _LANE,
        "name": TEXT,
        "kind": KIND,
        "start_ns": INT,
        "duration_ns": INT,
        "input_shapes": TEXT,
        "input_types": TEXT,
        "input_values": TEXT,
        "batch_size": INT,
        "graph": INT,
        "kernel": TEXT,
    },
    # Derived: replayed work as a row of `spans`, and its launch and operator as rows of `captured_spans`.
    "captured_launches": {"work": INT, "call": INT, "operator": INT},
    "instants": {"lane": _LANE, "name": TEXT, "category": TEXT, "time_ns": INT, "args": INT},
    "counters": {"lane": _LANE, "name": TEXT, "time_ns": INT, "args": INT},
    "flows": {"lane": _LANE, "category": TEXT, "phase": TEXT, "id": pa.string(), "time_ns": INT},
    "kernels": {
        "name": TEXT,
        "type": TEXT,
        "kind": KIND,
        "core": TEXT,
        "stream": TEXT,
        "step": INT,
        "start_ns": INT,
        "duration_ns": INT,
        "input_shapes": TEXT,
        "input_types": TEXT,
        "input_formats": TEXT,
        "output_shapes": TEXT,
        "memory_bound": KIND,  # from pipe counters: 1 if moving data took longer than computing, else 0
        "counted_flops": FLOAT,  # from hardware counters: cube plus vector
    },
    "step_marks": StepMarkRow.columns(),
    "step_phases": StepPhasesRow.columns(),
    "step_segments": {"step": INT, "model": INT, "name": TEXT, "start_ns": INT, "duration_ns": INT},
    # Derived from the tables above. A loader whose format holds only totals gives them itself.
    "lane_rows": {"lane": _LANE, "depth": pa.int32(), "first": INT, "count": INT},
    "span_totals": SpanTotalsRow.columns(),
    "kernel_totals": {"name": TEXT, "type": TEXT, "kind": KIND, "count": INT, "total_ns": INT},
    "operator_totals": {
        "name": TEXT,
        "kind": KIND,
        "step": INT,
        "count": INT,
        "total_ns": INT,
        "self_ns": INT,
        "device_ns": INT,
        "self_device_ns": INT,
    },
    "device_time": DeviceTimeRow.columns(),
    "steps": StepRow.columns(),
    "iterations": IterationRow.columns(),
}

# A loader may give these for `derive` to use; they are not stored. `span` is a row number in `spans`.
DRAFT_TABLES: TableColumns = {
    # The number that a launch call shares with its device work.
    "span_correlations": {"span": INT, "correlation": INT},
    # The arguments in which PyTorch describes a collective, as JSON.
    "span_exchanges": {"span": INT, "json": TEXT},
}
