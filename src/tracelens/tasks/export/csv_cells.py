"""Tables as CSV that a spreadsheet can open safely."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import whole

_FORMULA_START = r"^([\t\r\n]|\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"


def for_csv(table: pa.Table) -> pa.Table:
    names = _no_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table([_csv_column(whole(column)) for column in table.columns], names)


def _csv_column(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.array([None if value is None else value.hex() for value in column.to_pylist()], pa.large_string())
    if pa.types.is_nested(kind):
        texts = [None if value is None else json.dumps(value, default=str) for value in column.to_pylist()]
        return pa.array(texts, pa.large_string())
    return _no_formulas(column) if pa.types.is_string(kind) or pa.types.is_large_string(kind) else column


def _no_formulas(texts: pa.Array) -> pa.Array:
    """A spreadsheet takes a cell that starts with an apostrophe for text."""
    return pc.replace_substring_regex(texts, _FORMULA_START, r"'\1", max_replacements=1)
