"""Reading a table of any size into typed columns, with Arrow's parser."""

import os
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv.cells import NULLS, Converter, typed_table
from tracelens.readers.csv.columns import Column, Header
from tracelens.readers.csv.rows import (
    FILLER,
    MAX_ROW_BYTES,
    TOO_LONG,
    WRONG_WIDTH,
    is_json,
    read_rows,
    unclosed_quotes,
)
from tracelens.readers.files import RunFile
from tracelens.readers.text import Utf8Recoder

_BLOCK_BYTES = 2**20
_ROWS_AT_ONCE = 30_000


def read_csv(file: RunFile, columns: Mapping[str, Column], notices: NoticeLog) -> pa.Table:
    """The columns that the file has: numbers as int64 in the smallest unit, text dictionary-encoded.

    Rows that lack a required cell are dropped with a warning. The table may also be in JSON.
    """
    header, rows = read_rows(file, columns)
    # Arrow refuses a file that has no row.
    if is_json(file) or not any(rows):
        return typed_table(header, rows, columns, file, notices)
    # Small blocks keep memory low. Only files with JSON in their cells have rows that need large ones.
    for block_bytes in (_BLOCK_BYTES, MAX_ROW_BYTES):
        found = NoticeLog()
        converter, parser = Converter(header, columns, file, found), _Parser(file, header, found)
        try:
            table = converter.table(_joined(parser.batches(converter.positions, block_bytes)))
        except pa.ArrowInvalid as error:
            if not re.search("straddl|larger than block size", str(error)):
                raise UnreadableError("The file cannot be read as CSV: it is damaged.") from error
        else:
            notices.extend(found)
            return table
    raise UnreadableError(TOO_LONG)


class _Parser:
    """Arrow's parser, and the checks that it lacks: whether the bytes are text, and whether quotes close."""

    def __init__(self, file: RunFile, header: Header, notices: NoticeLog) -> None:
        self._file = file
        self._header = header
        self._notices = notices
        self._rows = 0

    def batches(self, positions: list[int], block_bytes: int) -> Iterator[pa.RecordBatch]:
        """The cells at these positions, as bytes. A column is named by its position."""
        head = self._file.head(_BLOCK_BYTES)
        trial = Utf8Recoder(head)
        line_breaks, ends_in_break = self._count_line_breaks(trial)
        if trial.bad_bytes:
            self._warn("invalid_utf8", "Bytes that are not UTF-8 were replaced with U+FFFD.")
        with pa.OSFile(os.fsencode(self._file.path)) as stream:
            if trial.is_plain_utf8 and not trial.bad_bytes:
                yield from self._parse(stream, positions, block_bytes)
            else:
                recoder = Utf8Recoder(head)
                recoded = pa.TransformInputStream(stream, lambda block: recoder.recode(block.to_pybytes()))
                yield from self._parse(recoded, positions, block_bytes)
        # This check is slow, and needless where each line was a row.
        is_row_for_line = ends_in_break and line_breaks == self._header.line + self._rows
        if not is_row_for_line and (joined := list(unclosed_quotes(self._file, self._header))):
            message = f"A quote in line {joined[0].start} does not close, so that row and those after it are damaged."
            self._warn("invalid_row", message, sum(map(len, joined)))

    def _count_line_breaks(self, recoder: Utf8Recoder) -> tuple[int, bool]:
        count, last = 0, b""
        with self._file.path.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                last = recoder.recode(block)
                count += int(np.count_nonzero(np.frombuffer(last, np.uint8) == ord("\n")))
        cut_character = recoder.recode(b"")
        return count, last.endswith(b"\n") and not cut_character

    def _parse(self, stream: pa.NativeFile, positions: list[int], block_bytes: int) -> Iterator[pa.RecordBatch]:
        header, wanted = self._header, list(map(str, positions))
        names = list(map(str, range(len(header.names))))
        for batch in arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(column_names=names, skip_rows=header.line, block_size=block_bytes, use_threads=False),
            arrow_csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=self._skip),
            arrow_csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.binary()),
                null_values=NULLS,
                strings_can_be_null=True,
            ),
        ):
            self._rows += len(batch)
            yield batch

    def _skip(self, row: arrow_csv.InvalidRow) -> str:
        self._rows += 1
        if row.text.strip(FILLER):
            self._warn("invalid_row", WRONG_WIDTH)
        return "skip"

    def _warn(self, code: str, message: str, count: int = 1) -> None:
        self._notices.add(code, "warning", message, self._file.name, count)


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small blocks keep the parser's look-ahead small, but many rows at once convert faster."""
    waiting = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= _ROWS_AT_ONCE:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting.clear()
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
