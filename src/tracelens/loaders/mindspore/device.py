"""One device's files while they are read into a recording."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import msgspec
import pyarrow as pa

from tracelens.loaders.base import LoadContext
from tracelens.model.drafts import RecordingDraft, table_of
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import Row
from tracelens.model.schemas.mindspore import DocumentRow
from tracelens.model.tables import Columns, make_table, tables_of, with_all_columns
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json

Read = TypeVar("Read")
Stored = TypeVar("Stored", bound=Row)
Target = Literal["ascend", "gpu", "cpu"]

US = 10**3
MS = 10**6


@dataclass
class Device:
    number: int
    files: Mapping[str, RunFile]
    context: LoadContext
    target: Target | None
    draft: RecordingDraft = field(default_factory=RecordingDraft)

    def read(self, role: str, reader: Callable[[RunFile, NoticeLog], Read]) -> Read | None:
        """None if there is no such file, or if it cannot be read, which a notice then says."""
        if file := self.files.get(role):
            with self.context.reading(file):
                try:
                    return reader(file, self.context.notices)
                except OverflowError:
                    raise UnreadableError("The file holds numbers that are too large to be real.") from None
        return None

    def read_tables(self, role: str, reader: Callable[[RunFile, NoticeLog], Mapping[str, pa.Table]]) -> None:
        for name, table in (self.read(role, reader) or {}).items():
            self.add(name, table)

    def read_rows(self, role: str, reader: Callable[[RunFile, NoticeLog], Iterable[Row]]) -> None:
        self.read_tables(role, lambda file, notices: tables_of(reader(file, notices)))

    def add_rows(self, rows: Iterable[Row]) -> None:
        for name, table in tables_of(rows).items():
            self.add(name, table)

    def rows(self, row_type: type[Stored]) -> list[Stored]:
        return [row_type(**cells) for cells in self.table(row_type.table_name).to_pylist()]

    def keep_document(self, role: str, shape: type[Read]) -> Read | None:
        document = self.read(role, lambda file, _: read_json(file, shape))
        if document is not None:
            self.add_rows([DocumentRow(name=role, json=msgspec.json.encode(document).decode())])
        return document

    def add(self, name: str, columns: Columns | pa.Table) -> None:
        table = make_table(name, columns)
        if name in self.draft.tables:
            table = pa.concat_tables([self.table(name), with_all_columns(name, table)]).combine_chunks()
        if len(table):
            self.draft.tables[name] = table

    def table(self, name: str) -> pa.Table:
        return table_of(self.draft, name)

    def tell(self, code: str, message: str, role: str, severity: Literal["info", "warning"] = "info") -> None:
        self.context.notices.add(code, severity, message, self.files[role].name)
