"""step_trace_time.csv: the vendor's own split of each step."""

import numpy as np
import pyarrow as pa

from tracelens.model.columns import ints
from tracelens.model.drafts import DEVICE
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import Columns
from tracelens.readers.csv import number, read_csv
from tracelens.readers.files import RunFile

_PARTS = ("compute_ns", "communication_ns", "overlap_ns", "idle_ns")
_MAX_STEP_NS = 10**15
_COLUMNS = {
    "step": number("Step"),
    DEVICE: number("Device_id"),
    "compute_ns": number("Computing", unit=1000, required=True),
    "communication_ns": number("Communication", unit=1000, required=True),
    "overlap_ns": number("Overlapped", unit=1000, required=True),
    "idle_ns": number("Free", unit=1000, required=True),
}


def read_step_summary(file: RunFile, notices: NoticeLog) -> pa.Table:
    return read_csv(file, _COLUMNS, notices)


def vendor_step_tables(rows: pa.Table, file: RunFile, notices: NoticeLog) -> dict[str, Columns]:
    times = np.array([ints(rows[name]) for name in _PARTS])
    possible = ((times >= 0) & (times < _MAX_STEP_NS)).all(axis=0)
    message = "Steps with a missing, negative or impossibly long time were dropped."
    notices.add("invalid_time", "warning", message, file.name, int((~possible).sum()))
    if "step" in rows.column_names and rows["step"].null_count < len(rows):
        message = "Rows without a step number were dropped, since they may repeat the others."
        notices.add("incomplete_row", "warning", message, file.name, rows["step"].null_count)
        possible &= rows["step"].is_valid().to_numpy()
    if not len(rows := rows.filter(possible)):
        return {}
    message = "No kernels were recorded for this rank; its device time is the profiler's own summary."
    notices.add("vendor_summary", "info", message, file.name)
    split = {name: ints(rows[name]) for name in _PARTS}
    split["exposed_communication_ns"] = split["communication_ns"] - split["overlap_ns"]
    # The vendor's Stage is rounded to 250 ns and leaves out the bubble, so the window is the sum of its parts.
    split["window_ns"] = split["compute_ns"] + split["exposed_communication_ns"] + split["idle_ns"]
    tables: dict[str, Columns] = {"device_time": {name: [values.sum()] for name, values in split.items()}}
    if "step" in rows.column_names:
        numbered = rows["step"].is_valid().to_numpy()
        tables["steps"] = {"step": ints(rows["step"])[numbered]} | {name: split[name][numbered] for name in split}
    return tables
