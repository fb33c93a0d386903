"""Making what was written outlast a power cut."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Each sync waits for the disk, and a file system commits those that wait together.
_threads = ThreadPoolExecutor(8, thread_name_prefix="tracelens-sync")


def sync_to_disk(path: Path) -> None:
    """A file's content, or the names in a folder, where the file system can."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def sync_with_files(folder: Path) -> None:
    list(_threads.map(sync_to_disk, [*folder.iterdir(), folder]))
