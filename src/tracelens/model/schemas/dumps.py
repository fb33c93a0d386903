"""Tensor dumps. Values stay in the user's files; these tables say what is there."""

import re
from collections.abc import Sequence

from tracelens.model.rows import Row, UniqueText
from tracelens.model.schemas.types import TableColumns


class DumpedRow(Row, kw_only=True):
    """Where and when something was dumped."""

    file: UniqueText
    device: int | None = None
    graph: int | None = None
    iteration: int | None = None
    task_id: int | None = None
    stream_id: int | None = None
    time_ns: int | None = None


class DumpTensorRow(DumpedRow, kw_only=True):
    """In order of execution, an operator's inputs before its outputs."""

    table_name = "dump_tensors"

    id: UniqueText = ""
    execution: int = 0  # the same for the tensors of one execution of an operator
    order_ns: int = 0  # never falls from row to row; it interleaves the graphs of one iteration
    op_type: str | None
    op_name: str
    direction: str
    slot: str
    dtype: str | None = None
    shape: Sequence[int] | None = None  # of the values as they are fetched
    device_layout: str | None = None
    device_shape: Sequence[int] | None = None
    may_hold_padding: bool = False
    # Null where there are no values; `problem` says why, unless only statistics were asked for.
    locator: UniqueText | None = None
    problem: str | None = None
    # As recorded by the dumping tool.
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    norm: float | None = None
    is_finite: bool | None = None


class DumpOverflowRow(DumpedRow, kw_only=True):
    """`task_id` and `stream_id` are those of the operator that overflowed."""

    table_name = "dump_overflows"

    unit: str
    record: UniqueText  # JSON


COLUMNS: TableColumns = {row.table_name: row.columns() for row in (DumpTensorRow, DumpOverflowRow)}


def comparable_name(op_name: str) -> str:
    """An operator's name as file names spell it, so that it is the same in every kind of dump."""
    return re.sub(r"[./\\ ]", "_", op_name)
