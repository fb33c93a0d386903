"""A sliding window over a trace's text, whatever its compression or encoding."""

import gzip
import zlib
from collections.abc import Callable
from pathlib import Path

from tracelens.model.errors import UnreadableError
from tracelens.readers.text import Utf8Recoder

# Real traces inflate 10 to 30 times.
MAX_EXPANSION = 200
EXPANSION_FREE_BYTES = 256 * 2**20
_SKIP_BYTES = 2**18
_HEAD_BYTES = 4096

GZIP_MAGIC = b"\x1f\x8b"


class Window:
    """`text` holds the bytes from `offset` on. Offsets count the text as UTF-8, after inflating."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self.is_packed = self._file.peek(2).startswith(GZIP_MAGIC)
        self._stream = gzip.GzipFile(fileobj=self._file) if self.is_packed else self._file
        self._read_bytes = 0
        self.text = b""
        self.offset = 0
        self.at_end = False
        self.gzip_damaged = False
        self.recoder = Utf8Recoder(self._read(self._stream.peek, _HEAD_BYTES))
        # Only plain UTF-8 can be entered in the middle; anything else is read up to there.
        self.can_seek = self.recoder.is_plain_utf8 and not self.is_packed

    def close(self) -> None:
        self._file.close()

    def start_at(self, offset: int) -> None:
        if self.can_seek:
            self.offset = self._file.seek(offset)
        while self.offset < offset and not self.at_end:
            self.fill(min(offset - self.offset, _SKIP_BYTES))
            self.drop(min(offset - self.offset, len(self.text)))

    def fill(self, size: int) -> None:
        """Read until `text` holds `size` bytes or the file ends."""
        if self.can_seek and len(self.text) < size and not self.at_end:
            # Reading the held bytes again is cheaper than copying all the new ones behind them.
            self._file.seek(self.offset)
            self.text = self._file.read(size)
            self.at_end = len(self.text) < size
        parts, held = [self.text], len(self.text)
        while held < size and not self.at_end:
            part = self._next_part(max(size - held, 4096))
            parts.append(part)
            held += len(part)
        self.text = b"".join(parts)

    def drop(self, size: int) -> None:
        self.text = self.text[size:]
        self.offset += size

    def _next_part(self, size: int) -> bytes:
        # Unlike read, read1 hands over all that inflates before a cut-off stream raises.
        part = self._read(self._stream.read1, size)
        self.at_end = not part
        self._read_bytes += len(part)
        if self._read_bytes > EXPANSION_FREE_BYTES and self._read_bytes > MAX_EXPANSION * self._file.tell():
            raise UnreadableError(f"The gzip stream inflates over {MAX_EXPANSION} times. If it is a trace, unpack it.")
        return part if self.recoder.is_plain_utf8 else self.recoder.recode(part)

    def _read(self, read: Callable[[int], bytes], size: int) -> bytes:
        try:
            return read(size)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.gzip_damaged = True
            return b""
