"""JSON that is read whole: metadata, summaries, and what a table's cell holds."""

import json
import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.files import RunFile
from tracelens.readers.text import read_text

Shape = TypeVar("Shape")

MAX_JSON_BYTES = 512 * 2**20
_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<half>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def read_json(file: RunFile, shape: type[Shape]) -> Shape:
    """Decode into `shape`, taking numbers that are written as strings. NaN is null. Raises UnreadableError."""
    return _decoded(json_text(file), shape)


def json_cell(text: str | None, shape: type[Shape], file: RunFile, notices: NoticeLog) -> Shape | None:
    """The JSON in a table's cell. None if it is empty, or damaged, which a notice then says."""
    try:
        return None if text is None else _decoded(text, shape)
    except UnreadableError:
        notices.add("invalid_cell", "warning", "Cells that do not hold the expected JSON were not read.", file.name)
        return None


def json_text(file: RunFile) -> str:
    text = read_text(file, MAX_JSON_BYTES, "such JSON files")
    if not text.strip():
        raise UnreadableError("The file is empty.")
    return text


def python_json(text: str, shape: type[Shape], **parsers: Callable[[str], object]) -> Shape:
    """JSON as Python writes it, with NaN, Infinity and halves of characters. `parsers` are those of `json.loads`."""
    whole = _ESCAPE.sub(lambda escape: "\ufffd" if escape["half"] else escape[0], text)
    try:
        return msgspec.convert(json.loads(whole, **parsers), shape, strict=False)  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise UnreadableError(f"The JSON does not have the expected form: {error}.") from error
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"The file is not valid JSON: {error}.") from error


def _decoded(text: str, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except (msgspec.DecodeError, RecursionError):
        # msgspec is several times faster, but takes no NaN.
        return python_json(text, shape, parse_constant=lambda _: None)
