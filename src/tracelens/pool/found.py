"""Runs and sources as discovery reports them."""

import hashlib
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tracelens.loaders.base import FetchingLoader, Loader, Source
from tracelens.model.errors import UnreadableError, os_reason
from tracelens.model.notices import Notice
from tracelens.model.payloads import Payload
from tracelens.model.settings import Settings
from tracelens.readers.files import Stamp, stamp_of

ROOT_NAME = "."

_URL_SAFE = re.compile(r"[A-Za-z0-9._~-]+")


def age_s(stamp: Stamp) -> float:
    """Seconds since the last change; negative if the file server's clock is ahead."""
    return time.time() - stamp.changed_ns / 1e9


def run_id(name: str) -> str:
    """One URL segment that depends on the name alone."""
    if name == ROOT_NAME:
        return "-"
    if _URL_SAFE.fullmatch(name) and name not in ("-", ".."):
        return name
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", name))[-60:]
    return f"{readable}~{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def _digest(identity: object) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class FoundSource:
    """A source with its files as they were when it was found."""

    loader: Loader
    source: Source
    stamps: Sequence[Stamp]
    # Those that a load depends on.
    settings: Settings

    @cached_property
    def key(self) -> str:
        """Names the cache entry. A source is loaded again when, and only when, this or CACHE_VERSION changes."""
        digest = _digest((*self._identity(), list(self.stamps)))
        return f"{self.family}-{digest}" if self.family else digest

    @cached_property
    def family(self) -> str | None:
        """What all states of an append-only source share; None for any other source."""
        # Not isinstance with FollowingLoader, which is slow enough to show in a scan of many runs.
        return _digest(self._identity()) if hasattr(self.loader, "follow") else None

    def _identity(self) -> tuple[object, ...]:
        """Another user may be able to read other files, so the user is part of it."""
        user = os.geteuid() if hasattr(os, "geteuid") else 0
        files = [(str(file.path), file.name) for file in self.source.files]
        return self.loader.name, self.loader.version, self.settings, user, self.source.name, files

    @cached_property
    def size(self) -> int:
        return sum(max(stamp.size, 0) for stamp in self.stamps)

    @property
    def age_s(self) -> float:
        return min(map(age_s, self.stamps), default=float("inf"))

    def fetch(self, locator: str) -> Payload:
        if not isinstance(self.loader, FetchingLoader):
            raise UnreadableError(f"The loader {self.loader.name} holds no tensors or images.")
        try:
            return self.loader.fetch(self.source, locator)
        except OSError as error:
            raise UnreadableError(f"{self.source.name} cannot be read: {os_reason(error)}.") from error

    def is_unsettled(self) -> bool:
        """Whether it changed since it was found, in a way that spoils a load. Appending does not."""
        return not self.family and [stamp_of(file.path) for file in self.source.files] != list(self.stamps)


@dataclass(frozen=True, eq=False)
class FoundRun:
    """A new object is made whenever the run changes, so identity tells whether it has."""

    name: str
    sources: Sequence[FoundSource]
    notices: Sequence[Notice] = ()
    found_at: float = field(default_factory=time.monotonic)

    @cached_property
    def id(self) -> str:
        return run_id(self.name)

    @property
    def paths(self) -> set[Path]:
        return {file.path for found in self.sources for file in found.source.files}

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(source.key for source in self.sources)
