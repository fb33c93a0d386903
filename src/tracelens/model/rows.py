"""Typed rows, for the short tables that are read or written a row at a time."""

from collections.abc import Sequence
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, ClassVar, get_args, get_type_hints

import msgspec
import pyarrow as pa

from tracelens.model.schemas.types import FLOAT, INT, TEXT

_COLUMN_TYPES: dict[Any, pa.DataType] = {
    int: INT,
    float: FLOAT,
    str: TEXT,
    bool: pa.bool_(),
    list[int]: pa.list_(INT),
    Decimal: pa.decimal128(38, 0),
}


class Row(msgspec.Struct, kw_only=True):
    """A row of the shared table that `table_name` names. Its fields are that table's columns."""

    table_name: ClassVar[str]

    @classmethod
    def columns(cls) -> dict[str, pa.DataType]:
        """The table's schema, so that a table with typed rows is defined once."""
        hints = get_type_hints(cls)
        return {name: _COLUMN_TYPES[_without_none(hints[name])] for name in cls.__struct_fields__}


def columns_of(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Rows of one type as the columns of a draft's table."""
    names = rows[0].__struct_fields__ if rows else ()
    return {name: [getattr(row, name) for row in rows] for name in names}


def _without_none(hint: Any) -> Any:
    if isinstance(hint, UnionType):
        return next(part for part in get_args(hint) if part is not NoneType)
    return hint
