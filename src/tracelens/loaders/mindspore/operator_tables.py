"""The profiler's tables of operators and their types. Their shares are not read: releases disagree on the unit."""

from collections import defaultdict
from functools import partial

import msgspec
import pyarrow as pa

from tracelens.loaders.mindspore.device import MS, US, Device, Row, short_name, table_of
from tracelens.loaders.mindspore.framework import Operators, type_in_name
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv import Column, number, read_csv, text
from tracelens.readers.files import RunFile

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


def add_operator_tables(device: Device, operators: Operators) -> list[Row]:
    """Fills `reported_operators`, and returns the AI CPU's calls."""
    for listing in _LISTINGS:
        device.read_tables(listing, partial(_read_listing, listing, operators))
    calls: list[Row] = []
    device.read_tables("aicpu", partial(_read_ai_cpu, calls))
    return calls


def _read_listing(listing: str, operators: Operators, file: RunFile, notices: NoticeLog) -> dict[str, pa.Table]:
    rows = _rows(file, _LISTINGS[listing], notices)
    for row in rows:
        row["listing"] = listing
        if "total_ns" not in row:
            row["total_ns"] = row["mean_ns"] * (1 if row.get("count") is None else row["count"])
        elif row.get("mean_ns") is None and row.get("count"):
            row["mean_ns"] = round(row["total_ns"] / row["count"])
        if listing.endswith("_detail"):
            operator = operators[row["name"]]
            row["short_name"] = short_name(row["name"])
            row["type"] = row.get("type") or operators.type_of(row["name"])
            row["subgraph"] = row.get("subgraph") or operator.subgraph
            row["tensors"] = msgspec.json.encode(operator.tensors).decode() if operator.tensors else None
    return {"reported_operators": table_of("reported_operators", rows)}


def _read_ai_cpu(calls: list[Row], file: RunFile, notices: NoticeLog) -> dict[str, pa.Table]:
    calls += _rows(file, _AI_CPU, notices)
    by_name: dict[str, list[Row]] = defaultdict(list)
    for call in calls:
        by_name[call["type"]].append(call)
    rows = []
    for name, group in by_name.items():
        total = sum(call["total_ns"] for call in group)
        dispatches = [call["dispatch_ns"] for call in group if call.get("dispatch_ns") is not None]
        rows.append(
            {
                "listing": "aicpu_detail",
                "name": name,
                "short_name": short_name(name),
                "type": type_in_name(name),
                "count": len(group),
                "total_ns": total,
                "mean_ns": round(total / len(group)),
                "dispatch_ns": round(sum(dispatches) / len(dispatches)) if dispatches else None,
            }
        )
    return {"reported_operators": table_of("reported_operators", rows)}


def _rows(file: RunFile, columns: dict[str, Column], notices: NoticeLog) -> list[Row]:
    rows: list[Row] = read_csv(file, columns, notices).to_pylist()
    usable = [row for row in rows if all(value >= 0 for value in row.values() if isinstance(value, int))]
    message = "Rows with a negative time or count were dropped."
    notices.add("invalid_row", "warning", message, file.name, len(rows) - len(usable))
    return usable
