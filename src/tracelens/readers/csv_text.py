"""What Arrow's CSV reader does not check: the encoding, and whether quotes close."""

import codecs
import csv
from itertools import islice
from typing import NamedTuple

import numpy as np

from tracelens.readers.files import RunFile

MAX_ROW_BYTES = 32 * 2**20
_BLOCK_BYTES = 2**20


class Survey(NamedTuple):
    is_valid: bool
    # None unless the last line ends too.
    lines: int | None


def encoding_of(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in head[:2]:
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8"


def survey(file: RunFile, encoding: str) -> Survey:
    decoder, lines, last = codecs.getincrementaldecoder(encoding)(), 0, b""
    try:
        with file.path.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                if encoding != "utf-8" or not block.isascii() or decoder.getstate()[0]:
                    block = decoder.decode(block).encode()
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                last = block[-1:]
        decoder.decode(b"", final=True)
    except UnicodeError:
        return Survey(False, None)
    return Survey(True, lines if last == b"\n" else None)


def unclosed_quotes(file: RunFile, encoding: str, delimiter: str, skipped_lines: int) -> list[range]:
    """The lines, from 1, that a stray quote joins into one cell. Arrow takes such a cell without a word."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    found: list[range] = []
    with file.path.open(encoding=encoding, errors="replace", newline="") as stream:
        reader = csv.reader(islice(stream, skipped_lines, None), delimiter=delimiter, strict=True)
        while True:
            before = reader.line_num
            try:
                if next(reader, None) is None:
                    return found
            except csv.Error as error:
                if reader.line_num > before + 1 or "end of data" in str(error):
                    found.append(range(skipped_lines + before + 1, skipped_lines + reader.line_num + 1))
