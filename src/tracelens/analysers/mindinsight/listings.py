"""A rank's operators in the form of MindSpore's tables, also where the profile has no such table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tracelens.analysers.rows import gathered, summed
from tracelens.model.columns import ints, where_text
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.kernels import is_cpu_core
from tracelens.store.reader import Recording

Row = dict[str, Any]


def operator_listing(recordings: Sequence[Recording], listing: str) -> list[Row]:
    """Rows of `reported_operators`. A missing table of types is summed from the operators'."""
    for recording in reversed(recordings):
        table = recording.table("reported_operators")
        rows: list[Row] = table.filter(where_text(table["listing"], listing.__eq__)).to_pylist()
        if rows:
            return rows
    family, _, level = listing.partition("_")
    if level != "type":
        return _from_kernels(recordings, family) if family in ("aicore", "aicpu") else []
    types: dict[str, Row] = {}
    for row in operator_listing(recordings, f"{family}_detail"):
        total = types.setdefault(row["type"], {"type": row["type"], "count": 0, "total_ns": 0})
        total["total_ns"] += row["total_ns"]
        total["count"] = None if None in (total["count"], row["count"]) else total["count"] + row["count"]
    return [_with_mean(row) for row in types.values()]


def _from_kernels(recordings: Sequence[Recording], family: str) -> list[Row]:
    """Only Ascend's kernel tables say which core ran a kernel."""
    if not (timed := [recording for recording in recordings if recording.has("kernels")]):
        return []
    calls = gathered(timed, "kernels", ["name", "type", "kind", "core", "duration_ns"])
    on_core = where_text(calls["core"], lambda core: is_cpu_core(core) == (family == "aicpu"))
    calls = calls.filter(on_core & (ints(calls["kind"]) == Kind.COMPUTE)).rename_columns({"duration_ns": "total_ns"})
    if not len(calls):
        return []
    calls = calls.append_column("count", pa.array(np.ones(len(calls), np.int64)))
    rows = summed(calls, ["name", "type"], ["count", "total_ns"]).to_pylist()
    return [_with_mean(row) | {"short_name": (row["name"] or "").rpartition("/")[2]} for row in rows]


def _with_mean(row: Row) -> Row:
    return row | {"mean_ns": row["total_ns"] / row["count"] if row["count"] else None}
