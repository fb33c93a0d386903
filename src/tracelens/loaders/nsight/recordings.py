"""One export as a recording for each GPU of each process."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.base import LoadContext
from tracelens.loaders.nsight.events import THREAD_BITS, Events
from tracelens.loaders.shared.devices import by_gpu
from tracelens.model.arguments import ArgumentWriter
from tracelens.model.columns import Groups, Ints, ints, nullable, where_text
from tracelens.model.drafts import DEVICE, RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.model.vocabulary.places import Lane
from tracelens.readers.files import RunFile
from tracelens.readers.sqlite_tables import Database, integer, open_database, string

_ID_MASK = 2**THREAD_BITS - 1
# The stream of a wait that is for no one stream.
_NO_STREAM = 2**32 - 1
_ARGUMENTS = ["device", "stream", "correlation", "bytes", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"]
_WHOLE_GRAPHS = (
    "CUDA graphs were recorded as a whole, so each counts as one compute kernel, with its pauses and its collectives. "
    "Record with --cuda-graph-trace=node to see their kernels."
)


@dataclass(frozen=True)
class Export:
    """`drafts` are in the order of their GPUs."""

    drafts: list[RecordingDraft]
    start_ns: int
    end_ns: int

    def overlaps(self, other: "Export") -> bool:
        return self.start_ns < other.end_ns and other.start_ns < self.end_ns


def read_export(file: RunFile, context: LoadContext) -> Export:
    with open_database(file, context.scratch) as database:
        events = Events(database)
        origin_ns = _origin_ns(database)
        spans = _timed(events.spans(), origin_ns, file, context)
        marks = events.marks()
        threads = database.read("ThreadNames", id=integer("globalTid"), name=integer("nameId"))
        thread_names = dict(zip(threads["id"].to_pylist(), events.texts(threads["name"]).to_pylist(), strict=True))
        gpus = database.read("TARGET_INFO_GPU", name=string("name"), memory_bytes=integer("totalMemory"))
    if not len(spans):
        raise UnreadableError("The export has no CUDA or NVTX events. Record with nsys profile --trace=cuda,nvtx.")
    context.notices.add("whole_graphs", "info", _WHOLE_GRAPHS, file.name, len(spans) - spans["graph"].null_count)

    marks = marks.filter(np.abs(ints(marks["start_ns"], TIME_LIMIT_NS)) < TIME_LIMIT_NS - origin_ns)
    marks = marks.append_column("time_ns", pc.add(marks["start_ns"], origin_ns))
    processes = _processes(spans)
    drafts: list[tuple[int, RecordingDraft]] = []
    for process in processes:
        own = [table.filter(_owners(table, processes) == process) for table in (spans, marks)]
        whole_process = _draft(*own, thread_names=thread_names, scratch=context.scratch)
        for device, draft in by_gpu(whole_process).items():
            _describe_gpu(draft, device, gpus)
            drafts.append((device or 0, draft))
    drafts.sort(key=lambda pair: pair[0])
    starts = ints(spans["start_ns"])
    return Export([draft for _, draft in drafts], int(starts.min()), int((starts + ints(spans["duration_ns"])).max()))


def _origin_ns(database: Database) -> int:
    """Times count from the start of the session, which differs from file to file."""
    starts = ints(database.read("TARGET_INFO_SESSION_START_TIME", start=integer("utcEpochNs"))["start"], 0)
    return int(starts[0]) if len(starts) and 0 <= starts[0] < TIME_LIMIT_NS // 2 else 0


def _timed(rows: pa.Table, origin_ns: int, file: RunFile, context: LoadContext) -> pa.Table:
    starts, ends = ints(rows["start_ns"]), ints(rows["end_ns"])
    latest = TIME_LIMIT_NS - origin_ns
    # CUPTI writes two zeros where it could not take the times.
    possible = (starts > -latest // 2) & (starts <= ends) & (ends < latest) & (ends != 0)
    message = "Events with a missing or impossible start or end, such as ranges that were never closed, were dropped."
    context.notices.add("invalid_time", "warning", message, file.name, int((~possible).sum()))
    times = {"start_ns": starts[possible] + origin_ns, "duration_ns": (ends - starts)[possible]}
    rows = rows.drop_columns(["start_ns", "end_ns"]).filter(possible)
    return pa.table({name: rows[name] for name in rows.column_names} | times)


def _processes(spans: pa.Table) -> list[int]:
    """Those that ran kernels, or else just one."""
    process_of = ints(spans["thread"], 0) >> THREAD_BITS
    with_kernels = process_of[where_text(spans["category"], "kernel".__eq__)]
    return np.unique(with_kernels).tolist() or [int(process_of.min())]


def _owners(rows: pa.Table, processes: list[int]) -> Ints:
    """The events of other processes, such as a data loader's workers, go with the first."""
    process_of = ints(rows["thread"], 0) >> THREAD_BITS
    return np.where(np.isin(process_of, processes), process_of, processes[0])


