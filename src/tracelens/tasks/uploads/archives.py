"""The entries of a tar, tar.gz or zip file. Nothing here writes, and no name in an archive is trusted."""

import gzip
import io
import os
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

from tracelens.model.errors import ArchiveError, TooLargeError

HEAD_BYTES = tarfile.BLOCKSIZE
CHUNK_BYTES = 2**20
_MAX_HEADER_BYTES = 2**20
# Before Python 3.11.10 and 3.12.6, tarfile takes quadratic time over digits in a header. No file's name has this many.
_has_long_number = re.compile(rb"(?<![0-9])[0-9]{512}").search
# What tar --label adds. Like a folder's entry, it holds no file.
_GNU_LABEL = b"V"
_ZIP_INDEX_BYTES_PER_ENTRY = 400
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_FORMATS = "Send a tar, tar.gz or zip of the run's folder; with curl, use --data-binary or -T, not -d or -F."
# What the standard library raises for damaged archives, beyond its own error classes.
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, struct.error),
    *(EOFError, ValueError, OverflowError, IndexError, RecursionError, NotImplementedError),
)


@dataclass(frozen=True)
class ArchiveEntry:
    name: str
    kind: Literal["file", "folder", "link", "device or pipe"]
    size: int
    # To be used before the next entry is asked for.
    chunks: Callable[[], Iterator[bytes]]


def format_of(head: bytes) -> Literal["zip", "gzip", "tar"]:
    if not head:
        raise ArchiveError(f"The body is empty. {_FORMATS}")
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    if not _starts_a_tar(head):
        raise ArchiveError(f"The body is no archive. {_FORMATS}")
    return "tar"


def entries_of(archive: Path, max_entries: int, file_name: str | None = None) -> Generator[ArchiveEntry, None, None]:
    """With `file_name`, what is no archive is one entry of that name."""
    with archive.open("rb") as file, _damage_explained():
        if file_name and not _is_archive(file):
            yield ArchiveEntry(file_name, "file", archive.stat().st_size, partial(_chunks, lambda: archive.open("rb")))
            return
        file.seek(0)
        kind = format_of(file.read(HEAD_BYTES))
        file.seek(0)
        if kind == "zip":
            yield from _zip_entries(file, max_entries)
        elif kind == "tar":
            yield from _tar_entries(file)
        else:
            with gzip.GzipFile(fileobj=file) as inflated:
                if not _starts_a_tar(inflated.read(HEAD_BYTES)):
                    raise ArchiveError(f"The body is gzip, but holds no tar. {_FORMATS}")
                inflated.seek(0)
                yield from _tar_entries(inflated)


def _is_archive(file: IO[bytes]) -> bool:
    try:
        kind = format_of(file.read(HEAD_BYTES))
    except ArchiveError:
        return False
    file.seek(0)
    return kind != "gzip" or _starts_a_tar(gzip.GzipFile(fileobj=file).read(HEAD_BYTES))


def _starts_a_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[:HEAD_BYTES], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return head[:HEAD_BYTES] == bytes(HEAD_BYTES)
    return True


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ArchiveError(f"The archive is damaged or cut short: {str(error)[:200] or 'it ends early'}.") from error


def _chunks(opened: Callable[[], IO[bytes] | None]) -> Iterator[bytes]:
    with _damage_explained():
        stream = opened()
        assert stream
        with stream:
            yield from iter(partial(stream.read, CHUNK_BYTES), b"")


