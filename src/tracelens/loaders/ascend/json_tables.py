"""Tables that msprof wrote with --summary-format=json: a list with one object for each row."""

import csv
import json
import tempfile
from pathlib import Path

import msgspec

from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_bytes

_HEAD_BYTES = 4096


def is_json_table(file: RunFile) -> bool:
    """A step trace has the same name as a table and as a timeline."""
    head = file.head(_HEAD_BYTES)
    return b'"Iteration Time(us)"' in head and b'"ph"' not in head


def as_csv(file: RunFile, scratch: Path) -> RunFile:
    """The file itself, unless it is JSON. Numbers stay text on the way, and so keep every digit."""
    if not file.name.lower().endswith(".json"):
        return file
    try:
        decoded = json.loads(read_bytes(file), parse_float=str, parse_int=str, parse_constant=str)
        rows = msgspec.convert(decoded, list[dict[str, str | None]])
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UnreadableError(f"The file is not a JSON list of rows: {error}.") from error
    path = Path(tempfile.mkdtemp(dir=scratch), "table.csv")
    with path.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(header for row in rows for header in row)))
        writer.writeheader()
        writer.writerows(rows)
    return RunFile(path, file.name)
