"""Text files with a record on each line, which a pattern takes apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import UNKNOWN
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.decimals import scaled_integers
from tracelens.readers.files import RunFile
from tracelens.readers.text import read_text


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
