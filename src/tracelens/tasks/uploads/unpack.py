"""Writing an archive's files into a new folder. Only plain files are made, with none of the archive's modes."""

import errno
import hashlib
import os
import re
import shutil
import threading
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tracelens.model.errors import ArchiveError, DiskFullError, StorageError, TooLargeError
from tracelens.model.file_names import is_litter
from tracelens.model.settings import UploadLimits
from tracelens.store.syncing import sync_to_disk
from tracelens.tasks.uploads.archives import ArchiveEntry, entries_of, too_many_entries

MAX_DEPTH = 64
# Left free, so that an upload cannot take the room that the catalog and the cache need.
RESERVE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class UnpackedFile:
    size: int
    sha256: bytes


def unpack(
    archive: Path, folder: Path, limits: UploadLimits, stop: threading.Event, file_name: str | None = None
) -> dict[str, UnpackedFile]:
    """The files by their path below `folder`. They are on the disk when this returns."""
    files: dict[str, UnpackedFile] = {}
    folders: set[tuple[str, ...]] = set()
    total = 0
    folder.mkdir()
    with closing(entries_of(archive, limits.entries, file_name)) as entries:
        for count, entry in enumerate(entries, 1):
            parts = _safe_parts(entry)
            total += entry.size
            if total > limits.unpacked_mb * 2**20:
                limit = f"{limits.unpacked_mb:,} MiB, the server's --max-unpacked-mb"
                raise TooLargeError(f"The archive unpacks to more than {limit}.")
            is_kept = entry.kind == "file" and not any(map(is_litter, parts))
            if is_kept:
                folders.update(parts[:depth] for depth in range(len(parts)))
            if max(count, len(folders) - 1) > limits.entries:
                raise too_many_entries(limits.entries)
            if is_kept:
                require_room(folder, entry.size)
                files["/".join(parts)] = _write(entry, folder.joinpath(*parts), stop)
    for parts in folders:
        sync_to_disk(folder.joinpath(*parts))
    return files


def content_digest(files: Mapping[str, UnpackedFile]) -> str:
    """The same for the same files, however and whenever they were packed. Stored in the catalog: it must not change."""
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(name.encode("utf-8", "surrogateescape") + b"\0" + files[name].sha256)
    return digest.hexdigest()


def require_room(folder: Path, size: int) -> None:
    if shutil.disk_usage(folder).free < size + RESERVE_BYTES:
        raise DiskFullError(f"The server's disk has no room for {size:,} more bytes. Delete uploads, or free space.")


def _safe_parts(entry: ArchiveEntry) -> tuple[str, ...]:
    # PowerShell's Compress-Archive writes backslashes.
    path = entry.name.replace("\\", "/")
    parts = tuple(part for part in path.split("/") if part not in ("", "."))
    has_drive = re.match(r"[A-Za-z]:/", path) or (os.name == "nt" and ":" in path)
    if path.startswith("/") or has_drive or ".." in parts:
        raise _refused(entry, "leads out of the archive's folder")
    if entry.kind == "link":
        raise _refused(entry, "is a link. Pack the file itself, as tar --dereference --hard-dereference does")
    if entry.kind not in ("file", "folder"):
        raise _refused(entry, f"is a {entry.kind}")
    if len(parts[:-1]) > MAX_DEPTH:
        raise _refused(entry, f"is more than {MAX_DEPTH} folders deep")
    if "\0" in path or (entry.kind == "file" and not parts):
        raise _refused(entry, "has no usable name")
    return parts


def _write(entry: ArchiveEntry, path: Path, stop: threading.Event) -> UnpackedFile:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("xb")
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise _refused(entry, "has the name of an earlier entry") from None
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL):
            raise
        raise _refused(entry, "has a name that the server's file system cannot store") from None
    digest = hashlib.sha256()
    with file:
        for chunk in entry.chunks():
            if stop.is_set():
                raise StorageError("TraceLens is shutting down.")
            digest.update(chunk)
            file.write(chunk)
        if file.tell() != entry.size:
            raise _refused(entry, "is cut short")
        file.flush()
        os.fsync(file.fileno())
    return UnpackedFile(entry.size, digest.digest())


def _refused(entry: ArchiveEntry, reason: str) -> ArchiveError:
    return ArchiveError(f"The entry {entry.name[:200]} {reason}.")
