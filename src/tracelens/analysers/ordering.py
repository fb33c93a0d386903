"""The one way to sort and page an answer.

Unknown values (null and NaN) come last in either order. Ties keep their order, so pages never overlap.
"""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.queries import Order

Item = TypeVar("Item")


class SortedPageQuery(Protocol):
    """A `PageQuery` with the fields `sort` and `order`."""

    @property
    def sort(self) -> str: ...

    @property
    def order(self) -> Order: ...

    @property
    def rows(self) -> slice: ...


def is_unknown(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def ordered(
    items: Iterable[Item], by: str | Callable[[Item], Any], order: Order = "asc", *, unknown_is_lowest: bool = False
) -> list[Item]:
    """Sort by a field's name or by a function. Where values are of both types, numbers are lower than text.

    `unknown_is_lowest` is for MindInsight's routes, whose clients expect unknown values first in ascending order.
    """
    value_of = attrgetter(by) if isinstance(by, str) else by
    valued = [(value_of(item), item) for item in items]
    unknown = [item for value, item in valued if is_unknown(value)]
    keyed = [((isinstance(value, str), value), item) for value, item in valued if not is_unknown(value)]
    keyed.sort(key=lambda pair: pair[0], reverse=order == "desc")
    known = [item for _, item in keyed]
    return unknown + known if unknown_is_lowest and order == "asc" else known + unknown


def sorted_page(items: Iterable[Item], query: SortedPageQuery) -> list[Item]:
    """The page of objects that a query asks for."""
    return ordered(items, query.sort, query.order)[query.rows]


def table_page(table: pa.Table, by: str, order: Order, rows: slice) -> pa.Table:
    """A page of a table. Ties fall back on the columns that name a group: `kind` and those of plain text."""
    ties = [(field.name, "ascending") for field in table.schema if field.type == pa.string() or field.name == "kind"]
    positions = pc.sort_indices(table, [(by, "descending" if order == "desc" else "ascending"), *ties])
    return table.take(positions[rows])
