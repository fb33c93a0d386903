"""The catalog of users' own data. Unlike the cache, it cannot be rebuilt."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from tracelens.model.errors import ConflictError, NotFoundError, ParameterError
from tracelens.model.file_names import display_name
from tracelens.model.user_data import MAX_LABELS, Annotation, RunChange
from tracelens.store.catalog_file import CatalogFile

_UPLOAD_COLUMNS = "name, folder, content_sha256, unpacked_bytes, uploaded_ns"


def folder_key(path: str) -> str:
    """A watched run is known by its place, since servers of different roots may share a data folder."""
    return "folder:" + display_name(path)


def upload_key(name: str) -> str:
    return "upload:" + name


@dataclass(frozen=True)
class UploadRecord:
    name: str
    # Below the uploads folder.
    folder: str
    content_sha256: str
    unpacked_bytes: int
    uploaded_ns: int


@dataclass(frozen=True)
class BaselineRecord:
    name: str
    run: str
    moved_ns: int


class Catalog:
    """Runs are named by `Run.key`. Making one touches no file, and reading creates none."""

    def __init__(self, data_dir: Path) -> None:
        self._file = CatalogFile(data_dir)
        self.path = self._file.path

    def annotation(self, run: str) -> Annotation:
        return self.annotations([run]).get(run, Annotation())

    def annotations(self, runs: Sequence[str] | None = None) -> dict[str, Annotation]:
        rows = self._of_runs("SELECT run, tag, remark FROM annotations", runs)
        return {run: Annotation(tag=tag, remark=remark) for run, tag, remark in rows}

    def annotate(self, run: str, change: Annotation) -> Annotation:
        """Set the fields that `change` was given, and keep the others. None clears one."""
        with self._file.writing() as connection:
            row = connection.execute("SELECT tag, remark FROM annotations WHERE run = ?", (run,)).fetchone()
            merged = Annotation(**dict(row or {}) | change.model_dump(exclude_unset=True, exclude={"labels"}))
            connection.execute("REPLACE INTO annotations VALUES (?, ?, ?)", (run, merged.tag, merged.remark))
            connection.execute("DELETE FROM annotations WHERE run = ? AND tag IS NULL AND remark IS NULL", (run,))
            if isinstance(change, RunChange):
                _set_labels(connection, run, change.labels)
        return merged

    def labels(self, runs: Sequence[str]) -> dict[str, dict[str, str]]:
        labels: dict[str, dict[str, str]] = {}
        for run, key, value in self._of_runs("SELECT run, key, value FROM labels", runs):
            labels.setdefault(run, {})[key] = value
        return labels

    def labelled(self, key: str, value: str) -> set[str]:
        return {run for (run,) in self._file.select("SELECT run FROM labels WHERE key = ? AND value = ?", key, value)}

    def baselines(self) -> list[BaselineRecord]:
        rows = self._file.select("SELECT name, run, moved_ns FROM baselines ORDER BY name")
        return [BaselineRecord(*row) for row in rows]

    def move_baseline(self, name: str, run: str) -> BaselineRecord:
        record = BaselineRecord(name, run, time.time_ns())
        with self._file.writing() as connection:
            if run.startswith(upload_key("")) and not _upload(connection, run.removeprefix(upload_key(""))):
                raise NotFoundError("The upload has just been deleted.")
            connection.execute("REPLACE INTO baselines VALUES (?, ?, ?)", astuple(record))
        return record

    def delete_baseline(self, name: str) -> None:
        with self._file.writing() as connection:
            if not connection.execute("DELETE FROM baselines WHERE name = ?", (name,)).rowcount:
                raise NotFoundError(f"There is no baseline {name}.")

    def uploads(self) -> list[UploadRecord]:
        return [UploadRecord(*row) for row in self._file.select(f"SELECT {_UPLOAD_COLUMNS} FROM uploads")]

    def upload(self, name: str) -> UploadRecord | None:
        rows = self._file.select(f"SELECT {_UPLOAD_COLUMNS} FROM uploads WHERE name = ?", name)
        return UploadRecord(*rows[0]) if rows else None

    def holds_folder(self, folder: str) -> bool:
        return bool(self._file.select("SELECT 1 FROM uploads WHERE folder = ?", folder))

    def put_upload(self, record: UploadRecord, labels: Mapping[str, str], expected: UploadRecord | None) -> bool:
        """Store an upload, if its name still stands for `expected`. New content does not inherit labels."""
        with self._file.writing() as connection:
            if _upload(connection, record.name) != expected:
                return False
            if expected and expected.content_sha256 != record.content_sha256:
                connection.execute("DELETE FROM labels WHERE run = ?", (upload_key(record.name),))
            connection.execute(f"REPLACE INTO uploads ({_UPLOAD_COLUMNS}) VALUES (?, ?, ?, ?, ?)", astuple(record))
            _set_labels(connection, upload_key(record.name), labels)
        return True

    def rename_upload(self, record: UploadRecord, name: str) -> None:
        """Its labels, tag, remark and baselines go along."""
        with self._file.writing() as connection:
            _require_unchanged(connection, record)
            if _upload(connection, name):
                raise ConflictError(f"An upload is named {name} already. Choose another name.")
            connection.execute("UPDATE uploads SET name = ? WHERE name = ?", (name, record.name))
            keys = upload_key(name), upload_key(record.name)
            for table in ("labels", "annotations", "baselines"):
                connection.execute(f"UPDATE OR REPLACE {table} SET run = ? WHERE run = ?", keys)

    def delete_upload(self, record: UploadRecord) -> None:
        run = upload_key(record.name)
        with self._file.writing() as connection:
            _require_unchanged(connection, record)
            if baseline := connection.execute("SELECT name FROM baselines WHERE run = ?", (run,)).fetchone():
                raise ConflictError(f"{record.name} is the baseline {baseline[0]}. Move or delete that first.")
            connection.execute("DELETE FROM uploads WHERE name = ?", (record.name,))
            connection.execute("DELETE FROM labels WHERE run = ?", (run,))
            connection.execute("DELETE FROM annotations WHERE run = ?", (run,))

    def _of_runs(self, query: str, runs: Sequence[str] | None) -> list[sqlite3.Row]:
        # SQLite before 3.32 takes at most 999 parameters.
        if runs is None or len(runs) > 999:
            return self._file.select(query)
        return self._file.select(f"{query} WHERE run IN ({', '.join('?' * len(runs))})", *runs)


def _upload(connection: sqlite3.Connection, name: str) -> UploadRecord | None:
    row = connection.execute(f"SELECT {_UPLOAD_COLUMNS} FROM uploads WHERE name = ?", (name,)).fetchone()
    return UploadRecord(*row) if row else None


def _require_unchanged(connection: sqlite3.Connection, record: UploadRecord) -> None:
    if _upload(connection, record.name) != record:
        raise ConflictError(f"The upload {record.name} has just been replaced or deleted.")


def _set_labels(connection: sqlite3.Connection, run: str, labels: Mapping[str, str | None]) -> None:
    for key, value in labels.items():
        if value is None:
            connection.execute("DELETE FROM labels WHERE run = ? AND key = ?", (run, key))
        else:
            connection.execute("REPLACE INTO labels VALUES (?, ?, ?)", (run, key, value))
    if connection.execute("SELECT count(*) FROM labels WHERE run = ?", (run,)).fetchone()[0] > MAX_LABELS:
        raise ParameterError(f"labels: a run can have at most {MAX_LABELS}.")
