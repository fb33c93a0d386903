"""A query's rows as JSON, CSV or an Arrow stream."""

import contextlib
import json
import math
from collections.abc import Sequence
from decimal import Decimal

import duckdb
import msgspec
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType
from pyarrow import csv

from tracelens.tasks.export.csv_cells import for_csv
from tracelens.tasks.sql.job import AnswerFormat

_INTEGERS = ("tinyint", "smallint", "integer", "bigint")
_PRINTABLE = {
    "boolean",
    "float",
    "double",
    "decimal",
    "varchar",
    "hugeint",
    *_INTEGERS,
    *(f"u{name}" for name in _INTEGERS),
}
_NESTED = {"list", "array", "struct", "map", "tuple"}
_EXACT_IN_JAVASCRIPT = 2**53


def with_printable_types(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Lists and structs become JSON text. Dates, UUIDs and the like become the text that DuckDB prints for them."""
    columns = []
    for number, kind in enumerate(relation.types, 1):
        if kind.id in _PRINTABLE:
            columns.append(f"#{number}")
        elif kind.id in _NESTED:
            columns.append(f"to_json(#{number})")
        else:
            columns.append(f"CAST(#{number} AS VARCHAR)")
    return relation.project(", ".join(columns))


def encoded(table: pa.Table, types: Sequence[DuckDBPyType], truncated: bool, answer_format: AnswerFormat) -> bytes:
    if answer_format == "json":
        return _as_json(table, types, truncated)
    sink = pa.BufferOutputStream()
    if answer_format == "csv":
        csv.write_csv(for_csv(table), sink)
    else:
        table = _with_plain_sums(table, types).combine_chunks()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return bytes(sink.getvalue())


def _as_json(table: pa.Table, types: Sequence[DuckDBPyType], truncated: bool) -> bytes:
    """The fields are those of SqlAnswer."""
    columns = []
    for column, kind in zip(table.columns, types, strict=True):
        values = column.to_pylist()
        if kind.id in _NESTED:
            values = [json.loads(text or "null") for text in values]
        columns.append(_exact(values))
    rows = list(zip(*columns, strict=True))
    return msgspec.json.encode(
        {"columns": table.column_names, "types": list(map(str, types)), "rows": rows, "truncated": truncated}
    )


def _exact(value: object) -> object:
    """A number that JSON or a browser would alter becomes a string."""
    if isinstance(value, Decimal):
        value = int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, int) and abs(value) > _EXACT_IN_JAVASCRIPT:
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, list):
        return [_exact(item) for item in value]
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    return value


def _with_plain_sums(table: pa.Table, types: Sequence[DuckDBPyType]) -> pa.Table:
    """DuckDB sums integers in 128 bits, which Arrow has only as decimals. They stay so if 64 bits do not hold them."""
    for place, kind in enumerate(types):
        if kind.id == "hugeint":
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(place, table.column_names[place], table.column(place).cast(pa.int64()))
    return table
