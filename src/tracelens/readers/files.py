"""The files that readers are given."""

import os
from dataclasses import dataclass, field
from pathlib import Path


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


def display_name(name: str) -> str:
    """A file name that can be sent as JSON, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")
