"""Unknown values come last, and pages never overlap."""

import math
from operator import itemgetter

import pyarrow as pa
import pytest

from tracelens.analysers.ordering import ordered, table_page

VALUES = [2.0, None, -1.0, 2.0, math.nan, 0.0]


@pytest.mark.parametrize(("order", "known"), [("asc", [2, 5, 0, 3]), ("desc", [0, 3, 5, 2])])
def test_objects_and_tables_have_ties_in_order_and_unknown_values_last(order, known):
    of_objects = [place for place, _ in ordered(enumerate(VALUES), itemgetter(1), order)]
    table = pa.table({"place": range(6), "value": VALUES})
    pages = [table_page(table, "value", order, slice(start, start + 2)) for start in (0, 2, 4)]
    for places in (of_objects, pa.concat_tables(pages)["place"].to_pylist()):
        assert (places[:4], set(places[4:])) == (known, {1, 4})


def test_ties_of_a_table_fall_back_on_its_text():
    table = pa.table({"name": ["b", "c", "a"], "count": [1, 2, 1]})
    assert table_page(table, "count", "desc", slice(None))["name"].to_pylist() == ["c", "a", "b"]


@pytest.mark.parametrize(("order", "expected"), [("asc", [None, 3, "a"]), ("desc", ["a", 3, None])])
def test_mindinsight_has_unknown_below_numbers_below_text(order, expected):
    assert ordered(["a", None, 3], lambda value: value, order, unknown_is_lowest=True) == expected
