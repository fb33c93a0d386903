"""The parallel half of a load: one byte range of a trace becomes columns in the scratch folder."""

import pickle
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.model.arguments import ArgumentFile, ArgumentWriter, decode_arguments
from tracelens.model.columns import UNKNOWN, Ints, Mask
from tracelens.model.errors import UnreadableError
from tracelens.model.table_files import write_table
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.readers.chrome.damage import Damage, Damages
from tracelens.readers.chrome.details import DETAILS, detail_number
from tracelens.readers.chrome.events import Event, raw_texts
from tracelens.readers.chrome.reader import EventReader
from tracelens.readers.chrome.times import nanoseconds
from tracelens.readers.chrome.window import Window

MAX_TRACKS = 200_000
_SEGMENT_EVENTS = 200_000
_FAMILY_OF_PHASE = {
    "X": "spans",
    "C": "counters",
    "M": "labels",
    **dict.fromkeys("BEbe", "halves"),
    **dict.fromkeys("stf", "flows"),
    "": "none",
}
_FAMILIES = ("spans", "counters", "labels", "halves", "flows", "instants", "none")

Value = TypeVar("Value")
_ById = dict[int | str, Value]


class Track(NamedTuple):
    phase: str
    category: str
    pid: str
    tid: str


class _Label(msgspec.Struct):
    name: str | int | None = None
    labels: str | int | None = None
    sort_index: int | None = None


@dataclass
class ScannedRange:
    """In the tables of `segments`, `track` indexes `tracks`, and `row` counts events from this range's start."""

    arguments: ArgumentFile
    stop: int = 0
    finished: bool = False
    object_opened: bool = False
    object_closed: bool = False
    header: dict[str, bytes] = field(default_factory=dict)
    damages: Damages = field(default_factory=Counter)
    tracks: list[Track] = field(default_factory=list)
    labels: dict[tuple[str, str, str], str | int] = field(default_factory=dict)
    segments: list[tuple[str, Path]] = field(default_factory=list)


def scan_range(window: Window, limit: int | None, scratch: Path) -> ScannedRange:
    """Scan from the window's offset, 0 or the first byte of an event, and save the result for `saved_range`."""
    folder = scratch / f"range-{window.offset}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    reader = EventReader(window, limit)
    if not window.offset:
        reader.read_head()
    scanner = _Scanner(folder)
    for events in reader.batches():
        scanner.add(events)
    result = scanner.finish()
    result.stop, result.finished, result.header = reader.position, reader.finished, reader.header
    result.object_opened, result.object_closed = reader.object_opened, reader.object_closed
    result.damages.update(reader.damages)
    (folder / "unfinished").write_bytes(pickle.dumps(result))
    (folder / "unfinished").rename(folder / "result")
    return result


def saved_range(start: int, scratch: Path) -> ScannedRange | None:
    path = scratch / f"range-{start}" / "result"
    saved: ScannedRange | None = pickle.loads(path.read_bytes()) if path.exists() else None
    # A load that Dask runs again has already moved the arguments into its entry.
    return saved if saved and saved.arguments.path.exists() else None


class _Scanner:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._arguments = ArgumentWriter(folder / "arguments")
        self._result = ScannedRange(self._arguments.file)
        # By phase, category, process and thread. Four look-ups are faster than making one key for each event.
        next_code = count().__next__
        self._track_codes: _ById[_ById[_ById[_ById[int]]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(lambda: defaultdict(next_code)))
        )
        self._families: list[int] = []
        self._details: list[int] = []
        self._held: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._rows = 0
        self._rows_written = 0

    def add(self, events: list[Event]) -> None:
        codes = self._track_codes
        tracks = np.fromiter([codes[event.ph][event.cat][event.pid][event.tid] for event in events], np.int32)
        self._learn_tracks(events, tracks)
        families = np.array(self._families, np.int8)[tracks]
        objects = np.fromiter(events, object, len(events))
        self._arguments.add_block([event.args for event in events])
        for number in np.flatnonzero(np.bincount(families)).tolist():
            rows, family = np.flatnonzero(families == number), _FAMILIES[number]
            if family == "labels":
                self._add_labels(objects[rows].tolist())
            elif family != "none":
                self._add_timed(family, objects[rows].tolist(), tracks[rows], rows + self._rows)
        details = np.array(self._details, np.int8)[tracks]
        for number in np.flatnonzero(np.bincount(details)[1:]).tolist():
            rows = np.flatnonzero(details == number + 1)
            name, read = DETAILS[number]
            self._held[name].append(read(objects[rows].tolist(), rows + self._rows))
        self._rows += len(events)
        if self._rows - self._rows_written >= _SEGMENT_EVENTS:
            self._write_segment()

    def finish(self) -> ScannedRange:
        self._write_segment()
        self._arguments.close()
        return self._result

    def _learn_tracks(self, events: list[Event], tracks: Ints) -> None:
        if tracks.max() >= MAX_TRACKS:
            raise UnreadableError(f"The trace has over {MAX_TRACKS:,} combinations of thread, category and phase.")
        on_new_tracks = np.flatnonzero(tracks >= len(self._families))
        _, firsts = np.unique(tracks[on_new_tracks], return_index=True)
        for row in on_new_tracks[firsts].tolist():
            event = events[row]
            self._result.tracks.append(Track(event.ph, event.cat, str(event.pid), str(event.tid)))
            self._families.append(_FAMILIES.index(_FAMILY_OF_PHASE.get(event.ph, "instants")))
            self._details.append(detail_number(event.ph, event.cat))

    def _add_labels(self, events: list[Event]) -> None:
        for event, label in zip(events, decode_arguments([event.args for event in events], _Label), strict=True):
            value = label.sort_index if event.name.endswith("sort_index") else label.name or label.labels
            if value is not None:
                tid = str(event.tid) if event.name.startswith("thread") else ""
                self._result.labels[event.name, str(event.pid), tid] = value

    def _add_timed(self, family: str, events: list[Event], tracks: Ints, rows: Ints) -> None:
        times = nanoseconds([event.ts for event in events])
        columns = {"track": tracks, "row": rows, "time_ns": times}
        valid: Mask = times != UNKNOWN
        if family == "spans":
            columns["duration_ns"] = durations = nanoseconds([event.dur for event in events])
            valid &= (durations >= 0) & (times + durations < TIME_LIMIT_NS)
        # Flow names can be unique to each flow, and say nothing that the category does not.
        if family != "flows":
            columns["name"] = pa.array([event.name for event in events], pa.string())
        if family in ("flows", "halves"):
            columns["id"] = raw_texts([event.id or event.id2 for event in events])
        batch = pa.record_batch(columns)
        if not valid.all():
            self._result.damages[Damage.INVALID_TIME] += int((~valid).sum())
            batch = batch.filter(valid)
        self._held[family].append(batch)

    def _write_segment(self) -> None:
        for family, batches in self._held.items():
            table = pa.Table.from_batches(batches).combine_chunks()
            for name in {"name", "input_shapes", "input_types", "input_values", "exchange", "pool"} & set(
                table.column_names
            ):
                table = table.set_column(table.column_names.index(name), name, table[name].dictionary_encode())
            path = self._folder / f"{self._rows}.{family}"
            write_table(path, table)
            self._result.segments.append((family, path))
        self._held.clear()
        self._rows_written = self._rows
