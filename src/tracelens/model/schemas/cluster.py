"""Communication, placement and arithmetic: what cluster questions read. Each of these tables is small."""

from tracelens.model.rows import Row
from tracelens.model.schemas.types import INT, TEXT, TableColumns


class GroupRow(Row, kw_only=True):
    table_name = "groups"

    group: str | None = None
    purpose: str | None = None  # the framework's word, such as dp or pp
    ranks: list[int] | None = None  # global, in the order of their positions


class PlacementRow(Row, kw_only=True):
    """One row. Stages count from 0."""

    table_name = "placement"

    stage: int | None = None
    stages: int | None = None
    tensor_parallel: int | None = None
    data_parallel: int | None = None


class DeviceRow(Row, kw_only=True):
    """One row: what the profile records about the device."""

    table_name = "device"

    peak_flops_per_s: float | None = None
    memory_bytes: int | None = None


class ArithmeticRow(Row, kw_only=True):
    """Derived: calls grouped by what decides their arithmetic. `shape_flops` and `bytes` are of one call."""

    table_name = "arithmetic"

    name: str | None = None
    type: str | None = None
    scope: str | None = None
    input_shapes: str | None = None
    family: str | None = None
    precision: str | None = None
    count: int
    count_in_steps: int | None = None  # between the first step mark's start and the last one's end; null without marks
    time_ns: int | None = None
    shape_flops: int | None = None
    counted_flops: float | None = None
    memory_bound_ns: int | None = None  # the time of the calls that pipe counters show to be so
    bytes: int | None = None


class ReportedFlopsRow(Row, kw_only=True):
    """A profiler's own figures for one step: a row for each operator by full name, and its summary under no name."""

    table_name = "reported_flops"

    name: str | None = None
    flops: float | None = None
    flops_per_s: float | None = None
    utilisation: float | None = None  # a fraction; on Ascend, the cube unit's


class ClockRow(Row, kw_only=True):
    """Derived, one row: the mean clock while the device computed."""

    table_name = "clock"

    mhz: float


class OverheadRow(Row, kw_only=True):
    """Derived: time that rules ask about."""

    table_name = "overheads"

    subject: str  # ai_cpu, conversion; and input, in a recording without steps
    count: int
    time_ns: int
    largest: str | None = None  # the name of its largest part


class HostStepRow(Row, kw_only=True):
    """Derived: what the host did in a step."""

    table_name = "host_steps"

    step: int
    busy_ns: int  # without waiting for input and for collectives
    input_ns: int
    input_name: str | None = None


COLUMNS: TableColumns = {
    # What this rank's files say that links carried; no row repeats another. `src` and `dst` are as written: positions
    # in `group`, or, without one, numbers that may or may not be global ranks. An on-chip copy's transport is LOCAL.
    # A null `src` is this rank itself.
    "transfers": {
        "step": INT,
        "group": TEXT,
        "operator": TEXT,
        "src": INT,
        "dst": INT,
        "transport": TEXT,
        "bytes": INT,
        "time_ns": INT,
    },
    # One row for each call. Within a `group` and step, `sequence` is the same on every rank that takes part.
    # `operator` is the kind of exchange as the vendor spells it; `bytes` is the whole message.
    "collectives": {
        "step": INT,
        "group": TEXT,
        "sequence": TEXT,
        "name": TEXT,
        "operator": TEXT,
        "start_ns": INT,
        "duration_ns": INT,
        "transit_ns": INT,
        "wait_ns": INT,
        "bytes": INT,
        "group_size": INT,
        "peer": INT,  # the global rank at the other end of a send or receive
        "carried_bytes": INT,  # by this rank's links, as HCCL reports it
    },
    "groups": GroupRow.columns(),
    "placement": PlacementRow.columns(),
    "device": DeviceRow.columns(),
    "reported_flops": ReportedFlopsRow.columns(),
    "arithmetic": ArithmeticRow.columns(),
    "clock": ClockRow.columns(),
    "overheads": OverheadRow.columns(),
    "host_steps": HostStepRow.columns(),
}
