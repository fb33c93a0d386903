"""The kernel table, which torch_npu calls kernel_details.csv and msprof op_summary_*.csv."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import UNKNOWN, codes, ints, where_text, whole, words
from tracelens.model.drafts import DEVICE
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import Kind
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.model.vocabulary.kernels import is_link_core, kernel_type
from tracelens.readers.csv import Column, instant, number, read_csv, text
from tracelens.readers.files import RunFile

FLOP_COUNTERS = tuple(f"{core}{unit}_fops" for core in ("aic_", "aiv_", "") for unit in ("cube", "vector"))
# The share of a kernel's time in which a pipe was busy. Chips with one kind of core write no prefix.
_PIPE_RATIOS = {
    "computing_cube": ("aic_mac_ratio", "mac_ratio"),
    "computing_vector": ("aiv_vec_ratio", "vec_ratio"),
    "loading_cube": ("aic_mte2_ratio", "mte2_ratio"),
    "loading_vector": ("aiv_mte2_ratio",),
    "storing_vector": ("aiv_mte3_ratio", "mte3_ratio"),
}
_CORES = re.compile(r"(KERNEL_)?(AI_?(VECTOR_)?(CORE|CPU|VEC)|MIX_AI[CV])|DSA(_SQE)?|HCCL|COMMUNICATION").fullmatch
_TASKS = {
    "name": text("kernel_name"),
    "core": text("kernel_type", required=True),
    "start_ns": instant("task_start(us)", required=True),
    "duration_ns": number("task_time(us)", unit=1000, required=True),
    "stream": text("stream_id"),
    DEVICE: number("Device_id"),
}
_COLUMNS = {
    "name": text("Name", "Op Name", required=True),
    "start_ns": Column(
        {"Start Time(us)": 1000, "Task Start Time(us)": 1000, "Task Start Time(ns)": 1, "Task Start Time": 1},
        required=True,
        is_instant=True,
    ),
    "duration_ns": number("Duration(us)", "Task Duration(us)", unit=1000, required=True),
    "type": text("Type", "OP Type"),
    "core": text("Accelerator Core", "Task Type"),
    "stream": text("Stream ID"),
    "step": number("Step Id"),
    "input_shapes": text("Input Shapes"),
    "input_types": text("Input Data Types"),
    "input_formats": text("Input Formats"),
    "output_shapes": text("Output Shapes"),
    DEVICE: number("Device_id"),
    **{counter: number(counter) for counter in FLOP_COUNTERS},
    **{name: number(*headers, unit=1000) for name, headers in _PIPE_RATIOS.items()},
}


def read_kernel_table(file: RunFile, notices: NoticeLog) -> pa.Table:
    return classified_kernels(_with_bound(_with_flops(read_csv(file, _COLUMNS, notices))), file, notices)


def _with_bound(table: pa.Table) -> pa.Table:
    present = [name for name in _PIPE_RATIOS if name in table.column_names]
    computing = [table[name] for name in present if name.startswith("computing")]
    moving = [table[name] for name in present if not name.startswith("computing")]
    table = table.drop_columns(present)
    if not computing or not moving:
        return table
    computes, moves = (ints(pc.max_element_wise(*pipes), 0) for pipes in (computing, moving))
    return table.append_column(
        "memory_bound", pa.array((moves > computes).view(np.int8), mask=(moves <= 0) & (computes <= 0))
    )


def read_task_table(file: RunFile, notices: NoticeLog) -> pa.Table:
    """The kernels among the tasks of task_time_*.csv."""
    tasks = read_csv(file, _TASKS, notices)
    if "name" not in tasks.column_names:
        raise UnreadableError("No header row has the columns that are needed. Missing: kernel_name.")
    return classified_kernels(
        tasks.filter((codes(tasks["name"]) >= 0) & where_text(tasks["core"], _CORES)), file, notices
    )


def classified_kernels(table: pa.Table, file: RunFile, notices: NoticeLog) -> pa.Table:
    durations = ints(table["duration_ns"])
    impossible = (durations < 0) | (ints(table["start_ns"]) + durations >= TIME_LIMIT_NS)
    if impossible.any():
        message = "Kernels with a negative or impossibly long duration were dropped."
        notices.add("invalid_time", "warning", message, file.name, int(impossible.sum()))
        table = table.filter(~impossible)
    return with_kinds(with_types(table))


def with_kinds(table: pa.Table) -> pa.Table:
    """By the core. Those that communicate on another core are told by their names later."""
    kinds = np.full(len(table), Kind.COMPUTE, np.int8)
    if "core" in table.column_names:
        kinds[where_text(table["core"], is_link_core)] = Kind.COMMUNICATION
    return table.append_column("kind", pa.array(kinds))


def _with_flops(table: pa.Table) -> pa.Table:
    counters = [name for name in FLOP_COUNTERS if name in table.column_names]
    if not counters:
        return table
    flops, uncounted = np.zeros(len(table)), np.ones(len(table), np.bool_)
    for name in counters:
        counts = ints(table[name])
        flops += np.maximum(counts, 0)
        uncounted &= counts == UNKNOWN
    return table.drop_columns(counters).append_column("counted_flops", pa.array(flops, mask=uncounted))


def with_types(table: pa.Table) -> pa.Table:
    """Level0 records no types; the name is the nearest thing."""
    typed = "type" in table.column_names
    if typed and not table["type"].null_count:
        return table
    given, type_of = (words(table["type"]), codes(table["type"])) if typed else ([], np.full(len(table), -1))
    types = pa.array([*given, *map(kernel_type, words(table["name"]))], pa.string()).dictionary_encode()
    column = whole(types).take(np.where(type_of >= 0, type_of, codes(table["name"]) + len(given)))
    return (table.drop_columns("type") if typed else table).append_column("type", column)
