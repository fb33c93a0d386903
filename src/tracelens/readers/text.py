"""Turning the bytes of users' text files into text. Nothing else in TraceLens looks at encodings."""

import codecs
import json
from typing import TextIO

from tracelens.readers.files import RunFile, head_of

MAX_TEXT_BYTES = 2**30
_ENCODING_BYTES = 4


def encoding_of(head: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. A bad byte further on does not change the answer."""
    return json.detect_encoding(head)


def decode(data: bytes) -> str:
    """A file's content, or its beginning. Here and below, a bad byte becomes U+FFFD."""
    return data.decode(encoding_of(data), "replace")


def read_text(file: RunFile, max_bytes: int = MAX_TEXT_BYTES, kind: str = "such text files") -> str:
    return decode(file.content(max_bytes, kind))


def open_text(file: RunFile) -> TextIO:
    return file.path.open(encoding=encoding_of(file.head(_ENCODING_BYTES)), errors="replace")


def head_text(file: RunFile, size: int = 4096) -> str:
    """Empty if the file cannot be read."""
    return decode(head_of(file, size))


class Utf8Recoder:
    """Rewrites a file as UTF-8, block by block, for the fast parsers that take nothing else."""

    def __init__(self, head: bytes) -> None:
        self.is_plain_utf8 = encoding_of(head) == "utf-8"
        self.bad_bytes = 0
        self._decoder = codecs.getincrementaldecoder(encoding_of(head))("replace")

    def recode(self, block: bytes) -> bytes:
        """An empty block ends the file."""
        unfinished, _ = self._decoder.getstate()
        if self.is_plain_utf8 and not unfinished and block.isascii():
            return block
        text = self._decoder.decode(block, final=not block)
        self.bad_bytes += text.count("\ufffd")
        return text.encode()
