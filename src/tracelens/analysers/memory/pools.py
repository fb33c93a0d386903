"""Memory pools: their peaks and curves."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import sorted_page
from tracelens.analysers.rows import gathered
from tracelens.analysers.thinning import thinned_rows
from tracelens.model.answers.report import MemoryPool
from tracelens.model.columns import ints, where_text
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import Index, Order, Page, PageQuery, RankQuery, SearchText, TimeRangeQuery
from tracelens.model.schemas.memory import MemoryPeakRow
from tracelens.store.reader import RunData

NO_MEMORY = "memory records. Record with profile_memory=True, or take a memory snapshot."

IsTimed = Annotated[
    bool, Field(description="False for a snapshot without times. Its offsets count the allocator's events instead.")
]


class MemoryQuery(PageQuery):
    rank: Index | None = Field(default=None, description="Default: all ranks.")
    sort: Literal["rank", "peak_allocated_bytes", "peak_reserved_bytes"] = "rank"
    order: Order = "asc"


class PoolQuery(RankQuery):
    pool: SearchText | None = Field(default=None, description="Default: the rank's first pool, its main allocator.")


class CurveQuery(PoolQuery, TimeRangeQuery):
    max_points: int = Field(default=2000, ge=6, le=100_000)
    with_earlier: bool = Field(default=False, description="Also the last sample before the range: it holds into it.")


class MemoryCurve(BaseModel):
    rank: int
    pool: str
    times_ns: list[int] = Field(description="Offsets from the run's origin.")
    allocated_bytes: list[int | None]
    reserved_bytes: list[int | None]
    total: int = Field(description="Samples in the range, before thinning.")
    thinned: bool
    is_timed: IsTimed = True


def pools_of(run: RunData, rank: int) -> list[MemoryPool]:
    """Device allocators first, then the host's, then pools that only reserve; within each, the largest first."""
    pools: dict[str, MemoryPool] = {}
    rows = [(row, recording) for recording in run.of_rank(rank) for row in recording.rows_as(MemoryPeakRow)]
    for row, recording in sorted(rows, key=lambda pair: (pair[0].allocated_bytes or 0, pair[0].reserved_bytes or 0)):
        earlier = pools.get(row.pool)
        reserved = row.reserved_bytes, earlier.peak_reserved_bytes if earlier else None
        counts_events = recording.info.start_ns is None
        pools[row.pool] = MemoryPool(
            rank=rank,
            pool=row.pool,
            peak_allocated_bytes=row.allocated_bytes,
            peak_reserved_bytes=max((size for size in reserved if size is not None), default=None),
            peak_at_ns=None if row.time_ns is None or counts_events else row.time_ns - run.origin_ns,
            peak_at_event=row.time_ns if counts_events else None,
        )
    return sorted(pools.values(), key=_prominence)


def origin_of(run: RunData, pool: MemoryPool) -> int:
    """What the pool's offsets count from."""
    return run.origin_ns if pool.peak_at_event is None else 0


def peak_offset(pool: MemoryPool) -> int | None:
    return pool.peak_at_ns if pool.peak_at_event is None else pool.peak_at_event


def chosen_pool(run: RunData, rank: int, name: str | None) -> MemoryPool:
    """By default, the most prominent of those that have a curve over time."""
    pools = pools_of(run, rank)
    for pool in sorted(pools, key=lambda pool: peak_offset(pool) is None):
        if name in (None, pool.pool):
            return pool
    raise NotFoundError(f"Rank {rank} has no pool {name}. It has: {', '.join(pool.pool for pool in pools)}.")


@analyser("memory", needs=("memory_peaks",))
def memory(run: RunData, query: MemoryQuery) -> Page[MemoryPool]:
    """The peak of each memory pool."""
    run.rank_with("memory_peaks", query.rank, NO_MEMORY)
    pools = [pool for rank in (run.ranks if query.rank is None else [query.rank]) for pool in pools_of(run, rank)]
    return Page[MemoryPool](items=sorted_page(pools, query), total=len(pools))


@analyser("memory/curve", needs=("memory_samples",))
def memory_curve(run: RunData, query: CurveQuery) -> MemoryCurve:
    """Allocated and reserved memory of one pool over time. Thinning keeps the extremes and the last point."""
    rank = run.rank_with("memory_samples", query.rank, NO_MEMORY)
    pool = chosen_pool(run, rank, query.pool)
    samples = gathered(run.ranks[rank], "memory_samples")
    offsets = ints(samples["time_ns"]) - origin_of(run, pool)
    rows = np.flatnonzero(where_text(samples["pool"], pool.pool.__eq__))
    rows = rows[np.argsort(offsets[rows], kind="stable")]
    is_wanted = query.contains(offsets[rows])
    if query.with_earlier and query.start_ns is not None:
        is_wanted[np.flatnonzero(offsets[rows] < query.start_ns)[-1:]] = True
    rows = rows[is_wanted]
    kept = rows[
        thinned_rows([ints(samples[name])[rows] for name in ("allocated_bytes", "reserved_bytes")], query.max_points)
    ]
    return MemoryCurve(
        rank=rank,
        pool=pool.pool,
        times_ns=offsets[kept].tolist(),
        allocated_bytes=samples["allocated_bytes"].take(kept).to_pylist(),
        reserved_bytes=samples["reserved_bytes"].take(kept).to_pylist(),
        total=len(rows),
        thinned=len(kept) < len(rows),
        is_timed=pool.peak_at_event is None,
    )


def _prominence(pool: MemoryPool) -> tuple[object, ...]:
    is_sum_or_host = "+" in pool.pool or pool.pool == "CPU"
    size = pool.peak_allocated_bytes or pool.peak_reserved_bytes or 0
    return not pool.peak_allocated_bytes, is_sum_or_host, -size, pool.pool
