"""Typed rows, for the short tables that are read or written a row at a time."""

from collections.abc import Sequence
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin, get_type_hints

import msgspec
import pyarrow as pa

from tracelens.model.schemas.types import FLOAT, INT, TEXT

_COLUMN_TYPES: dict[Any, pa.DataType] = {
    int: INT,
    float: FLOAT,
    str: TEXT,
    bool: pa.bool_(),
    list[int]: pa.list_(INT),
    Sequence[int]: pa.list_(INT),
    list[str]: pa.list_(pa.string()),
    list[float | None]: pa.list_(FLOAT),
    Decimal: pa.decimal128(38, 0),
}
# Text that seldom repeats, and so is stored without a dictionary.
UniqueText = Annotated[str, pa.string()]
JsonText = Annotated[str, pa.large_string()]


class Row(msgspec.Struct, kw_only=True):
    """A row of the shared table that `table_name` names. Its fields are that table's columns."""

    table_name: ClassVar[str]

    @classmethod
    def columns(cls) -> dict[str, pa.DataType]:
        """The table's schema, so that a table with typed rows is defined once."""
        hints = get_type_hints(cls, include_extras=True)
        return {name: _column_type(hints[name]) for name in cls.__struct_fields__}


def columns_of(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Rows of one type as the columns of a draft's table."""
    names = rows[0].__struct_fields__ if rows else ()
    return {name: [getattr(row, name) for row in rows] for name in names}


def _column_type(hint: Any) -> pa.DataType:
    if get_origin(hint) in (Union, UnionType):
        return _column_type(next(part for part in get_args(hint) if part is not NoneType))
    return get_args(hint)[1] if get_origin(hint) is Annotated else _COLUMN_TYPES[hint]
