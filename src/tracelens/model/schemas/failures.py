"""What a job leaves when it dies: call stacks, refused requests for memory, and a flight recorder's calls."""

from enum import IntEnum

import pyarrow as pa

from tracelens.model.rows import Row
from tracelens.model.schemas.types import INT, KIND, TEXT, TableColumns

# The fact of a recording that names the environment variable with its allocator's settings, if not CUDA's.
ALLOCATOR_VARIABLE_FACT = "allocator_variable"


class CallState(IntEnum):
    FINISHED = 0
    # The call is over, but it may have failed: gloo records a timeout as it does a success.
    ENDED = 1
    STARTED = 2
    # Enqueued. Most jobs do not record when the device starts a call, so it may be running.
    PENDING = 3


class RefusedRequestRow(Row, kw_only=True):
    """A request for memory that failed, with the state of its pool at that moment."""

    table_name = "refused_requests"

    pool: str
    time_ns: int
    requested_bytes: int
    allocated_bytes: int | None = None
    reserved_bytes: int | None = None
    # What the driver still had, outside the pool.
    device_free_bytes: int | None = None
    # Worked out only for a pool's last refusal.
    largest_free_block_bytes: int | None = None
    has_expandable_segments: bool | None = None
    stack: int | None = None


class ProcessGroupRow(Row, kw_only=True):
    """A group that one rank's dump names."""

    table_name = "process_groups"

    group: str
    description: str
    # Global ranks in the order of their positions, as JSON: every member repeats them, and one copy is parsed.
    members: str | None = None
    # The recorder's own counters. A send or receive overwrites them with a number from another count.
    last_enqueued: int | None = None
    last_completed: int | None = None


class FlightDumpRow(Row, kw_only=True):
    """One row for each dump."""

    table_name = "flight_dump"

    first_call_ns: int | None = None
    last_call_ns: int | None = None
    # The rank has made no call in any group but those of `process_groups`.
    names_every_used_group: bool = False


COLUMNS: TableColumns = {
    # `stack` columns hold row numbers in `stacks`, whose `frames` are row numbers in `frames`, innermost first.
    # `owner` is the user's line. Stacks with the same `outer_call` differ only inside a model or an optimiser.
    "stacks": {"owner": TEXT, "operator": TEXT, "outer_call": INT, "frames": pa.list_(INT)},
    "frames": {"text": pa.string()},
    # Oldest first. A send or receive repeats the `sequence` of the collective before it; `peer` is a position in the
    # group. `sizes` and `types` describe the inputs, and are null where the ranks may differ in them.
    "flight_calls": {
        "group": TEXT,
        "sequence": INT,
        "operator": TEXT,
        "is_collective": pa.bool_(),
        "peer": INT,
        "batch": INT,  # the same for sends and receives that run together
        "state": KIND,
        "sizes": TEXT,
        "types": TEXT,
        "created_ns": INT,
        "stack": INT,
    },
    **{row.table_name: row.columns() for row in (RefusedRequestRow, ProcessGroupRow, FlightDumpRow)},
}
