"""What loaders of append-only files share: going on where the last pass ended, unless the file is another by now."""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO

import msgspec

from tracelens.loaders.base import Growth, LoadContext, Loader, Source
from tracelens.model.drafts import RecordingDraft
from tracelens.model.notices import NoticeLog

_FINGERPRINT_BYTES = 4096


class _Bookmark(msgspec.Struct):
    position: int
    fingerprint: int
    inode: int
    size: int
    modified_ns: int
    facts: dict[str, str]
    memory: dict[str, str]


@dataclass
class FilePass:
    """One pass, from `position` to `end`. The loader fills the draft and moves `position` past what it took."""

    name: str
    stream: IO[bytes]
    position: int
    end: int
    draft: RecordingDraft
    # What the loader needs to know in later passes.
    memory: dict[str, str]
    notices: NoticeLog
    tail_notices: NoticeLog = field(default_factory=NoticeLog)


class AppendOnlyLoader(Loader, ABC):
    """Each source is one file."""

    @abstractmethod
    def read(self, file: FilePass) -> None: ...

    def load(self, source: Source, context: LoadContext) -> Iterable[RecordingDraft]:
        growth = self.follow(source, context, None)
        context.notices.extend(growth.tail_notices)
        return [growth.draft]

    def follow(self, source: Source, context: LoadContext, bookmark: str | None) -> Growth:
        with source.files[0].path.open("rb") as stream:
            status = os.fstat(stream.fileno())
            last = msgspec.json.decode(bookmark, type=_Bookmark) if bookmark else None
            if last and not _is_continued(stream, status, last):
                last = None
            position, facts, memory = (last.position, last.facts, last.memory) if last else (0, {}, {})
            draft = RecordingDraft(facts=facts, is_rankless=True)
            file = FilePass(source.name, stream, position, status.st_size, draft, memory, context.notices)
            self.read(file)
            fingerprint = _fingerprint(stream, file.position)
        if not status.st_size:
            file.tail_notices.add("empty_file", "info", "The file is empty so far.", source.name)
        mark = _Bookmark(file.position, fingerprint, status.st_ino, status.st_size, status.st_mtime_ns, facts, memory)
        return Growth(draft, msgspec.json.encode(mark).decode(), last is None, list(file.tail_notices))


def _is_continued(stream: IO[bytes], status: os.stat_result, last: _Bookmark) -> bool:
    """A file that was written to but did not grow was rewritten."""
    is_untouched = (status.st_size, status.st_mtime_ns) == (last.size, last.modified_ns)
    return (
        status.st_ino == last.inode
        and (status.st_size > last.size or is_untouched)
        and _fingerprint(stream, last.position) == last.fingerprint
    )


def _fingerprint(stream: IO[bytes], position: int) -> int:
    """Of the first and last bytes before the position."""
    size = min(position, _FINGERPRINT_BYTES)
    stream.seek(0)
    head = stream.read(size)
    stream.seek(position - size)
    return zlib.crc32(head + stream.read(size))
