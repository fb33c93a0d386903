"""Keeping the long columns of a large load in files, so that only those in use are in memory."""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakSet

import pyarrow as pa

from tracelens.model.columns import Column, Ints, ints, whole

SPILL_ABOVE_BYTES = 14 * 2**20
BLOCK_ROWS = 2**16


@dataclass
class _Area:
    folder: Path
    maps: WeakSet[mmap.mmap] = field(default_factory=WeakSet)


_area: ContextVar[_Area | None] = ContextVar("spill", default=None)


@contextmanager
def spilling_into(folder: Path) -> Iterator[None]:
    """Outside this block, columns stay where they are. At its end, the memory that it has freed is given back."""
    token = _area.set(_Area(folder))
    try:
        yield
    finally:
        _area.reset(token)
        pa.default_memory_pool().release_unused()


def spilled(column: Column) -> pa.Array:
    """The same values, read from a file when they are next used."""
    array, area = whole(column), _area.get()
    if area is None or array.nbytes < SPILL_ABOVE_BYTES:
        return array
    with tempfile.TemporaryFile(dir=area.folder) as file:
        batch = pa.record_batch({"values": array})
        with pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    area.maps.add(mapped)
    del array, batch, column
    release()
    return pa.ipc.open_file(pa.py_buffer(mapped)).get_batch(0).column(0)


def spilled_ints(values: Ints) -> Ints:
    return ints(spilled(pa.array(values)))


def spilled_table(table: pa.Table) -> pa.Table:
    return pa.table({name: spilled(table[name]) for name in table.column_names})


def release() -> None:
    """Give back the memory of the spilled columns that have been read, and what the allocator holds in reserve."""
    if (area := _area.get()) and area.maps and hasattr(mmap, "MADV_DONTNEED"):
        for mapped in area.maps:
            mapped.madvise(mmap.MADV_DONTNEED)
        pa.default_memory_pool().release_unused()


def reordered(columns: dict[str, Column], rows: Ints) -> pa.Table:
    """These rows of every column. `columns` is emptied as it goes, so that no table is in memory twice."""
    return pa.table({name: spilled(whole(columns.pop(name)).take(rows)) for name in list(columns)})


def blocks(count: int) -> Iterator[slice]:
    """Stretches of rows that are short enough for several temporary columns."""
    for start in range(0, count, BLOCK_ROWS):
        yield slice(start, min(start + BLOCK_ROWS, count))
        release()
