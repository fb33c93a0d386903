"""The span index: rows of spans that never overlap, so that a viewport is a binary search."""

import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import columns_by_name, exact_sum, ints, nullable
from tracelens.model.drafts import set_column
from tracelens.model.spill import reordered, spilled


def index_spans(tables: Derivation) -> None:
    """Put the spans in order of lane, depth and time, and mend the tables that point into them."""
    order, launches = tables.tree.index_order, tables.launches
    columns = columns_by_name(tables.as_given("spans"))
    del tables.draft.tables["spans"]
    indexed = reordered(columns, order)
    durations, lanes, depths = ints(indexed["duration_ns"]), ints(indexed["lane"]), tables.tree.depth[order]
    # The running sum may wrap; differences within one row are still exact.
    tables["spans"] = indexed.append_column("elapsed_ns", spilled(pa.array(np.cumsum(durations))))
    tables["span_totals"] = {"count": [len(order)], "total_ns": [exact_sum(durations)]}

    first = np.flatnonzero(np.r_[True, (lanes[1:] != lanes[:-1]) | (depths[1:] != depths[:-1])])
    counts = np.diff(first, append=len(order))
    tables["lane_rows"] = {"lane": lanes[first], "depth": depths[first], "first": first, "count": counts}

    # The last item keeps -1 as it is.
    new_row = np.full(len(order) + 1, -1, np.int32)
    new_row[order] = np.arange(len(order), dtype=np.int32)
    moved = {name: new_row[rows] for name, rows in vars(launches).items()}
    tables["launches"] = {name: spilled(nullable(rows.astype(np.int64), -1)) for name, rows in moved.items()}
    if "captured_launches" in tables:
        set_column(tables.draft, "captured_launches", "work", new_row[ints(tables["captured_launches"]["work"])])
