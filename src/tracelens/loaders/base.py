"""The seam between the pool and a file format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError, is_storage_failure
from tracelens.model.notices import Notice, NoticeLog, unreadable_notice
from tracelens.model.payloads import Payload
from tracelens.model.settings import Settings
from tracelens.readers.files import RunFile

# Plug-ins find here all that a loader needs.
__all__ = [
    "FetchingLoader",
    "FolderLoader",
    "FollowingLoader",
    "Growth",
    "InnerFolder",
    "LoadContext",
    "Loader",
    "LoaderSetup",
    "RecordingDraft",
    "RunFile",
    "Source",
    "SplittingLoader",
]


@dataclass(frozen=True)
class Source:
    """Files that are loaded together, and again when any of them changes.

    `duplicates` are files that describe the same work; they are not read, and no other loader is offered them.
    """

    name: str
    files: Sequence[RunFile]
    duplicates: Sequence[RunFile] = ()


@dataclass
class LoadContext:
    """`scratch` is a folder for this load alone, holding what its `split` jobs left."""

    scratch: Path
    notices: NoticeLog = field(default_factory=NoticeLog)

    @contextmanager
    def reading(self, file: RunFile) -> Iterator[None]:
        """Make an unreadable file cost only itself: the block ends, and a notice says why."""
        try:
            yield
        except (UnreadableError, OSError) as error:
            if isinstance(error, OSError) and is_storage_failure(error):
                raise
            self.notices.extend([unreadable_notice(error, file.name)])


@runtime_checkable
class Loader(Protocol):
    """Reads one format. It is pickled, and `load` runs in a worker process."""

    name: str
    # A plug-in raises it when its output changes. Built-in loaders inherit this one: CACHE_VERSION covers them.
    version: int = 0
    # Completes "looked for ..." in the message about an unrecognised path.
    looks_for: str

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        """Pick this format's files from those of a run. It must be quick: go by name, or by `RunFile.head`."""

    def load(self, source: Source, context: LoadContext) -> Iterable[RecordingDraft]:
        """Read a source. Raise UnreadableError if nothing in it can be read."""


@dataclass(frozen=True)
class InnerFolder:
    """A kind of folder that a tool makes inside a run. All below it belongs to that run, and is no run of its own."""

    # A regular expression for the whole name.
    name: str
    # For a name that people use too: says from the names in the folder whether the tool made it.
    check: Callable[[Sequence[str]], bool] | None = None
    # The folders beside it belong to the run as well, whatever they are called.
    with_siblings: bool = False
    # Its files are offered with the run's, but it is listed as a run of its own too.
    is_also_run: bool = False

    def __post_init__(self) -> None:
        # A plug-in with a wrong pattern fails when it is imported, and is left out.
        re.compile(self.name)

    @classmethod
    def holding(cls, name: str, content: str) -> Self:
        """A folder that counts only if a name in it matches the regular expression `content`."""
        return cls(name, lambda names: any(re.fullmatch(content, each) for each in names))


@runtime_checkable
class FolderLoader(Protocol):
    """A loader whose files lie in folders below the run's own. Any other subfolder is looked at as another run."""

    @property
    def inner_folders(self) -> Sequence[InnerFolder]: ...


@runtime_checkable
class SplittingLoader(Protocol):
    """A loader that can spread one large source over the workers."""

    def split(self, source: Source, scratch: Path) -> Sequence[Callable[[], object]]:
        """Picklable jobs that run in parallel first. They only save `load` time: it must work if they failed."""


@dataclass(frozen=True)
class Growth:
    """What one pass over an append-only source found. Its rows follow the earlier ones; its facts replace theirs."""

    draft: RecordingDraft
    # Handed to the next pass.
    bookmark: str
    # The source shrank or was replaced, so the earlier rows and notices are dropped.
    starts_over: bool = False
    # About the bytes after the bookmark. Unlike the context's notices, they last only until the next pass.
    tail_notices: Sequence[Notice] = ()


@runtime_checkable
class FollowingLoader(Protocol):
    """A loader of append-only files, which are read while they are written. `follow` is called in place of `load`."""

    def follow(self, source: Source, context: LoadContext, bookmark: str | None) -> Growth:
        """Read from the bookmark, or without one from the start, to where the source ends now."""


@runtime_checkable
class FetchingLoader(Protocol):
    """A loader that leaves tensors or images in their files, and stores locators in their place."""

    def fetch(self, source: Source, locator: str) -> Payload:
        """Read one of them. This runs in a thread of the service. Raise UnreadableError if it cannot be read."""


@dataclass(frozen=True)
class LoaderSetup:
    """What built-in loaders are made with."""

    settings: Settings
    data_dir: Path
