"""The text files of Caffe2's Summarize (*.summary) and Print (*.log) operators: a line of numbers an iteration."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tracelens.loaders.base import Source
from tracelens.loaders.training.following import AppendOnlyLoader, FilePass
from tracelens.loaders.training.record_files import one_source_each
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.training import MINT
from tracelens.readers.files import RunFile
from tracelens.readers.text import decode, encoding_of, head_text

MAX_LINE_BYTES = 64 * 2**20
_BLOCK_BYTES = 2**20
_SUMMARY_COLUMNS = 4
_PREFIX = re.compile(r"Tensor .{0,1000}? of type (.{1,200}?)\. Dims: \([\d,]*\): ?").match
_NOT_NUMBERS = re.compile(r"char|string").search


class MintLoader(AppendOnlyLoader):
    name = MINT
    looks_for = "Caffe2 mint files (*.summary and *.log that hold rows of numbers)"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        named = [(file, _is_mint(file)) for file in files if file.name.lower().endswith((".summary", ".log"))]
        # Any program may leave an empty log, so one counts only in the company of mint files.
        has_company = any(verdict for _, verdict in named)
        return one_source_each(file for file, verdict in named if verdict or (verdict is None and has_company))

    def read(self, file: FilePass) -> None:
        is_summary = file.name.lower().endswith(".summary")
        values, ends, skipped = array("d"), array("q", [0]), 0
        for line in _lines(file):
            # Only in a bare log is a blank line an empty tensor.
            if line.startswith("#") or (not line.strip() and (is_summary or "has_prefix" in file.memory)):
                continue
            if (cells := _without_prefix(line)) is not line:
                file.memory["has_prefix"] = "yes"
            row = _numbers(cells)
            if is_summary and row and len(row) != _SUMMARY_COLUMNS:
                if "has_rows" not in file.memory:
                    raise UnreadableError(
                        f"A summary has {_SUMMARY_COLUMNS} columns (min, max, mean, std), and this has {len(row)}."
                    )
                row = None
            if row:
                values.extend(row)
                file.memory["has_rows"] = "yes"
            skipped += row is None
            ends.append(len(values))
        rows = pa.LargeListArray.from_arrays(np.array(ends, np.int64), np.array(values, np.float64))
        file.draft.tables["chart_rows"] = {"values": rows}
        wanted = "four numbers" if is_summary else "numbers"
        message = f"A line is not a row of {wanted}. It is a gap in the chart."
        file.notices.add("unreadable_line", "warning", message, file.name, skipped)
        if file.position < file.end:
            message = "The last line has no line break. It will be read when that is written."
            file.tail_notices.add("short_tail", "info", message, file.name)


def _is_mint(file: RunFile) -> bool | None:
    """None when there is nothing to tell by."""
    head = head_text(file)
    if not head.strip():
        return file.name.lower().endswith(".summary") or None
    *lines, unfinished = head.split("\n")
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    # The head may end within a number.
    lines = lines or [unfinished.rstrip("+-.eEinfa")]
    if _PREFIX(lines[0]):
        return True
    are_rows = [bool(_numbers(line)) for line in lines]
    return are_rows[0] and sum(are_rows) * 2 > len(are_rows)


def _lines(file: FilePass) -> Iterator[str]:
    """The lines that are complete. A pass ends after a line's last byte, so lines are cut before they are decoded."""
    file.stream.seek(0)
    if not encoding_of(file.stream.read(4)).startswith("utf-8"):
        raise UnreadableError("The file is not in UTF-8, as Caffe2 writes it. Save it as UTF-8.")
    file.stream.seek(file.position)
    rest = b""
    while block := file.stream.read(min(_BLOCK_BYTES, file.end - file.position - len(rest))):
        *lines, unfinished = (rest + block).split(b"\n")
        if len(unfinished) > MAX_LINE_BYTES:
            raise UnreadableError(f"A line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
        file.position += len(rest) + len(block) - len(unfinished)
        rest = unfinished
        yield from map(decode, lines)
    if not file.position and b"\r" in rest.strip():
        raise UnreadableError("The lines end in a carriage return alone. Save the file with LF or CRLF.")


def _without_prefix(line: str) -> str:
    if not (prefix := _PREFIX(line)):
        return line
    if _NOT_NUMBERS(prefix[1]):
        kind = prefix[1]
        raise UnreadableError(f"The file holds tensors of the type {kind}, which Caffe2 does not print as numbers.")
    return line[prefix.end() :]


def _numbers(line: str) -> list[float] | None:
    """Commas separate the cells if there are any, so that "1,5 2,5" is refused and not misread."""
    line = line.strip()
    if "_" in line or "\r" in line:
        return None
    try:
        if "," not in line:
            return list(map(float, line.split()))
        return [float(cell) if cell.strip() else math.nan for cell in line.removesuffix(",").split(",")]
    except ValueError:
        return None
