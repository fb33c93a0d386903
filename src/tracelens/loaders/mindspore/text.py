"""The profiler's text files, with a record on each line."""

import codecs
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import UNKNOWN
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.decimals import scaled_integers
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import lenient_json

Shape = TypeVar("Shape")

MAX_TEXT_BYTES = 2**30


def read_text(file: RunFile, encoding: str | None = None) -> str:
    if file.path.stat().st_size > MAX_TEXT_BYTES:
        raise UnreadableError(f"The file is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB for such text files.")
    data = file.path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode(encoding or ("utf-16" if is_wide else "utf-8"), "replace").lstrip("\ufeff")


def read_lines(file: RunFile) -> pa.Array:
    """The lines that are not blank, trimmed."""
    lines = pa.array([line for line in map(str.strip, read_text(file).splitlines()) if line], pa.string())
    if not len(lines):
        raise UnreadableError("The file is empty.")
    return lines


def records(texts: pa.Array, pattern: str, digits: Mapping[str, int], file: RunFile, notices: NoticeLog) -> pa.Table:
    """The named groups of each text that fits, and its position as `row`.

    The groups in `digits` are numbers from 0, which are multiplied by ten to that power; an empty one is null.
    """
    found = pc.extract_regex(texts, pattern)
    usable = found.is_valid().to_numpy(zero_copy_only=False).copy()
    columns: dict[str, Any] = {"row": np.arange(len(texts))}
    for field, cells in zip(found.type, found.flatten(), strict=True):
        columns[field.name] = cells
        if field.name in digits:
            absent = pc.equal(cells, "").fill_null(True).to_numpy(zero_copy_only=False)
            values = scaled_integers(pc.if_else(absent, None, cells), digits[field.name])
            usable &= absent | (values >= 0)
            columns[field.name] = pa.array(values, mask=values == UNKNOWN)
    if len(texts) and not usable.any():
        raise UnreadableError("No line of the file has the expected form.")
    message = "Records that do not have the expected form were dropped."
    notices.add("invalid_row", "warning", message, file.name, int((~usable).sum()))
    return pa.table(columns).filter(usable).combine_chunks()


def json_cell(text: str | None, shape: type[Shape], file: RunFile, notices: NoticeLog) -> Shape | None:
    """The JSON in a CSV cell. None if it is empty, or damaged, which a notice then says."""
    if text is None:
        return None
    try:
        try:
            return msgspec.json.decode(text, type=shape, strict=False)
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, as for the bandwidth of a transfer that took no time.
            return msgspec.convert(lenient_json(text), shape, strict=False)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        notices.add("invalid_cell", "warning", "Cells that do not hold the expected JSON were not read.", file.name)
        return None
