"""What the cache knows about one loaded source."""

from pydantic import BaseModel

from tracelens.model.notices import Notice

MANIFEST_FILE = "manifest.json"


class DamagedCacheError(Exception):
    """A cache entry was cut short or deleted. The pool answers by loading its source again."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


class RecordingInfo(BaseModel):
    """One rank's stretch of profiling."""

    rank: int
    format: str
    source: str
    world_size: int | None = None
    facts: dict[str, str] = {}
    start_ns: int | None = None
    end_ns: int | None = None
    table_rows: dict[str, int] = {}
    # For each file of argument blocks, the number of rows in each block.
    argument_blocks: list[list[int]] = []
    is_rankless: bool = False
    # For a table that grew, the number of rows in each of its files.
    table_parts: dict[str, list[int]] = {}

    def parts_of(self, table: str) -> list[int]:
        return self.table_parts.get(table) or ([self.table_rows[table]] if table in self.table_rows else [])


class Resumption(BaseModel):
    """Where the next pass over an append-only source goes on, and the notices about what lies before."""

    bookmark: str
    notices: list[Notice]


class Manifest(BaseModel):
    recordings: list[RecordingInfo]
    notices: list[Notice]
    file_sizes: dict[str, int]
    resumption: Resumption | None = None


def table_file(recording: int, table: str, part: int = 0) -> str:
    return f"{recording}.{table}.arrow{part or ''}"


def arguments_file(recording: int, number: int) -> str:
    return f"{recording}.{number}.args"
