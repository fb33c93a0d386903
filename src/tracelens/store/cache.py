"""The disk cache: one folder for each loaded source, published by a rename and capped in size."""

import contextlib
import os
import re
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Container
from pathlib import Path

from tracelens.model.errors import StorageError, os_reason
from tracelens.model.payloads import Payloads
from tracelens.store.reader import Entry

# Raise this whenever a load would store something else: a table, a built-in loader, a derive step or the layout.
# Entries of older versions are deleted and rebuilt.
CACHE_VERSION = 4
_ABANDONED_AFTER_S = 24 * 3600


class DiskCache:
    """Several processes may share one: they meet only in atomic renames."""

    def __init__(self, data_dir: Path, max_bytes: int) -> None:
        self.data_dir = data_dir
        self._folder = data_dir / "cache" / f"v{CACHE_VERSION}"
        self._staging = self._folder / "staging"
        # For each append-only source, a file that lists its entries, the newest last.
        self._families = self._folder / "families"
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}
        self._total: int | None = None
        try:
            self.new_staging().rmdir()
            self._remove_leftovers()
        except OSError as error:
            raise StorageError(f"The data folder cannot be written: {os_reason(error)}. Set --data-dir.") from error

    def __contains__(self, key: str) -> bool:
        return (self._folder / key).is_dir()

    def open(self, key: str, fetch: Payloads) -> Entry:
        with contextlib.suppress(OSError):
            os.utime(self._folder / key)  # the time of last use, for `trim`
        return Entry(self._folder / key, fetch)

    def new_staging(self) -> Path:
        self._staging.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=f"{socket.gethostname()}@{os.getpid()}@", dir=self._staging))

    def publish(self, key: str, finished: Path) -> None:
        try:
            finished.rename(self._folder / key)
        except OSError:
            if key not in self:  # otherwise another process published the same entry first
                raise
        with self._lock:
            if self._total is not None and key not in self._sizes:
                self._sizes[key] = _folder_bytes(self._folder / key)
                self._total += self._sizes[key]

    def newest_of(self, family: str) -> Path | None:
        """The entry that the last pass over an append-only source left."""
        return next((self._folder / key for key in self._members(family)[-1:] if key in self), None)

    def note_newest(self, family: str, key: str) -> None:
        """The keys of a family's entries begin with its name and a hyphen."""
        with self._lock:
            older = [member for member in self._members(family) if member != key and member in self]
            self._families.mkdir(exist_ok=True)
            written = self._staging / f"{key}.{time.time_ns()}.members"
            written.write_text("\n".join([*older, key]), encoding="ascii")
            written.replace(self._families / family)

    def superseded(self, family: str) -> list[str]:
        return [key for key in self._members(family)[:-1] if key in self]

    def discard(self, key: str) -> None:
        with self._lock:
            self._remove(key)

    @property
    def used_bytes(self) -> int:
        with self._lock:
            return self._measure() if self._total is None else self._total

    @property
    def has_room(self) -> bool:
        """Whether loading ahead of need is unlikely to push out something else."""
        return self.used_bytes < self._max_bytes * 0.8

    def trim(self, in_use: Callable[[], Container[str]]) -> None:
        """Remove the entries unused for longest until the cap holds, sparing those in use."""
        if self.used_bytes <= self._max_bytes:
            return
        spared = in_use()
        with self._lock:
            excess = self._measure() - self._max_bytes
            for key in sorted(self._sizes, key=lambda key: _modified(self._folder / key)):
                if excess > 0 and key not in spared:
                    excess -= self._sizes[key]
                    self._remove(key)

    def _members(self, family: str) -> list[str]:
        try:
            return re.findall(rf"{family}-[0-9a-f]+", (self._families / family).read_text(encoding="latin-1"))
        except OSError:
            return []

    def _measure(self) -> int:
        keys = [path.name for path in self._folder.glob("*") if path not in (self._staging, self._families)]
        self._sizes = {key: self._sizes.get(key) or _folder_bytes(self._folder / key) for key in keys}
        self._total = sum(self._sizes.values())
        return self._total

    def _remove(self, key: str) -> None:
        # Moved aside first, so that no reader finds half an entry.
        with contextlib.suppress(OSError):
            aside = self._staging / f"{key}.{time.time_ns()}"
            self._staging.mkdir(exist_ok=True)
            (self._folder / key).rename(aside)
            shutil.rmtree(aside)
            if self._members(family := key.partition("-")[0]) == [key]:
                (self._families / family).unlink()
        if self._total is not None:
            self._total -= self._sizes.pop(key, 0)

    def _remove_leftovers(self) -> None:
        versions = [path for path in self._folder.parent.iterdir() if re.fullmatch(r"v\d+", path.name)]
        outdated = [path for path in versions if int(path.name[1:]) < CACHE_VERSION]
        for path in [*outdated, *filter(_is_abandoned, self._staging.iterdir())]:
            shutil.rmtree(path, ignore_errors=True)


def _folder_bytes(folder: Path) -> int:
    try:
        return sum(path.stat().st_size for path in folder.iterdir())
    except OSError:
        return 0


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def _is_abandoned(staging: Path) -> bool:
    owner = re.match(r"(.*)@(\d+)@", staging.name)
    if owner and owner[1] == socket.gethostname() and os.name == "posix":
        try:
            os.kill(int(owner[2]), 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return time.time() - _modified(staging) > _ABANDONED_AFTER_S
