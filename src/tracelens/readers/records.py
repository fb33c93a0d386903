"""The framing that MindSpore's and TensorBoard's files share: length, its checksum, payload, its checksum."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, Literal, TypeVar

import google_crc32c
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tracelens.model.columns import Ints
from tracelens.model.errors import UnreadableError

Checksum = TypeVar("Checksum", int, NDArray[np.uint32])

HEADER_BYTES = 12
_FRAME_BYTES = 16
_BLOCK_BYTES = 2 * 2**20
# No protobuf message is longer.
_MAX_PAYLOAD_BYTES = 2**31 - 1


def masked(crc: Checksum) -> Checksum:
    rotated: Any = crc >> 15 | crc << 17
    result: Checksum = (rotated + 0xA282EAD8) & 0xFFFFFFFF
    return result


def framed(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return b"".join(part + struct.pack("<I", masked(google_crc32c.value(part))) for part in (length, payload))


def payload_length(header: bytes) -> int | None:
    """None unless these bytes begin with a header whose checksum holds."""
    if len(header) < HEADER_BYTES:
        return None
    length, stored = struct.unpack_from("<QI", header)
    return length if stored == masked(google_crc32c.value(header[:8])) and length <= _MAX_PAYLOAD_BYTES else None


def bytes_at(buffer: NDArray[np.uint8], starts: Ints, length: int) -> NDArray[np.uint8]:
    """A row of `length` bytes from each start."""
    rows: NDArray[np.uint8] = sliding_window_view(buffer, length)[starts]
    return rows


@dataclass(frozen=True)
class Block:
    """Records whose checksums hold. `starts` are the payloads' in `data`, which lies at `offset` in the file."""

    data: bytes
    offset: int
    starts: Ints
    lengths: Ints
    checksums: NDArray[np.uint32]

    def payload(self, record: int) -> bytes:
        start = int(self.starts[record])
        return self.data[start : start + int(self.lengths[record])]

    def locator(self, record: int) -> str:
        return f"{self.offset + int(self.starts[record]) - HEADER_BYTES}:{int(self.checksums[record])}"


def read_record(stream: IO[bytes], offset: int, checksum: int) -> bytes:
    """The payload that a locator names. Raises UnreadableError if the file no longer holds it."""
    stream.seek(offset)
    length = payload_length(stream.read(HEADER_BYTES))
    payload = b"" if length is None else stream.read(length)
    if length is None or google_crc32c.value(payload) != checksum:
        raise UnreadableError("The record has changed since it was loaded; its checksum no longer holds.")
    return payload


class RecordReader:
    """Reads the records between two offsets, skipping damage.

    `position` ends after the last good record. What follows it may yet be completed, so it is left for the next pass.
    """

    def __init__(self, stream: IO[bytes], position: int, end: int) -> None:
        self.position = position
        self.tail: Literal["none", "short", "corrupt"] = "none"
        # Damaged records, or stretches without a header, before `position`.
        self.damaged = 0
        self._stream = stream
        self._end = end
        self._lengths: dict[bytes, int] = {}

    def blocks(self) -> Iterator[Block]:
        cursor, damaged_since, size = self.position, 0, _BLOCK_BYTES
        while cursor < self._end:
            length = payload_length(self._read(cursor, HEADER_BYTES))
            data = b""
            if length is not None and cursor + length + _FRAME_BYTES <= self._end:
                data = self._read(cursor, max(size, length + _FRAME_BYTES))
            block, after, bad = self._good_records(data, cursor)
            # Where damage is frequent, most of a full block would be read in vain.
            size = min(4 * (after - cursor), _BLOCK_BYTES)
            if len(block.starts):
                self.position = cursor = after
                self.damaged += damaged_since + bad
                damaged_since = 0
                yield block
            elif bad:
                cursor = after
                damaged_since += bad
            elif following := self._record_after(cursor, length):
                cursor = following
                damaged_since += 1
            else:
                is_short = not data and (length is not None or self._end - cursor < HEADER_BYTES)
                self.tail = "short" if is_short and not damaged_since else "corrupt"
                return

    def _read(self, offset: int, size: int) -> bytes:
        self._stream.seek(offset)
        return self._stream.read(max(min(size, self._end - offset), 0))

    def _good_records(self, data: bytes, offset: int) -> tuple[Block, int, int]:
        """The block, where to go on, and the number of bad records before that place."""
        payloads = self._payloads(data)
        lengths = np.fromiter(map(len, payloads), np.int64, len(payloads))
        checksums = np.fromiter(map(google_crc32c.value, payloads), np.uint32, len(payloads))
        ends = np.cumsum(lengths + _FRAME_BYTES)
        stored = bytes_at(np.frombuffer(data, np.uint8), ends - 4, 4).view("<u4").ravel() if payloads else checksums
        good = np.flatnonzero(stored == masked(checksums))
        block = Block(data, offset, (ends - 4 - lengths)[good], lengths[good], checksums[good])
        # The length of a last bad record cannot be trusted, so it is not passed.
        passed = int(good[-1]) + 1 if len(good) else max(len(payloads) - 1, 0)
        return block, offset + (int(ends[passed - 1]) if passed else 0), passed - len(good)

    def _payloads(self, data: bytes) -> list[bytes]:
        # This loop runs for every record. Headers repeat, so each distinct one has its checksum verified once.
        payloads: list[bytes] = []
        known, at, size = self._lengths, 0, len(data)
        while True:
            start = at + HEADER_BYTES
            try:
                end = start + known[data[at:start]]
            except KeyError:
                if (length := payload_length(data[at:start])) is None:
                    return payloads
                known[data[at:start]] = length
                continue
            at = end + 4
            if at > size:
                return payloads
            payloads.append(data[start:end])

    def _record_after(self, offset: int, length: int | None) -> int | None:
        """Where the next header lies. A record that was cut claims more bytes than it has, so search its inside too."""
        if length is not None:
            claimed_end = offset + length + _FRAME_BYTES
            if payload_length(self._read(claimed_end, HEADER_BYTES)) is not None:
                return claimed_end
        offset, window = offset + 1, 4096
        while len(data := self._read(offset, window)) >= HEADER_BYTES:
            if (found := _first_header(data)) is not None:
                return offset + found
            offset, window = offset + len(data) - HEADER_BYTES + 1, min(window * 4, _BLOCK_BYTES)
        return None


def _first_header(data: bytes) -> int | None:
    words = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
    # A length's upper half is zero, and its checksum is not.
    starts = np.flatnonzero((words[4:-4] == 0) & (words[8:] != 0)).tolist()
    return next((start for start in starts if payload_length(data[start : start + HEADER_BYTES]) is not None), None)
