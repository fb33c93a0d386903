"""The serial half of a load: scanned ranges become one Trace."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from tracelens.model.columns import UNKNOWN, Column, Ints, columns_by_name, ints, text_column, where_text, whole
from tracelens.model.nesting import order_spans
from tracelens.model.spill import reordered, spilled, spilled_table
from tracelens.model.table_files import read_table
from tracelens.model.tables import make_table, with_all_columns
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.model.vocabulary.places import Lane
from tracelens.readers.chrome.damage import Damage, Damages
from tracelens.readers.chrome.pairing import pair_halves
from tracelens.readers.chrome.scan import ScannedRange
from tracelens.readers.chrome.trace import Trace
from tracelens.readers.decimals import scaled_integer

_HOUR_NS = 3600 * 10**9
_SPAN_COLUMNS = ["lane", "name", "category", "start_ns", "duration_ns", "args"]


def merge_ranges(ranges: Sequence[ScannedRange]) -> Trace:
    damages: Damages = sum((scanned.damages for scanned in ranges), Counter())
    if ranges[0].object_opened and not ranges[-1].object_closed and not damages[Damage.TRAILING_TEXT]:
        damages[Damage.TRUNCATED] = 1
    header = {key: value for scanned in ranges for key, value in scanned.header.items()}
    lanes = _lanes(ranges)
    tables = _tables(ranges, lanes)
    columns = _span_columns(tables.pop("spans", None), tables.pop("halves", None), damages)
    spans = make_table("spans", reordered(columns, _kept_in_order(columns, damages)))

    damages[Damage.NO_SPANS] = not len(spans)
    base = scaled_integer(header.get("baseTimeNanoseconds", b"0").decode().strip('"'), 0)
    timed = {name: table for name, table in tables.items() if "time_ns" in table.column_names}
    if base != UNKNOWN and 0 < base < TIME_LIMIT_NS - _latest(spans, timed.values()):
        spans = _shifted(spans, "start_ns", base)
        tables |= {name: _shifted(table, "time_ns", base) for name, table in timed.items()}
    return Trace(lanes, spans, tables, header, [scanned.arguments for scanned in ranges], damages)


def _latest(spans: pa.Table, timed: Iterable[pa.Table]) -> int:
    ends = [ints(spans["start_ns"]) + ints(spans["duration_ns"]), *(ints(table["time_ns"]) for table in timed)]
    return max(int(times.max(initial=0)) for times in ends)


def _lanes(ranges: Sequence[ScannedRange]) -> list[Lane]:
    labels = {key: value for scanned in ranges for key, value in scanned.labels.items()}
    used = {(track.pid, track.tid) for scanned in ranges for track in scanned.tracks if track.phase not in ("M", "")}

    def place(ids: tuple[str, str]) -> tuple[object, ...]:
        pid, tid = ids
        process, thread = labels.get(("process_sort_index", pid, ""), 0), labels.get(("thread_sort_index", pid, tid), 0)
        return process, len(pid), pid, thread, len(tid), tid

    def lane(pid: str, tid: str) -> Lane:
        process = str(labels.get(("process_name", pid, ""), pid)).strip()
        label = str(labels.get(("process_labels", pid, ""), ""))
        # Kineto gives the host and every device the same process name.
        if re.fullmatch(r"GPU \d+", label):
            process = label
        return Lane(process, str(labels.get(("thread_name", pid, tid), tid)).strip(), pid, tid)

    return [lane(*ids) for ids in sorted(used, key=place)]


def _tables(ranges: Sequence[ScannedRange], lanes: list[Lane]) -> dict[str, pa.Table]:
    lane_number = {(lane.pid, lane.tid): number for number, lane in enumerate(lanes)}
    tracks = [track for scanned in ranges for track in scanned.tracks]
    lane_of = np.array([lane_number.get((track.pid, track.tid), -1) for track in tracks], np.int32)
    category_of = pa.array([track.category for track in tracks], pa.string()).dictionary_encode()
    phase_of = pa.array([track.phase for track in tracks], pa.string()).dictionary_encode()

    parts = defaultdict(list)
    first_row = first_track = 0
    for scanned in ranges:
        for family, path in scanned.segments:
            parts[family].append((path, {"row": first_row, "track": first_track}))
        first_row += sum(scanned.arguments.block_rows)
        first_track += len(scanned.tracks)

    tables = {}
    for family, segments in parts.items():
        columns = {name: spilled(_joined(segments, name)) for name in read_table(segments[0][0]).column_names}
        columns["args"] = columns.pop("row")
        if "track" in columns:
            track = ints(columns.pop("track"))
            columns["lane"] = spilled(pa.array(lane_of[track]))
            for name, texts in (("category", category_of), ("phase", phase_of)):
                if name == "category" or family in ("flows", "halves"):
                    columns[name] = spilled(text_column(ints(texts.indices)[track], texts.dictionary))
        tables[family] = pa.table(columns)
    return tables


def _joined(segments: Sequence[tuple[Path, dict[str, int]]], name: str) -> pa.Array:
    """One column of all segments. Those that count from their range's start are moved by what came before."""
    parts = []
    for path, before in segments:
        part = whole(read_table(path)[name])
        parts.append(pa.array(ints(part) + before[name]) if name in before else part)
    return pa.chunked_array(parts).combine_chunks()


def _span_columns(complete: pa.Table | None, halves: pa.Table | None, damages: Damages) -> dict[str, Column]:
    if complete is None:
        spans = with_all_columns("spans", None).select(_SPAN_COLUMNS)
    else:
        spans = complete.rename_columns({"time_ns": "start_ns"}).select(_SPAN_COLUMNS)
    if halves is not None:
        spans = spilled_table(pa.concat_tables([spans, pair_halves(halves, damages)], promote_options="default"))
    return columns_by_name(make_table("spans", spans))


def _kept_in_order(spans: Mapping[str, Column], damages: Damages) -> Ints:
    starts = ints(spans["start_ns"])
    # Kineto's one event over the whole recording is bookkeeping.
    keep = ~where_text(spans["category"], lambda category: category == "Trace")
    at_zero = keep & (starts == 0)
    if at_zero.any() and len(others := starts[keep & ~at_zero]) and others.min() > _HOUR_NS:
        damages[Damage.ZERO_TIMESTAMP] = int(at_zero.sum())
        keep &= ~at_zero
    order = order_spans(ints(spans["lane"]), starts, ints(spans["duration_ns"]))
    return order[keep[order]]


def _shifted(table: pa.Table, column: str, by: int) -> pa.Table:
    return table.set_column(table.column_names.index(column), column, spilled(pa.array(ints(table[column]) + by)))
