"""Cells of text become typed columns: numbers exact and in the smallest unit, whichever way they are spelled."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import UNKNOWN, Ints, nullable
from tracelens.model.notices import NoticeLog
from tracelens.model.schemas.types import INT, TEXT
from tracelens.model.spill import spilled
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.readers.csv.columns import Column, Header
from tracelens.readers.csv.notations import Notation, in_ascii, notation_of
from tracelens.readers.decimals import is_plain, scaled_integers
from tracelens.readers.files import RunFile

NULLS = ["", "N/A", "n/a", "#N/A", "NA", "nan", "NaN", "None", "null", "-"]
_TOTALS = ("total", "total:", "totals", "grand total", "合计", "总计")
_TOTAL_LABELS = pa.array([spell(label) for label in _TOTALS for spell in (str, str.title, str.upper)], pa.binary())
_ROWS_FOR_NOTATION = 5000
_SPREADSHEET_DIGITS = 15


def typed_table(
    header: Header, rows: Iterable[list[str]], columns: Mapping[str, Column], file: RunFile, notices: NoticeLog
) -> pa.Table:
    """What `read_csv` gives, from rows of text that are as long as the header."""
    converter, held = Converter(header, columns, file, notices), list(rows)
    cells = {
        str(position): pa.array([None if row[position] in NULLS else row[position] for row in held], pa.binary())
        for position in converter.positions
    }
    return converter.table([pa.record_batch(cells)])


class Converter:
    """Converts one file. It is given the cells at `positions` as bytes, in columns that are named by position."""

    def __init__(self, header: Header, columns: Mapping[str, Column], file: RunFile, notices: NoticeLog) -> None:
        self._header = header
        self._columns = columns
        self._file = file
        self._notices = notices
        self._places = {key: place for key, column in columns.items() if (place := header.find(column))}
        self._most_digits: Counter[str] = Counter()
        # The first column may label a row of totals.
        self.positions = sorted({0, *(position for position, _ in self._places.values())})

    def table(self, batches: Iterable[pa.RecordBatch]) -> pa.Table:
        schema = pa.schema({key: INT if unit else TEXT for key, (_, unit) in self._places.items()})
        converted, notation = [], None
        for batch in filter(len, map(self._without_totals, batches)):
            notation = notation or self._notation(batch.slice(0, _ROWS_FOR_NOTATION))
            converted.append(self._convert(batch, notation))
        table = pa.Table.from_batches(converted, schema)
        converted.clear()
        # One column at a time, so that the table is never held twice.
        for place, name in enumerate(schema.names):
            table = table.set_column(place, name, spilled(table[name]))
        for key, digits in self._most_digits.items():
            # Epoch microseconds have 16 digits before the point; a spreadsheet keeps 15 and pads with zeros.
            if 0 < digits <= _SPREADSHEET_DIGITS and (pc.max(table[key]).as_py() or 0) > 10**18:
                message = f"The times in {self._name(key)} look rounded by a spreadsheet; use the file as exported."
                self._notices.add("rounded_times", "warning", message, self._file.name, len(table))
        return table

    def _without_totals(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_total = pc.is_in(batch.column("0"), _TOTAL_LABELS)
        message = "Rows that total the others were skipped."
        self._notices.add("total_row", "info", message, self._file.name, is_total.true_count)
        return batch.filter(pc.invert(is_total)) if is_total.true_count else batch

    def _notation(self, batch: pa.RecordBatch) -> Notation:
        """The first rows' numbers decide for the file."""
        numeric = [batch.column(str(position)) for position, unit in self._places.values() if unit]
        cells = pa.concat_arrays([pa.array([], pa.binary()), *numeric])
        # A spreadsheet leaves the cells that end in a tab as they were, so they say nothing of the others.
        rewritten = cells.filter(pc.invert(pc.ends_with(cells, "\t")))
        return notation_of(in_ascii(_trimmed(rewritten)), self._header.delimiter)

    def _convert(self, batch: pa.RecordBatch, notation: Notation) -> pa.RecordBatch:
        columns = {}
        for key, (position, unit) in self._places.items():
            cells = batch.column(str(position))
            columns[key] = self._numbers(key, cells, unit, notation) if unit else _texts(cells)
        required = [key for key in columns if self._columns[key].required]
        if not any(columns[key].null_count for key in required):
            return pa.record_batch(columns)
        lacking = np.any([columns[key].is_null() for key in required], axis=0)
        blank = np.all([_trimmed(cells).is_null() for cells in batch.columns], axis=0)
        message = f"Rows without a usable value for each of {', '.join(map(self._name, required))} were dropped."
        self._notices.add("incomplete_row", "warning", message, self._file.name, (lacking & ~blank).sum())
        return pa.record_batch(columns).filter(~lacking)

    def _numbers(self, key: str, cells: pa.Array, unit: int, notation: Notation) -> pa.Array:
        texts = cells.view(pa.string()) if is_plain(cells) else _trimmed(cells)
        if notation.points_group or not is_plain(texts):
            texts = notation.plain(in_ascii(texts))
        values = _in_unit(texts, unit)
        known = values[values != UNKNOWN]
        message = f"Cells of {self._name(key)} that are not numbers were not read."
        invalid = len(values) - len(known) - texts.null_count
        self._notices.add("invalid_number", "warning", message, self._file.name, invalid)
        # The profilers end a time with a tab, which makes a spreadsheet keep it as text.
        if self._columns[key].is_instant and len(known) and pc.ends_with(cells, "\t").false_count:
            self._most_digits[key] = max(self._most_digits[key], _significant_digits(known))
        return nullable(values)

    def _name(self, key: str) -> str:
        return self._header.names[self._places[key][0]].strip()


def _texts(cells: pa.Array) -> pa.Array:
    """Most texts repeat, so each is cleaned once."""
    distinct = cells.dictionary_encode()
    return _trimmed(distinct.dictionary).dictionary_encode().take(distinct.indices)


def _trimmed(cells: pa.Array) -> pa.Array:
    # Times end in a tab, and shapes keep a layer of quotes.
    texts = pc.ascii_trim(cells.view(pa.string()), ' \t"')
    absent = pc.is_in(texts, pa.array(NULLS))
    return pc.if_else(absent, None, texts) if absent.true_count else texts


def _significant_digits(values: Ints) -> int:
    """The digits of the largest value, less the zeros in which all of them end."""
    common_zeros = next((power for power in range(18) if (values % 10 ** (power + 1)).any()), 18)
    return len(str(values.max())) - common_zeros


def _in_unit(cells: pa.Array, unit: int) -> Ints:
    digits = len(str(unit)) - 1
    if unit == 10**digits:
        return scaled_integers(cells, digits)
    # Binary sizes: a byte is a millionth of a MiB, so nine decimals of the cell are enough.
    billionths = scaled_integers(cells, 9)
    whole, fraction = np.divmod(billionths, 10**9)
    known = (billionths != UNKNOWN) & (np.abs(whole) < TIME_LIMIT_NS // unit)
    return np.where(known, whole * unit + (fraction * unit + 10**9 // 2) // 10**9, UNKNOWN)
