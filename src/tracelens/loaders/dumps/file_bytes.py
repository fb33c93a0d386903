"""Stretches of users' files. Touching a mapped page that was since cut off kills the process, so few are mapped."""

import functools
import mmap
import os
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tracelens.model.errors import UnreadableError, os_reason
from tracelens.model.tensors import Tensor

MAX_TENSOR_BYTES = 32 * 2**30
_MAP_ABOVE_BYTES = 4 * 2**20
_COPY_ABOVE_BYTES = 64 * 2**20
_BLOCK_BYTES = 2**20
_SHORTER = "The file has become shorter."


def read_bytes(path: Path, offset: int, size: int) -> Tensor:
    """Safe whatever happens to the file. A large stretch costs memory only where it is looked at."""
    if size > MAX_TENSOR_BYTES:
        raise UnreadableError(f"The tensor is larger than the limit of {MAX_TENSOR_BYTES >> 30} GiB.")
    if size > _COPY_ABOVE_BYTES:
        status = path.stat()
        return _mapped_copy(path, offset, size, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    with path.open("rb") as stream:
        return np.frombuffer(_read_exactly(stream, offset, size), np.uint8)


def map_bytes(path: Path, offset: int, size: int) -> Tensor:
    """Saves the copy, for a worker process alone: its death costs one file."""
    if size <= _MAP_ABOVE_BYTES:
        return read_bytes(path, offset, size)
    with path.open("rb") as stream:
        if os.fstat(stream.fileno()).st_size < offset + size:
            raise UnreadableError(_SHORTER)
        return np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), np.uint8, size, offset)


def release_pages(tensor: Tensor) -> None:
    """Give back the memory of what has been read of a mapped tensor. It stays usable."""
    owner: object = tensor
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


@functools.lru_cache(maxsize=2)
def _mapped_copy(path: Path, offset: int, size: int, stamp: tuple[int, ...]) -> Tensor:
    """The copy has no name, so nobody can cut it. Two are kept, for paging through a tensor or a difference."""
    no_room = f"A tensor of {size:,} bytes cannot be copied to the temporary folder (TMPDIR)"
    with path.open("rb") as stream:
        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < size:
                raise UnreadableError(f"{no_room}: there is no room.")
            with tempfile.TemporaryFile() as copy:
                for start in range(0, size, _BLOCK_BYTES):
                    copy.write(_read_exactly(stream, offset + start, min(_BLOCK_BYTES, size - start)))
                copy.flush()
                return np.frombuffer(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        except OSError as error:
            raise UnreadableError(f"{no_room}: {os_reason(error)}.") from error


def _read_exactly(stream: BinaryIO, offset: int, size: int) -> bytes:
    stream.seek(offset)
    if len(content := stream.read(size)) < size:
        raise UnreadableError(_SHORTER)
    return content
