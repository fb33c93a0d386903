"""A sliding window over a trace's text, whatever its compression or encoding."""

import codecs
import gzip
import zlib
from pathlib import Path

from tracelens.model.errors import UnreadableError

# Real traces inflate 10 to 30 times.
MAX_EXPANSION = 200
EXPANSION_FREE_BYTES = 256 * 2**20
_SKIP_BYTES = 2**18

GZIP_MAGIC = b"\x1f\x8b"
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Window:
    """`text` holds the bytes from `offset` on. Offsets count the text as UTF-8, after inflating."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._mark = self._file.peek(2)[:2]
        self._stream = gzip.GzipFile(fileobj=self._file) if self._mark == GZIP_MAGIC else self._file
        self._utf16: codecs.IncrementalDecoder | None = None
        self._read_bytes = 0
        self.text = b""
        self.offset = 0
        self.at_end = False
        self.gzip_damaged = False

    def close(self) -> None:
        self._file.close()

    def start_at(self, offset: int) -> None:
        """Only plain UTF-8 can be entered in the middle; anything else is read up to there."""
        if offset and self._mark not in (GZIP_MAGIC, *UTF16_MARKS):
            self.offset = self._file.seek(offset)
        while self.offset < offset and not self.at_end:
            self.fill(min(offset - self.offset, _SKIP_BYTES))
            self.drop(min(offset - self.offset, len(self.text)))

    def fill(self, size: int) -> None:
        """Read until `text` holds `size` bytes or the file ends."""
        parts, held = [self.text], len(self.text)
        while held < size and not self.at_end:
            part = self._read(max(size - held, 4096))
            if not self.offset and not held and part.startswith(UTF16_MARKS):
                self._utf16 = codecs.getincrementaldecoder("utf-16")("replace")
            if self._utf16:
                part = self._utf16.decode(part).encode()
            parts.append(part)
            held += len(part)
        self.text = b"".join(parts)

    def drop(self, size: int) -> None:
        self.text = self.text[size:]
        self.offset += size

    def _read(self, size: int) -> bytes:
        try:
            # Unlike read, read1 hands over all that inflates before a cut-off stream raises.
            part = self._stream.read1(size)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            part, self.gzip_damaged = b"", True
        self.at_end = not part
        self._read_bytes += len(part)
        if self._read_bytes > EXPANSION_FREE_BYTES and self._read_bytes > MAX_EXPANSION * self._file.tell():
            raise UnreadableError(f"The gzip stream inflates over {MAX_EXPANSION} times. If it is a trace, unpack it.")
        return part
