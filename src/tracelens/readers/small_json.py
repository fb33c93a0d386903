"""JSON files that are read whole: metadata and summaries."""

import json
import re
from typing import Any, TypeVar

import msgspec

from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile

Shape = TypeVar("Shape")

MAX_JSON_BYTES = 512 * 2**20
_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<half>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def lenient_json(data: bytes | str) -> Any:
    """Slower than msgspec, but it takes byte order marks and UTF-16. NaN is null, and half a character U+FFFD."""
    text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
    whole = _ESCAPE.sub(lambda escape: "\ufffd" if escape["half"] else escape[0], text)
    return json.loads(whole, parse_constant=lambda _: None)


def read_bytes(file: RunFile) -> bytes:
    if file.path.stat().st_size > MAX_JSON_BYTES:
        raise UnreadableError(f"The file is larger than the limit of {MAX_JSON_BYTES >> 20} MiB for such JSON files.")
    data = file.path.read_bytes()
    if not data.strip():
        raise UnreadableError("The file is empty.")
    return data


def read_json(file: RunFile, shape: type[Shape]) -> Shape:
    """Decode into `shape`, taking numbers that are written as strings. Raises UnreadableError."""
    data = read_bytes(file)
    try:
        try:
            return msgspec.json.decode(data, type=shape, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.convert(lenient_json(data), shape, strict=False)
    except msgspec.ValidationError as error:
        raise UnreadableError(f"The JSON does not have the expected form: {error}.") from error
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"The file is not valid JSON: {error}.") from error
