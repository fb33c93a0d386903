"""Which files an export consists of, and writing them into a folder or one download."""

import os
import re
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, get_args

from tracelens.model.errors import NotRecordedError, ParameterError, os_reason, storage_error
from tracelens.model.queries import ExportFormat
from tracelens.store.reader import RunData
from tracelens.store.views import View
from tracelens.tasks.export.chrome import write_chrome_trace
from tracelens.tasks.export.tables import table_names, write_csv, write_parquet

Files = dict[str, Callable[[IO[bytes]], None]]


@dataclass(frozen=True)
class Download:
    name: str
    file: IO[bytes]
    size: int


def files_of(run: RunData, views: Mapping[str, View], file_format: ExportFormat, table: str | None) -> Files:
    if file_format not in get_args(ExportFormat):
        raise ParameterError("format: choose parquet, csv or chrome.")
    if file_format == "chrome":
        if table is not None:
            raise ParameterError("table: a Chrome trace has no tables. Leave it out, or choose parquet or csv.")
        return {"trace.json": partial(write_chrome_trace, run)}
    write = write_parquet if file_format == "parquet" else write_csv
    names = table_names(views, table)
    if not names:
        raise NotRecordedError("This run has no tables: its files hold no events.")
    return {f"{safe_name(name)}.{file_format}": partial(write, views[name]) for name in names}


def safe_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda match: f"~{ord(match[0]):x}", name)


def write_folder(files: Files, folder: Path, inputs: Iterable[Path]) -> list[Path]:
    """Each file appears whole or not at all, and replaces the one of an earlier export."""
    for path in inputs:
        if path.name in files and os.path.realpath(path) == os.path.realpath(folder / path.name):
            raise ParameterError(f"The export would replace the run's own {path.name}. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, write in files.items():
            partial_file = folder / f".{name}.{uuid.uuid4().hex[:8]}.tmp"
            try:
                with partial_file.open("xb") as sink:
                    write(sink)
                os.replace(partial_file, folder / name)
            finally:
                partial_file.unlink(missing_ok=True)
    except OSError as error:
        raise ParameterError(f"Cannot write into {folder}: {os_reason(error)}.") from error
    return [folder / name for name in files]


def write_download(files: Files, zip_name: str | None, stem: str, folder: Path) -> Download:
    """The only file, or a zip of all.

    It is written first, so that a failure is an error and no short file. It has no name, so a kill leaves nothing.
    """
    try:
        with ExitStack() as unless_written:
            file = unless_written.enter_context(tempfile.TemporaryFile(dir=folder))
            if zip_name is None:
                ((name, write),) = files.items()
                write(file)
            else:
                name = zip_name
                _write_zip(files, file)
            size = file.tell()
            file.seek(0)
            unless_written.pop_all()
    except OSError as error:
        raise storage_error(error) from error
    return Download(f"{safe_name(stem)}.{name}", file, size)


def _write_zip(files: Files, sink: IO[bytes]) -> None:
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, write in files.items():
            with archive.open(name, "w", force_zip64=True) as member:
                write(member)
