"""Reading the profilers' SQLite files into Arrow, whatever tables and columns a release has."""

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import whole
from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile

_MAGIC = b"SQLite format 3\0"
# A rollback journal ends with this if it names the super-journal of a transaction over several databases.
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_ROWS_AT_ONCE = 100_000


class Field(NamedTuple):
    """A column under any of its `names`. With `words`, it holds ids into that table of texts."""

    names: tuple[str, ...]
    type: pa.DataType
    words: str | None = None


def integer(*names: str) -> Field:
    return Field(names, pa.int64())


def real(*names: str) -> Field:
    return Field(names, pa.float64())


def string(*names: str) -> Field:
    return Field(names, pa.string())


def word(*names: str, of: str = "STRING_IDS") -> Field:
    return Field(names, pa.int64(), of)


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._words: dict[str, pa.Table] = {}

    @cached_property
    def _tables(self) -> set[str]:
        # Not views or virtual tables, which have no page of their own: they can run for ever.
        names = self._connection.execute(
            "SELECT CAST(name AS TEXT) FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        )
        return {str(name).upper() for (name,) in names}

    def has(self, *tables: str) -> bool:
        return any(table.upper() in self._tables for table in tables)

    def read(self, table: str, where: str = "1", /, **fields: Field) -> pa.Table:
        """A missing table has no rows, and a missing column or a cell of another type is null."""
        schema = pa.schema({key: field.type for key, field in fields.items()})
        batches = []
        if self.has(table):
            present = {str(row[1]).lower() for row in self._connection.execute(f"PRAGMA table_info({table})")}
            cells = ", ".join(_cell(field, present) for field in fields.values())
            cursor = self._connection.execute(f"SELECT {cells} FROM {table} WHERE {where}")
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema))
        found = pa.Table.from_batches(batches, schema).combine_chunks()
        return pa.table({key: self._resolved(found[key], field) for key, field in fields.items()})

    def _resolved(self, ids: pa.ChunkedArray, field: Field) -> pa.ChunkedArray:
        if field.words is None:
            return ids
        if field.words not in self._words:
            self._words[field.words] = self.read(field.words, id=integer("id"), text=string("value", "name"))
        known = self._words[field.words]
        return known["text"].take(pc.index_in(ids, value_set=whole(known["id"]), skip_nulls=True))


@contextmanager
def open_database(file: RunFile, scratch: Path) -> Iterator[Database]:
    """Nothing is written beside the file, not even a lock."""
    head = file.head(len(_MAGIC))
    if head != _MAGIC:
        raise UnreadableError("The file is not an SQLite database." if head else "The file is empty.")
    # SQLite keeps the logs beside the file itself, not beside a link to it.
    real = file.path.resolve()
    logs = [log for suffix in ("-wal", "-journal") if _has_content(log := Path(f"{real}{suffix}"))]
    with _connected(_copy_with_logs(real, logs, scratch) if logs else _unchanging(real)) as database:
        yield database


def first_integers(file: RunFile, table: str, column: str, count: int) -> list[int]:
    """A glance that copies nothing, and so ignores the logs. Empty if the file cannot be read."""
    with suppress(UnreadableError, OSError):
        if file.head(len(_MAGIC)) == _MAGIC:
            with _connected(_unchanging(file.path.resolve())) as database:
                return list(
                    database.read(table, f"1 LIMIT {count}", cell=integer(column))["cell"].drop_null().to_pylist()
                )
    return []


def _unchanging(path: Path) -> str:
    """It needs no locks and no write access. The pool drops a load whose files changed meanwhile."""
    return f"{path.as_uri()}?mode=ro&immutable=1"


def _copy_with_logs(path: Path, logs: list[Path], scratch: Path) -> str:
    """What a log holds is seen only by a connection that may write, so that one gets a copy."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for original in (path, *logs):
        shutil.copyfile(original, folder / original.name)
    if _names_super_journal(folder / f"{path.name}-journal"):
        # Rolling it back would open and delete that file, wherever it lies.
        raise UnreadableError("Its journal belongs to an unfinished transaction over several databases.")
    # Nobody else opens the copy, and the data folder may be on NFS without locks.
    return (folder / path.name).absolute().as_uri() + ("?vfs=unix-none" if os.name == "posix" else "")


def _names_super_journal(journal: Path) -> bool:
    if not journal.exists():
        return False
    with journal.open("rb") as stream:
        stream.seek(max(journal.stat().st_size - len(_JOURNAL_MAGIC), 0))
        return stream.read() == _JOURNAL_MAGIC


@contextmanager
def _connected(address: str) -> Iterator[Database]:
    try:
        with closing(sqlite3.connect(address, uri=True)) as connection:
            connection.text_factory = lambda text: text.decode("utf-8", "replace")
            # With an exclusive lock a write-ahead log needs no shared memory, which network file systems lack.
            for pragma in ("locking_mode = EXCLUSIVE", "trusted_schema = OFF", "cell_size_check = ON"):
                connection.execute(f"PRAGMA {pragma}")
            yield Database(connection)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        cause = error if isinstance(error, sqlite3.Error) else "its schema is not text"
        raise UnreadableError(f"The database is damaged or cut short: {cause}.") from error


def _has_content(log: Path) -> bool:
    return log.is_file() and not log.is_symlink() and os.path.getsize(log) > 0


def _cell(field: Field, present: set[str]) -> str:
    name = next((f"[{name}]" for name in field.names if name.lower() in present), None)
    if name is None:
        return "NULL"
    if field.type == pa.string():
        return f"CAST({name} AS TEXT)"
    # Some tables keep numbers as text. CAST takes the 1 of "1-2"; a comparison converts only a whole, valid number.
    is_number = f"CAST({name} AS NUMERIC) = {name}"
    as_real = f"CAST({name} AS REAL)"
    if field.type == pa.float64():
        return f"CASE WHEN {is_number} THEN {as_real} END"
    # CAST also clamps to 64 bits, and stops at an exponent. A float would lose the last digits of an instant.
    return (
        f"CASE WHEN typeof({name}) = 'integer' THEN {name}"
        f" WHEN NOT ({is_number} AND abs({as_real}) < 9.2e18) THEN NULL"
        f" WHEN typeof({name}) = 'text' AND {name} NOT GLOB '*[eE]*' THEN CAST({name} AS INTEGER)"
        f" ELSE CAST(round({as_real}) AS INTEGER) END"
    )
