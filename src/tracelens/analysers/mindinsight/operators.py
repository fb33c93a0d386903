"""The operator tables. Times are microseconds."""

import json

from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.listings import Row, operator_listing
from tracelens.analysers.mindinsight.units import NO_VALUE, Listing
from tracelens.model.schemas.mindspore import UnitFlopsRow

_FLOPS = {
    f"{title} {unit})": f"{unit}_{figure}"
    for unit in ("cube", "vector")
    for title, figure in (("MFLOPs(10^6", "amount"), ("GFLOPS(10^9", "rate"))
}
# For each table: the listing that it shows, and its columns as `title=field`.
TABLES = {
    "aicore_type": (
        "aicore_type",
        "kernel_type=type total_time=total execution_frequency=count total_percent=percent avg_time=mean",
    ),
    "aicore_detail": (
        "aicore_detail",
        "op_name=name kernel_name=short_name kernel_type=type avg_execution_time=mean execution_frequency=count",
    ),
    "aicpu_type": ("aicpu_type", "kernel_type=type total_time=total execution_frequency=count percent=short_percent"),
    "aicpu_detail": (
        "aicpu_detail",
        "kernel_name=name kernel_type=type avg_execution_time=mean dispatch_time=dispatch execution_frequency=count",
    ),
    "gpu_op_type": (
        "gpu_type",
        "op_type=type total_time=total execution_frequency=count total_percent=percent avg_time=mean",
    ),
    "gpu_op_info": (
        "gpu_detail",
        "op_side=side op_type=type op_name=short_name op_full_name=name op_occurrences=count op_total_time=total "
        "op_avg_time=mean proportion=share cuda_activity_cost_time=device cuda_activity_call_count=device_calls",
    ),
    "gpu_cuda_activity": (
        "cuda_activity",
        "name=name type=type op_full_name=operator stream_id=stream block_dim=block_dim grid_dim=grid_dim "
        "occurrences=count total_duration=total avg_duration=mean max_duration=max min_duration=min",
    ),
    "cpu_op_type": (
        "cpu_type",
        "op_type=type type_occurrences=count execution_frequency=count_per_step total_compute_time=total "
        "avg_time=mean total_time_proportion=percent",
    ),
    "cpu_op_info": (
        "cpu_detail",
        "op_side=side op_type=type op_name=short_name full_op_name=name op_occurrences=count op_total_time=total "
        "op_avg_time=mean total_time_proportion=share subgraph=subgraph",
    ),
    "pynative_type": ("pynative_type", "op_type=type execution_time=total execution_frequency=count percent=percent"),
    "pynative_detail": (
        "pynative_detail",
        "op_name=short_name op_type=type avg_execution_time=mean subgraph=subgraph full_op_name=name",
    ),
}


def operator_table(folder: Folder, rank: int, name: str) -> Listing:
    """Shares are computed from the times."""
    listing, layout = TABLES[name]
    fields = dict(column.split("=") for column in layout.split())
    listed = operator_listing(folder.run.ranks.get(rank, []), listing)
    everything = sum(row["total_ns"] for row in listed)
    rows = [row | _figures(row, everything) for row in listed]
    if name == "aicore_detail":
        fields |= _FLOPS | {"op_info": "tensors"}
        _add_flops(folder, rank, rows)
        for row in rows:
            row["tensors"] = json.loads(row.get("tensors") or "{}")
    titled = [{title: row.get(field) for title, field in fields.items()} for row in rows]
    return Listing(list(fields), titled)


def _figures(row: Row, everything_ns: int) -> Row:
    times = {name: row.get(f"{name}_ns") for name in ("total", "mean", "min", "max", "dispatch", "device")}
    figures = {name: _rounded(time / 1000) for name, time in times.items() if time is not None}
    if everything_ns:
        share = row["total_ns"] / everything_ns
        figures |= {"share": _rounded(share), "percent": _rounded(share * 100), "short_percent": round(share * 100, 2)}
    return figures


def _add_flops(folder: Folder, rank: int, rows: list[Row]) -> None:
    """If a file does not say whether the cube or the vector unit did the work, it is shown as the cube's."""
    known = {(row.name, row.unit or "cube"): row for row in folder.rows(rank, UnitFlopsRow)}
    for row in rows:
        for unit in ("cube", "vector"):
            found = known.get((row["name"], unit))
            figures = {
                "amount": (found.flops if found else None, 1e6),
                "rate": (found.flops_per_s if found else None, 1e9),
            }
            for field, (figure, scale) in figures.items():
                row[f"{unit}_{field}"] = NO_VALUE if figure is None else _rounded(figure / scale)


def _rounded(value: float) -> float:
    return round(value, 6 if value < 1 else 3)
