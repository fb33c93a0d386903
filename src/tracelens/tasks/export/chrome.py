"""All ranks as one Chrome trace.

Times count from the first event: viewers read them as floats, which at today's epoch have steps of 250 ns.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import UNKNOWN, Column, Groups, Ints, codes, ints, is_any, whole, words
from tracelens.model.errors import NotRecordedError
from tracelens.model.nesting import equal_runs, nest, order_spans
from tracelens.model.tables import DEVICE_WORK
from tracelens.store.reader import Recording, RunData
from tracelens.store.views import BATCH_ROWS, argument_texts

_TEXT = pa.large_string()
_POINTS = ("instants", "counters", "flows")
# A recording that starts later than this is on another clock, and floats would lose its nanoseconds.
_OTHER_CLOCK_NS = 7 * 86_400 * 10**9


def write_chrome_trace(run: RunData, sink: IO[bytes]) -> None:
    starts = {item: start for item in run.recordings if (start := _first_instant(item)) is not None}
    if not starts:
        raise NotRecordedError("This run has no timeline: no spans, kernels or steps with a start time.")
    origins: dict[Recording, int] = {}
    origin = min(starts.values())
    for recording in sorted(starts, key=starts.__getitem__):
        origin = origins[recording] = starts[recording] if starts[recording] - origin > _OTHER_CLOCK_NS else origin

    writer, described = _Writer(sink), []
    sink.write(b'{"displayTimeUnit":"ns","traceEvents":[')
    for rank, recordings in run.ranks.items():
        timed = [recording for recording in recordings if recording in origins]
        for number, recording in enumerate(timed):
            title = f"Rank {rank}" + (f", recording {number}" if len(timed) > 1 else "")
            writer.add(recording, title, origins[recording])
            described.append({"title": title, "origin_ns": str(origins[recording])})
    sink.write(b'\n],"otherData":' + json.dumps({"run": run.name, "recordings": described}).encode() + b"}\n")


def _span_tables(recording: Recording) -> Iterator[tuple[str, pa.Table]]:
    """Its spans, and the kernels and steps of a profile that has those only in tables."""
    if recording.has("spans"):
        yield "spans", recording.table("spans")
    lacks_device_work = not is_any(ints(recording.table("spans")["kind"]), DEVICE_WORK).any()
    for name, is_needed in (("kernels", lacks_device_work), ("step_marks", not recording.has("spans"))):
        table = recording.table(name)
        if is_needed and len(
            table := table.filter(pc.and_(table["start_ns"].is_valid(), table["duration_ns"].is_valid()))
        ):
            yield name, table


def _first_instant(recording: Recording) -> int | None:
    columns = [table["start_ns"] for _, table in _span_tables(recording)]
    columns += [recording.table(name)["time_ns"] for name in _POINTS if recording.has(name)]
    return min((time for column in columns if (time := pc.min(column).as_py()) is not None), default=None)


class _Writer:
    """Gives processes, threads and flows numbers that no two ranks share."""

    def __init__(self, sink: IO[bytes]) -> None:
        self._sink = sink
        self._numbers = count(1)
        self._flows = 0
        self._is_empty = True
        self._pids: dict[tuple[str, str], int] = {}
        self._title = ""
        self._origin = 0

    def add(self, recording: Recording, title: str, origin: int) -> None:
        self._pids, self._title, self._origin = {}, title, origin
        lanes = [self._thread(lane["pid"], lane["process"], lane["thread"]) for lane in recording.rows("lanes")]
        for name, table in _span_tables(recording):
            if name == "spans":
                self._spans(recording, table, lanes)
            elif name == "kernels":
                streams = Groups.by(codes(table["stream"]))
                names = table["stream"].take(streams.sample_row).to_pylist()
                threads = [self._thread(name, "Device", f"Stream {stream or '?'}") for stream in names]
                table = table.append_column("lane", pa.array(streams.of_row))
                self._spans(recording, table.append_column("category", _constant("kernel", table)), threads)
            else:
                labels = pa.array([f"ProfilerStep#{step}" for step in table["step"].to_pylist()]).dictionary_encode()
                table = table.append_column("name", labels).append_column("lane", pa.array(np.zeros(len(table), int)))
                table = table.append_column("category", _constant("user_annotation", table))
                self._spans(recording, table, [self._thread(name, "Steps", "Steps")])
        for name in filter(recording.has, _POINTS):
            self._points(recording, name, lanes)

    def _thread(self, key: str, process: str, thread: str) -> dict[str, Any]:
        if (key, process) not in self._pids:
            pid = self._pids[key, process] = next(self._numbers)
            self._name("process", {"pid": pid}, f"{self._title}: {process}", pid)
        place = {"pid": self._pids[key, process], "tid": next(self._numbers)}
        # Perfetto counts an empty name as a parse failure.
        self._name("thread", place, thread or "-", place["tid"])
        return {"place": f',"pid":{place["pid"]},"tid":{place["tid"]}', "key": key, "process": process, "name": thread}

    def _name(self, subject: str, place: dict[str, int], name: str, order: int) -> None:
        for key, arguments in (("name", {"name": name}), ("sort_index", {"sort_index": order})):
            self._write(
                b",\n" + json.dumps({"ph": "M", "name": f"{subject}_{key}", **place, "args": arguments}).encode()
            )

    def _spans(self, recording: Recording, table: pa.Table, threads: list[dict[str, Any]]) -> None:
        lanes, starts, durations = (ints(table[name]) for name in ("lane", "start_ns", "duration_ns"))
        order = order_spans(lanes, starts, durations)
        threads, thread_of = list(threads), lanes.astype(np.int64)
        for run in equal_runs(lanes[order]):
            rows = order[run]
            own, depths = threads[lanes[rows[0]]], _straddling_depths(starts[rows], durations[rows])
            for depth in np.unique(depths[depths >= 0]):
                thread_of[rows[depths == depth]] = len(threads)
                threads.append(self._thread(own["key"], own["process"], f"{own['name']} (overlapping)"))
        places = pa.array([thread["place"] for thread in threads], _TEXT)
        names, categories = _quoted(table["name"]), _quoted(table["category"])
        for first in range(0, len(order), BATCH_ROWS):
            rows = order[first : first + BATCH_ROWS]
            parts = ['"X","name":', _decoded(names, rows), ',"cat":', _decoded(categories, rows)]
            parts += [places.take(thread_of[rows]), ',"ts":', _microseconds(starts[rows] - self._origin)]
            parts += [',"dur":', _microseconds(durations[rows])]
            self._events([*parts, _arguments(recording, table, rows)])

    def _points(self, recording: Recording, name: str, threads: Sequence[dict[str, Any]]) -> None:
        table = recording.table(name)
        places = pa.array([thread["place"] for thread in threads], _TEXT)
        lanes, times = ints(table["lane"]), ints(table["time_ns"])
        names = _quoted(table["category" if name == "flows" else "name"])
        categories = _quoted(table["name" if name == "counters" else "category"])
        if name == "flows":
            flows = Groups.by(codes(table["category"]), codes(whole(table["id"]).dictionary_encode()))
            ids, phases = flows.of_row + self._flows + 1, _quoted(table["phase"])
            self._flows += len(flows)
        known = np.flatnonzero(times != UNKNOWN)
        for first in range(0, len(known), BATCH_ROWS):
            rows = known[first : first + BATCH_ROWS]
            if name == "flows":
                parts = [_decoded(phases, rows), ',"bp":"e","id":', pa.array(ids[rows]).cast(_TEXT)]
            else:
                parts = ['"C"' if name == "counters" else '"i","s":"t"']
            parts += [',"name":', _decoded(names, rows), ',"cat":', _decoded(categories, rows)]
            parts += [places.take(lanes[rows]), ',"ts":', _microseconds(times[rows] - self._origin)]
            self._events([*parts, _arguments(recording, table, rows)])

    def _events(self, parts: Sequence[Any]) -> None:
        lines = _joined(',\n{"ph":', *parts, "}")
        ends = np.frombuffer(lines.buffers()[1], np.int64)
        self._write(lines.buffers()[2][ends[0] : ends[len(lines)]].to_pybytes())

    def _write(self, events: bytes) -> None:
        """Each event starts with a comma, which the very first must lose."""
        self._sink.write(events[1:] if self._is_empty else events)
        self._is_empty = False


def _straddling_depths(starts: Ints, durations: Ints) -> Ints:
    """-1 for spans that nest. Perfetto drops the others from a thread; those of one depth can share a new one."""
    nesting = nest(starts, durations)
    has_parent = nesting.parent >= 0
    straddles = nesting.depth != np.where(has_parent, nesting.depth[nesting.parent] + 1, 0)
    while (inside := ~straddles & has_parent & straddles[nesting.parent]).any():
        straddles |= inside
    return np.where(straddles, nesting.depth, -1)


def _constant(text: str, table: pa.Table) -> pa.Array:
    return pa.repeat(text, len(table)).dictionary_encode()


def _quoted(column: Column) -> tuple[pa.Array, Ints]:
    """Each distinct text as JSON, and the one that each row has."""
    texts = pa.array([json.dumps(word) for word in [*words(column), ""]], _TEXT)
    return texts, codes(column) % len(texts)


def _decoded(quoted: tuple[pa.Array, Ints], rows: Ints) -> pa.Array:
    return quoted[0].take(quoted[1][rows])


def _joined(*parts: Any) -> pa.Array:
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*texts)


def _microseconds(nanoseconds: Ints) -> pa.Array:
    units, thousandths = (pa.array(part).cast(_TEXT) for part in np.divmod(nanoseconds, 1000))
    return _joined(units, ".", pc.utf8_lpad(thousandths, 3, "0"))


def _arguments(recording: Recording, table: pa.Table, rows: Ints) -> pa.Array | str:
    if "args" not in table.column_names:
        return ""
    texts = argument_texts(recording, table["args"].take(rows))
    return pc.if_else(pc.starts_with(texts, "{"), _joined(',"args":', texts), None).fill_null("")
