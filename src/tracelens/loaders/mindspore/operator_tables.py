"""The profiler's tables of operators and their types. Their shares are not read: releases disagree on the unit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from tracelens.loaders.mindspore.device import MS, US, Device
from tracelens.loaders.shared.mindspore_operators import (
    Operator,
    Operators,
    Tensor,
    read_host_framework,
    short_name,
    type_in_name,
)
from tracelens.model.notices import NoticeLog
from tracelens.model.schemas.mindspore import ReportedOperatorRow
from tracelens.readers.csv import Column, number, read_csv, text
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import json_cell

_TYPE = text("op_type", "kernel_type", required=True)
_ASCEND_NAME = text("full_op_name", "full_kernel_name", "full_kernel_time", "op_name", required=True)
_ASCEND_TYPES = {
    "type": _TYPE,
    "total_ns": number("total_time", "execution_time", unit=MS, required=True),
    "count": number("execution_frequency"),
}
_ASCEND_DETAIL = {
    "name": _ASCEND_NAME,
    "mean_ns": number("execution_time", "avg_execution_time", unit=MS, required=True),
    "count": number("execution_frequency"),
}
_HOST_DETAIL = {
    "side": text("op_side"),
    "type": text("op_type"),
    "name": text("full_op_name", "op_full_name", required=True),
    "count": number("op_occurrences"),
    "total_ns": Column({"op_total_time(ms)": MS, "op_total_time(us)": US}, required=True),
    "mean_ns": Column({"op_avg_time(ms)": MS, "op_avg_time(us)": US}),
    "subgraph": text("subgraph"),
    "device_ns": number("cuda_activity_cost_time(us)", unit=US),
    "device_calls": number("cuda_activity_call_count"),
}
_HOST_TYPES = {
    "type": _TYPE,
    "count": number("type_occurrences"),
    "count_per_step": number("execution_frequency(per-step)"),
    "total_ns": Column({"total_compute_time": MS, "total_compute_time(ms)": MS, "total_time(us)": US}, required=True),
    "mean_ns": Column({"avg_time(ms)": MS, "avg_time(us)": US}),
}
_LISTINGS = {
    "aicore_type": _ASCEND_TYPES,
    "aicore_detail": _ASCEND_DETAIL,
    "pynative_type": _ASCEND_TYPES,
    "pynative_detail": _ASCEND_DETAIL,
    "gpu_type": _HOST_TYPES,
    "gpu_detail": _HOST_DETAIL,
    "cpu_type": _HOST_TYPES,
    "cpu_detail": _HOST_DETAIL,
    "cuda_activity": {
        "name": text("name", required=True),
        "type": text("type"),
        "operator": text("op_full_name"),
        "stream": text("stream_id"),
        "block_dim": text("block_dim"),
        "grid_dim": text("grid_dim"),
        "count": number("occurrences"),
        "total_ns": number("total_duration(us)", unit=US, required=True),
        "mean_ns": number("avg_duration(us)", unit=US),
        "max_ns": number("max_duration(us)", unit=US),
        "min_ns": number("min_duration(us)", unit=US),
    },
}
_AI_CPU = {
    "type": text("kernel_type", "op_type", "node_name", required=True),
    "total_ns": number("total_time", "total_time(ms)", unit=MS, required=True),
    "dispatch_ns": number("dispatch_time", "dispatch_time(ms)", unit=MS),
    "start_ns": number("run_start", "run_start(us)", unit=US),
    "end_ns": number("run_end", "run_end(us)", unit=US),
}
_FRAMEWORK = {
    "name": text("full_kernel_name", "full_op_name", required=True),
    "type": text("op_type", "kernel_type"),
    "subgraph": text("subgraph"),
    "tensors": text("op_info"),
}


@dataclass(frozen=True)
class AiCpuCall:
    type: str
    total_ns: int
    dispatch_ns: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None


def read_operators(device: Device) -> Operators:
    known = device.read("cpu_framework", read_host_framework) or {}
    known |= device.read("gpu_framework", read_host_framework) or {}
    return Operators(known | (device.read("framework", _read_framework) or {}))


def add_operator_tables(device: Device, operators: Operators) -> list[AiCpuCall]:
    """Fills `reported_operators`, and returns the AI CPU's calls."""
    for listing in _LISTINGS:
        device.read_rows(listing, partial(_read_listing, listing, operators))
    calls = device.read("aicpu", lambda file, notices: [AiCpuCall(**row) for row in _rows(file, _AI_CPU, notices)])
    device.read_rows("aicpu", lambda *_: _ai_cpu_totals(calls or []))
    return calls or []


def _read_framework(file: RunFile, notices: NoticeLog) -> dict[str, Operator]:
    operators = {}
    for row in read_csv(file, _FRAMEWORK, notices).to_pylist():
        tensors = json_cell(row.get("tensors"), dict[str, Tensor], file, notices)
        operators[row["name"]] = Operator(row.get("type"), row.get("subgraph"), tensors or {})
    return operators


def _read_listing(
    listing: str, operators: Operators, file: RunFile, notices: NoticeLog
) -> Iterator[ReportedOperatorRow]:
    for cells in _rows(file, _LISTINGS[listing], notices):
        if "total_ns" not in cells:
            cells["total_ns"] = cells["mean_ns"] * (1 if cells.get("count") is None else cells["count"])
        row = ReportedOperatorRow(listing=listing, **cells)
        if row.mean_ns is None and row.count:
            row.mean_ns = round(row.total_ns / row.count)
        if row.name and listing.endswith("_detail"):
            operator = operators[row.name]
            row.short_name = short_name(row.name)
            row.type = row.type or operators.type_of(row.name)
            row.subgraph = row.subgraph or operator.subgraph
            row.tensors = msgspec.json.encode(operator.tensors).decode() if operator.tensors else None
        yield row


def _ai_cpu_totals(calls: list[AiCpuCall]) -> Iterator[ReportedOperatorRow]:
    by_name: dict[str, list[AiCpuCall]] = defaultdict(list)
    for call in calls:
        by_name[call.type].append(call)
    for name, group in by_name.items():
        total = sum(call.total_ns for call in group)
        dispatches = [call.dispatch_ns for call in group if call.dispatch_ns is not None]
        yield ReportedOperatorRow(
            listing="aicpu_detail",
            name=name,
            short_name=short_name(name),
            type=type_in_name(name),
            count=len(group),
            total_ns=total,
            mean_ns=round(total / len(group)),
            dispatch_ns=round(sum(dispatches) / len(dispatches)) if dispatches else None,
        )


def _rows(file: RunFile, columns: dict[str, Column], notices: NoticeLog) -> list[Any]:
    rows = read_csv(file, columns, notices).to_pylist()
    usable = [row for row in rows if all(value >= 0 for value in row.values() if isinstance(value, int))]
    message = "Rows with a negative time or count were dropped."
    notices.add("invalid_row", "warning", message, file.name, len(rows) - len(usable))
    return usable
