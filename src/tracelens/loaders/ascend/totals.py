"""Tables of totals, for profiles that have nothing finer."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.ascend.kernel_table import with_kinds
from tracelens.model.columns import Groups, codes, ints, where_text
from tracelens.model.drafts import DEVICE
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import Kind
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.model.vocabulary.host import is_step_mark
from tracelens.readers.csv import number, read_csv, text
from tracelens.readers.files import RunFile

_KERNEL_TOTALS = {
    "name": text("OP Type", required=True),
    "count": number("Count", required=True),
    "total_ns": number("Total Time(us)", unit=1000, required=True),
    "core": text("Core Type"),
    DEVICE: number("Device_id"),
}
_OPERATORS = {
    "name": text("Name", required=True),
    "total_ns": number("Host Total Duration(us)", unit=1000, required=True),
    "self_ns": number("Host Self Duration(us)", unit=1000, required=True),
    "device_ns": number("Device Total Duration(us)", unit=1000),
    "self_device_ns": number("Device Self Duration(us)", unit=1000),
}
_API_TOTALS = {
    "name": text("API Name", required=True),
    "count": number("Count", required=True),
    "total_ns": number("Time(us)", unit=1000, required=True),
}
_DATASET_TOTALS = {
    "operation": text("Operation", required=True),
    "stage": text("Stage", required=True),
    "count": number("Occurrences", required=True),
    "mean_ns": number("Avg. time (us)", unit=1000, required=True),
}


def read_kernel_totals(file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = read_csv(file, _KERNEL_TOTALS, notices)
    message = "No kernels were recorded for this rank; its kernel totals are the profiler's own, by type."
    notices.add("vendor_summary", "info", message, file.name, min(len(rows), 1))
    rows = with_kinds(rows).append_column("type", rows["name"])
    return rows.drop_columns("core") if "core" in rows.column_names else rows


def read_operator_totals(file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = read_csv(file, _OPERATORS, notices)
    groups = Groups.by(codes(rows["name"]))
    sums = {name: groups.sum(ints(rows[name], 0)) for name in rows.column_names if name != "name"}
    kinds = np.where(where_text(rows["name"], is_step_mark), Kind.ANNOTATION, Kind.OPERATOR).astype(np.int8)
    names = pc.cast(rows["name"].take(groups.sample_row), pa.string())
    return pa.table({"name": names, "kind": kinds[groups.sample_row], "count": groups.count(), **sums})


def read_api_totals(file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = read_csv(file, _API_TOTALS, notices)
    message = "No timeline was recorded, so the self time of runtime calls includes the calls inside them."
    notices.add("vendor_summary", "info", message, file.name, min(len(rows), 1))
    kinds = np.full(len(rows), Kind.RUNTIME, np.int8)
    sums = {"count": rows["count"], "total_ns": rows["total_ns"], "self_ns": rows["total_ns"]}
    return pa.table({"name": rows["name"].cast(pa.string()), "kind": kinds, **sums})


def read_dataset_totals(file: RunFile, notices: NoticeLog) -> pa.Table:
    """MindSpore's dataset.csv, which sums up the timeline's spans of the same names."""
    rows = read_csv(file, _DATASET_TOTALS, notices)
    counts, means = ints(rows["count"]), ints(rows["mean_ns"])
    possible = (counts >= 0) & (means >= 0) & (counts * means.astype(float) < TIME_LIMIT_NS)
    message = "Rows with a negative or impossibly large time or count were dropped."
    notices.add("invalid_row", "warning", message, file.name, int((~possible).sum()))
    message = "No timeline was recorded, so the self time of a dataset's stages includes the stages inside them."
    notices.add("vendor_summary", "info", message, file.name, min(len(rows), 1))
    names = pc.binary_join_element_wise(
        "Dataset", *(rows[key].cast(pa.string()) for key in ("operation", "stage")), "::"
    )
    sums = {"count": counts, "total_ns": counts * means, "self_ns": counts * means}
    return pa.table({"name": names, "kind": np.full(len(rows), Kind.OPERATOR, np.int8), **sums}).filter(possible)
