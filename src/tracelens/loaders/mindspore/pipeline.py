"""The dataset pipeline: its operators, the queues that feed the device, and CPU use."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.mindspore.device import MS, Device
from tracelens.model.columns import ints, text_column
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import Row
from tracelens.model.schemas.mindspore import CpuSamplingRow, CpuSeriesRow, PipelineOperatorRow
from tracelens.model.tables import make_table, tables_of
from tracelens.readers.csv import number, read_csv, text
from tracelens.readers.files import RunFile
from tracelens.readers.lines import read_lines, records
from tracelens.readers.small_json import json_cell, read_json

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**42)]
Milliseconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Series = dict[str, list[Annotated[float, msgspec.Meta(ge=0, le=1e15)] | None]]

_COLUMNS = {
    "operator": number("op_id", required=True),
    "type": text("op_type", required=True),
    "workers": number("num_workers"),
    "queue_fills": text("output_queue_size"),
    "queue_capacity": number("output_queue_length"),
    "sample_interval_ns": number("sample_interval", unit=MS),
    "parent": number("parent_id"),
    "children": text("children_id"),
}
_BATCH_PARTS = ("get", "push", "total")
_FROM_SUMMARY = {
    "pipeline_operators": "The dataset's operators come from this summary, without their queues' samples.",
    "batch_times": "The times of a batch are this summary's means. Single batches are unknown.",
}
_OLD_METRICS = {"runable_processes": "runnable_process"}


class _Queue(msgspec.Struct):
    length: Count | None = None
    size: list[Count] | None = None


class _Metrics(msgspec.Struct):
    output_queue: _Queue | None = None


class _Operator(msgspec.Struct):
    op_id: Count
    op_type: str
    num_workers: Count | None = None
    children: list[Count] | None = None
    metrics: _Metrics | None = None


class _Pipeline(msgspec.Struct):
    op_info: list[_Operator]
    sampling_interval: Count | None = None


class _OperatorUse(msgspec.Struct):
    op_id: int
    metrics: Series = {}


class _CpuUse(msgspec.Struct):
    time_stamp: list[Count]
    sampling_interval: Count | None = None
    cpu_processor_num: Count | None = None
    device_info: Series = {}
    process_info: Series = {}
    op_info: list[_OperatorUse] = []


class _Summary(msgspec.Struct):
    op_ids: list[Count]
    op_names: list[str]
    num_workers: list[Count | None]
    children_ids: list[list[Count] | None]
    per_pipeline_time: list[Milliseconds] = []
    per_push_queue_time: list[Milliseconds] = []
    per_batch_time: list[Milliseconds] = []


def add_input_pipeline(device: Device) -> None:
    device.read_rows("pipeline_table", _read_table)
    if "pipeline_operators" not in device.draft.tables:
        device.read_rows("pipeline_samples", lambda file, _: _operator_rows(read_json(file, _Pipeline)))
    device.read_tables("sink_queue", _read_host_queue)
    if "host_queue" not in device.draft.tables:
        device.read_tables("iterator_queue", _read_host_queue)
    if lacking := {"pipeline_operators", "batch_times"} - device.draft.tables.keys():
        summary = device.read("pipeline_summary", _read_summary) or {}
        for table in sorted(lacking & summary.keys()):
            device.add(table, summary[table])
            device.tell("summary_only", _FROM_SUMMARY[table], "pipeline_summary")
    device.read_tables("ascend_get_next", partial(_read_get_next, 3))
    device.read_tables("gpu_get_next", partial(_read_get_next, 0))
    device.read_rows("cpu_use", _read_cpu_use)


def _read_table(file: RunFile, notices: NoticeLog) -> Iterator[PipelineOperatorRow]:
    for row in read_csv(file, _COLUMNS, notices).to_pylist():
        lists = {name: json_cell(row.get(name), list[Count], file, notices) for name in ("queue_fills", "children")}
        yield PipelineOperatorRow(**row | lists)


def _read_summary(file: RunFile, notices: NoticeLog) -> dict[str, pa.Table]:
    """MindSpore's own summary of the other files. Its verdict is not read: it can blame a starved operator."""
    summary = read_json(file, _Summary)
    lists: list[list[Any]] = [summary.op_ids, summary.op_names, summary.num_workers, summary.children_ids]
    if len(set(map(len, lists))) > 1:
        raise UnreadableError("The lists of the operators' ids, names, workers and children differ in length.")
    operators = [
        _Operator(number, f"{name.removesuffix('Op')}Op", workers, children)
        for number, name, workers, children in zip(*lists, strict=True)
    ]
    means = summary.per_pipeline_time, summary.per_push_queue_time, summary.per_batch_time
    tables = tables_of(_operator_rows(_Pipeline(operators)))
    if times := {part: round(ms[0] * MS) for part, ms in zip(_BATCH_PARTS, means, strict=True) if ms}:
        tables["batch_times"] = make_table("batch_times", {"part": list(times), "duration_ns": list(times.values())})
    return tables


