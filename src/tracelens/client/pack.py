"""The sending side: a run's folder as a tar.gz stream, made while it is sent."""

import os
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracelens.model.errors import NotFoundError, UnreadableError, os_reason
from tracelens.model.file_names import display_name, is_litter

_CHUNK_BYTES = 2**20
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")


@dataclass(frozen=True)
class _File:
    path: Path
    name: str
    size: int


class Package:
    """What is sent for a path: a folder or a profile file is packed, and an archive goes as it is.

    Hidden files stay behind, and so do the links in `skipped`, which lead out of the folder: no run reads either.
    """

    def __init__(self, path: Path) -> None:
        self.skipped: list[str] = []
        self.is_archive = path.is_file() and path.name.lower().endswith(_ARCHIVES)
        try:
            root = path.resolve(strict=True)
            if root.is_dir():
                # A profiler's own folder is told by its name, so that is sent too.
                self.files: Sequence[_File] = list(self._walk(root, root.name or "run", root, (root,)))
            else:
                self.files = [_File(root, path.name, root.stat().st_size)] if root.is_file() else []
        except OSError as error:
            raise NotFoundError(f"{display_name(str(error.filename or path))}: {os_reason(error)}.") from None
        except RuntimeError:
            raise NotFoundError(f"{display_name(str(path))} is a link that leads to itself.") from None
        if not self.files:
            raise UnreadableError(f"{display_name(str(path))} holds no files.")
        self.size = sum(file.size for file in self.files)

    def chunks(self, progress: Callable[[int, int], None]) -> Iterator[bytes]:
        """`progress` is given the files' bytes that were read, and those in all."""
        deflate = zlib.compressobj(1, wbits=31)
        for chunk in self._plain(progress):
            if packed := chunk if self.is_archive else deflate.compress(chunk):
                yield packed
        if not self.is_archive:
            yield deflate.flush()

    def _plain(self, progress: Callable[[int, int], None]) -> Iterator[bytes]:
        done = 0
        for file in self.files:
            header = tarfile.TarInfo(file.name)
            header.size = file.size
            yield b"" if self.is_archive else header.tobuf(encoding="utf-8")
            for chunk in _content(file):
                yield chunk
                progress(done := done + len(chunk), self.size)
            yield b"" if self.is_archive else bytes(-file.size % tarfile.BLOCKSIZE)
        yield b"" if self.is_archive else bytes(2 * tarfile.BLOCKSIZE)

    def _walk(self, folder: Path, name: str, root: Path, parents: tuple[Path, ...]) -> Iterator[_File]:
        for entry in sorted(folder.iterdir()):
            if is_litter(entry.name):
                continue
            target, entry_name = Path(os.path.realpath(entry)), f"{name.lstrip('.') or 'run'}/{entry.name}"
            if not target.is_relative_to(root) or target in parents or not os.path.exists(target):
                self.skipped.append(display_name(entry_name))
            elif target.is_dir():
                yield from self._walk(target, entry_name, root, (*parents, target))
            elif target.is_file():
                yield _File(target, entry_name, target.stat().st_size)


def _content(file: _File) -> Iterator[bytes]:
    left = file.size
    try:
        with file.path.open("rb") as stream:
            while left and (chunk := stream.read(min(left, _CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
            has_changed = bool(left or stream.read(1))
    except OSError as error:
        raise UnreadableError(f"{display_name(file.name)} cannot be read: {os_reason(error)}.") from None
    if has_changed:
        raise UnreadableError(
            f"{display_name(file.name)} changed while it was sent. Wait until the profiler has ended."
        )
