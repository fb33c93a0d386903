"""Collectives and transfers: the vendor's analysis where there is one, and otherwise the timeline or the kernels."""

import re
from collections import defaultdict

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.derive.steps import step_at
from tracelens.loaders.ascend.communication_files import THIS_CHIP
from tracelens.loaders.ascend.drafts import arguments_of, lanes_of, on_lanes, table_of
from tracelens.loaders.ascend.identity import group_id
from tracelens.model.columns import UNKNOWN, Groups, Ints, codes, ints, nullable, where_text, whole, words
from tracelens.model.drafts import RecordingDraft
from tracelens.model.tables import Columns, Kind, make_table, with_all_columns

_CALL_NAME = r"(?:^|/)hcom_(?P<operator>[A-Za-z]+)_+(?P<digits>\d{1,3})_(?P<sequence>\d+(?:_\d+)?)"
_OPERATOR = r"(?:^|/)(?:hcom_)?(?P<operator>[A-Za-z]+)[^/]*$"
_GROUP_LANE = re.compile(r"Group (.+) Communication").fullmatch
_ELEMENT_BITS = re.compile(r"[A-Z]+(8|16|32|64|128)").fullmatch
# HCCL counts the elements of the whole message for these, and those of one rank's share for the next.
_COUNTS_WHOLE = ["allreduce", "broadcast", "reduce", "send", "receive"]
_COUNTS_SHARE = ["allgather", "reducescatter", "scatter"]
_MOVES_DATA = re.compile(r"memcpy|reduce[ _]inline|rdma[ _]?send", re.IGNORECASE).fullmatch
_TRANSPORTS = {"ON_CHIP": "LOCAL", "ROCE": "RDMA", "STANDARD_ROCE": "RDMA", "HCCS_SW": "HCCS"}
_RDMA_NOTIFY_BYTES = 4
_MAX_BYTES = 2**50


class _Call(msgspec.Struct, gc=False):
    count: int = -1
    data_type: str = ""

    @property
    def bytes(self) -> int:
        bits = _ELEMENT_BITS(self.data_type)
        return self.count * int(bits[1]) // 8 if bits and 0 <= self.count < _MAX_BYTES >> 10 else UNKNOWN


class _Task(msgspec.Struct, gc=False):
    src: int = msgspec.field(default=-1, name="src rank")
    dst: int = msgspec.field(default=-1, name="dst rank")
    size: int = msgspec.field(default=-1, name="size(Byte)")
    link: str = msgspec.field(default="", name="link type")
    transport: str = msgspec.field(default="", name="transport type")

    @property
    def peer(self) -> int:
        return self.src if self.dst == THIS_CHIP else self.dst

    @property
    def carrier(self) -> str:
        if self.peer == self.src:
            return "LOCAL"
        if self.transport == "RDMA" or self.link in ("", "INVALID_TYPE", "N/A"):
            return self.transport
        return _TRANSPORTS.get(self.link, self.link)

    @property
    def is_payload(self) -> bool:
        least = _RDMA_NOTIFY_BYTES if self.carrier == "RDMA" else 0
        return least < self.size < _MAX_BYTES and 0 <= self.src < THIS_CHIP and 0 <= self.peer < THIS_CHIP


def add_communication(draft: RecordingDraft) -> None:
    spans = table_of(draft, "spans")
    rows = np.flatnonzero(ints(spans["kind"]) == Kind.COMMUNICATION)
    rows = rows[np.argsort(ints(spans["start_ns"])[rows], kind="stable")]
    on_timeline = spans.take(rows)
    timed = _named(_timeline_calls(draft, on_timeline, rows), draft)
    if "collectives" in draft.tables:
        calls = _named(table_of(draft, "collectives"), draft)
    elif len(timed):
        calls = timed
    else:
        kernels = table_of(draft, "kernels").select(["step", "name", "start_ns", "duration_ns", "kind"])
        kernels = kernels.filter(ints(kernels["kind"]) == Kind.COMMUNICATION).drop_columns("kind")
        calls = _named(kernels, draft)
    draft.tables["collectives"] = _sized(calls, timed, draft)
    if "transfers" not in draft.tables and len(timed):
        draft.tables["transfers"] = _transfers(draft, spans, on_timeline, timed)


def _timeline_calls(draft: RecordingDraft, calls: pa.Table, rows: Ints) -> Columns:
    """`bytes` is still the count that was passed to HCCL."""
    names = [match[1] if (match := _GROUP_LANE(lane.thread)) else "" for lane in lanes_of(draft)]
    # Older timelines only number their groups.
    groups = pa.array([group_id(name) if name and not name.isdigit() else None for name in names], pa.string())
    return {
        "step": nullable(_steps(draft, rows)),
        "group": groups.take(ints(calls["lane"])),
        "name": calls["name"].cast(pa.string()),
        "start_ns": calls["start_ns"],
        "duration_ns": calls["duration_ns"],
        "bytes": nullable(np.array([call.bytes for call in arguments_of(draft, calls, _Call)], np.int64)),
    }


