"""Device work by name, type or input shape."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import table_page
from tracelens.analysers.rows import as_models, gathered, grouped, matching, summed
from tracelens.model.columns import Mask, exact_sum, ints, where_text
from tracelens.model.errors import NotRecordedError
from tracelens.model.queries import Index, Order, Page, PageQuery, Query, RankQuery, SearchText
from tracelens.model.tables import KindLabel
from tracelens.store.reader import RunData

_KEYS = {"name": ["name", "kind"], "type": ["type", "kind"], "shape": ["type", "input_shapes", "kind"]}
_PERCENTILES = (50, 90, 99)
_NO_SHAPES = "none"


class KernelGroup(BaseModel):
    """Percentiles are nearest-rank. They are null, like the extremes, if the profile holds only totals."""

    name: str | None = Field(description="The kernel's name, or its type when grouped by type or shape.")
    input_shapes: str | None = Field(default=None, description="Inputs are separated by `;`, dimensions by `,`.")
    kind: KindLabel
    count: int | None
    total_ns: int
    share: float | None = Field(description="Its share of the total time of all rows that match the filters.")
    mean_ns: float | None
    min_ns: int | None = None
    max_ns: int | None = None
    p50_ns: int | None = None
    p90_ns: int | None = None
    p99_ns: int | None = None
    memory_bound_share: float | None = Field(default=None, description="The share of its time, by Ascend's counters.")


class Kernels(Page[KernelGroup]):
    rank: int


class KernelFilter(Query):
    type: SearchText | None = Field(default=None, description="Only kernels of exactly this type.")
    shapes: SearchText | None = Field(
        default=None,
        description=f"Only kernels with exactly these `input_shapes`, or `{_NO_SHAPES}` for those without.",
    )
    step: Index | None = None

    @property
    def narrows(self) -> bool:
        return (self.type, self.shapes, self.step) != (None, None, None)

    def keeps(self, kernels: pa.Table) -> Mask:
        is_kept = np.ones(len(kernels), np.bool_)
        if self.type is not None:
            is_kept &= where_text(kernels["type"], self.type.__eq__)
        if self.shapes == _NO_SHAPES:
            is_kept &= ~where_text(kernels["input_shapes"], bool)
        elif self.shapes is not None:
            is_kept &= where_text(kernels["input_shapes"], self.shapes.__eq__)
        if self.step is not None:
            is_kept &= ints(kernels["step"]) == self.step
        return is_kept


class KernelsQuery(PageQuery, RankQuery, KernelFilter):
    by: Literal["name", "type", "shape"] = "name"
    search: SearchText | None = Field(default=None, description="A part of the kernel's name, in any case.")
    group: SearchText = Field(
        default="", description="A part of the group's name, in any case. Unlike `search`, it keeps each group whole."
    )
    kind: Literal["compute", "communication", "copy"] | None = None
    sort: Literal["total_ns", "count", "mean_ns", "min_ns", "max_ns", "p50_ns", "p90_ns", "p99_ns", "name"] = "total_ns"
    order: Order = "desc"


@analyser("kernels", needs=("kernel_totals",))
def kernels(run: RunData, query: KernelsQuery) -> Kernels:
    """Device work grouped by name, type or input shape, with the spread of its durations."""
    lack = "device work. Record with ProfilerActivity.CUDA or ProfilerActivity.NPU."
    rank = run.rank_with("kernel_totals", query.rank, lack)
    recordings = [recording for recording in run.ranks[rank] if recording.has("kernel_totals")]
    has_calls = all(recording.has("kernels") for recording in recordings)
    if not has_calls and (query.by == "shape" or query.shapes is not None or query.step is not None):
        raise NotRecordedError(f"Rank {rank} has only totals for its kernels, so no shapes or steps.")
    columns = ["name", "type", "kind", "step", "duration_ns", "input_shapes", "memory_bound"] if has_calls else None
    table = gathered(recordings, "kernels" if has_calls else "kernel_totals", columns)
    if query.by == "shape" and table["input_shapes"].null_count == len(table):
        raise NotRecordedError(f"Rank {rank} has no input shapes. Record with record_shapes=True (on Ascend, Level1).")
    table = matching(table.filter(query.keeps(table)), search=query.search, kind=query.kind)

    keys = _KEYS[query.by]
    if wanted := query.group.casefold():
        table = table.filter(where_text(table[keys[0]], lambda name: wanted in name.casefold()))
    groups = _spread(table, keys) if has_calls else summed(table, keys, ["count", "total_ns"])
    groups = _with_ratios(groups.rename_columns({keys[0]: "name"}))
    sort = query.sort if query.sort in groups.column_names else "total_ns"
    items = as_models(KernelGroup, table_page(groups, sort, query.order, query.rows))
    return Kernels(items=items, total=len(groups), rank=rank)


def _spread(calls: pa.Table, keys: list[str]) -> pa.Table:
    groups, columns = grouped(calls, keys)
    durations, counts = ints(calls["duration_ns"]), groups.count()
    ascending = durations[np.lexsort((durations, groups.of_row))]
    first = np.cumsum(counts) - counts
    spread = {f"p{percent}_ns": ascending[first + (counts * percent + 99) // 100 - 1] for percent in _PERCENTILES}
    extremes = {"min_ns": ascending[first], "max_ns": ascending[first + counts - 1]}
    if calls["memory_bound"].null_count < len(calls):
        bound = ints(calls["memory_bound"], -1)
        moving, counted = (groups.sum(np.where(chosen, durations, 0)) for chosen in (bound == 1, bound >= 0))
        columns["memory_bound_share"] = pa.array(moving / np.maximum(counted, 1), mask=counted == 0)
    return pa.table({**columns, "count": counts, "total_ns": groups.sum(durations), **extremes, **spread})


def _with_ratios(groups: pa.Table) -> pa.Table:
    totals, counts = ints(groups["total_ns"]), ints(groups["count"], 0)
    everything = exact_sum(totals)
    shares = pa.array(totals / everything) if everything else pa.nulls(len(groups), pa.float64())
    means = pa.array(totals / np.maximum(counts, 1), mask=counts == 0)
    return groups.append_column("share", shares).append_column("mean_ns", means)
