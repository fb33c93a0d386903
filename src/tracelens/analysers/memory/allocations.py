"""Single allocations: those alive at an instant, the largest, and their totals by operator."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.memory.levels import Levels
from tracelens.analysers.memory.pools import PoolQuery, pools_of
from tracelens.analysers.ordering import table_page
from tracelens.analysers.rows import as_models, gathered, grouped, matching
from tracelens.model.columns import UNKNOWN, Mask, exact_sum, ints, where_text, words
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.queries import Offset, Order, Page, PageQuery, SearchText
from tracelens.store.reader import Recording, RunData

NO_ALLOCATIONS = "single allocations. Record with profile_memory=True."


class Allocation(BaseModel):
    name: str | None = Field(description="The operator that asked for it.")
    size_bytes: int
    allocated_ns: int | None = Field(description="Offset from the run's origin. Null: before the recording.")
    released_ns: int | None = Field(description="Null: still alive when the recording ended.")
    lifetime_ns: int | None


class Allocations(Page[Allocation]):
    rank: int
    pool: str


class AliveAllocations(Allocations):
    at_ns: int
    is_peak: bool
    alive_bytes: int = Field(description="Of all recorded allocations that are alive, whatever `search` is.")
    allocated_bytes: int | None = Field(description="The pool's own figure at this instant.")
    reserved_bytes: int | None
    untracked_bytes: int | None = Field(description="Allocated minus alive: from before the recording, as weights are.")


class OperatorMemory(BaseModel):
    name: str | None
    count: int
    total_bytes: int = Field(description="All that it asked for, though not at one time.")
    largest_bytes: int
    at_peak_bytes: int | None = Field(description="What it held at the pool's peak.")
    unreleased_bytes: int = Field(description="What it still held when the recording ended.")


class OperatorsMemory(Page[OperatorMemory]):
    rank: int
    pool: str


class _NamedQuery(PageQuery, PoolQuery):
    search: SearchText | None = Field(default=None, description="A part of the operator's name, in any case.")
    order: Order = "desc"


class AllocationsQuery(_NamedQuery):
    sort: Literal["size_bytes", "lifetime_ns", "allocated_ns", "name"] = "size_bytes"


class AliveQuery(AllocationsQuery):
    at_ns: Offset | None = Field(default=None, description="Offset from the run's origin. Default: the pool's peak.")


class OperatorsMemoryQuery(_NamedQuery):
    sort: Literal["largest_bytes", "total_bytes", "at_peak_bytes", "unreleased_bytes", "count", "name"] = (
        "largest_bytes"
    )


def allocations_in(recordings: Sequence[Recording], pool: str) -> pa.Table:
    """A pool such as `NPU:0 PTA+GE` is the sum of others, and holds their allocations."""
    device, _, parts = pool.rpartition(" ")
    pools = {pool, *(f"{device} {part}" for part in parts.split("+"))}
    table = gathered(recordings, "allocations")
    return table.filter(where_text(table["pool"], pools.__contains__) & (ints(table["size_bytes"]) >= 0))


@analyser("memory/allocations", needs=("allocations",))
def memory_allocations(run: RunData, query: AllocationsQuery) -> Allocations:
    """Every recorded allocation, the largest first."""
    rank, pool, _ = _chosen(run, query)
    table = matching(allocations_in(run.ranks[rank], pool), search=query.search)
    return Allocations(items=_items(table, query, run.origin_ns), total=len(table), rank=rank, pool=pool)


@analyser("memory/alive", needs=("allocations",))
def memory_alive(run: RunData, query: AliveQuery) -> AliveAllocations:
    """The allocations that are alive at one instant, by default at the pool's peak."""
    rank, pool, peak_ns = _chosen(run, query)
    at_ns = peak_ns if query.at_ns is None else query.at_ns
    if at_ns is None:
        raise NotRecordedError(f"The peak of {pool} was not recorded. Give an instant as at_ns.")
    instant = run.origin_ns + at_ns
    recording = _recording_at(run.ranks[rank], instant)
    table = allocations_in([recording], pool)
    table = table.filter(_alive(table, instant))
    alive_bytes = exact_sum(ints(table["size_bytes"]))
    allocated, reserved = Levels.of(recording, pool).at(instant)
    table = matching(table, search=query.search)
    return AliveAllocations(
        items=_items(table, query, run.origin_ns),
        total=len(table),
        rank=rank,
        pool=pool,
        at_ns=at_ns,
        is_peak=at_ns == peak_ns,
        alive_bytes=alive_bytes,
        allocated_bytes=allocated,
        reserved_bytes=reserved,
        untracked_bytes=None if allocated is None or allocated < alive_bytes else allocated - alive_bytes,
    )


