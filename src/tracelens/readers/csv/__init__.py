"""Tables as profilers write them and as spreadsheets save them again: columns by name, cells exact."""

from tracelens.readers.csv.cells import typed_table
from tracelens.readers.csv.columns import Column, Header, instant, number, plain_name, text
from tracelens.readers.csv.rows import find_header, read_rows, whole_rows
from tracelens.readers.csv.table import read_csv

__all__ = [
    "Column",
    "Header",
    "find_header",
    "instant",
    "number",
    "plain_name",
    "read_csv",
    "read_rows",
    "text",
    "typed_table",
    "whole_rows",
]
