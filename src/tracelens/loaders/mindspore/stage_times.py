"""The cluster analysis of one rank: each step's computation and the communication that it does not hide."""

import numpy as np
import pyarrow as pa

from tracelens.loaders.mindspore.device import MS, Device
from tracelens.model.columns import UNKNOWN, ints, nullable
from tracelens.model.errors import UnreadableError
from tracelens.model.intervals import Union
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv import number, read_csv
from tracelens.readers.files import RunFile

_COLUMNS = {
    "computation_ns": number("computation_time", "computation", unit=MS, required=True),
    "communication_alone_ns": number("communication_alone_time", unit=MS, required=True),
    "stage_ns": number("stage_time", unit=MS),
    "receive_alone_ns": number("receive_alone_time", unit=MS),
    "collective_alone_ns": number("collective_communication_alone_time", unit=MS),
}
_MAX_STEP_NS = 10**14


def add_stage_times(device: Device) -> None:
    table = device.read("stage_times", _read_stage_times)
    if not table:
        return
    steps = np.arange(1, len(table) + 1)
    # With several steps a last row holds their mean, unless it was cut off.
    if len(table) > 1 and len(table) != len(device.table("step_phases")):
        steps[-1] = UNKNOWN
    device.add("stage_times", table.append_column("step", nullable(steps)))


def add_step_splits(device: Device) -> None:
    """The split of device time, for a rank whose single calls are unknown."""
    times = device.table("stage_times")
    times = times.filter(times["step"].is_valid())
    if not len(times) or "kernels" in device.draft.tables:
        return
    computing, exposed = ints(times["computation_ns"]), ints(times["communication_alone_ns"])
    marks = {mark["step"]: mark for mark in device.table("step_marks").to_pylist()}
    windows = [marks.get(step, {"start_ns": 0, "duration_ns": 0}) for step in times["step"].to_pylist()]
    opens, lengths = (np.array([window[name] for window in windows]) for name in ("start_ns", "duration_ns"))
    segments = device.table("step_segments")
    starts = ints(segments["start_ns"])
    communicating = Union.of(starts, starts + ints(segments["duration_ns"])).within(opens, opens + lengths)
    overlap = np.clip(communicating - exposed, 0, computing)
    split = {
        "window_ns": computing + exposed,
        "compute_ns": computing,
        "communication_ns": exposed + overlap,
        "overlap_ns": overlap,
        "exposed_communication_ns": exposed,
        # The parts must add up to the window, and the file's computation already includes it.
        "idle_ns": np.zeros(len(times), np.int64),
    }
    device.add("steps", {"step": times["step"], **split})
    device.add("device_time", {name: [int(values.sum())] for name, values in split.items()})
    message = "Idle time is unknown and shown as 0: the cluster_analyse files count it as computation."
    device.context.notices.add("idle_time_unknown", "info", message, device.draft.facts["folder"])


def _read_stage_times(file: RunFile, notices: NoticeLog) -> pa.Table:
    own = NoticeLog()
    table = read_csv(file, _COLUMNS, own)
    notices.extend(own)
    times = np.r_[ints(table["computation_ns"]), ints(table["communication_alone_ns"])]
    if ((times < 0) | (times > _MAX_STEP_NS)).any():
        raise UnreadableError("The file holds times that no step can have.")
    if any(notice.code.endswith("_row") for notice in own):
        raise UnreadableError("The file is not used: it has no step numbers, and some of its rows are missing.")
    return table
