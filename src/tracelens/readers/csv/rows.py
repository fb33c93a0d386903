"""A table's header, and its rows as text. Loaders take these where rows differ in length, or `nan` is a value."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv.columns import Column, Header
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import json_text, python_json
from tracelens.readers.text import open_text

MAX_ROW_BYTES = 32 * 2**20
TOO_LONG = f"The file cannot be read as CSV: its quotes do not close, or a row is over {MAX_ROW_BYTES >> 20} MiB."
WRONG_WIDTH = "Rows with more or fewer cells than the header were dropped."
# All that a blank row may hold.
FILLER = " \t\r\n\0\x1a,;|"
_MAX_HEADER_LINE = 20

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


def find_header(file: RunFile, columns: Mapping[str, Column]) -> Header:
    """The first line that names every required column, with whichever separator makes it so."""
    candidates = (
        Header(_cells(line, delimiter), delimiter, number)
        for number, line in enumerate(islice(_lines(file), _MAX_HEADER_LINE), 1)
        for delimiter in ",;\t|"
        if line.strip()
    )
    return _first_complete(candidates, columns)


def read_rows(file: RunFile, columns: Mapping[str, Column]) -> tuple[Header, Iterable[list[str]]]:
    """The rows that are not blank. Each line is one, so that a stray quote costs no other."""
    if is_json(file):
        return _json_rows(file, columns)
    header = find_header(file, columns)
    lines = islice(_lines(file), header.line, None)
    return header, (_cells(line, header.delimiter) for line in lines if line.strip(FILLER + '"'))


def whole_rows(rows: Iterable[list[str]], width: int, file: RunFile, notices: NoticeLog) -> Iterator[list[str]]:
    """The rows that have `width` cells. Blank cells after those do not count: some writers end a row with a comma."""
    for row in rows:
        if len(row) >= width and not "".join(row[width:]).strip():
            yield row[:width]
        else:
            notices.add("invalid_row", "warning", WRONG_WIDTH, file.name)


def is_json(file: RunFile) -> bool:
    """Some profilers can write their tables as a JSON list with an object for each row."""
    return file.name.lower().endswith(".json")


def unclosed_quotes(file: RunFile, header: Header) -> Iterator[range]:
    """The lines, from 1, that a stray quote joins into one cell."""
    reader = csv.reader(islice(_lines(file), header.line, None), delimiter=header.delimiter, strict=True)
    while True:
        before = reader.line_num
        try:
            if next(reader, None) is None:
                return
        except csv.Error as error:
            if reader.line_num > before + 1 or "end of data" in str(error):
                yield range(header.line + before + 1, header.line + reader.line_num + 1)


def _lines(file: RunFile) -> Iterator[str]:
    with open_text(file) as stream:
        while line := stream.readline(MAX_ROW_BYTES):
            if len(line) == MAX_ROW_BYTES:
                raise UnreadableError(TOO_LONG)
            yield line


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.removesuffix("\n")], delimiter=delimiter, skipinitialspace=True))


def _json_rows(file: RunFile, columns: Mapping[str, Column]) -> tuple[Header, list[list[str]]]:
    # Numbers stay text, and so keep every digit.
    shape = list[dict[str, str | None]]
    objects = python_json(json_text(file), shape, parse_float=str, parse_int=str, parse_constant=str)
    names = list(dict.fromkeys(name for cells in objects for name in cells))
    header = _first_complete([Header(names)] if names else [], columns)
    return header, [[cells.get(name) or "" for name in names] for cells in objects]


def _first_complete(candidates: Iterable[Header], columns: Mapping[str, Column]) -> Header:
    missing = []
    for header in candidates:
        missing.append([column for column in columns.values() if column.required and not header.find(column)])
        if not missing[-1]:
            return header
    if not missing:
        raise UnreadableError("The file is empty.")
    names = ", ".join(" or ".join(list(column.headers)[:2]) for column in min(missing, key=len))
    raise UnreadableError(f"No header row has the columns that are needed. Missing: {names}.")
