"""How much memory a run's remembered answers hold."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np
import pyarrow as pa

from tracelens.store.reader import Recording, RunData

# Code belongs to the process, and a recording counts its own tables.
_NOT_FOLLOWED = (type, ModuleType, FunctionType, Recording, RunData)
_ARROW_TYPES = (pa.Table, pa.ChunkedArray, pa.Array, pa.Buffer)


def remembered_bytes(run: RunData) -> int:
    """All that the answers refer to, each object once."""
    total, seen = 0, set[int]()
    arrow_sizes: dict[int, int] = {}
    level: list[object] = [run.remembered]
    while level:
        plain, below = [], []
        for each in level:
            if id(each) in seen or isinstance(each, _NOT_FOLLOWED):
                continue
            seen.add(id(each))
            if isinstance(each, _ARROW_TYPES):
                # Buffers that are read from the cache are not mutable.
                arrow_sizes |= {buffer.address: buffer.size for buffer in _buffers(each) if buffer.is_mutable}
            elif isinstance(each, np.ndarray):
                total += sys.getsizeof(each)
                below.append(each.base)
                if each.dtype == object:
                    below.extend(each.flat)
            else:
                plain.append(each)
        total += sum(map(sys.getsizeof, plain))
        level = below + gc.get_referents(*plain)
    return total + sum(arrow_sizes.values())


def _buffers(value: pa.Table | pa.ChunkedArray | pa.Array | pa.Buffer) -> list[pa.Buffer]:
    if isinstance(value, pa.Buffer):
        return [value]
    if isinstance(value, pa.Array):
        return [buffer for buffer in value.buffers() if buffer is not None]
    parts = value.columns if isinstance(value, pa.Table) else value.chunks
    return [buffer for part in parts for buffer in _buffers(part)]
