"""MindSpore's timelines, whose lanes are known by number. Steps, scopes and overlap repeat the operators' time."""

import mmap
from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.loaders.mindspore.device import Device, Target
from tracelens.loaders.shared.timeline import read_trace, timeline_draft
from tracelens.model.arguments import DECODE_ERRORS, ArgumentWriter, decode_arguments
from tracelens.model.columns import Ints, ints, nullable, where_text
from tracelens.model.drafts import RecordingDraft, on_lanes, set_column, table_of
from tracelens.model.nesting import nest
from tracelens.model.notices import NoticeLog
from tracelens.model.schemas.mindspore import SCOPE_PROCESS
from tracelens.model.tables import Columns, Kind, make_table
from tracelens.model.vocabulary.kernels import is_cuda_copy
from tracelens.model.vocabulary.places import Lane, is_ascend_lane
from tracelens.readers.files import RunFile

AI_CPU_PID = "9000"
_COMMUNICATION_PID, _HOST_PID, _OVERLAP_PID = "10000", "11000", "12000"
_STEP_TID, _SCOPE_TID = "100000", "100001"
_PROCESSES = {AI_CPU_PID: "AI CPU", _COMMUNICATION_PID: "Communication", _HOST_PID: "Host CPU"}
_TARGETS: tuple[Target, ...] = ("ascend", "gpu", "cpu")
_BLOCK_EVENTS = 4096
_MAX_SCOPE_LEVEL = 1000


class _Scoped(msgspec.Struct, gc=False):
    ph: str = ""
    tid: int | str = ""
    scope_level: int = 0


def _read_timeline(device: Device, target: Target, file: RunFile, _: NoticeLog) -> RecordingDraft:
    trace = read_trace(file, device.context)
    draft = timeline_draft(trace)
    spans = table_of(draft, "spans")
    if any(map(is_ascend_lane, trace.lanes)):
        # From 2.2 the file is msprof's timeline with MindSpore's lanes added.
        added = on_lanes(draft, spans, lambda lane: lane.tid in (_STEP_TID, _SCOPE_TID))
        kinds = np.where(added, np.int8(Kind.DERIVED), ints(spans["kind"]))
    else:
        kinds = np.array([_lane_kind(lane, target) for lane in trace.lanes], np.int8)[ints(spans["lane"])]
        if target == "gpu":
            kinds[where_text(spans["name"], is_cuda_copy, among=kinds == Kind.COMPUTE)] = Kind.COPY
    set_column(draft, "spans", "kind", kinds)
    draft.tables["step_marks"] = _step_marks(spans.filter(on_lanes(draft, spans, lambda lane: lane.tid == _STEP_TID)))
    return draft


def _step_marks(marks: pa.Table) -> Columns:
    steps = sorted(
        (int(mark["name"]), mark["start_ns"], mark["start_ns"] + mark["duration_ns"])
        for mark in marks.select(["name", "start_ns", "duration_ns"]).to_pylist()
        if (mark["name"] or "").isdecimal() and len(mark["name"]) < 10
    )
    numbers, starts, ends = np.array(steps, np.int64).reshape(-1, 3).T
    if len(steps) > 1 and (starts == starts[0]).all() and (np.diff(ends) >= 0).all():
        # In PyNative mode every step is written as starting with the first.
        starts = np.r_[starts[0], ends[:-1]]
    return {"step": numbers, "start_ns": starts, "duration_ns": ends - starts}


def _lane_kind(lane: Lane, target: Target) -> Kind:
    if lane.pid == _OVERLAP_PID or lane.tid in (_STEP_TID, _SCOPE_TID):
        return Kind.DERIVED
    if lane.pid == _HOST_PID or lane.tid == "100003" or lane.tid.startswith("HostCpuOps"):
        return Kind.COMPUTE if target == "cpu" else Kind.OPERATOR
    if lane.pid == _COMMUNICATION_PID:
        # On a GPU the work is the NCCL kernel, which has its own span.
        return Kind.OPERATOR if target == "gpu" else Kind.COMMUNICATION
    return Kind.OPERATOR if lane.tid in ("100002", "Ops", "GpuOps") else Kind.COMPUTE


