"""Writing files so that they appear whole or not at all, and only inside the output folder."""

import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracelens.model.errors import UnreadableError

_NAME_LIMIT = 255


@dataclass(frozen=True)
class OutputFolder:
    """`staging` lies inside `path`, and is removed when the conversion ends, however its workers did."""

    path: Path
    staging: Path

    def write(self, subfolder: str, name: str, pieces: Iterable[Any]) -> str:
        """Returns the name that was used. A link of that name is replaced, not followed."""
        folder = self.path / subfolder
        if subfolder:
            if not folder.resolve().is_relative_to(self.path.resolve()):
                raise UnreadableError(f"The folder {subfolder} leads out of the output folder.")
            folder.mkdir(parents=True, exist_ok=True)
        name = fitting_name(name)
        partial = self.staging / uuid.uuid4().hex
        try:
            with partial.open("xb") as stream:
                stream.writelines(pieces)
            partial.replace(folder / name)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        return name


def fitting_name(name: str) -> str:
    """The vendor's replacement for a name that is too long."""
    if len(os.fsencode(name)) < _NAME_LIMIT:
        return name
    return uuid.uuid3(uuid.NAMESPACE_DNS, name.encode("utf-8", "replace").decode()).hex + os.path.splitext(name)[1]