class _TarSource:
    """tarfile holds an entry's headers in memory whatever size they claim, so `allowance` caps what it may read."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.tell = stream.tell
        self.allowance = _MAX_HEADER_BYTES
        self.is_in_header = True
        self.last_block = b""

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if size < 0 or self.allowance < 0:
            raise tarfile.ReadError(f"an entry has more than {_MAX_HEADER_BYTES:,} bytes of headers")
        self.last_block = self._stream.read(size)
        if self.is_in_header and _has_long_number(self.last_block):
            raise tarfile.ReadError("an entry's header makes no sense")
        return self.last_block

    def seek(self, position: int) -> int:
        # A negative size would lead back to an earlier header, for ever.
        if position < self.tell() - 1:
            raise tarfile.ReadError("an entry has a negative size")
        return self._stream.seek(position)

    def seekable(self) -> bool:
        return True


def _tar_entries(stream: io.BufferedIOBase) -> Iterator[ArchiveEntry]:
    source: Any = _TarSource(stream)
    with tarfile.TarFile(fileobj=source, encoding="utf-8") as archive:
        while member := archive.next():
            if member.size < 0 or len(archive.pax_headers) > 1000:
                raise tarfile.ReadError("an entry's header makes no sense")
            source.allowance, source.is_in_header = member.size + _MAX_HEADER_BYTES, False
            is_folder = member.isdir() or member.type == _GNU_LABEL
            kind: Any = "file" if member.isreg() else "folder" if is_folder else "device or pipe"
            opened = partial(archive.extractfile, member)
            is_link = member.issym() or member.islnk()
            yield ArchiveEntry(member.name, "link" if is_link else kind, member.size, partial(_chunks, opened))
            source.allowance, source.is_in_header = _MAX_HEADER_BYTES, True
            archive.members.clear()  # type: ignore[attr-defined]
    # tarfile takes a missing or damaged header for the end, and would lose the later files in silence.
    if source.last_block != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it has no end marker")
    # Reading on also makes gzip check its checksum.
    padding = stream.read(16 * CHUNK_BYTES)
    if padding.count(0) != len(padding) or stream.read(1):
        raise tarfile.ReadError("there is data after its end marker")


class _ZipSource(io.FileIO):
    """zipfile reads the whole index in one call, and makes an object for each entry before any can be counted."""

    max_entries = 0
    is_reading_index = True

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) > max(self.max_entries * _ZIP_INDEX_BYTES_PER_ENTRY, 2 * CHUNK_BYTES):
            raise too_many_entries(self.max_entries)
        content = super().read(size)
        if self.is_reading_index and content.count(b"PK\x01\x02") > 2 * self.max_entries:
            raise too_many_entries(self.max_entries)
        return content


def too_many_entries(limit: int) -> TooLargeError:
    return TooLargeError(f"The archive has more than {limit:,} entries, the server's --max-upload-entries.")


def _zip_entries(file: IO[bytes], max_entries: int) -> Iterator[ArchiveEntry]:
    with _ZipSource(file.fileno(), closefd=False) as source:
        source.max_entries = max_entries
        with zipfile.ZipFile(source) as archive:
            source.is_reading_index = False
            for info in archive.infolist():
                if not 0 <= info.header_offset < os.fstat(file.fileno()).st_size:
                    raise zipfile.BadZipFile("an entry lies outside the file")
                yield _zip_entry(archive, info)


def _zip_entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> ArchiveEntry:
    name = info.filename
    if not info.flag_bits & _ZIP_UTF8:
        # macOS writes UTF-8 without saying so.
        recoded = name.encode("cp437", "replace").decode("utf-8", "replace")
        name = name if "\ufffd" in recoded or "?" in recoded else recoded
    if info.flag_bits & _ZIP_ENCRYPTED:
        raise ArchiveError(f"The entry {name} is encrypted.")
    # zipfile inflates the other methods with no bound on memory.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArchiveError(
            f"The entry {name} is not compressed with plain deflate, but with a method such as Deflate64 or bzip2. "
            "Send a tar.gz, or push the folder."
        )
    mode = stat.S_IFMT(info.external_attr >> 16)
    kind: Any = {0: "file", stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}.get(
        mode, "device or pipe"
    )
    if kind == "file" and name.endswith(("/", "\\")):
        kind = "folder"
    return ArchiveEntry(name, kind, info.file_size, partial(_chunks, partial(archive.open, info)))
