"""Events' arguments, kept as the JSON text that the profiler wrote.

They are compressed in blocks. Reading one event's arguments inflates one block, and parses none of the others in it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, cast

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.model.columns import Ints
from tracelens.model.nesting import equal_runs

Decoded = TypeVar("Decoded")

DECODE_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
_BLOCK_ROWS = 4096
_SCHEMA = pa.schema({"json": pa.large_binary()})
# Valid JSON holds no raw NUL, so it can stand between the texts of a block.
_SEPARATOR = b"\0"


@dataclass
class ArgumentFile:
    path: Path
    block_rows: list[int] = field(default_factory=list)


class ArgumentWriter:
    def __init__(self, path: Path) -> None:
        self.file = ArgumentFile(path)
        self._sink = pa.OSFile(str(path), "wb")
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        self._writer = pa.ipc.new_file(self._sink, _SCHEMA, options=options)

    def add_block(self, arguments: Sequence[msgspec.Raw | bytes]) -> None:
        text = _SEPARATOR.join(arguments)
        buffers = [None, pa.py_buffer(np.array([0, len(text)], np.int64)), pa.py_buffer(text)]
        self._writer.write_batch(pa.record_batch([pa.Array.from_buffers(pa.large_binary(), 1, buffers)], _SCHEMA))
        self.file.block_rows.append(len(arguments))

    def add_table(self, arguments: pa.Table) -> Ints:
        """For formats that keep arguments in columns. Returns the number that each row was given."""
        first = sum(self.file.block_rows)
        for batch in arguments.to_batches(_BLOCK_ROWS):
            rows = ({key: value for key, value in row.items() if value is not None} for row in batch.to_pylist())
            self.add_block(list(map(msgspec.json.encode, rows)))
        return first + np.arange(len(arguments))

    def close(self) -> None:
        self._writer.close()
        self._sink.close()


def read_arguments(files: Sequence[ArgumentFile], rows: Ints) -> Iterator[bytes]:
    """The JSON text of each row, or `null` for an unknown one. Rows in ascending order inflate each block once."""
    places = [(file, block) for file in files for block in range(len(file.block_rows))]
    firsts = np.cumsum([0, *(count for file in files for count in file.block_rows)])
    blocks = np.searchsorted(firsts, rows, side="right") - 1
    for run in equal_runs(blocks):
        number = blocks[run.start]
        if number < 0:
            yield from [b"null"] * len(rows[run])
            continue
        file, block = places[number]
        with pa.OSFile(str(file.path)) as source:
            batch = pa.ipc.open_file(source).get_batch(block)
        yield from _texts_at(batch.column(0)[0].as_buffer(), rows[run] - firsts[number])


def _texts_at(block: pa.Buffer, rows: Ints) -> Iterator[bytes]:
    separators = np.flatnonzero(np.frombuffer(block, np.uint8) == ord(_SEPARATOR))
    starts, ends = np.append(0, separators + 1), np.append(separators, len(block))
    text = memoryview(block)
    for start, end in zip(starts[rows].tolist(), ends[rows].tolist(), strict=True):
        yield text[start:end].tobytes()


def decode_arguments(arguments: Sequence[msgspec.Raw], shape: type[Decoded]) -> list[Decoded]:
    """Decode `args` into a struct whose fields all have defaults. Those that do not fit give the defaults."""
    decoded: list[Decoded | None]
    try:
        decoded = msgspec.json.decode(msgspec.json.encode(arguments), type=list[shape | None], strict=False)  # type: ignore[valid-type]
    except DECODE_ERRORS:
        decoded = [_decode_or_none(raw, shape) for raw in arguments]
    if all(decoded):
        return cast(list[Decoded], decoded)
    blank = shape()
    return [item or blank for item in decoded]


def _decode_or_none(raw: msgspec.Raw, shape: type[Decoded]) -> Decoded | None:
    try:
        return msgspec.json.decode(raw, type=shape, strict=False)
    except DECODE_ERRORS:
        return None
