"""Statistics recorded in place of values: MindSpore's statistic.csv, and the CSV that a device writes per operator."""

import contextlib
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation

from tracelens.loaders.dumps import names
from tracelens.loaders.dumps.dtypes import plain_dtype
from tracelens.loaders.dumps.entries import Entry, instant_ns
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv import find_header, read_rows, text, whole_rows
from tracelens.readers.files import RunFile

_COLUMNS = {
    "direction": text("IO", "Input/Output", required=True),
    "slot": text("Slot", "Index", required=True),
    "op_type": text("Op Type"),
    "op_name": text("Op Name"),
    "task_id": text("Task ID"),
    "stream_id": text("Stream ID"),
    "time": text("Timestamp"),
    "dtype": text("Data Type"),
    "layout": text("Format"),
    "shape": text("Shape"),
    "min": text("Min Value"),
    "max": text("Max Value"),
    "mean": text("Avg Value"),
    "norm": text("L2Norm Value"),
    "nans": text("NaN Count"),
    "below": text("Negative Inf Count"),
    "above": text("Positive Inf Count"),
}
_UNKNOWN = ("", "null", "none", "n/a", "#n/a", "na", "-")
_WORDS = {"true": "1", "false": "0"}


def has_statistics_header(file: RunFile) -> bool:
    """Either set of columns will do, so that a file that lacks one column gets a notice."""
    for columns in (_COLUMNS, {name: text(name, required=True) for name in ("Op Name", "Stream ID", "Data Size")}):
        with contextlib.suppress(UnreadableError, OSError):
            find_header(file, columns)
            return True
    return False


def statistics_entries(file: RunFile, real_name: str, notices: NoticeLog) -> Iterator[Entry]:
    header, rows = read_rows(file, _COLUMNS)
    places = {key: place[0] for key, column in _COLUMNS.items() if (place := header.find(column))}
    operator = names.DEVICE_STATISTICS(real_name)
    if not operator and "op_name" not in places:
        raise UnreadableError("The column Op Name is missing.")
    titles = header.names if header.names[-1].strip() else header.names[:-1]
    for row in whole_rows(rows, len(titles), file, notices):
        cells = {key: row[place].strip() for key, place in places.items()}
        try:
            # A job that starts again writes the header again.
            if row != titles:
                yield _entry(file, operator, cells, has_decimal_commas=header.delimiter != ",")
        except ValueError as error:
            notices.add("invalid_row", "warning", f"Rows with {error} were dropped.", file.name)


def _entry(file: RunFile, operator: re.Match[str] | None, cells: dict[str, str], has_decimal_commas: bool) -> Entry:
    def number(key: str) -> Decimal | None:
        cell = cells.get(key, "").lower()
        if cell in _UNKNOWN:
            return None
        try:
            return Decimal(_WORDS.get(cell) or (cell.replace(",", ".") if has_decimal_commas else cell))
        except InvalidOperation:
            raise ValueError(f"no number in {next(iter(_COLUMNS[key].headers))}") from None

    def real(key: str) -> float | None:
        return None if (value := number(key)) is None else float(value)

    def whole(key: str) -> int | None:
        value = number(key)
        return int(value) if value is not None and value.is_finite() and 0 <= value < 2**53 else None

    direction, slot = cells["direction"].lower(), whole("slot")
    if direction not in ("input", "output") or slot is None:
        raise ValueError("no direction or slot")
    entry = Entry.named(file.name, operator, direction, str(slot))
    if not operator:
        entry.op_type, entry.op_name = cells.get("op_type") or None, cells["op_name"]
        entry.task_id, entry.stream_id, entry.time_ns = whole("task_id"), whole("stream_id"), instant_ns(whole("time"))
    entry.dtype = plain_dtype(cells.get("dtype", "")) or None
    entry.device_layout = cells.get("layout") or None
    entry.may_hold_padding = bool(re.search("C0|FRACTAL", cells.get("layout", "")))
    if cells.get("shape", "").lower() not in _UNKNOWN and "-" not in cells["shape"]:
        entry.shape = [int(length) for length in re.findall("[0-9]{1,18}", cells["shape"])]
    entry.min, entry.max, entry.mean, entry.norm = map(real, ("min", "max", "mean", "norm"))
    entry.judge_finiteness([real(key) for key in ("nans", "below", "above")])
    return entry
