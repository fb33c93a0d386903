"""The files that list every call with its start and duration."""

import numpy as np
import pyarrow as pa

from tracelens.loaders.mindspore.device import MS, US
from tracelens.loaders.shared.mindspore_operators import CALL_COLUMNS, read_operator_calls
from tracelens.model.columns import ints
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import make_table
from tracelens.readers.csv import Column, read_csv, text
from tracelens.readers.files import RunFile
from tracelens.readers.lines import read_lines, records

_ASCEND = {
    "name": text("op_name", "kernel_name", required=True),
    "stream": text("stream_id"),
    "start_ns": Column({"start_time(ms)": MS, "start_time(us)": US}, required=True),
    "duration_ns": Column({"duration(ms)": MS, "duration(us)": US}, required=True),
}


def read_gpu_operator_calls(file: RunFile, notices: NoticeLog) -> pa.Table:
    return read_operator_calls(file, notices, duration_digits=3)


def read_gpu_calls(file: RunFile, notices: NoticeLog) -> pa.Table:
    pattern = r"^(?P<name>.+);(?P<stream>\d+);(?P<start_ns>\d+);(?P<duration_ns>[^;]+);?$"
    calls = records(read_lines(file), pattern, {"start_ns": 0, "duration_ns": 3}, file, notices)
    return make_table("kernels", calls.select(CALL_COLUMNS))


def read_ascend_calls(file: RunFile, notices: NoticeLog) -> pa.Table:
    calls = read_csv(file, _ASCEND, notices)
    usable = np.minimum(ints(calls["start_ns"]), ints(calls["duration_ns"])) >= 0
    notices.add("invalid_row", "warning", "Rows with a negative time were dropped.", file.name, int((~usable).sum()))
    return make_table("kernels", calls.filter(usable))
