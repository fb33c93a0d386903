"""How the spans of a recording nest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Ints, Mask, ints, is_any
from tracelens.model.nesting import equal_runs, nest_in_blocks, order_by_small_key, order_spans
from tracelens.model.spill import blocks, spilled_ints
from tracelens.model.tables import HOST_WORK


@dataclass
class SpanTree:
    """The nesting of a spans table, by its row numbers. `parent` and `self_ns` count host work only."""

    depth: Ints
    parent: Ints
    self_ns: Ints
    index_order: Ints

    def innermost(self, rows: Ints, wanted: Mask) -> Ints:
        """The innermost wanted span around each row, which may be the row itself, or -1."""
        found = rows.copy()
        climbing = np.flatnonzero((found >= 0) & ~wanted[found])
        while len(climbing):
            found[climbing] = self.parent[found[climbing]]
            climbing = climbing[(found[climbing] >= 0) & ~wanted[found[climbing]]]
        return found

    def summed_upwards(self, rows: Ints, values: Ints) -> Ints:
        """For each span, the values of those rows that are it or lie inside it."""
        sums = np.zeros(len(self.parent), np.int64)
        while len(rows):
            np.add.at(sums, rows, values.view(np.int64))
            rows = self.parent[rows]
            rows, values = rows[rows >= 0], values[rows >= 0]
        return spilled_ints(sums)


def span_tree(spans: pa.Table) -> SpanTree:
    lanes, starts, durations = (ints(spans[name]) for name in ("lane", "start_ns", "duration_ns"))
    is_host = is_any(ints(spans["kind"]), HOST_WORK)
    order = order_spans(lanes, starts, durations).astype(np.int32)
    depth, parent = np.zeros(len(spans), np.int32), np.full(len(spans), -1, np.int32)

    def nested(rows: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        found = nest_in_blocks((starts[rows[block]], durations[rows[block]]) for block in blocks(len(rows)))
        for block, nesting in zip(blocks(len(rows)), found, strict=True):
            yield rows[block], nesting.depth, np.where(nesting.parent >= 0, rows[nesting.parent], -1)

    for run in equal_runs(lanes[order]):
        rows = order[run]
        for members, depths, parents in nested(rows):
            depth[members], parent[members] = depths, parents
        if not depth[rows].any():
            continue
        # Python frames are drawn between operators, but take no time from them.
        if not is_host[rows].all():
            parent[rows] = -1
            for members, _, parents in nested(rows[is_host[rows]]):
                parent[members] = parents
        order[run] = rows[order_by_small_key(depth[rows])]
    return SpanTree(*map(spilled_ints, (depth, parent, _self_time(durations, parent), order)))


def _self_time(durations: Ints, parent: Ints) -> Ints:
    """Duration minus direct children; never below 0, which children that straddle each other could cause."""
    remaining = durations.astype(np.int64)
    for block in blocks(len(parent)):
        nested = parent[block] >= 0
        np.subtract.at(remaining, parent[block][nested], durations[block][nested].view(np.int64))
    return np.maximum(remaining, 0, out=remaining)
