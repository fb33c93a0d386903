"""A table as an uncompressed Arrow file, which can be memory-mapped."""

import shutil
from pathlib import Path

import pyarrow as pa

# A process may hold only so many mappings, and a 1,024-rank run has thousands of small tables.
MAP_ABOVE_BYTES = 256 * 1024


def read_table(path: Path) -> pa.Table:
    if path.stat().st_size <= MAP_ABOVE_BYTES:
        # From a file, Arrow hands each small read to a thread of its own, which doubles the cost.
        return pa.ipc.open_file(pa.py_buffer(path.read_bytes())).read_all()
    with pa.memory_map(str(path)) as source:
        return pa.ipc.open_file(source).read_all()


def write_table(path: Path, table: pa.Table) -> None:
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


def link_or_copy(source: Path, target: Path) -> None:
    """Some file systems have no hard links."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