def _draft(spans: pa.Table, marks: pa.Table, *, thread_names: dict[int, str | None], scratch: Path) -> RecordingDraft:
    places = pa.concat_tables(
        [spans.select(["device", "stream", "thread"]), marks.select(["thread"])], promote_options="default"
    )
    devices, streams, threads = (ints(column, -1) for column in places.columns)
    groups = Groups.by(devices, streams, threads)
    # The host's threads first, then each GPU's streams.
    order = np.lexsort([values[groups.sample_row] for values in (threads, streams, devices)])
    lane_of = np.argsort(order).astype(np.int32)[groups.of_row]
    samples = groups.sample_row[order]
    lanes = [_lane(int(devices[row]), int(streams[row]), int(threads[row]), thread_names) for row in samples]

    writer = ArgumentWriter(Path(tempfile.mkdtemp(dir=scratch), "arguments"))
    correlated = np.flatnonzero(spans["correlation"].is_valid())
    argument_rows = np.full(len(spans), -1)
    argument_rows[correlated] = writer.add_table(spans.select(_ARGUMENTS).take(correlated))
    writer.close()

    kept = ("name", "category", "start_ns", "duration_ns", "input_shapes")
    columns = {name: spans[name] for name in kept if name != "input_shapes" or spans[name].null_count < len(spans)}
    lane_columns = {name: [getattr(lane, name) for lane in lanes] for name in Lane._fields}
    tables = {
        "lanes": pa.table({**lane_columns, DEVICE: nullable(devices[samples], -1)}),
        "spans": {**columns, "lane": lane_of[: len(spans)], "args": nullable(argument_rows, -1)},
        "instants": {"lane": lane_of[len(spans) :], "name": marks["name"], "time_ns": marks["time_ns"]},
        "span_correlations": {"span": correlated, "correlation": spans["correlation"].take(correlated)},
    }
    return RecordingDraft(tables=tables, arguments=[writer.file], copies_recorded=True)


def _lane(device: int, stream: int, thread: int, thread_names: dict[int, str | None]) -> Lane:
    if device >= 0:
        return Lane(f"GPU {device}", "waits" if stream == _NO_STREAM else f"stream {stream}", str(device), str(stream))
    pid, tid = thread >> THREAD_BITS & _ID_MASK, thread & _ID_MASK
    name = thread_names.get(thread)
    return Lane(f"Process {pid}", f"thread {tid} ({name})" if name else f"thread {tid}", f"process {pid}", str(tid))


def _describe_gpu(draft: RecordingDraft, device: int | None, gpus: pa.Table) -> None:
    """A process numbers its GPUs for itself, so the host's list describes them only where all are alike."""
    if device is None:
        return
    draft.facts["device_id"] = str(device)
    if len(names := gpus["name"].drop_null().unique()) == 1:
        draft.facts["device"] = names[0].as_py()
        draft.tables["device"] = {"memory_bytes": [pc.min(gpus["memory_bytes"]).as_py() or None]}
