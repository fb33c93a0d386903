"""Writing one cache entry into its staging folder."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from tracelens.model.arguments import ArgumentFile
from tracelens.model.notices import Notice
from tracelens.model.spill import release
from tracelens.model.table_files import link_or_copy, read_table, write_table
from tracelens.store.manifest import (
    MANIFEST_FILE,
    DamagedCacheError,
    Manifest,
    RecordingInfo,
    Resumption,
    arguments_file,
    table_file,
)
from tracelens.store.reader import joined
from tracelens.store.syncing import sync_with_files


class EntryWriter:
    def __init__(self, folder: Path) -> None:
        # A job may run twice, if its first worker was lost.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._folder = folder
        self._recordings: list[RecordingInfo] = []

    def add(self, info: RecordingInfo, tables: Mapping[str, pa.Table], arguments: Sequence[ArgumentFile]) -> None:
        index = len(self._recordings)
        rows = {name: len(table) for name, table in tables.items() if len(table)}
        for name in rows:
            write_table(self._folder / table_file(index, name), tables[name])
            release()
        for number, file in enumerate(arguments):
            file.path.rename(self._folder / arguments_file(index, number))
        blocks = [file.block_rows for file in arguments]
        self._recordings.append(info.model_copy(update={"table_rows": rows, "argument_blocks": blocks}))

    def extend(self, info: RecordingInfo, tables: Mapping[str, pa.Table], earlier: Path, before: RecordingInfo) -> None:
        """Add the only recording of the entry in `earlier`, with more rows. Raises DamagedCacheError."""
        try:
            parts = {
                name: self._extend_table(name, tables.get(name), earlier, before.parts_of(name))
                for name in {*before.table_rows, *(name for name, table in tables.items() if len(table))}
            }
        except (FileNotFoundError, pa.ArrowInvalid) as error:
            raise DamagedCacheError(earlier.name) from error
        rows = {name: sum(parts[name]) for name in sorted(parts)}
        self._recordings.append(info.model_copy(update={"table_rows": rows, "table_parts": parts}))

    def _extend_table(self, name: str, added: pa.Table | None, earlier: Path, parts: Sequence[int]) -> list[int]:
        """Each part stays over twice the size of the next, so there are few, and a row is seldom written again."""
        kept = list(parts)
        while added is not None and kept and kept[-1] <= 2 * len(added):
            kept.pop()
            added = joined([read_table(earlier / table_file(0, name, len(kept))), added])
        for file in (table_file(0, name, part) for part in range(len(kept))):
            link_or_copy(earlier / file, self._folder / file)
        if added is None or not len(added):
            return kept
        write_table(self._folder / table_file(0, name, len(kept)), added)
        return [*kept, len(added)]

    def finish(self, notices: Iterable[Notice], resumption: Resumption | None = None) -> None:
        sizes = {path.name: path.stat().st_size for path in self._folder.iterdir()}
        manifest = Manifest(recordings=self._recordings, notices=list(notices), file_sizes=sizes, resumption=resumption)
        (self._folder / MANIFEST_FILE).write_text(manifest.model_dump_json(), encoding="utf-8")
        # Otherwise a power cut could leave the published entry with files of the right size that hold zeros.
        sync_with_files(self._folder)
