"""Small text files that users write themselves."""

from pathlib import Path

from tracelens.model.errors import ParameterError, os_reason
from tracelens.readers.text import decode

_MAX_BYTES = 64 * 1024


def read_small_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ParameterError(f"{path}: {os_reason(error)}.") from None
    if len(content) > _MAX_BYTES:
        raise ParameterError(f"{path} is larger than {_MAX_BYTES:,} bytes.")
    return decode(content).replace("\r\n", "\n").replace("\r", "\n")
