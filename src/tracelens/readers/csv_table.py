"""CSV files as profilers write them and as spreadsheets save them again: columns by name, cells exact."""

import codecs
import csv
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from tracelens.model.columns import UNKNOWN, Ints, Mask, nullable
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.queries import TIME_LIMIT_NS
from tracelens.readers.csv_text import MAX_ROW_BYTES, encoding_of, survey, unclosed_quotes
from tracelens.readers.decimals import is_plain, scaled_integers
from tracelens.readers.files import RunFile
from tracelens.readers.notations import DecimalMark, groups_by_points, in_ascii, proven_marks, with_plain_numbers

_HEAD_BYTES = 256 * 1024
_TITLE_LINES = 20
_BLOCK_BYTES = 2**20
_ROWS_AT_ONCE = 30_000
_ROWS_FOR_NOTATION = 5000
_NULLS = ["", "N/A", "n/a", "#N/A", "NA", "nan", "NaN", "None", "null", "-"]
_NULL_TEXTS, _NO_TEXT = pa.array(_NULLS, pa.string()), pa.scalar(None, pa.string())
_TOTAL_LABELS = pa.array(
    [
        form(label).encode()
        for label in ("total", "total:", "totals", "grand total")
        for form in (str, str.title, str.upper)
    ]
    + ["合计".encode(), "总计".encode()],
    pa.binary(),
)
_SPREADSHEET_DIGITS = 15


@dataclass(frozen=True)
class Column:
    """`headers` maps each known spelling to what one unit of it is worth: 1000 for microseconds, 0 for text."""

    headers: Mapping[str, int]
    required: bool = False
    is_instant: bool = False


def text(*headers: str, required: bool = False) -> Column:
    return Column(dict.fromkeys(headers, 0), required)


def number(*headers: str, unit: int = 1, required: bool = False) -> Column:
    return Column(dict.fromkeys(headers, unit), required)


def instant(*headers: str, unit: int = 1000, required: bool = False) -> Column:
    return Column(dict.fromkeys(headers, unit), required, is_instant=True)


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    title_lines: int
    headers: list[str]
    has_rows: bool

    def find(self, column: Column) -> tuple[int, int] | None:
        """The column's position and unit."""
        present = [_plain(header) for header in self.headers]
        for header, unit in column.headers.items():
            if _plain(header) in present:
                return present.index(_plain(header)), unit
        return None


def read_csv(file: RunFile, columns: Mapping[str, Column], notices: NoticeLog) -> pa.Table:
    """The columns that the file has: numbers as int64 in the smallest unit, text dictionary-encoded.

    Rows that lack a required cell are dropped with a warning.
    """
    layout = find_layout(file, columns)
    # Small blocks keep memory low. Only files with JSON in their cells have rows that need large ones.
    for block_bytes in (_BLOCK_BYTES, MAX_ROW_BYTES):
        reader = _Reader(file, layout, columns)
        try:
            table = reader.read(block_bytes)
            break
        except (pa.ArrowInvalid, UnicodeError) as error:
            if not re.search("straddl|larger than block size", str(error)):
                raise UnreadableError("The file cannot be read as CSV: it is damaged.") from error
    else:
        cause = f"its quotes do not close, or a row is over {MAX_ROW_BYTES >> 20} MiB"
        raise UnreadableError(f"The file cannot be read as CSV: {cause}.")
    for (code, message), count in reader.problems.items():
        notices.add(code, "warning", message, file.name, count)
    notices.add("total_row", "info", "Rows that total the others were skipped.", file.name, reader.total_rows)
    return table


def find_layout(file: RunFile, columns: Mapping[str, Column]) -> Layout:
    """Find the encoding, the separator and the header row, which is the first that names every required column."""
    for size in (_HEAD_BYTES, MAX_ROW_BYTES):
        head = file.head(size)
        encoding = encoding_of(head)
        lines = re.split(r"\r\n|\r|\n", head.decode(encoding, "replace").lstrip("\ufeff"), maxsplit=_TITLE_LINES)
        # The header may be one of these lines, so none of them may be cut.
        if len(head) < size or len(lines) > _TITLE_LINES:
            break
    goes_on = len(head) == size
    if not "".join(lines).strip():
        raise UnreadableError("The file is empty.")
    required = [column for column in columns.values() if column.required]
    missing = required
    for title_lines, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in ",;\t|":
            try:
                headers = next(csv.reader([line], delimiter=delimiter), [])
            except csv.Error:
                continue
            has_rows = goes_on or any(map(str.strip, lines[title_lines + 1 :]))
            layout = Layout(encoding, delimiter, title_lines, headers, has_rows)
            absent = [column for column in required if layout.find(column) is None]
            if not absent:
                return layout
            missing = min(missing, absent, key=len)
    names = ", ".join(" or ".join(list(column.headers)[:2]) for column in missing)
    raise UnreadableError(f"No header row has the columns that are needed. Missing: {names}.")


