"""Reading loaded data back: a cache entry, its recordings, and a run made of entries."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec
import pyarrow as pa
from pydantic import ValidationError

from tracelens.model.abandoning import stop_if_abandoned
from tracelens.model.arguments import ArgumentFile, read_arguments
from tracelens.model.columns import Ints
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.notices import Notice, NoticeLog
from tracelens.model.payloads import Payloads
from tracelens.model.rows import Row
from tracelens.model.schemas.profile import MERGED_LABEL
from tracelens.model.settings import Settings
from tracelens.model.table_files import MAP_ABOVE_BYTES, read_table
from tracelens.model.tables import with_all_columns
from tracelens.model.units import ranks_in_words
from tracelens.store.manifest import (
    MANIFEST_FILE,
    DamagedCacheError,
    Manifest,
    RecordingInfo,
    arguments_file,
    table_file,
)

# Tools that merge traces write their times again as floats.
_MERGE_ROUNDING_NS = 1000

RowType = TypeVar("RowType", bound=Row)


def joined(parts: Sequence[pa.Table]) -> pa.Table:
    """One table with one dictionary for each text column."""
    return pa.concat_tables(parts, promote_options="default").combine_chunks()


def read_manifest(folder: Path) -> Manifest:
    """Raises DamagedCacheError unless every file of the entry is there, at its full size."""
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes())
        intact = all((folder / name).stat().st_size == size for name, size in manifest.file_sizes.items())
    except (OSError, ValidationError) as error:
        raise DamagedCacheError(folder.name) from error
    if not intact:
        raise DamagedCacheError(folder.name)
    return manifest


class Recording:
    """The tables of one rank's stretch of profiling. Each is opened when first asked for."""

    def __init__(self, folder: Path, index: int, info: RecordingInfo, fetch: Payloads) -> None:
        self.info = info
        self.fetch = fetch
        self.open_bytes = 0
        self._folder = folder
        self._index = index
        self._tables: dict[str, pa.Table] = {}
        self._parts: dict[str, list[pa.Table]] = {}
        self._mapped_sizes: dict[Path, int] = {}

    @property
    def rank(self) -> int:
        return self.info.rank

    def is_cut_short(self) -> bool:
        """Reading a mapped file past its end would kill the process. One that was deleted stays readable."""
        for path, size in list(self._mapped_sizes.items()):
            with contextlib.suppress(OSError):
                if path.stat().st_size < size:
                    return True
        return False

    def has(self, table: str) -> bool:
        return table in self.info.table_rows

    def table(self, name: str) -> pa.Table:
        """The table, which is empty if the profile does not hold it."""
        stop_if_abandoned()
        if name not in self._tables:
            parts = self.parts(name) or [with_all_columns(name, None)]
            self._tables[name] = parts[0] if len(parts) == 1 else joined(parts)
            if len(parts) > 1:
                self.open_bytes += self._tables[name].get_total_buffer_size()
        return self._tables[name]

    def parts(self, name: str) -> list[pa.Table]:
        """The table in the pieces in which it is stored. One that grew has several, and this spares copying them."""
        if name not in self._parts:
            files = [table_file(self._index, name, part) for part in range(len(self.info.parts_of(name)))]
            try:
                sizes = {self._folder / file: (self._folder / file).stat().st_size for file in files}
                self._mapped_sizes |= {path: size for path, size in sizes.items() if size > MAP_ABOVE_BYTES}
                self._parts[name] = [with_all_columns(name, read_table(self._folder / file)) for file in files]
            except (OSError, pa.ArrowInvalid) as error:
                raise DamagedCacheError(self._folder.name) from error
            self.open_bytes += sum(part.get_total_buffer_size() for part in self._parts[name])
        return self._parts[name]

    def rows(self, name: str) -> list[dict[str, Any]]:
        """A small table as dictionaries."""
        rows: list[dict[str, Any]] = self.table(name).to_pylist() if self.has(name) else []
        return rows

    def rows_as(self, row_type: type[RowType]) -> list[RowType]:
        """A small table as typed rows."""
        return [row_type(**row) for row in self.rows(row_type.table_name)]

    def arguments(self, rows: Ints) -> Iterator[bytes]:
        """The JSON text behind the values of an `args` column."""
        files = [
            ArgumentFile(self._folder / arguments_file(self._index, number), blocks)
            for number, blocks in enumerate(self.info.argument_blocks)
        ]
        try:
            yield from read_arguments(files, rows)
        except (OSError, pa.ArrowInvalid, msgspec.DecodeError) as error:
            raise DamagedCacheError(self._folder.name) from error


class Entry:
    """Everything that one source gave."""

    def __init__(self, folder: Path, fetch: Payloads) -> None:
        self.folder = folder
        self.key = folder.name
        manifest = read_manifest(folder)
        self.notices = manifest.notices
        self.recordings = [Recording(folder, index, info, fetch) for index, info in enumerate(manifest.recordings)]