def _steps(draft: RecordingDraft, rows: Ints) -> Ints:
    """As the kernel table has it; otherwise by when the call was launched, since the device lags behind the host."""
    starts = ints(table_of(draft, "spans")["start_ns"])
    kernels = table_of(draft, "kernels").select(["step", "start_ns", "kind"])
    kernels = kernels.filter((ints(kernels["kind"]) == Kind.COMMUNICATION) & (ints(kernels["step"]) != UNKNOWN))
    if len(kernels):
        kernels = kernels.sort_by("start_ns")
        known = ints(kernels["start_ns"])
        return ints(kernels["step"])[np.searchsorted(known[:-1] + np.diff(known) // 2, starts[rows])]
    launches = table_of(draft, "launches")
    launched = starts.copy()
    launched[ints(launches["work"])] = starts[ints(launches["call"])]
    return step_at(table_of(draft, "step_marks"), launched[rows])


def _named(columns: Columns | pa.Table, draft: RecordingDraft) -> pa.Table:
    """With what a call's name says: hcom_<operator>__<the group's last three digits>_<sequence>."""
    calls = with_all_columns("collectives", make_table("collectives", columns))
    names = whole(calls["name"]).cast(pa.string())
    parts = pc.extract_regex(names, _CALL_NAME)
    digits = pc.struct_field(parts, "digits").cast(pa.int64()).dictionary_encode()
    known: dict[int, set[str]] = defaultdict(set)
    for table in (table_of(draft, "groups"), table_of(draft, "transfers"), table_of(draft, "collectives"), calls):
        for group in words(table["group"]):
            if re.search(r"[0-9]{3}$", group):
                known[int(group[-3:])].add(group)
    by_digits = [min(known[end]) if len(known[end]) == 1 else f"{end:03}" for end in digits.dictionary.to_pylist()]
    found = {
        "name": names,
        "group": pc.coalesce(calls["group"].cast(pa.string()), pa.array(by_digits, pa.string()).take(digits.indices)),
        "sequence": pc.coalesce(pc.struct_field(parts, "sequence"), names),
        "operator": pc.struct_field(pc.extract_regex(names, _OPERATOR), "operator"),
    }
    return make_table("collectives", dict(zip(calls.column_names, calls.columns, strict=True)) | found)


def _sized(calls: pa.Table, timed: pa.Table, draft: RecordingDraft) -> Columns:
    groups = table_of(draft, "groups")
    group_of = pc.index_in(calls["group"].cast(pa.string()), value_set=whole(groups["group"]).cast(pa.string()))
    sizes = pc.list_value_length(groups["ranks"]).cast(pa.int64()).take(group_of)
    counted = calls["bytes"]
    if calls is not timed:
        # Two groups can end in the same three digits, and then their calls share names.
        unique = timed.filter(np.bincount(codes(timed["name"]), minlength=1)[codes(timed["name"])] == 1)
        same = pc.index_in(calls["name"].cast(pa.string()), value_set=whole(unique["name"]).cast(pa.string()))
        counted = unique["bytes"].take(same)
    operators = pc.ascii_lower(calls["operator"].cast(pa.string()))
    shares = pc.if_else(pc.is_in(operators, pa.array(_COUNTS_SHARE)), sizes, None)
    factors = pc.if_else(pc.is_in(operators, pa.array(_COUNTS_WHOLE)), 1, shares)
    columns = dict(zip(calls.column_names, calls.columns, strict=True))
    return columns | {"bytes": pc.multiply(counted, factors), "group_size": sizes}


def _transfers(draft: RecordingDraft, spans: pa.Table, on_timeline: pa.Table, calls: pa.Table) -> Columns:
    on_planes = on_lanes(draft, spans, lambda lane: lane.thread.startswith("Plane"))
    moving = spans.filter(on_planes & where_text(spans["name"], _MOVES_DATA))
    tasks = arguments_of(draft, moving, _Task)
    moving = moving.filter(np.array([task.is_payload for task in tasks], np.bool_))
    tasks = [task for task in tasks if task.is_payload]
    of_call = calls.take(nullable(_enclosing_calls(draft, moving, on_timeline), -1))
    rows = make_table(
        "transfers",
        {
            **{name: of_call[name] for name in ("step", "group", "operator")},
            "src": [task.src for task in tasks],
            "dst": [task.peer for task in tasks],
            "transport": [task.carrier for task in tasks],
        },
    )
    keys = (codes(column) if pa.types.is_dictionary(column.type) else ints(column) for column in rows.columns)
    links = Groups.by(*keys)
    rows = rows.take(links.sample_row)
    # An RDMA task only hands the send to the network card, so its length is not the transfer's.
    times = pa.array(links.sum(ints(moving["duration_ns"])), mask=where_text(rows["transport"], "RDMA".__eq__))
    sizes = links.sum(np.array([task.size for task in tasks], np.int64))
    return dict(zip(rows.column_names, rows.columns, strict=True)) | {"bytes": sizes, "time_ns": times}


def _enclosing_calls(draft: RecordingDraft, tasks: pa.Table, calls: pa.Table) -> Ints:
    """Each group's lane is followed by the planes that carry its calls. `calls` is in order of time."""
    is_group = np.array([bool(_GROUP_LANE(lane.thread)) for lane in lanes_of(draft)], np.bool_)
    section = np.cumsum(is_group)
    of_task, of_call = section[ints(tasks["lane"])], section[ints(calls["lane"])]
    found = np.full(len(tasks), -1)
    for number in np.unique(of_call):
        candidates, rows = np.flatnonzero(of_call == number), np.flatnonzero(of_task == number)
        # A call and its first task are rounded apart.
        last = np.searchsorted(ints(calls["start_ns"])[candidates], ints(tasks["start_ns"])[rows] + 1, "right") - 1
        found[rows] = candidates[np.maximum(last, 0)]
    return found
