"""Looking into a draft's tables while it is put together."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.model.arguments import read_arguments
from tracelens.model.columns import Ints, Mask, ints
from tracelens.model.drafts import RecordingDraft
from tracelens.model.spill import release
from tracelens.model.tables import make_table, with_all_columns
from tracelens.readers.chrome.events import decode_arguments
from tracelens.readers.chrome.trace import Lane

Shape = TypeVar("Shape")

# Readers add this column where a file names the device; it is gone once each device has its own draft.
DEVICE = "device_id"
_DECODED_AT_ONCE = 50_000


def table_of(draft: RecordingDraft, name: str) -> pa.Table:
    """A shared table with all its columns; empty if the draft lacks it."""
    release()
    columns = draft.tables.get(name)
    if isinstance(columns, pa.Table) and DEVICE in columns.column_names:
        columns = columns.drop_columns(DEVICE)
    return with_all_columns(name, None if columns is None else make_table(name, columns))


def set_column(draft: RecordingDraft, table: str, name: str, values: object) -> None:
    stored = make_table(table, draft.tables[table])
    draft.tables[table] = dict(zip(stored.column_names, stored.columns, strict=True)) | {name: values}


def lanes_of(draft: RecordingDraft) -> list[Lane]:
    return [Lane(**row) for row in table_of(draft, "lanes").to_pylist()]


def on_lanes(draft: RecordingDraft, spans: pa.Table, test: Callable[[Lane], object]) -> Mask:
    return np.array([bool(test(lane)) for lane in lanes_of(draft)], np.bool_)[ints(spans["lane"])]


def arguments_of(draft: RecordingDraft, spans: pa.Table, shape: type[Shape]) -> list[Shape]:
    """Each span's arguments, as a struct whose fields all have defaults."""
    rows: Ints = ints(spans["args"], -1)
    order = np.argsort(rows, kind="stable")[(rows < 0).sum() :]
    found = [shape()] * len(rows)
    for position, item in zip(
        order.tolist(), _decoded(read_arguments(draft.arguments, rows[order]), shape), strict=True
    ):
        found[position] = item
    return found


def _decoded(texts: Iterator[bytes], shape: type[Shape]) -> Iterator[Shape]:
    while batch := list(map(msgspec.Raw, islice(texts, _DECODED_AT_ONCE))):
        yield from decode_arguments(batch, shape)
