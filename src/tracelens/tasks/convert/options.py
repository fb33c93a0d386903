"""What a conversion is asked to do, and what came of it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from tracelens.loaders.dumps.layouts import LAYOUTS
from tracelens.model.errors import ParameterError
from tracelens.readers.files import stamp_of

FileType = Literal["npy", "bin", "msnpy"]


@dataclass(frozen=True)
class Options:
    """Without a `layout`, tensors keep the device's. `scripts` is a folder of code to run: never set it in a server."""

    layout: str | None = None
    file_type: FileType = "npy"
    version: int | None = None
    shape: tuple[int, ...] | None = None
    only: tuple[str, int] | None = None
    scripts: Path | None = None


@dataclass(frozen=True)
class DumpFile:
    """`shown` names it in messages and in the list of failures. Its outputs go into `subfolder`."""

    path: Path
    shown: str
    subfolder: str = ""

    @cached_property
    def size(self) -> int:
        """0 if it is missing; converting it then says so."""
        return max(stamp_of(self.path).size, 0)


@dataclass(frozen=True)
class Failure:
    """`part` is such as `output:0`, or None for the whole file."""

    file: str
    part: str | None
    reason: str


@dataclass
class Outcome:
    written: int = 0
    failures: list[Failure] = field(default_factory=list)
    # The subfolder, the name that was written, and the name that was too long.
    shortened: list[tuple[str, str, str]] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        self.written += other.written
        self.failures += other.failures
        self.shortened += other.shortened

    def summary(self, dump_files: int) -> str:
        return f"Dump files: {dump_files}. Files written: {self.written}. Failures: {len(self.failures)}."


def known_layout(name: str) -> str:
    for layout in LAYOUTS:
        if layout.casefold() == name.strip().casefold():
            return layout
    raise ParameterError(f"format: {name} is not a layout. The usual ones are NCHW, NHWC, HWCN, NCDHW and ND.")
