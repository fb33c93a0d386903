"""The files that readers are given."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tracelens.model.errors import UnreadableError


@dataclass
class RunFile:
    """A file of a run. `name` is its path below the run's folder, and the only one that users may be shown."""

    path: Path
    name: str
    was_examined: bool = field(default=False, compare=False)

    def head(self, size: int) -> bytes:
        """The first bytes, to tell the format. The pool then looks again whenever this file changes."""
        self.was_examined = True
        with self.path.open("rb") as stream:
            return stream.read(size)

    def content(self, max_bytes: int, kind: str) -> bytes:
        """All of the file. `kind` names the files that have this limit, for the message about one that is larger."""
        if self.path.stat().st_size > max_bytes:
            raise UnreadableError(f"The file is larger than the limit of {max_bytes >> 20} MiB for {kind}.")
        return self.path.read_bytes()


def head_of(file: RunFile, size: int = 64 * 1024) -> bytes:
    """The beginning, to tell the format. Empty if the file cannot be read; loading it then says why."""
    try:
        return file.head(size)
    except OSError:
        return b""


class Stamp(NamedTuple):
    """What tells that a file has changed."""

    size: int
    modified_ns: int
    # It also moves on chmod, and on a copy that keeps the old modification time.
    changed_ns: int


def stamp_of(path: str | os.PathLike[str]) -> Stamp:
    """The size is -1 if the file is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return Stamp(-1, 0, 0)
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