def _operator_rows(pipeline: _Pipeline) -> list[PipelineOperatorRow]:
    operators = {operator.op_id: operator for operator in pipeline.op_info}
    parents = {child: operator.op_id for operator in pipeline.op_info for child in operator.children or ()}
    waiting = deque(sorted(operators.keys() - parents.keys()) or sorted(operators)[:1])
    rows: list[PipelineOperatorRow] = []
    while waiting:
        if operator := operators.pop(waiting.popleft(), None):
            queue = (operator.metrics and operator.metrics.output_queue) or _Queue()
            row = PipelineOperatorRow(
                operator=operator.op_id,
                type=operator.op_type,
                workers=operator.num_workers,
                parent=parents.get(operator.op_id) if rows else None,
                children=operator.children,
                queue_capacity=queue.length,
                queue_fills=queue.size,
                sample_interval_ns=_nanoseconds(pipeline.sampling_interval),
            )
            rows.append(row)
            waiting += operator.children or ()
    return rows


def _read_host_queue(file: RunFile, notices: NoticeLog) -> dict[str, pa.Table]:
    """Lines of kind 0 are times, and those of kind 1 samples of the queue."""
    pattern = r"^(?P<kind>[01])\s+(?P<extra>\d+)\s+(?P<batch>\d+)\s+(?P<value>\d+)(?:\s+(?P<time_ns>\d+))?$"
    lines = records(
        read_lines(file), pattern, {"kind": 0, "extra": 0, "batch": 0, "value": 6, "time_ns": 6}, file, notices
    )
    samples = lines.filter(ints(lines["kind"]) == 1)
    times = lines.filter((ints(lines["kind"]) == 0) & (ints(lines["extra"]) < len(_BATCH_PARTS)))
    queue = {"batch": samples["batch"], "capacity": samples["extra"], "fill": ints(samples["value"]) // MS}
    parts = text_column(ints(times["extra"]), _BATCH_PARTS)
    return {
        "host_queue": pa.table(queue | {"time_ns": samples["time_ns"]}),
        "batch_times": pa.table({"batch": times["batch"], "part": parts, "duration_ns": times["value"]}),
    }


def _read_get_next(digits: int, file: RunFile, notices: NoticeLog) -> dict[str, pa.Table]:
    lines = read_lines(file)
    pattern = r"^\S+\s+(?P<start>\d+)\s+(?P<end>\d+)\s+(?P<fill>\d+)$"
    wanted = lines.filter(pc.starts_with(lines, "GetNext"))
    calls = records(wanted, pattern, {"start": digits, "end": digits, "fill": 0}, file, notices)
    durations = ints(calls["end"]) - ints(calls["start"])
    notices.add(
        "invalid_row", "warning", "Calls that end before they start were dropped.", file.name, (durations < 0).sum()
    )
    return {"device_queue": pa.table({"duration_ns": durations, "fill": calls["fill"]}).filter(durations >= 0)}


def _read_cpu_use(file: RunFile, notices: NoticeLog) -> Iterator[Row]:
    use = read_json(file, _CpuUse)
    times = [stamp * MS for stamp in use.time_stamp]
    yield CpuSamplingRow(
        interval_ns=_nanoseconds(use.sampling_interval), processors=use.cpu_processor_num, times_ns=times
    )
    operators = [("operator", operator.op_id, operator.metrics) for operator in use.op_info if operator.op_id >= 0]
    for scope, operator, metrics in [
        ("device", None, use.device_info),
        ("process", None, use.process_info),
        *operators,
    ]:
        for metric, samples in metrics.items():
            values = _one_for_each_time(samples, len(times))
            yield CpuSeriesRow(scope=scope, operator=operator, metric=_OLD_METRICS.get(metric, metric), values=values)


def _one_for_each_time(values: list[float | None], times: int) -> list[float | None]:
    """A rate needs two readings, so a short series lacks its first value. MindSpore 2.0 doubles some series."""
    if len(values) == 2 * times:
        return values[::2]
    return [*[None] * (times - len(values)), *values[:times]]


def _nanoseconds(milliseconds: int | None) -> int | None:
    return None if milliseconds is None else milliseconds * MS
