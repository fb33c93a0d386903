"""One folder of dump files, which is one iteration of one graph. Only headers are read."""

import dataclasses
import re
from collections import deque
from collections.abc import Iterable, Iterator
from posixpath import basename

from tracelens.loaders.base import LoadContext, Source
from tracelens.loaders.dumps import names
from tracelens.loaders.dumps.container import open_container
from tracelens.loaders.dumps.entries import Entry, executions, in_listed_order, placed_columns, tensor_columns
from tracelens.loaders.dumps.statistics_csv import statistics_entries
from tracelens.loaders.dumps.tensor_files import (
    array_entry,
    attach_bin,
    attach_npy,
    container_entries,
    converted_overflow_rows,
    overflow_rows,
)
from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.dumps import DumpOverflowRow, comparable_name
from tracelens.readers.files import RunFile
from tracelens.readers.text import read_text

_MAX_LIST_BYTES = 256 * 2**20


def read_folder(source: Source, context: LoadContext) -> Iterable[RecordingDraft]:
    folder = _Folder(context)
    real_names: dict[str, str] = {}
    listed: list[str] = []
    dumps = []
    for position, file in enumerate(source.files):
        with context.reading(file):
            if basename(file.name) == names.MAPPING_FILE:
                real_names = names.parse_mapping(_listing(file))
            elif names.ORDER_FILE(file.name):
                listed = [line.strip(' ",;') for line in _listing(file).splitlines()]
            else:
                dumps.append((position, file))
    for position, file in dumps:
        with context.reading(file):
            folder.read(file, real_names.get(basename(file.name), basename(file.name)), position)
    if not folder.files_read:
        return []
    place = names.place_of(source.files[0].path.parent)
    tables = {"dump_tensors": tensor_columns(in_listed_order(executions(folder.entries()), listed), place)}
    if overflows := folder.all_overflows():
        tables["dump_overflows"] = placed_columns(overflows, place)
    return [RecordingDraft(place.rank, dict(tables))]


@dataclasses.dataclass
class _Folder:
    context: LoadContext
    files_read: int = 0
    contained: list[Entry] = dataclasses.field(default_factory=list)
    arrays: list[Entry] = dataclasses.field(default_factory=list)
    recorded: list[Entry] = dataclasses.field(default_factory=list)
    overflows: list[DumpOverflowRow] = dataclasses.field(default_factory=list)
    converted_overflows: list[DumpOverflowRow] = dataclasses.field(default_factory=list)

    def read(self, file: RunFile, name: str, position: int) -> None:
        if names.HASHED(name):
            message = "mapping.csv does not give this file's real name"
            if "." in name:
                raise UnreadableError(f"{message}, which says what it holds.")
            self.context.notices.add(
                "unmapped_name", "info", f"{message}, so its type and task are unknown.", file.name
            )
        elif names.HASHED(basename(file.name)) and name.endswith((".json", ".bin")) and not names.is_dump_name(name):
            # Such as a converted buffer.
            return
        if name.lower().endswith(".csv"):
            self.recorded += statistics_entries(file, name, self.context.notices)
        elif names.CONVERTED_OVERFLOW(name):
            self.converted_overflows += converted_overflow_rows(file, name)
        elif name.endswith((".npy", ".bin")):
            # It is listed even if it cannot be read, so that its operator is not taken to be whole.
            self.arrays.append(entry := array_entry(file, name))
            entry.problem = "Its file cannot be read; the run's notices say why."
            (attach_npy if name.endswith(".npy") else attach_bin)(entry, file, position)
            entry.problem = None
        elif (container := open_container(file.path)).is_overflow_record:
            self.overflows += (flagged := list(overflow_rows(container, file, name)))
            if not flagged:
                message = "The device wrote this overflow record, but it names no unit and no task."
                self.context.notices.add("empty_overflow_record", "warning", message, file.name)
        else:
            for entry in container_entries(container, file, name, position):
                self.contained.append(entry)
                if entry.problem:
                    self.context.notices.add("unreadable_tensor", "warning", entry.problem, file.name)
        self.files_read += 1

    def all_overflows(self) -> list[DumpOverflowRow]:
        """Each once, although a record may lie beside its converted copy."""
        originals = {row.time_ns for row in self.overflows}
        return self.overflows + [row for row in self.converted_overflows if row.time_ns not in originals]

    def entries(self) -> list[Entry]:
        """Each tensor once, although a folder may hold its container, a converted copy and its statistics."""
        originals = set(map(_moment, self.contained))
        arrays = [entry for entry in self.arrays if _moment(entry) not in originals]
        valued = self.contained + sorted(arrays, key=_operator_number)
        return valued + list(self._statistics_without_values(valued))

    def _statistics_without_values(self, valued: list[Entry]) -> Iterator[Entry]:
        waiting: dict[tuple[str, str, str], deque[Entry]] = {}
        for entry in sorted(valued, key=lambda entry: entry.time_ns or 0) if self.recorded else ():
            waiting.setdefault(_slot(entry), deque()).append(entry)
        for recorded in self.recorded:
            if twins := waiting.get(_slot(recorded)):
                twin = twins.popleft()
                for field in ("min", "max", "mean", "norm", "is_finite"):
                    setattr(twin, field, getattr(recorded, field))
            else:
                yield recorded


def _moment(entry: Entry) -> tuple[object, ...]:
    return entry.op_type, entry.task_id, entry.stream_id, entry.time_ns, entry.direction, entry.slot


def _slot(entry: Entry) -> tuple[str, str, str]:
    return comparable_name(entry.op_name), entry.direction, entry.slot


def _operator_number(entry: Entry) -> float:
    """The best order for files that carry no time."""
    number = re.search(r"-op([0-9]{1,18})$", entry.op_name)
    return int(number[1]) if number else float("inf")


def _listing(file: RunFile) -> str:
    return read_text(file, _MAX_LIST_BYTES, "lists of names")
