"""What HCCL records about a collective: in its name, its lane and its arguments, and in the tasks inside it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.derive.collectives.call import Call
from tracelens.derive.derivation import Derivation
from tracelens.model.columns import Groups, Ints, codes, ints, nullable, where_text, words
from tracelens.model.drafts import arguments_of, lanes_of, on_lanes
from tracelens.model.shapes import element_bytes
from tracelens.model.tables import Columns, make_table
from tracelens.model.vocabulary.collectives import (
    THIS_CHIP,
    counts_one_share,
    counts_whole_message,
    group_id,
    hccl_call,
    is_transfer_task,
)
from tracelens.model.vocabulary.places import group_of_lane, is_plane_lane

_TRANSPORTS = {"ON_CHIP": "LOCAL", "ROCE": "RDMA", "STANDARD_ROCE": "RDMA", "HCCS_SW": "HCCS"}
_RDMA_NOTIFY_BYTES = 4
_MAX_BYTES = 2**50


class _Arguments(msgspec.Struct, gc=False):
    count: int = -1
    data_type: str = ""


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


def describe(tables: Derivation, rows: Ints, calls: Sequence[Call]) -> None:
    """`rows` are the calls' spans."""
    spans = tables["spans"].select(["lane", "args"]).take(rows)
    names = map(group_of_lane, lanes_of(tables.draft))
    # Older timelines only number their groups.
    groups = [group_id(name) if name and not name.isdigit() else None for name in names]
    arguments = arguments_of(tables.draft, spans, _Arguments)
    for call, lane, given in zip(calls, spans["lane"].to_pylist(), arguments, strict=True):
        call.group = groups[lane]
        if (width := element_bytes(given.data_type)) and 0 <= given.count * width < _MAX_BYTES:
            call.passed_bytes = given.count * width


def sequence_of(call: Call) -> str | None:
    named = hccl_call(call.name or "")
    return named.sequence if named else None


def name_groups(tables: Derivation, calls: Sequence[Call]) -> None:
    """A call's name has the last three digits of its group's number. They stand for it where no one group fits."""
    known = {*words(tables["groups"]["group"]), *words(tables["transfers"]["group"]), *(call.group for call in calls)}
    ending_in: dict[int, list[str]] = defaultdict(list)
    for group in known:
        if group and re.search(r"[0-9]{3}$", group):
            ending_in[int(group[-3:])].append(group)
    for call in calls:
        if call.group is None and (named := hccl_call(call.name or "")):
            fitting = ending_in[named.group_digits]
            call.group = fitting[0] if len(fitting) == 1 else f"{named.group_digits:03}"


def add_sizes(calls: Sequence[Call], timed: Sequence[Call]) -> None:
    """Only the timeline has sizes, so the vendor's analysis takes them from the call of the same name there."""
    # Two groups can end in the same three digits, and then their calls share names.
    counts = Counter(call.name for call in timed)
    by_name = {call.name: call.passed_bytes for call in timed if counts[call.name] == 1}
    for call in calls:
        passed = by_name.get(call.name, call.passed_bytes)
        if passed is None:
            continue
        if counts_whole_message(call.operator or ""):
            call.bytes = passed
        elif counts_one_share(call.operator or "") and call.group_size:
            call.bytes = passed * call.group_size


def transfers(tables: Derivation, rows: Ints, calls: Sequence[Call]) -> Columns:
    """What each link carried, from the tasks inside the calls. `rows` are the calls' spans, in order of time."""
    spans = tables["spans"].select(["lane", "name", "start_ns", "duration_ns", "args"])
    on_planes = on_lanes(tables.draft, spans, is_plane_lane)
    moving = spans.filter(where_text(spans["name"], is_transfer_task, among=on_planes))
    tasks = arguments_of(tables.draft, moving, _Task)
    moving = moving.filter(np.array([task.is_payload for task in tasks], np.bool_))
    tasks = [task for task in tasks if task.is_payload]
    enclosing = nullable(_enclosing_calls(tables, moving, spans.take(rows)), -1)
    shared = {name: [getattr(call, name) for call in calls] for name in ("step", "group", "operator")}
    of_call = make_table("transfers", shared).take(enclosing)
    of_task = make_table(
        "transfers",
        {
            **{name: of_call[name] for name in shared},
            "src": [task.src for task in tasks],
            "dst": [task.peer for task in tasks],
            "transport": [task.carrier for task in tasks],
        },
    )
    keys = (codes(column) if pa.types.is_dictionary(column.type) else ints(column) for column in of_task.columns)
    links = Groups.by(*keys)
    of_link = of_task.take(links.sample_row)
    # An RDMA task only hands the send to the network card, so its length is not the transfer's.
    times = pa.array(links.sum(ints(moving["duration_ns"])), mask=where_text(of_link["transport"], "RDMA".__eq__))
    sizes = links.sum(np.array([task.size for task in tasks], np.int64))
    return {name: of_link[name] for name in of_link.column_names} | {"bytes": sizes, "time_ns": times}


def _enclosing_calls(tables: Derivation, tasks: pa.Table, calls: pa.Table) -> Ints:
    """Each group's lane is followed by the planes that carry its calls. `calls` is in order of time."""
    is_group = np.array([bool(group_of_lane(lane)) for lane in lanes_of(tables.draft)], np.bool_)
    section = np.cumsum(is_group)
    of_task, of_call = section[ints(tasks["lane"])], section[ints(calls["lane"])]
    found = np.full(len(tasks), -1)
    for number in np.unique(of_call):
        candidates, rows = np.flatnonzero(of_call == number), np.flatnonzero(of_task == number)
        # A call and its first task are rounded apart.
        last = np.searchsorted(ints(calls["start_ns"])[candidates], ints(tasks["start_ns"])[rows] + 1, "right") - 1
        found[rows] = candidates[np.maximum(last, 0)]
    return found
