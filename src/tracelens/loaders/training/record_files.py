"""What the loaders of record files share: their names, the walk over a file, and the notices about damage."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from posixpath import basename
from typing import Any

from tracelens.loaders.base import Source
from tracelens.loaders.training.following import AppendOnlyLoader, FilePass
from tracelens.model.errors import UnreadableError
from tracelens.model.rows import Row, columns_of
from tracelens.readers.files import RunFile, head_of
from tracelens.readers.records import HEADER_BYTES, Block, RecordReader, payload_length

_SUMMARY = re.compile(r"summary\.\d+")
_SOMETHING_ELSE = (
    ".json",
    ".csv",
    ".txt",
    ".log",
    ".md",
    ".png",
    ".npy",
    ".sagemaker-uploaded",
    ".sagemaker-uploading",
)


def is_record_file(file: RunFile, *, has_usual_name: bool) -> bool:
    """Users choose parts of these names, so the content decides wherever the name is not the usual one."""
    if has_usual_name and not file.name.endswith(_SOMETHING_ELSE):
        return True
    return payload_length(head_of(file, HEADER_BYTES)) is not None


def mindspore_files(files: Sequence[RunFile]) -> Iterator[RunFile]:
    for file in files:
        if "summary." in file.name and _SUMMARY.search(name := basename(file.name)):
            usual = "events.summary." in name or name.endswith(("_MS", "_lineage", "_explain"))
            if is_record_file(file, has_usual_name=usual):
                yield file


def one_source_each(files: Iterable[RunFile]) -> list[Source]:
    return [Source(file.name, [file]) for file in files]


class Rows:
    """Rows for several tables, gathered one at a time. Those of one table must all name the same columns."""

    def __init__(self, file: FilePass) -> None:
        self.file = file
        self.tables: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))

    def add(self, table: str, /, **cells: object) -> None:
        columns = self.tables[table]
        for name, cell in cells.items():
            columns[name].append(cell)

    def extend(self, rows: Sequence[Row]) -> None:
        """Rows of one type."""
        for name, cells in columns_of(rows).items():
            self.tables[rows[0].table_name][name] += cells

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Make a record or value that makes no sense cost only itself."""
        try:
            yield
        except UnreadableError as error:
            self.skipped(what, error)

    def skipped(self, what: str, error: UnreadableError) -> None:
        self.file.notices.add("unreadable_record", "warning", f"{what} was skipped: {error}.", self.file.name)


class RecordLoader(AppendOnlyLoader):
    @abstractmethod
    def decode(self, blocks: Iterator[Block], rows: Rows) -> None: ...

    def read(self, file: FilePass) -> None:
        reader, rows = RecordReader(file.stream, file.position, file.end), Rows(file)
        self.decode(reader.blocks(), rows)
        file.draft.tables.update(rows.tables)
        file.position = reader.position
        if reader.tail == "corrupt" and not reader.position:
            raise UnreadableError(
                "No record in the file has a valid checksum. It is damaged, compressed, or not a summary file."
            )
        message = "A record's checksum is wrong. It was skipped, and reading went on with the next good one."
        file.notices.add("corrupt_record", "warning", message, file.name, reader.damaged)
        if reader.tail == "corrupt":
            message = f"The last {file.end - reader.position:,} bytes hold no record with a valid checksum."
            file.tail_notices.add("corrupt_record", "warning", message, file.name)
        elif reader.tail == "short":
            message = "The last record is not complete. It will be read when the rest is written."
            file.tail_notices.add("short_tail", "info", message, file.name)


def payloads(blocks: Iterable[Block]) -> Iterator[bytes]:
    return (block.payload(record) for block in blocks for record in range(len(block.starts)))
