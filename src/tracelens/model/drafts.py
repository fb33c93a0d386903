"""A recording while it is put together: by a loader first, and then by the derive steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.model.arguments import ArgumentFile, decode_arguments, read_arguments
from tracelens.model.columns import Ints, Mask, ints, is_any
from tracelens.model.tables import DEVICE_WORK, Columns, Kind, make_table, with_all_columns
from tracelens.model.vocabulary.places import Lane

Shape = TypeVar("Shape")

# Readers add this column where a file names the device; it is gone once each device has its own draft.
DEVICE = "device_id"
_DECODED_AT_ONCE = 50_000


@dataclass
class RecordingDraft:
    """What a loader read about one rank. The summary tables are derived from it."""

    rank: int = 0
    tables: dict[str, Columns | pa.Table] = field(default_factory=dict)
    world_size: int | None = None
    facts: dict[str, str] = field(default_factory=dict)
    # False makes exposed memory time unknown instead of 0.
    copies_recorded: bool = False
    arguments: list[ArgumentFile] = field(default_factory=list)
    # True for what describes the whole job, such as its loss: it then adds no rank to those of a profile.
    is_rankless: bool = False
    # True where each step was recorded by itself, so that what lies between two is not idle time.
    steps_recorded_apart: bool = False
    # False where the file gives only the order of its events. The `_ns` columns then count events, not time.
    is_timed: bool = True

    @property
    def has_device_spans(self) -> bool:
        return bool(is_any(ints(table_of(self, "spans")["kind"], Kind.OTHER), DEVICE_WORK).any())


def table_of(draft: RecordingDraft, name: str) -> pa.Table:
    """A shared table with all its columns; empty if the draft lacks it."""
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
