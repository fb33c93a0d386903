"""One rank's floating-point work by operator, scope or kernel, and whether compute or memory limits each."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.flops import NO_FLOPS, BothPeaksQuery, flops_by_rank, reported_rows
from tracelens.analysers.ordering import sorted_page
from tracelens.analysers.roofline.counted import arithmetic_rows, bytes_in, flops_in, has_count, tflops_per_s
from tracelens.analysers.roofline.peaks import Bound, Peaks, peaks_of
from tracelens.model.answers.report import Method
from tracelens.model.errors import NotRecordedError
from tracelens.model.queries import Order, Page, PageQuery, RankQuery, SearchText
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.model.vocabulary.kernels import kernel_type
from tracelens.store.reader import RunData


class FlopGroup(BaseModel):
    name: str = Field(description="The operator's type, the scope (empty outside any), or the kernel.")
    input_shapes: str | None
    method: Method
    count: int | None
    flops: int
    share: float | None = Field(description="Its share of the rank's FLOPs that match the search.")
    time_ns: int | None
    tflops_per_s: float | None
    utilisation: float | None
    flops_per_byte: float | None = Field(description="FLOPs / the bytes of its inputs and its result.")
    bound: Literal["compute", "memory"] | None = Field(
        description="By the roofline if both peaks are known, else by Ascend's pipe counters."
    )


class FlopGroups(Page[FlopGroup]):
    rank: int
    ridge_flops_per_byte: float | None = Field(description="Work below it is memory-bound: peak rate / peak bandwidth.")


class FlopGroupsQuery(PageQuery, RankQuery, BothPeaksQuery):
    by: Literal["operator", "scope", "kernel"] = Field(default="operator", description="`kernel`: by name and shapes.")
    depth: int = Field(default=3, ge=1, le=100, description="For scopes: how many levels of the path tell them apart.")
    search: SearchText = Field(default="", description="A part of the name, in any case.")
    sort: Literal["flops", "time_ns", "tflops_per_s", "flops_per_byte", "count", "name"] = "flops"
    order: Order = "desc"


@dataclass(frozen=True)
class Work:
    name: str
    operator: str
    scope: str
    method: Method
    flops: int
    time_ns: int | None
    input_shapes: str | None = None
    count: int | None = None
    bytes: int | None = None
    memory_bound_ns: int | None = None
    precision: str | None = None


@analyser("flops/groups", needs=("arithmetic",))
def flop_groups(run: RunData, query: FlopGroupsQuery) -> FlopGroups:
    """Operations and rate by operator, scope or kernel, and whether each is compute- or memory-bound."""
    rank = next(iter(flops_by_rank(run)), None) if query.rank is None else query.rank
    work = [] if rank is None else work_of(run, rank)
    if rank is None or not work:
        raise NotRecordedError(f"{'This run' if rank is None else f'Rank {rank}'} has no operators with {NO_FLOPS}")
    members: dict[tuple[str, str | None], list[Work]] = defaultdict(list)
    for item in work:
        name = {"operator": item.operator, "scope": "/".join(item.scope.split("/")[: query.depth]), "kernel": item.name}
        if query.search.casefold() in name[query.by].casefold():
            members[name[query.by], item.input_shapes if query.by == "kernel" else None].append(item)
    peaks = peaks_of(run, rank, query.peak_tflops, query.peak_memory_gb_per_s)
    ridge = peaks.ridge(peaks.mixed_rate((item.flops, item.precision) for item in work))
    everything = sum(item.flops for items in members.values() for item in items)
    groups = [_group(*key, items, everything, peaks) for key, items in members.items()]
    return FlopGroups(items=sorted_page(groups, query), total=len(groups), rank=rank, ridge_flops_per_byte=ridge)


def work_of(run: RunData, rank: int) -> list[Work]:
    recordings = run.of_rank(rank)
    counted = [
        Work(
            name=row.name or "",
            operator=row.type or "",
            scope=row.scope or "",
            method="counters" if row.counted_flops else "shapes",
            flops=flops_in(row),
            time_ns=row.time_ns,
            input_shapes=row.input_shapes,
            count=row.count,
            bytes=bytes_in(row),
            memory_bound_ns=row.memory_bound_ns,
            precision=row.precision,
        )
        for row in arithmetic_rows(recordings, peaks_of(run, rank))
        if has_count(row)
    ]
    return counted or [
        Work(
            name=row.name,
            operator=kernel_type(row.name.rpartition("/")[2]),
            scope=row.name.rpartition("/")[0],
            method="reported",
            flops=round(row.flops),
            time_ns=_time_ns(row.flops, row.flops_per_s),
        )
        for row in reported_rows(recordings)
        if row.name is not None and row.flops is not None
    ]


def _group(name: str, shapes: str | None, items: list[Work], everything: int, peaks: Peaks) -> FlopGroup:
    flops, time_ns = sum(item.flops for item in items), sum(item.time_ns or 0 for item in items) or None
    rate = tflops_per_s(sum(item.flops for item in items if item.time_ns), time_ns)
    moved = sum(item.bytes or 0 for item in items) if all(item.bytes for item in items) else None
    peak = peaks.mixed_rate((item.flops, item.precision) for item in items)
    return FlopGroup(
        name=name,
        input_shapes=shapes,
        method=min(item.method for item in items),
        count=sum(item.count or 0 for item in items) or None,
        flops=flops,
        share=flops / everything if everything else None,
        time_ns=time_ns,
        tflops_per_s=rate,
        utilisation=rate / peak if rate is not None and peak else None,
        flops_per_byte=flops / moved if moved else None,
        bound=peaks.bound(flops, moved, peak) or _bound_by_counters(items),
    )


def _bound_by_counters(items: list[Work]) -> Bound | None:
    if any(item.memory_bound_ns is None for item in items):
        return None
    moving_ns = sum(item.memory_bound_ns or 0 for item in items)
    return "memory" if 2 * moving_ns > sum(item.time_ns or 0 for item in items) else "compute"


def _time_ns(flops: float, flops_per_s: float | None) -> int | None:
    return round(time_ns) if flops_per_s and (time_ns := flops / flops_per_s * 1e9) < TIME_LIMIT_NS else None
