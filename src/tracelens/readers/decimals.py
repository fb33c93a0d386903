"""Decimal text to scaled int64, exactly. A float64 of epoch microseconds moves in steps of 250 ns."""

import contextlib
import re
from decimal import ROUND_HALF_UP, Context, Decimal, DecimalException

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import UNKNOWN, Ints, ints
from tracelens.model.units import TIME_LIMIT_NS

# Arrow's parser wraps silently on long numbers and exponents, so it gets only short, plain ones.
_MAX_PLAIN_LENGTH = 28
_SAFE_DIGITS = 18
_TRIED_FIRST = 200
_PLAIN = r"^-?[0-9]{1,19}(\.[0-9]{1,18})?$"
_NUMBER = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*")
_EXACT = Context(prec=80, rounding=ROUND_HALF_UP)


def scaled_integers(texts: pa.Array, digits: int) -> Ints:
    """Each number times 10**digits, rounded half away from zero. UNKNOWN for null, no number, or 2**62 and above."""
    if texts.null_count == len(texts):
        return np.full(len(texts), UNKNOWN)
    if is_plain(texts):
        try:
            return _scale_plain(texts, digits)
        except pa.ArrowInvalid:
            pass
    plain = pc.match_substring_regex(texts, _PLAIN)
    values = _scale_plain(pc.if_else(plain, texts, None), digits)
    others = np.flatnonzero(pc.invert(plain).fill_null(False).to_numpy(zero_copy_only=False))
    values[others] = [scaled_integer(text, digits) for text in texts.take(others).to_pylist()]
    return values


def scaled_integer(text: str, digits: int) -> int:
    if not _NUMBER.fullmatch(text):
        return UNKNOWN
    try:
        value = _EXACT.quantize(_EXACT.scaleb(Decimal(text), digits), Decimal(1))
    except DecimalException:
        return UNKNOWN
    return int(value) if abs(value) < TIME_LIMIT_NS else UNKNOWN


def is_plain(texts: pa.Array) -> bool:
    """Whether the texts are short, and hold only digits, points and minus signs."""
    only_digits = not texts.buffers()[2].to_pybytes().translate(None, b"0123456789.-")
    return only_digits and (pc.max(pc.binary_length(texts)).as_py() or 0) <= _MAX_PLAIN_LENGTH


def _scale_plain(texts: pa.Array, digits: int) -> Ints:
    if not digits and pc.max(pc.binary_length(texts)).as_py() in range(_SAFE_DIGITS + 1):
        with contextlib.suppress(pa.ArrowInvalid):
            return ints(texts.cast(pa.int64())).copy()
    try:
        # A cast that fails goes on to the end, slowly, so a few cells are tried first.
        texts.slice(0, _TRIED_FIRST).cast(pa.decimal128(38, digits))
        low, high = _halves(texts.cast(pa.decimal128(38, digits)))
        values = low.copy()
    except pa.ArrowInvalid:
        # Arrow can only cut digits off, so the first one lost decides the rounding.
        low, high = _halves(texts.cast(pa.decimal128(38, digits), safe=False))
        next_digit = _halves(texts.cast(pa.decimal128(38, digits + 1), safe=False))[0] - low * 10
        values = low + (next_digit >= 5) - (next_digit <= -5)
    values[(high != low >> 63) | (values >= TIME_LIMIT_NS) | (values <= -TIME_LIMIT_NS)] = UNKNOWN
    if texts.null_count:
        values[texts.is_null().to_numpy(zero_copy_only=False)] = UNKNOWN
    return values


def _halves(decimals: pa.Array) -> tuple[Ints, Ints]:
    pairs = np.frombuffer(decimals.buffers()[1], np.int64, 2 * len(decimals), 16 * decimals.offset)
    return pairs[0::2], pairs[1::2]