def add_timelines(device: Device) -> None:
    """The target's timeline is read into spans. Every timeline's events are also kept as they are written."""
    target = device.target or "cpu"
    draft = device.read(f"{target}_timeline", partial(_read_timeline, device, target))
    if draft:
        device.draft.arguments += draft.arguments
        for name, columns in draft.tables.items():
            device.add(name, columns)
    for other in _TARGETS:
        device.keep_document(f"{other}_timeline_summary", dict[str, int | float | str | None])
        if other != target and f"{other}_timeline" in device.files:
            message = f"The other files were recorded on {target}, so this timeline is not analysed."
            device.tell("other_target", message, f"{other}_timeline")
    if draft and "spans" in device.draft.tables:
        event_count = sum(sum(file.block_rows) for file in draft.arguments)
        levels = device.read(f"{target}_timeline", partial(_keep_events, device, target))
        _arrange_lanes(device, levels if levels is not None and len(levels) == event_count else None)
    for other in _TARGETS:
        if other != target:
            device.read(f"{other}_timeline", partial(_keep_events, device, other))


def _keep_events(device: Device, target: Target, file: RunFile, notices: NoticeLog) -> Ints | None:
    """Each event's scope level, or -1. None for a file that is not clean JSON."""
    writer = ArgumentWriter(device.context.scratch / f"events-{target}")
    found = []
    try:
        for block in _blocks(file):
            writer.add_block(block)
            found += [
                min(max(event.scope_level, 0), _MAX_SCOPE_LEVEL)
                if str(event.tid) == _SCOPE_TID and event.ph != "M"
                else -1
                for event in decode_arguments(block, _Scoped)
            ]
    except (*DECODE_ERRORS, ValueError):
        return None
    finally:
        writer.close()
    first = sum(sum(earlier.block_rows) for earlier in device.draft.arguments)
    device.draft.arguments.append(writer.file)
    levels = np.array(found, np.int64)
    targets = pa.DictionaryArray.from_arrays(np.zeros(len(levels), np.int32), [target])
    events = {"target": targets, "args": first + np.arange(len(levels)), "scope_level": nullable(levels, -1)}
    device.add("timeline_events", events)
    return levels


def _blocks(file: RunFile) -> Iterator[list[msgspec.Raw]]:
    with file.path.open("rb") as stream:
        # The events point into the mapping, which is released with the last of them.
        events = msgspec.json.decode(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), type=list[msgspec.Raw])
    for first in range(0, len(events), _BLOCK_EVENTS):
        yield events[first : first + _BLOCK_EVENTS]


def _arrange_lanes(device: Device, event_levels: Ints | None) -> None:
    """Name the lanes that the file only numbers, and give each scope level a lane of its own."""
    lanes, spans = device.table("lanes").to_pylist(), make_table("spans", device.draft.tables["spans"])
    for lane in lanes:
        if lane["process"] == lane["pid"]:
            lane["process"] = _PROCESSES.get(lane["pid"], f"Device {lane['pid']}")
    lane_of = ints(spans["lane"]).copy()
    scope_lanes = [number for number, lane in enumerate(lanes) if lane["tid"] == _SCOPE_TID]
    for number in scope_lanes:
        rows = np.flatnonzero(lane_of == number)
        scopes = spans.take(rows)
        if event_levels is None:
            levels = nest(ints(scopes["start_ns"]), ints(scopes["duration_ns"])).depth
        else:
            levels = np.maximum(event_levels[ints(scopes["args"])], 0)
        for level in np.unique(np.r_[0, levels]).tolist():
            lane = {
                "process": SCOPE_PROCESS,
                "thread": f"Level {level}",
                "pid": lanes[number]["pid"],
                "tid": str(level),
            }
            if level:
                lane_of[rows[levels == level]] = len(lanes)
                lanes.append(lane)
            else:
                lanes[number] = lane
    device.draft.tables["lanes"] = pa.Table.from_pylist(lanes)
    device.draft.tables["spans"] = spans.set_column(spans.column_names.index("lane"), "lane", pa.array(lane_of))
