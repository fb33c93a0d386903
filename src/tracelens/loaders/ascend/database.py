"""The tables of ascend_*_profiler.db, msprof_*.db and analysis.db, in the form that the text files give."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.ascend.communication_files import (
    ReportedCall,
    ReportedLink,
    reported_collectives,
    reported_transfers,
    step_number,
)
from tracelens.loaders.ascend.identity import Metadata, as_rank, metadata_from_texts
from tracelens.loaders.ascend.kernel_table import FLOP_COUNTERS, classified_kernels
from tracelens.loaders.ascend.memory_tables import used_modules, with_allocator, with_pool
from tracelens.model.columns import Ints, ints, match_keys, nullable, whole
from tracelens.model.drafts import DEVICE
from tracelens.model.notices import NoticeLog
from tracelens.model.step_marks import step_at
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.readers.decimals import scaled_integer
from tracelens.readers.files import RunFile
from tracelens.readers.sqlite_tables import Database, Field, integer, real, string, word

_ABSENT = pa.array(["", "N/A"])
_TIMES = {"start_ns": integer("startNs"), "end_ns": integer("endNs")}


class ProfileDatabase:
    """The timed tables, which both the kernel table and the timeline are made of."""

    def __init__(self, database: Database, file: RunFile, notices: NoticeLog) -> None:
        self.database = database
        self._file = file
        self._notices = notices
        connection, device, task = integer("connectionId"), {DEVICE: integer("deviceId")}, integer("globalTaskId")
        self.tasks = self._timed(
            "TASK", task=task, connection=connection, type=word("taskType"), stream=string("streamId"), **device
        )
        self.calls = self._timed(
            "COMMUNICATION_OP",
            id=integer("opId"),
            connection=connection,
            name=word("opName"),
            type=word("opType"),
            group=word("groupName"),
            count=integer("count"),
            data_type=word("dataType", of="ENUM_HCCL_DATA_TYPE"),
            **device,
        )
        host = {"connection": connection, "name": word("name"), "thread": integer("globalTid")}
        self.runtime = self._timed("CANN_API", **host)
        self.framework = self._timed(
            "PYTORCH_API",
            type=word("type", of="ENUM_API_TYPE"),
            input_shapes=word("inputShapes"),
            input_types=word("inputDtypes"),
            **host,
        )
        marks = self._timed("STEP_TIME", step=integer("id"))
        self.step_marks = marks.filter(ints(marks["step"]) >= 0)
        self.computed = database.read(
            "COMPUTE_TASK_INFO",
            task=task,
            name=word("name"),
            type=word("opType"),
            core=word("taskType"),
            input_shapes=word("inputShapes"),
            input_types=word("inputDataTypes"),
            input_formats=word("inputFormats"),
            output_shapes=word("outputShapes"),
        )
        self._links = database.read("CONNECTION_IDS", id=integer("id"), connection=connection)

    def _timed(self, table: str, **fields: Field) -> pa.Table:
        rows = self.database.read(table, **_TIMES, **fields)
        starts, ends = ints(rows["start_ns"], -1), ints(rows["end_ns"], -1)
        valid = (starts >= 0) & (ends >= starts) & (ends < TIME_LIMIT_NS)
        message = f"Rows of {table} with a missing or impossible start or end were dropped."
        self._notices.add("invalid_time", "warning", message, self._file.name, int((~valid).sum()))
        return rows.drop_columns("end_ns").append_column("duration_ns", pa.array(ends - starts)).filter(valid)

    def launchers(self, connections: pa.ChunkedArray) -> tuple[Ints, Ints]:
        """For each connection id, its row in `framework` and in `runtime`, or -1."""
        is_operator = pc.equal(self.framework["type"], "op").fill_null(True)
        operators = whole(pc.if_else(is_operator, self.framework["connection"], None))
        operator_of_link = match_keys(whole(self._links["id"]), operators)
        linked = operator_of_link >= 0
        link = match_keys(whole(connections), whole(self._links["connection"]).filter(linked))
        calls = match_keys(whole(connections), whole(self.runtime["connection"]))
        return np.r_[operator_of_link[linked], -1][link], calls

    def kernels(self) -> pa.Table:
        described = match_keys(whole(self.tasks["task"]), whole(self.computed["task"]))
        tasks, details = self.tasks.filter(described >= 0), self.computed.take(described[described >= 0])
        timing = ["start_ns", "duration_ns", "connection", DEVICE]
        computing = pa.table(
            {name: tasks[name] for name in (*timing, "stream")}
            | {name: _plain(details[name]) for name in details.column_names if name != "task"}
            | {"counted_flops": self._counted_flops(tasks["task"])}
        )
        calls = self.calls.select([*timing, "name", "type"])
        calls = calls.set_column(timing.index(DEVICE), DEVICE, self.devices_of_calls())
        calls = calls.append_column("core", pa.repeat(pa.scalar("COMMUNICATION"), len(calls)))
        rows = pa.concat_tables([computing, calls], promote_options="default").sort_by("start_ns")
        operator, call = self.launchers(rows["connection"])
        launched = pc.coalesce(
            self.framework["start_ns"].take(nullable(operator, -1)),
            self.runtime["start_ns"].take(nullable(call, -1)),
            rows["start_ns"],
        )
        rows = rows.set_column(rows.column_names.index("name"), "name", rows["name"].fill_null(""))
        columns = {
            name: whole(column).dictionary_encode() if column.type == pa.string() else column
            for name, column in zip(rows.column_names, rows.columns, strict=True)
            if name != "connection"
        }
        steps = nullable(step_at(self.step_marks, ints(launched)))
        return classified_kernels(pa.table(columns | {"step": steps}), self._file, self._notices)

    def devices_of_calls(self) -> pa.ChunkedArray:
        """Before the table had a device column, only a call's tasks told."""
        task = match_keys(whole(self.calls["connection"]), whole(self.tasks["connection"]))
        return pc.coalesce(self.calls[DEVICE], self.tasks[DEVICE].take(nullable(task, -1)))

    def _counted_flops(self, tasks: pa.ChunkedArray) -> pa.ChunkedArray:
        if not self.database.has("STRING_IDS"):
            return pa.nulls(len(tasks), pa.float64())
        wanted = f"name IN (SELECT id FROM STRING_IDS WHERE value IN {FLOP_COUNTERS})"
        counters = self.database.read("TASK_PMU_INFO", wanted, task=integer("globalTaskId"), value=real("value"))
        sums = counters.filter(pc.is_finite(counters["value"])).group_by("task").aggregate([("value", "sum")])
        return sums["value_sum"].take(nullable(match_keys(whole(tasks), whole(sums["task"])), -1))


