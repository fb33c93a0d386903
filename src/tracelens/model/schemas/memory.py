"""Memory over time."""

from tracelens.model.rows import Row
from tracelens.model.schemas.types import INT, TEXT, TableColumns


class MemoryPeakRow(Row, kw_only=True):
    table_name = "memory_peaks"

    pool: str
    allocated_bytes: int | None = None
    reserved_bytes: int | None = None
    time_ns: int | None = None


COLUMNS: TableColumns = {
    "memory_samples": {"pool": TEXT, "time_ns": INT, "allocated_bytes": INT, "reserved_bytes": INT},
    "allocations": {
        "pool": TEXT,
        "name": TEXT,
        "size_bytes": INT,
        "allocated_ns": INT,
        "released_ns": INT,
        "stack": INT,
    },
    "memory_peaks": MemoryPeakRow.columns(),
}
