"""Details of profilers' files that no analysis needs, and that MindInsight's routes show as they were written."""

from tracelens.model.rows import JsonText, Row
from tracelens.model.schemas.types import TableColumns

# The format of a profiler_info_N.json whose rank has no other file of MindSpore's.
MINDSPORE_INFO = "mindspore-info"


class StepPointsRow(Row, kw_only=True):
    """A row of MindSpore's step trace, on the device's own clock."""

    table_name = "step_trace_points"

    step: int | None = None  # null is the file's mean
    start_ns: int | None = None
    end_ns: int | None = None
    forward_start_ns: int | None = None
    backward_end_ns: int | None = None
    duration_ns: int | None = None
    interval_ns: int | None = None
    forward_backward_ns: int | None = None
    tail_ns: int | None = None


class TimelineLabelRow(Row, kw_only=True):
    """A metadata event of msprof's timeline. These also name the threads that have no span, and so no lane."""

    table_name = "timeline_labels"

    name: str  # such as thread_name or process_sort_index
    pid: str
    tid: str  # empty for a process
    value: str


class StepEventRow(Row, kw_only=True):
    """An event of msprof's step_trace_*.json."""

    table_name = "step_trace_events"

    name: str
    phase: str
    tid: str
    category: str | None = None
    id: str | None = None
    time_ns: int | None = None
    duration_ns: int | None = None
    arguments: JsonText | None = None


COLUMNS: TableColumns = {row.table_name: row.columns() for row in (StepPointsRow, TimelineLabelRow, StepEventRow)}
