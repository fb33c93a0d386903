"""A database's tasks and calls as the timeline that the text export would have drawn."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.ascend.database import ProfileDatabase
from tracelens.model.arguments import ArgumentWriter
from tracelens.model.columns import Ints, ints, is_any, match_keys, nullable, whole
from tracelens.model.drafts import DEVICE, RecordingDraft
from tracelens.model.tables import DEVICE_WORK, Kind, make_table
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.model.vocabulary.places import CLOCK_COUNTER, Lane
from tracelens.model.vocabulary.spans import span_kinds
from tracelens.readers.sqlite_tables import integer, word

_CATEGORIES = {"op": "cpu_op", "queue": "enqueue", "trace": "python_function"}
_LANE_KEYS = ["section", DEVICE, "group", "number"]
_PROCESSES = ["Python", "CANN", "Ascend Hardware", "Communication"]
_FRAMEWORK, _RUNTIME, _HARDWARE, _COLLECTIVES = range(4)
# The lane of a group's calls comes before its planes.
_CALLS = -1


def database_timeline(profile: ProfileDatabase, scratch: Path) -> RecordingDraft:
    writer = ArgumentWriter(Path(tempfile.mkdtemp(dir=scratch), "arguments"))
    parts = [_framework(profile), _runtime(profile), _tasks(profile), _calls(profile, writer), _planes(profile, writer)]
    clock = _clock_samples(profile, writer)
    writer.close()
    rows = pa.concat_tables(parts, promote_options="default").combine_chunks()
    if not len(rows):
        return RecordingDraft()
    lanes, lane_of, devices = _lanes(rows)
    columns = {name: rows[name] for name in ("category", "start_ns", "duration_ns", "args")}
    inputs = {name: rows[name] for name in ("input_shapes", "input_types") if rows[name].null_count < len(rows)}
    spans = make_table("spans", {"lane": lane_of, "name": rows["name"].fill_null(""), **columns, **inputs})
    kinds = span_kinds(lanes, spans, on_ascend=True)
    # Here it is known which tasks are kernels.
    kinds[(kinds == Kind.COMPUTE) & ~whole(rows["is_kernel"]).fill_null(False).to_numpy(False)] = Kind.WAIT

    work = np.flatnonzero(is_any(kinds, DEVICE_WORK))
    operator, call = profile.launchers(rows["connection"].take(work))
    launcher = np.where(operator >= 0, operator, np.where(call >= 0, call + len(parts[0]), -1))
    tables = {
        "lanes": pa.table(
            {**{name: [getattr(lane, name) for lane in lanes] for name in Lane._fields}, DEVICE: devices}
        ),
        "spans": spans.append_column("kind", pa.array(kinds)),
        "launches": pa.table({"work": work[launcher >= 0], "call": launcher[launcher >= 0]}),
        "counters": _clock_counter(clock, lanes, devices),
    }
    return RecordingDraft(tables=tables, arguments=[writer.file], copies_recorded=True)


def _clock_samples(profile: ProfileDatabase, writer: ArgumentWriter) -> pa.Table:
    fields = {"time_ns": integer("timestampNs"), "MHz": integer("freq"), DEVICE: integer("deviceId")}
    rows = profile.database.read("AICORE_FREQ", **fields)
    times = ints(rows["time_ns"])
    rows = rows.filter((times >= 0) & (times < TIME_LIMIT_NS))
    return rows.append_column("args", pa.array(writer.add_table(rows.select(["MHz"]))))


def _clock_counter(clock: pa.Table, lanes: list[Lane], devices: pa.Array) -> pa.Table:
    """The samples go on the first stream of their device."""
    streams = np.flatnonzero([lane.process == _PROCESSES[_HARDWARE] for lane in lanes])
    stream = match_keys(whole(clock[DEVICE]), devices.take(streams))
    samples = clock.select(["time_ns", "args"]).filter(stream >= 0)
    columns = {"lane": streams[stream[stream >= 0]], "name": [CLOCK_COUNTER] * len(samples)}
    return make_table("counters", columns | {name: samples[name] for name in samples.column_names})


def _part(section: int, rows: pa.Table, **columns: Any) -> pa.Table:
    timing = {name: rows[name] for name in ("start_ns", "duration_ns")}
    return pa.table({"section": np.full(len(rows), section), **timing, **columns})


def _framework(profile: ProfileDatabase) -> pa.Table:
    rows = profile.framework
    types = pc.index_in(rows["type"].fill_null("op"), pa.array(list(_CATEGORIES)))
    inputs = {name: pc.replace_substring_regex(rows[name], r";\s+", ";") for name in ("input_shapes", "input_types")}
    categories = pa.array(list(_CATEGORIES.values())).take(types)
    return _part(_FRAMEWORK, rows, name=rows["name"], number=rows["thread"], category=categories, **inputs)


def _runtime(profile: ProfileDatabase) -> pa.Table:
    return _part(_RUNTIME, profile.runtime, name=profile.runtime["name"], number=profile.runtime["thread"])


def _tasks(profile: ProfileDatabase) -> pa.Table:
    rows = profile.tasks
    described = match_keys(whole(rows["task"]), whole(profile.computed["task"]))
    streams = pc.if_else(pc.match_substring_regex(rows["stream"], r"^[0-9]{1,18}$"), rows["stream"], None)
    return _part(
        _HARDWARE,
        rows,
        name=pc.coalesce(profile.computed["name"].take(nullable(described, -1)), rows["type"]),
        number=streams.cast(pa.int64()),
        is_kernel=described >= 0,
        connection=rows["connection"],
        **{DEVICE: rows[DEVICE]},
    )


def _calls(profile: ProfileDatabase, writer: ArgumentWriter) -> pa.Table:
    rows = profile.calls
    return _part(
        _COLLECTIVES,
        rows,
        name=rows["name"],
        group=rows["group"],
        number=np.full(len(rows), _CALLS),
        connection=rows["connection"],
        args=writer.add_table(rows.select(["count", "data_type"])),
        **{DEVICE: profile.devices_of_calls()},
    )


def _planes(profile: ProfileDatabase, writer: ArgumentWriter) -> pa.Table:
    shown = {
        "src rank": integer("srcRank"),
        "dst rank": integer("dstRank"),
        "size(Byte)": integer("size"),
        "link type": word("linkType", of="ENUM_HCCL_LINK_TYPE"),
        "transport type": word("transportType", of="ENUM_HCCL_TRANSPORT_TYPE"),
    }
    details = profile.database.read(
        "COMMUNICATION_TASK_INFO",
        task=integer("globalTaskId"),
        name=word("taskType"),
        plane=integer("planeId"),
        group=word("groupName"),
        **shown,
    )
    described = match_keys(whole(profile.tasks["task"]), whole(details["task"]))
    rows, details = profile.tasks.filter(described >= 0), details.take(described[described >= 0])
    return _part(
        _COLLECTIVES,
        rows,
        name=details["name"],
        group=details["group"],
        number=np.maximum(ints(details["plane"]), 0),
        args=writer.add_table(details.select(list(shown))),
        **{DEVICE: rows[DEVICE]},
    )


def _lanes(rows: pa.Table) -> tuple[list[Lane], Ints, pa.Array]:
    keys = rows.select(_LANE_KEYS).append_column("row", pa.array(np.arange(len(rows))))
    found = keys.group_by(_LANE_KEYS).aggregate([("row", "list")]).sort_by([(key, "ascending") for key in _LANE_KEYS])
    members = whole(found["row_list"])
    lane_of = np.empty(len(rows), np.int32)
    lane_of[ints(members.flatten())] = ints(members.value_parent_indices())
    lanes = [_lane(place, **key) for place, key in enumerate(found.select(_LANE_KEYS).to_pylist())]
    return lanes, lane_of, whole(found[DEVICE])


def _lane(place: int, section: int, device_id: int | None, group: str | None, number: int | None) -> Lane:
    if section == _COLLECTIVES:
        thread = f"Group {group or 0} Communication" if number == _CALLS else f"Plane {number}"
    else:
        # A host thread's number has the process id in its upper half.
        thread = f"Stream {number or 0}" if section == _HARDWARE else f"Thread {(number or 0) % 2**32}"
    return Lane(_PROCESSES[section], thread, str((device_id or 0) * len(_PROCESSES) + section), str(place))