class RunData:
    """A loaded run, as analysers see it. It never changes; a reload makes a new one."""

    def __init__(self, name: str, entries: Sequence[Entry], notices: Iterable[Notice], settings: Settings) -> None:
        self.name = name
        self.settings = settings
        # What analysers have worked out, and a lock for each, by the function. It counts towards the memory budget.
        self.remembered: dict[object, Any] = {}
        self.locks: dict[object, threading.RLock] = {}
        self.folders = [entry.folder for entry in entries]
        log = NoticeLog()
        self.recordings = sorted(
            _without_merged_copies([recording for entry in entries for recording in entry.recordings], log),
            key=lambda recording: (recording.rank, recording.info.start_ns or 0, recording.info.source),
        )
        self.ranks: dict[int, list[Recording]] = {}
        for recording in [each for each in self.recordings if not each.info.is_rankless] or self.recordings:
            self.ranks.setdefault(recording.rank, []).append(recording)
        starts = [recording.info.start_ns for recording in self.recordings if recording.info.start_ns is not None]
        self.origin_ns = min(starts, default=0)
        log.extend([*notices, *_ranks_joined(notice for entry in entries for notice in entry.notices)])
        for rank, recordings in self.ranks.items():
            _note_overlaps(rank, recordings, log)
        self.notices = list(log)

    def has(self, table: str) -> bool:
        """Whether any recording has rows in this table."""
        return any(recording.has(table) for recording in self.recordings)

    def of_rank(self, rank: int) -> list[Recording]:
        if rank not in self.ranks:
            raise NotFoundError(f"The run {self.name} has no rank {rank}.")
        return self.ranks[rank]

    def rank_with(self, table: str, rank: int | None, lack: str) -> int:
        """The rank asked for, or else the lowest that has `table`. `lack` says what is missing and how to record it."""
        for recording in self.recordings if rank is None else self.of_rank(rank):
            if recording.has(table):
                return recording.rank
        raise NotRecordedError(f"{'This run' if rank is None else f'Rank {rank}'} has no {lack}")


def reopened(name: str, folders: Sequence[Path]) -> RunData:
    """The tables of a run that another process has open, from its `folders`."""

    def no_payloads(locator: str) -> NoReturn:
        raise NotFoundError("Tensors and images are not part of the tables.")

    return RunData(name, [Entry(folder, no_payloads) for folder in folders], [], Settings())


def _without_merged_copies(recordings: Sequence[Recording], log: NoticeLog) -> Iterator[Recording]:
    """A merged trace often lies beside the files that it was made from. It still gives the ranks whose file is gone."""
    originals = [each.info for each in recordings if MERGED_LABEL not in each.info.facts and each.has("spans")]
    for recording in recordings:
        info = recording.info
        if MERGED_LABEL in info.facts and any(_repeats(info, original) for original in originals):
            message = "Ranks of this merged trace also have their own files, which were read in its place."
            log.add("merged_copy", "info", message, info.source)
        else:
            yield recording


def _repeats(merged: RecordingInfo, original: RecordingInfo) -> bool:
    start, end = merged.start_ns or 0, merged.end_ns or 0
    its_start, its_end = original.start_ns or 0, original.end_ns or 0
    is_as_long = abs((end - start) - (its_end - its_start)) < _MERGE_ROUNDING_NS
    is_alike = is_as_long and merged.table_rows.get("spans") == original.table_rows["spans"]
    # Merging may cut a trace, lose its clock's base, or number its ranks anew.
    if merged.rank == original.rank:
        return is_alike or (start < its_end and its_start < end)
    return is_alike and original.world_size != merged.world_size


def _ranks_joined(notices: Iterable[Notice]) -> Iterator[Notice]:
    """Notices that differ only in their rank become one, whose message begins with the ranks."""
    counts: dict[Notice, Counter[int]] = {}
    for notice in notices:
        if notice.rank is None:
            yield notice
        else:
            shared = notice.model_copy(update={"rank": None, "count": 1})
            counts.setdefault(shared, Counter())[notice.rank] += notice.count
    for shared, of_rank in counts.items():
        ranks = sorted(of_rank)
        message = f"{ranks_in_words(ranks).capitalize()}: {shared.message}"
        only_rank = ranks[0] if len(ranks) == 1 else None
        yield shared.model_copy(update={"message": message, "count": of_rank.total(), "rank": only_rank})


def _note_overlaps(rank: int, recordings: Sequence[Recording], log: NoticeLog) -> None:
    timed = [each.info for each in recordings if each.has("device_time") and each.info.start_ns is not None]
    for earlier, later in pairwise(timed):
        if (later.start_ns or 0) < (earlier.end_ns or 0):
            message = (
                f"This and {earlier.source} are both rank {rank} and overlap in time, so their work is added up. "
                "If they are copies, remove one; if they are two ranks, put rank0, rank1 in their names."
            )
            log.add("recordings_overlap", "warning", message, later.source, rank=rank)