@lru_cache(maxsize=1024)
def _plain(header: str) -> str:
    return re.sub(r"[\s_\"]", "", unicodedata.normalize("NFKC", header)).casefold()


class _Reader:
    def __init__(self, file: RunFile, layout: Layout, columns: Mapping[str, Column]) -> None:
        self.problems: Counter[tuple[str, str]] = Counter()
        self._file = file
        self._layout = layout
        self._columns = columns
        self._places = {key: place for key, column in columns.items() if (place := layout.find(column))}
        self._longest_instant: dict[str, int] = defaultdict(int)
        self._decimal_mark: DecimalMark | None = None
        self._points_group = False
        self._has_notation = False
        self._survey = survey(file, layout.encoding)
        self._rows_seen = 0
        self.total_rows = 0

    def read(self, block_bytes: int) -> pa.Table:
        types = {
            key: pa.int64() if unit else pa.dictionary(pa.int32(), pa.string())
            for key, (_, unit) in self._places.items()
        }
        schema = pa.schema(types)
        table = pa.Table.from_batches((self._convert(batch) for batch in _joined(self._batches(block_bytes))), schema)
        if self._survey.lines != self._layout.title_lines + 1 + self._rows_seen:
            self._check_quotes()
        # One column at a time, so that the table is never held twice.
        for place, name in enumerate(schema.names):
            table = table.set_column(place, name, table[name].combine_chunks())
        for key, digits in self._longest_instant.items():
            # Epoch microseconds have 16 digits before the point; a spreadsheet keeps 15 and pads with zeros.
            if 0 < digits <= _SPREADSHEET_DIGITS and (pc.max(table[key]).as_py() or 0) > 10**18:
                message = f"The times in {self._header(key)} look rounded by a spreadsheet; use the file as exported."
                self.problems["rounded_times", message] = len(table)
        return table

    def _check_quotes(self) -> None:
        """This is slow, and needless where each line was a row."""
        layout = self._layout
        if joined := unclosed_quotes(self._file, layout.encoding, layout.delimiter, layout.title_lines + 1):
            message = f"A quote in line {joined[0].start} does not close, so that row and those after it are damaged."
            self.problems["invalid_row", message] = sum(map(len, joined))

    def _batches(self, block_bytes: int) -> Iterator[pa.RecordBatch]:
        layout = self._layout
        if not layout.has_rows:
            return
        names = [str(position) for position in range(len(layout.headers))]
        wanted = sorted({"0", *(str(position) for position, _ in self._places.values())})
        with pa.OSFile(os.fsencode(self._file.path)) as raw:
            stream = self._in_utf8(raw)
            yield from arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=names, skip_rows=layout.title_lines + 1, block_size=block_bytes, use_threads=False
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=self._skip_row
                ),
                arrow_csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.binary()),
                    null_values=_NULLS,
                    strings_can_be_null=True,
                ),
            )

    def _in_utf8(self, raw: pa.NativeFile) -> pa.NativeFile:
        """Arrow cannot hand over a bad row unless it is valid UTF-8."""
        encoding = self._layout.encoding
        if not self._survey.is_valid:
            self.problems["invalid_utf8", f"Bytes that are not {encoding.upper()} were replaced with U+FFFD."] = 1
        elif encoding == "utf-8":
            return raw
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        return pa.TransformInputStream(raw, lambda block: decoder.decode(block.to_pybytes(), not block).encode())

    def _skip_row(self, row: arrow_csv.InvalidRow) -> str:
        self._rows_seen += 1
        if row.text.strip(" \t\r\n\0\x1a,;|"):
            self.problems["invalid_row", "Rows with more or fewer cells than the header were dropped."] += 1
        return "skip"

    def _convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self._rows_seen += len(batch)
        batch = self._without_totals(batch)
        if not self._has_notation:
            self._find_notation(batch.slice(0, _ROWS_FOR_NOTATION))
        columns = {}
        lacking = np.zeros(len(batch), np.bool_)
        for key, (position, unit) in self._places.items():
            cells = batch.column(str(position))
            columns[key] = self._numbers(key, cells, unit) if unit else self._texts(cells)
            if self._columns[key].required and columns[key].null_count:
                lacking |= _is_null(columns[key])
        if not lacking.any():
            return pa.record_batch(columns)
        blank = np.all([_is_null(self._trimmed(cells)) for cells in batch.columns], axis=0)
        if dropped := int((lacking & ~blank).sum()):
            needed = ", ".join(self._header(key) for key in self._places if self._columns[key].required)
            self.problems["incomplete_row", f"Rows without a usable value for each of {needed} were dropped."] += (
                dropped
            )
        return pa.record_batch(columns).filter(~lacking)

    def _without_totals(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_total = pc.is_in(batch.column("0"), _TOTAL_LABELS)
        self.total_rows += is_total.true_count
        return batch.filter(pc.invert(is_total)) if is_total.true_count else batch

    def _find_notation(self, batch: pa.RecordBatch) -> None:
        """The first rows' numbers decide for the file."""
        self._has_notation = True
        columns = [batch.column(str(position)) for position, unit in self._places.values() if unit]
        # A spreadsheet leaves the cells that end in a tab as they were, so they say nothing of the others.
        numbers = [in_ascii(self._trimmed(cells.filter(pc.invert(pc.ends_with(cells, "\t"))))) for cells in columns]
        marks = proven_marks(numbers, self._layout.delimiter) if numbers else []
        self._decimal_mark = marks[0] if marks else None if self._layout.delimiter == "," else ","
        self._points_group = self._decimal_mark == "," and "." not in marks and any(map(groups_by_points, numbers))

    def _texts(self, cells: pa.Array) -> pa.Array:
        """Most texts repeat, so each is cleaned once."""
        distinct = cells.dictionary_encode()
        return self._trimmed(distinct.dictionary).dictionary_encode().take(distinct.indices)

    def _trimmed(self, cells: pa.Array) -> pa.Array:
        # Times end in a tab, and shapes keep a layer of quotes.
        texts = pc.ascii_trim(cells.view(pa.string()), ' \t"')
        absent = pc.is_in(texts, _NULL_TEXTS)
        return pc.if_else(absent, _NO_TEXT, texts) if absent.true_count else texts

    def _numbers(self, key: str, cells: pa.Array, unit: int) -> pa.Array:
        # The profilers end a time with a tab, which makes a spreadsheet keep it as text.
        is_guarded = self._columns[key].is_instant and not pc.ends_with(cells, "\t").false_count
        cells = cells.view(pa.string()) if is_plain(cells) else self._trimmed(cells)
        if self._points_group or not is_plain(cells):
            cells = with_plain_numbers(in_ascii(cells), self._decimal_mark, self._points_group)
        values = _in_unit(cells, unit)
        if invalid := int((values == UNKNOWN).sum()) - cells.null_count:
            self.problems["invalid_number", f"Cells of {self._header(key)} that are no numbers were not read."] += (
                invalid
            )
        if self._columns[key].is_instant and not is_guarded and len(known := values[values != UNKNOWN]):
            digits = len(str(known.max())) - next(
                (power for power in range(18) if (known % 10 ** (power + 1)).any()), 18
            )
            self._longest_instant[key] = max(self._longest_instant[key], digits)
        return nullable(values)

    def _header(self, key: str) -> str:
        return self._layout.headers[self._places[key][0]].strip()


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small blocks keep the reader's look-ahead small, but many rows at once convert faster."""
    waiting = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= _ROWS_AT_ONCE:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting.clear()
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def _is_null(cells: pa.Array) -> Mask:
    mask: Mask = cells.is_null().to_numpy(zero_copy_only=False)
    return mask


def _in_unit(cells: pa.Array, unit: int) -> Ints:
    digits = len(str(unit)) - 1
    if unit == 10**digits:
        return scaled_integers(cells, digits)
    # Binary sizes: a byte is a millionth of a MiB, so nine decimals of the cell are enough.
    billionths = scaled_integers(cells, 9)
    whole, fraction = np.divmod(billionths, 10**9)
    known = (billionths != UNKNOWN) & (np.abs(whole) < TIME_LIMIT_NS // unit)
    return np.where(known, whole * unit + (fraction * unit + 10**9 // 2) // 10**9, UNKNOWN)