def read_identity(database: Database) -> tuple[dict[int | None, int], dict[str, str]]:
    """The rank of each device, and facts for the overview."""
    pairs = database.read("RANK_DEVICE_MAP", rank=integer("rankId"), device=integer("deviceId")).to_pylist()
    chips = database.read("NPU_INFO", name=string("name"))["name"].drop_null().to_pylist()
    ranks = {pair["device"]: pair["rank"] for pair in pairs if as_rank(pair["rank"]) is not None}
    return ranks, {"chip": chips[0]} if chips else {}


def read_metadata(database: Database) -> Metadata:
    rows = database.read("META_DATA", name=string("name"), value=string("value")).drop_null().to_pylist()
    return metadata_from_texts({row["name"]: row["value"] for row in rows})


def read_memory_samples(database: Database) -> pa.Table:
    device, time = string("deviceId"), integer("timestampNs", "timestamp")
    record = {"device": device, "time_ns": time, "reserved_bytes": integer("totalReserved", "totalReserve")}
    allocators = database.read(
        "MEMORY_RECORD" if database.has("MEMORY_RECORD") else "NPU_OP_MEM",
        component=word("component"),
        allocated_bytes=integer("totalAllocated", "totalAllocate"),
        **record,
    )
    sampled = database.read("NPU_MEM", component=word("type"), **record | {"reserved_bytes": integer("hbm")})
    names = pc.replace_substring(pc.replace_substring(sampled["component"], "app", "APP"), "device", "Device")
    modules = _usable(database.read("NPU_MODULE_MEM", component=word("moduleId", of="ENUM_MODULE"), **record))
    parts = [
        with_pool(_usable(allocators), ""),
        with_pool(_usable(sampled.set_column(0, "component", names)), ""),
        used_modules(modules.set_column(0, "component", whole(modules["component"]).dictionary_encode())),
    ]
    return pa.concat_tables(parts, promote_options="default")


