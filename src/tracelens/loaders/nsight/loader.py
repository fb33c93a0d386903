"""Finding the exports of Nsight Systems, and numbering their ranks."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from tracelens.loaders.base import LoadContext, Loader, Source
from tracelens.loaders.nsight.recordings import Export, read_export
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.model.drafts import RecordingDraft
from tracelens.readers.files import RunFile
from tracelens.readers.sqlite_tables import first_integers

_BINARY_SUFFIXES = (".nsys-rep", ".qdrep")
_DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_HEAD_BYTES = 64 * 1024


class NsightLoader(Loader):
    name = "nsight-systems"
    looks_for = "Nsight Systems reports, exported with `nsys export --type sqlite`"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        exports = sorted(filter(_is_export, files), key=_in_natural_order)
        exported = set(map(_stem, exports))
        binary = [file for file in files if file.name.lower().endswith(_BINARY_SUFFIXES)]
        unexported = [file for file in binary if _stem(file) not in exported]
        if not (members := [*exports, *unexported]):
            return []
        # No file records its ranks, so they are numbered together.
        name = members[0].name if len(members) == 1 else "."
        return [Source(name, members, [file for file in binary if file not in unexported])]

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        exports: list[Export] = []
        for file in source.files:
            if file.name.lower().endswith(_BINARY_SUFFIXES):
                context.notices.add("not_exported", "warning", _how_to_export(file), file.name)
                yield RecordingDraft(facts={"exported": "no"}, is_rankless=True)
                continue
            with context.reading(file):
                export = read_export(file, context)
                _number_ranks(export, exports, file, context)
                exports.append(export)
                yield from export.drafts


def _number_ranks(export: Export, earlier: Sequence[Export], file: RunFile, context: LoadContext) -> None:
    """Files that were recorded at the same time are parts of one job. Others record the same ranks again."""
    named = rank_in_name(file.name)
    if named is not None and len(export.drafts) == 1:
        export.drafts[0].rank = named
        return
    first = max((other.drafts[-1].rank + 1 for other in earlier if other.overlaps(export)), default=0)
    for rank, draft in enumerate(export.drafts, first):
        draft.rank = rank
    if first or len(export.drafts) > 1:
        message = "Nsight Systems records no ranks, so they are numbered in the order of the files and their GPUs."
        context.notices.add("ranks_assumed", "info", message)


def _is_export(file: RunFile) -> bool:
    if not file.name.lower().endswith(_DATABASE_SUFFIXES):
        return False
    try:
        head = file.head(_HEAD_BYTES)
    except OSError:
        head = b""
    if not head:
        # Claimed, so that loading it says why it cannot be read.
        return file.name.lower().endswith(".sqlite")
    # A file that is cut short cannot be opened, but its first page may still tell.
    return b"TABLE StringIds" in head or bool(first_integers(file, "StringIds", "id", 1))


def _how_to_export(file: RunFile) -> str:
    command = f"nsys export --type sqlite {shlex.quote(file.name)}"
    return f"Only NVIDIA's own tool can read this report. Export it in the run's folder: {command}"


def _stem(file: RunFile) -> str:
    return posixpath.splitext(file.name)[0]


def _in_natural_order(file: RunFile) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), file.name)
