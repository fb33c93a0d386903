"""Single allocations: those alive at an instant, the largest, and their totals by operator."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.memory.alive import AllocationPool, allocations_in, is_alive
from tracelens.analysers.memory.pools import IsTimed, PoolQuery
from tracelens.analysers.ordering import table_page
from tracelens.analysers.rows import as_models, grouped, matching
from tracelens.model.columns import UNKNOWN, ints
from tracelens.model.queries import Offset, Order, Page, PageQuery, SearchText
from tracelens.store.reader import RunData


class Allocation(BaseModel):
    name: str | None = Field(description="The operator that asked for it.")
    size_bytes: int
    allocated_ns: int | None = Field(description="Offset from the run's origin. Null: before the recording.")
    released_ns: int | None = Field(description="Null: still alive when the recording ended.")
    lifetime_ns: int | None = Field(description="Null if either end is unknown, or the snapshot has no times.")


class Allocations(Page[Allocation]):
    rank: int
    pool: str
    is_timed: IsTimed = True


class AliveAllocations(Allocations):
    at_ns: int
    is_peak: bool
    alive_bytes: int = Field(description="The size of all recorded live allocations, whatever `search` is.")
    allocated_bytes: int | None = Field(description="The pool's own figure at this instant.")
    reserved_bytes: int | None
    untracked_bytes: int | None = Field(description="Allocated minus alive: mostly older than the recording.")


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


@analyser("memory/allocations", needs=("allocations",))
def memory_allocations(run: RunData, query: AllocationsQuery) -> Allocations:
    """Every recorded allocation, the largest first."""
    pool = AllocationPool.chosen(run, query.rank, query.pool)
    table = matching(allocations_in(pool.recordings, pool.name), search=query.search)
    return Allocations(
        items=_items(table, query, pool), total=len(table), rank=pool.rank, pool=pool.name, is_timed=pool.is_timed
    )


@analyser("memory/alive", needs=("allocations",))
def memory_alive(run: RunData, query: AliveQuery) -> AliveAllocations:
    """The allocations that are alive at one instant, by default at the pool's peak."""
    pool = AllocationPool.chosen(run, query.rank, query.pool)
    alive = pool.alive_at(query.at_ns)
    table = matching(alive.table, search=query.search)
    return AliveAllocations(
        items=_items(table, query, pool),
        total=len(table),
        rank=pool.rank,
        pool=pool.name,
        is_timed=pool.is_timed,
        at_ns=alive.offset,
        is_peak=alive.offset == pool.peak_offset,
        alive_bytes=alive.bytes,
        allocated_bytes=alive.allocated_bytes,
        reserved_bytes=alive.reserved_bytes,
        untracked_bytes=alive.untracked_bytes,
    )


@analyser("memory/operators", needs=("allocations",))
def memory_operators(run: RunData, query: OperatorsMemoryQuery) -> OperatorsMemory:
    """Allocations by the operator that asked for them, and what each held at the peak."""
    pool = AllocationPool.chosen(run, query.rank, query.pool)
    instant = pool.origin_ns + (pool.peak_offset or 0)
    at_peak = pool.recording_at(instant)
    parts = []
    for recording in pool.recordings:
        part = allocations_in([recording], pool.name)
        parts.append(part.append_column("at_peak", pa.array(is_alive(part, instant) & (recording is at_peak))))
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
            "at_peak_bytes": pa.nulls(len(groups), pa.int64()) if pool.peak_offset is None else held,
            "unreleased_bytes": groups.sum(sizes * (ints(table["released_ns"]) == UNKNOWN)),
        }
    )
    items = as_models(OperatorMemory, table_page(totals, query.sort, query.order, query.rows))
    return OperatorsMemory(items=items, total=len(totals), rank=pool.rank, pool=pool.name)


def _items(table: pa.Table, query: AllocationsQuery, pool: AllocationPool) -> list[Allocation]:
    lifetimes = pc.subtract(table["released_ns"], table["allocated_ns"])
    rows = pa.table(
        {
            "name": table["name"].cast(pa.string()),
            "size_bytes": table["size_bytes"],
            **{name: pc.subtract(table[name], np.int64(pool.origin_ns)) for name in ("allocated_ns", "released_ns")},
            "lifetime_ns": lifetimes if pool.is_timed else pa.nulls(len(table), pa.int64()),
        }
    )
    return as_models(Allocation, table_page(rows, query.sort, query.order, query.rows))
