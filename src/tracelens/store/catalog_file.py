"""The SQLite file behind the catalog: its versions, and transactions that threads and processes can share.

Every transaction has its own connection, so none crosses a thread. The journal is the rollback journal:
a write-ahead log needs shared memory, which hosts that mount one folder over NFS do not have.
"""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tracelens.model.errors import DiskFullError, StorageError, storage_error

FILE_NAME = "catalog.sqlite3"
_APPLICATION_ID = int.from_bytes(b"TrLn")
_LOCK_WAIT_S = 15.0
# SQLite's own words hide these causes.
_HINTS = {
    sqlite3.SQLITE_BUSY: " Another program has it open, or its file system has no working locks.",
    sqlite3.SQLITE_IOERR: " A quota may be used up, or a network file system out of reach.",
}

Migration = Sequence[str]

# Item n takes a catalog from version n to n + 1. Append only: released catalogs have run the earlier ones.
# A `run` is a key: "upload:<name>", or "folder:<absolute path>" for a watched run.
MIGRATIONS: Sequence[Migration] = (
    (
        """CREATE TABLE uploads (
            name TEXT PRIMARY KEY, folder TEXT NOT NULL UNIQUE, content_sha256 TEXT NOT NULL,
            unpacked_bytes INTEGER NOT NULL, uploaded_ns INTEGER NOT NULL)""",
        "CREATE TABLE labels (run TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (run, key))",
        "CREATE INDEX labels_by_key ON labels (key, value)",
        "CREATE TABLE baselines (name TEXT PRIMARY KEY, run TEXT NOT NULL, moved_ns INTEGER NOT NULL)",
        "CREATE TABLE annotations (run TEXT PRIMARY KEY, tag INTEGER, remark TEXT)",
    ),
)


class CatalogFile:
    """The first write creates the file. Whichever transaction first meets an older version migrates it."""

    def __init__(self, data_dir: Path, migrations: Sequence[Migration] = MIGRATIONS) -> None:
        self.path = data_dir / FILE_NAME
        self._migrations = migrations

    def select(self, query: str, *parameters: object) -> list[sqlite3.Row]:
        with _explained():
            try:
                # From Python 3.14, `exists` takes any error for absence, and unlisted uploads' files are removed.
                if not self.path.stat().st_size:
                    return []
            except FileNotFoundError:
                return []
            with closing(self._connect()) as connection:
                connection.execute("BEGIN")
                if self._version(connection) == len(self._migrations):
                    return connection.execute(query, parameters).fetchall()
        with self.writing() as connection:
            return connection.execute(query, parameters).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One writer at a time, across processes. When the block has ended, its changes are on the disk."""
        with _explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(self._connect()) as connection:
                # FULL would not sync the removal of the journal, and a power cut could then undo the commit.
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE")
                self._migrate(connection)
                yield connection
                connection.execute("COMMIT")
                # A database browser may have turned on the write-ahead log, and that choice is stored in the file.
                with suppress(sqlite3.OperationalError):
                    connection.execute("PRAGMA journal_mode = DELETE")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_LOCK_WAIT_S, isolation_level=None)
        connection.row_factory = sqlite3.Row
        return connection

    def _version(self, connection: sqlite3.Connection) -> int:
        """Asked in every transaction, since a newer program may migrate the file while this one runs."""
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        is_ours = connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
        if not is_ours and (version or connection.execute("SELECT 1 FROM sqlite_master").fetchone()):
            raise StorageError(f"{FILE_NAME} in the data folder belongs to another program. Set another --data-dir.")
        if version > len(self._migrations):
            raise StorageError(
                f"{FILE_NAME} in the data folder has format {version}, and this TraceLens knows only up to "
                f"{len(self._migrations)}. Upgrade TraceLens, or set another --data-dir."
            )
        return version

    def _migrate(self, connection: sqlite3.Connection) -> None:
        version = self._version(connection)
        if version == len(self._migrations):
            return
        if version:
            self._keep_copy(version)
        for migration in self._migrations[version:]:
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(self._migrations)}")

    def _keep_copy(self, version: int) -> None:
        """For going back to the older program. SQLite does the reading: closing the file here would drop its locks."""
        copy_path = self.path.with_name(f"catalog.v{version}.sqlite3")
        with closing(self._connect()) as source, closing(sqlite3.connect(copy_path)) as copy:
            source.backup(copy)
        shutil.copymode(self.path, copy_path)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended part
        raise (DiskFullError if code == sqlite3.SQLITE_FULL else StorageError)(
            f"{FILE_NAME} in the data folder cannot be used: {error}.{_HINTS.get(code, '')}"
        ) from error
    except OSError as error:
        raise storage_error(error) from error