@analyser("memory/operators", needs=("allocations",))
def memory_operators(run: RunData, query: OperatorsMemoryQuery) -> OperatorsMemory:
    """Allocations by the operator that asked for them, and what each held at the peak."""
    rank, pool, peak_ns = _chosen(run, query)
    instant = run.origin_ns + (peak_ns or 0)
    at_peak = _recording_at(run.ranks[rank], instant)
    parts = []
    for recording in run.ranks[rank]:
        part = allocations_in([recording], pool)
        parts.append(part.append_column("at_peak", pa.array(_alive(part, instant) & (recording is at_peak))))
    table = matching(pa.concat_tables(parts).combine_chunks(), search=query.search)
    groups, columns = grouped(table, ["name"])
    sizes = ints(table["size_bytes"])
    held = groups.sum(sizes * table["at_peak"].to_numpy())
    totals = pa.table(
        {
            **columns,
            "count": groups.count(),
            "total_bytes": groups.sum(sizes),
            "largest_bytes": groups.max(sizes),
            "at_peak_bytes": pa.nulls(len(groups), pa.int64()) if peak_ns is None else held,
            "unreleased_bytes": groups.sum(sizes * (ints(table["released_ns"]) == UNKNOWN)),
        }
    )
    items = as_models(OperatorMemory, table_page(totals, query.sort, query.order, query.rows))
    return OperatorsMemory(items=items, total=len(totals), rank=rank, pool=pool)


def _chosen(run: RunData, query: PoolQuery) -> tuple[int, str, int | None]:
    """The rank, the pool, and the offset of its peak."""
    rank = run.rank_with("allocations", query.rank, NO_ALLOCATIONS)
    peaks = {pool.pool: pool.peak_at_ns for pool in pools_of(run, rank)}
    listed = {name for recording in run.ranks[rank] for name in words(recording.table("allocations")["pool"])}
    pools = [name for name in dict.fromkeys([*peaks, *sorted(listed)]) if name in listed or "+" in name]
    if query.pool not in (None, *pools) or not pools:
        raise NotFoundError(f"Rank {rank} has no allocations in the pool {query.pool}. It has: {', '.join(pools)}.")
    pool = pools[0] if query.pool is None else query.pool
    return rank, pool, peaks.get(pool)


def _recording_at(recordings: Sequence[Recording], instant: int) -> Recording:
    """The last that had begun: an earlier one does not know what became of its allocations."""
    having = [recording for recording in recordings if recording.has("allocations")]
    return next((recording for recording in reversed(having) if (recording.info.start_ns or 0) <= instant), having[0])


def _alive(table: pa.Table, instant: int) -> Mask:
    released = ints(table["released_ns"])
    alive: Mask = (ints(table["allocated_ns"]) <= instant) & ((released == UNKNOWN) | (released > instant))
    return alive


def _items(table: pa.Table, query: AllocationsQuery, origin_ns: int) -> list[Allocation]:
    rows = pa.table(
        {
            "name": table["name"].cast(pa.string()),
            "size_bytes": table["size_bytes"],
            **{name: pc.subtract(table[name], np.int64(origin_ns)) for name in ("allocated_ns", "released_ns")},
            "lifetime_ns": pc.subtract(table["released_ns"], table["allocated_ns"]),
        }
    )
    return as_models(Allocation, table_page(rows, query.sort, query.order, query.rows))
