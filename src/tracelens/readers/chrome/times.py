"""Events' microseconds, as JSON numbers or strings, to exact nanoseconds."""

import re
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.model.columns import Ints
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.readers.chrome.events import raw_texts
from tracelens.readers.decimals import scaled_integers

_SCALES = np.array([1000, 100, 10, 1])
# At most 19 digits of nanoseconds, which cannot overflow 64 unsigned bits.
_FIRST_TIME = re.compile(rb'\[("?)([0-9]{1,16})(?:\.([0-9]{1,3}))?\1,').match
_LOWEST = bytes.maketrans(b"123456789", b"0" * 9)


def nanoseconds(microseconds: Sequence[msgspec.Raw]) -> Ints:
    """UNKNOWN for what is no time. Each quick way gives None unless it fits every value."""
    text = msgspec.json.encode(microseconds)
    for quick_way in (_equally_wide, _plain):
        if (values := quick_way(text, len(microseconds))) is not None:
            return values
    return scaled_integers(raw_texts(microseconds), 3)


def _equally_wide(text: bytes, count: int) -> Ints | None:
    """Neighbouring instants are written alike, so their text is a matrix with a place value for each column."""
    first = _FIRST_TIME(text)
    if not first or len(text) != 1 + count * (width := first.end() - 1):
        return None
    lowest = first[0][1:].translate(_LOWEST)
    is_digit = np.frombuffer(lowest, np.uint8) == ord("0")
    # A character below its column's lowest wraps around, and is too large as well.
    digits = np.frombuffer(text, np.uint8, offset=1) - np.frombuffer(lowest * count, np.uint8)
    digits[-1] = 0  # the closing bracket
    if (digits > np.frombuffer((is_digit * np.uint8(9)).tobytes() * count, np.uint8)).any():
        return None
    places = np.zeros(width, np.uint64)
    places[is_digit] = [10**power for power in range(len(first[2]) + 2, 2 - len(first[3] or b""), -1)]
    values = digits.reshape(count, width) @ places
    return values.view(np.int64) if values.max() < TIME_LIMIT_NS else None


def _plain(text: bytes, count: int) -> Ints | None:
    """Nearly all times are digits with up to three decimals, and without the point they parse as integers."""
    characters = np.frombuffer(text, np.uint8)
    ends = np.append(np.flatnonzero(characters == ord(",")), len(text) - 1)
    points = np.flatnonzero(characters == ord("."))
    quotes = 2 * text.startswith(b'["')
    digits = text.translate(None, b'".,')[1:-1]
    if not len(ends) == len(points) == count or len(digits) != len(text) - 1 - count * (2 + quotes):
        return None
    decimals = ends - points - 1 - quotes // 2
    is_regular = decimals.min() > 0 and decimals.max() <= 3 and (points[1:] > ends[:-1]).all() and digits.isdigit()
    if not is_regular or (quotes and (characters[ends - 1] != ord('"')).any()):
        return None
    offsets = np.append(0, ends - np.arange(1, count + 1) * (2 + quotes)).astype(np.int32)
    try:
        texts = pa.Array.from_buffers(pa.string(), count, [None, pa.py_buffer(offsets), pa.py_buffer(digits)])
        values: Ints = texts.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    scales = _SCALES[decimals]
    return values * scales if values.max() < TIME_LIMIT_NS // scales.max() else None
