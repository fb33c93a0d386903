"""The memory files. Their MB and KB are binary."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.ascend.files import belongs_to_msprof
from tracelens.model.columns import Groups, codes, ints, whole, words
from tracelens.model.drafts import DEVICE, RecordingDraft, table_of
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv import Column, instant, read_csv, text
from tracelens.readers.files import RunFile


def _size(header: str, *, required: bool = False) -> Column:
    return Column({f"{header}(MB)": 2**20, f"{header}(KB)": 2**10}, required)


_NPU = re.compile(r"(?:NPU:)?([0-9]{1,9})").fullmatch
_DEVICE = text("Device Type", "Device", "Device_id")
_SAMPLES = {
    "component": text("Component", required=True),
    "time_ns": instant("Timestamp(us)", required=True),
    "allocated_bytes": _size("Total Allocated"),
    "reserved_bytes": _size("Total Reserved", required=True),
    "device": _DEVICE,
}
# What the whole pool held after each allocation and after its release.
_TOTALS = {
    "allocated at allocated_ns": _size("Allocation Total Allocated"),
    "reserved at allocated_ns": _size("Allocation Total Reserved"),
    "allocated at released_ns": _size("Release Total Allocated"),
    "reserved at released_ns": _size("Release Total Reserved"),
}
_ALLOCATIONS = {
    "name": text("Name"),
    "size_bytes": _size("Size", required=True),
    "allocated_ns": instant("Allocation Time(us)"),
    "released_ns": instant("Release Time(us)"),
    "inactive_ns": instant("Active Release Time(us)"),
    "device": _DEVICE,
    **_TOTALS,
}
_DEVICE_SAMPLES = {
    "component": text("event", required=True),
    "time_ns": instant("timestamp(us)", required=True),
    "reserved_bytes": Column({"memory(KB)": 2**10, "hbm(KB)": 2**10}, required=True),
    "device": _DEVICE,
}


def read_memory_record(file: RunFile, notices: NoticeLog) -> pa.Table:
    """Each component is a pool of its own: PTA+GE and APP include the others."""
    return with_pool(read_csv(file, _SAMPLES, notices), "")


def read_module_memory(file: RunFile, notices: NoticeLog) -> pa.Table:
    return used_modules(read_csv(file, _SAMPLES, notices))


def read_device_memory(file: RunFile, notices: NoticeLog) -> pa.Table:
    """Samples of what the process (APP) and the whole device hold."""
    return with_pool(read_csv(file, _DEVICE_SAMPLES, notices), "")


def used_modules(samples: pa.Table) -> pa.Table:
    """Most of the driver's modules never reserve anything."""
    modules = Groups.by(codes(samples["component"]))
    return with_pool(samples.filter((modules.max(ints(samples["reserved_bytes"])) > 0)[modules.of_row]), "module ")


def read_operator_memory(file: RunFile, notices: NoticeLog) -> pa.Table:
    return with_allocator(read_csv(file, _ALLOCATIONS, notices), all_in_graph_engine=belongs_to_msprof(file))


def move_totals_to_samples(draft: RecordingDraft) -> None:
    """The totals beside the allocations stand in for an allocator's own record, where that is missing."""
    if (allocations := draft.tables.get("allocations")) is None:
        return
    rows = pa.table(allocations)
    draft.tables["allocations"] = rows.drop_columns([name for name in _TOTALS if name in rows.column_names])
    if has_allocator_samples(draft):
        return
    parts = []
    for time in ("allocated_ns", "released_ns"):
        names = {time: "time_ns", f"allocated at {time}": "allocated_bytes", f"reserved at {time}": "reserved_bytes"}
        if {time, f"allocated at {time}"} <= set(rows.column_names):
            known = rows.filter(pc.and_(rows[time].is_valid(), rows[f"allocated at {time}"].is_valid()))
            present = [name for name in ("pool", DEVICE, *names) if name in rows.column_names]
            parts.append(pa.table({names.get(name, name): known[name] for name in present}))
    if any(map(len, parts)):
        others = [draft.tables["memory_samples"]] if "memory_samples" in draft.tables else []
        draft.tables["memory_samples"] = pa.concat_tables([*others, *parts], promote_options="default")


def has_allocator_samples(draft: RecordingDraft) -> bool:
    """Samples of a process or a module tell only what it reserves."""
    allocated = table_of(draft, "memory_samples")["allocated_bytes"]
    return bool(allocated.null_count < len(allocated))


def in_recorded_allocator(allocations: pa.Table, samples: pa.Table) -> pa.Table:
    """The allocations' files do not name the framework's allocator, which is PTA only in PyTorch."""
    pools = words(samples["pool"].filter(samples["allocated_bytes"].is_valid()).cast(pa.string()).dictionary_encode())
    allocators = {pool.rpartition(" ")[2] for pool in pools if "+" not in pool} - {"GE"}
    if len(allocators) != 1:
        return allocations
    names = [re.sub(r"(?<= )PTA$", lambda _: min(allocators), pool) for pool in words(allocations["pool"])]
    return allocations.set_column(0, "pool", pa.array(names).dictionary_encode().take(codes(allocations["pool"])))


def with_allocator(allocations: pa.Table, *, all_in_graph_engine: bool = False) -> pa.Table:
    if "inactive_ns" in allocations.column_names:
        # Releases differ in which of the two times comes first; the pool's allocated bytes fall at the earlier.
        times = [name for name in ("released_ns", "inactive_ns") if name in allocations.column_names]
        released = pc.min_element_wise(*(allocations[name] for name in times))
        allocations = allocations.drop_columns(times).append_column("released_ns", released)
    in_graph_engine = np.full(len(allocations), all_in_graph_engine)
    if "name" in allocations.column_names and not all_in_graph_engine:
        in_graph_engine = pc.starts_with(allocations["name"].cast(pa.string()), "cann::").fill_null(False)
    return with_pool(allocations.append_column("component", pc.if_else(in_graph_engine, "GE", "PTA")), "")


def with_pool(table: pa.Table, prefix: str) -> pa.Table:
    """Files name a device NPU:0, or just 0."""
    has_device = "device" in table.column_names
    named = table["device"].cast(pa.string()) if has_device else pa.nulls(len(table), pa.string())
    named = whole(named).fill_null("NPU").dictionary_encode()
    numbers = [_NPU(device) for device in words(named)]
    devices = [f"NPU:{match[1]}" if match else device for match, device in zip(numbers, words(named), strict=True)]
    pools = pc.binary_join_element_wise(
        pa.array(devices, pa.string()).take(named.indices), table["component"].cast(pa.string()), f" {prefix}"
    )
    ids = pa.array([match and int(match[1]) for match in numbers], pa.int64()).take(named.indices)
    table = table.drop_columns(["component", "device"] if has_device else "component")
    return table.append_column("pool", pools).append_column(DEVICE, ids)
