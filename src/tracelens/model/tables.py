"""The shared tables that every format is loaded into. Times are int64 nanoseconds; unknown is null."""

import mmap
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import cache
from typing import Any, Literal, cast

import pyarrow as pa

from tracelens.model.rows import Row, columns_of
from tracelens.model.schemas import (
    cluster,
    dumps,
    failures,
    memory,
    mindinsight,
    mindspore,
    model_graph,
    profile,
    strategy,
    training,
)
from tracelens.model.schemas.types import TEXT


class Kind(IntEnum):
    """What a span or kernel is, decided once, at load."""

    COMPUTE = 0
    COMMUNICATION = 1
    COPY = 2
    WAIT = 3
    OPERATOR = 4
    ANNOTATION = 5
    RUNTIME = 6
    PYTHON = 7
    DERIVED = 8
    OTHER = 9

    @property
    def label(self) -> "KindLabel":
        return cast("KindLabel", self.name.lower())


KindLabel = Literal[
    "compute", "communication", "copy", "wait", "operator", "annotation", "runtime", "python", "derived", "other"
]
DEVICE_WORK = (Kind.COMPUTE, Kind.COMMUNICATION, Kind.COPY)
HOST_WORK = (Kind.OPERATOR, Kind.ANNOTATION, Kind.RUNTIME)

_COLUMNS = {
    name: columns
    for area in (profile, memory, cluster, mindspore, strategy, mindinsight, training, model_graph, dumps, failures)
    for name, columns in area.COLUMNS.items()
} | profile.DRAFT_TABLES
SCHEMAS: dict[str, pa.Schema] = {name: pa.schema(columns) for name, columns in _COLUMNS.items()}

_LONG_COLUMN = 10_000

Columns = Mapping[str, Any]


def make_table(name: str, columns: Columns | pa.Table) -> pa.Table:
    """Give columns the types of the table `name`. A name that is not in SCHEMAS is a plug-in's own table."""
    if isinstance(columns, pa.Table):
        columns = dict(zip(columns.column_names, columns.columns, strict=True))
    if name not in SCHEMAS:
        return pa.table(columns)
    types = _COLUMNS[name]
    if unknown := set(columns) - set(types):
        raise ValueError(f"the table {name} has no column {min(unknown)}")
    return pa.table({key: _typed(values, types[key]) for key, values in columns.items()})


def tables_of(rows: Iterable[Row]) -> dict[str, pa.Table]:
    """Each row in its own table. Raises OverflowError for a number that does not fit."""
    by_table: dict[str, list[Row]] = {}
    for row in rows:
        by_table.setdefault(row.table_name, []).append(row)
    return {name: make_table(name, columns_of(held)) for name, held in by_table.items()}


def with_all_columns(name: str, table: pa.Table | None) -> pa.Table:
    """Add the columns that a loader left out, as nulls. They are not stored."""
    if name not in SCHEMAS:
        return pa.table({}) if table is None else table
    if table is None:
        return _empty(name)
    schema = SCHEMAS[name]
    present = set(table.column_names)
    columns = [table[field.name] if field.name in present else _nulls(len(table), field.type) for field in schema]
    return pa.table(columns, schema=schema)


@cache
def _empty(name: str) -> pa.Table:
    return SCHEMAS[name].empty_table()


def _nulls(count: int, kind: pa.DataType) -> pa.Array:
    """A null column that takes no memory. `pa.nulls` writes every value, but untouched pages read as zeros."""
    if count < _LONG_COLUMN or kind not in (TEXT, pa.int64(), pa.float64()):
        return pa.nulls(count, kind)
    zeros = pa.py_buffer(mmap.mmap(-1, 8 * count, access=mmap.ACCESS_COPY))
    if kind == TEXT:
        return pa.DictionaryArray.from_buffers(kind, count, [zeros, zeros], pa.array([], pa.string()), count)
    return pa.Array.from_buffers(kind, count, [zeros, zeros], count)


def _typed(values: Any, wanted: pa.DataType) -> pa.Array:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, pa.string() if wanted == TEXT else wanted)
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if wanted == TEXT and not pa.types.is_dictionary(values.type):
        values = values.cast(pa.string()).dictionary_encode()
    return values if values.type == wanted else values.cast(wanted)
