"""One pool at a glance, with reserved against allocated memory."""

from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.memory.alive import allocations_in
from tracelens.analysers.memory.growth import MemoryGrowth, memory_growth
from tracelens.analysers.memory.levels import Levels
from tracelens.analysers.memory.pools import NO_MEMORY, PoolQuery, chosen_pool, origin_of, peak_offset, pools_of
from tracelens.analysers.rows import device_of
from tracelens.model.answers.report import MemoryPool
from tracelens.model.columns import UNKNOWN
from tracelens.store.reader import RunData


class MemorySummary(MemoryPool):
    pools: list[str] = Field(description="All the rank's pools, the main allocator first.")
    capacity_bytes: int | None = Field(description="The device's memory, if the profile records it.")
    first_allocated_bytes: int | None
    last_allocated_bytes: int | None
    reserved_at_peak_bytes: int | None
    least_unused_bytes: int | None = Field(description="The smallest gap between reserved and allocated memory.")
    most_unused_bytes: int | None
    used_share: float | None = Field(description="Peak allocated over peak reserved; the rest is cached or fragmented.")
    allocations: int | None = Field(description="Made during the recording. Null if single ones were not recorded.")
    releases: int | None
    growth: MemoryGrowth | None


@analyser("memory/summary", needs=("memory_peaks",))
def memory_summary(run: RunData, query: PoolQuery) -> MemorySummary:
    """One pool's peak, reserved against allocated memory, the number of allocations, and growth."""
    rank = run.rank_with("memory_peaks", query.rank, NO_MEMORY)
    recordings, pool = run.ranks[rank], chosen_pool(run, rank, query.pool)
    curves = [levels for recording in recordings if len((levels := Levels.of(recording, pool.pool)).times)]
    peak = origin_of(run, pool) + (peak_offset(pool) or 0)
    at_peak = [levels.at(peak)[1] for levels in curves if levels.times[0] <= peak <= levels.times[-1]]
    gaps = [
        (levels.reserved - levels.allocated)[(levels.allocated != UNKNOWN) & (levels.reserved >= levels.allocated)]
        for levels in curves
    ]
    allocations = allocations_in(recordings, pool.pool)
    made, released = (len(allocations) - allocations[name].null_count for name in ("allocated_ns", "released_ns"))
    allocated, reserved = pool.peak_allocated_bytes, pool.peak_reserved_bytes
    return MemorySummary(
        **pool.model_dump(),
        pools=[other.pool for other in pools_of(run, rank)],
        capacity_bytes=None if pool.pool == "CPU" else device_of(recordings).memory_bytes or None,
        first_allocated_bytes=curves[0].of_sample(0)[0] if curves else None,
        last_allocated_bytes=curves[-1].of_sample(len(curves[-1].times) - 1)[0] if curves else None,
        reserved_at_peak_bytes=at_peak[0] if at_peak else None,
        least_unused_bytes=min((int(gap.min()) for gap in gaps if len(gap)), default=None),
        most_unused_bytes=max((int(gap.max()) for gap in gaps if len(gap)), default=None),
        used_share=allocated / reserved if allocated is not None and reserved else None,
        allocations=made if len(allocations) else None,
        releases=released if len(allocations) else None,
        growth=memory_growth(run, rank, pool.pool),
    )