def read_allocations(database: Database) -> pa.Table:
    rows = database.read(
        "OP_MEMORY",
        name=word("name"),
        size_bytes=integer("size"),
        allocated_ns=integer("allocationTime"),
        released_ns=integer("releaseTime"),
        inactive_ns=integer("activeReleaseTime"),
        device=string("deviceId"),
    )
    # The text files mark the graph engine's allocations by name; here only their times tell.
    engine = database.read("NPU_OP_MEM", time=integer("timestampNs"))["time"].drop_null()
    in_engine = pc.is_in(rows["allocated_ns"], value_set=whole(engine))
    marked = pc.binary_join_element_wise("cann::", pc.replace_substring(rows["name"], "cann::", ""), "")
    rows = rows.set_column(0, "name", pc.if_else(in_engine, marked, rows["name"]))
    possible = [
        abs(ints(rows[name], 0)) < TIME_LIMIT_NS for name in rows.column_names if name.endswith(("_ns", "_bytes"))
    ]
    return with_allocator(rows.filter(np.all(possible, axis=0) & (ints(rows["size_bytes"]) >= 0)))


def read_reported_collectives(database: Database, file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = database.read(
        "CommAnalyzerTime",
        step=string("step"),
        name=string("hccl_op_name"),
        group=string("group_name"),
        start_us=real("start_timestamp"),
        elapse_ms=real("elapse_time"),
        transit_ms=real("transit_time"),
        wait_ms=real("wait_time"),
    )
    return reported_collectives((ReportedCall(**row) for row in rows.to_pylist()), file, notices)


def read_reported_transfers(database: Database, file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = database.read(
        "CommAnalyzerMatrix",
        step=string("step"),
        name=string("hccl_op_name"),
        group=string("group_name"),
        src=string("src_rank"),
        dst=string("dst_rank"),
        transport=string("transport_type"),
        size_mb=real("transit_size"),
        time_ms=real("transit_time"),
    )
    return reported_transfers((ReportedLink(**row) for row in rows.to_pylist()), file, notices)


def read_step_summary(database: Database) -> pa.Table:
    parts = {"compute_ns": "computing", "communication_ns": "communication", "overlap_ns": "overlapped"}
    fields = {name: real(column) for name, column in (parts | {"idle_ns": "free"}).items()}
    rows = database.read("StepTraceTime", step=string("step"), device=integer("deviceId"), **fields)
    times = {
        name: nullable(np.array([scaled_integer(repr(value), 3) for value in rows[name].to_pylist()], np.int64))
        for name in fields
    }
    steps = pa.array(map(step_number, rows["step"].to_pylist()), pa.int64())
    return pa.table({"step": steps, DEVICE: rows["device"], **times})


def _plain(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    # Shapes keep a layer of quotes here too.
    texts = pc.ascii_trim(texts, '"')
    return pc.if_else(pc.is_in(texts, _ABSENT), None, texts)


def _usable(samples: pa.Table) -> pa.Table:
    times = ints(samples["time_ns"])
    return samples.filter(pc.and_(samples["component"].is_valid(), pa.array((times >= 0) & (times < TIME_LIMIT_NS))))
