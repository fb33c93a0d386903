"""Memory from step to step."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.memory.levels import Levels
from tracelens.analysers.memory.pools import NO_MEMORY, PoolQuery, chosen_pool, pools_of
from tracelens.analysers.steps import steps_of
from tracelens.model.errors import NotRecordedError
from tracelens.model.queries import Page, PageQuery
from tracelens.model.schemas.memory import MemoryPeakRow
from tracelens.store.reader import RunData


class StepMemory(BaseModel):
    recording: int
    step: int
    peak_allocated_bytes: int | None
    peak_reserved_bytes: int | None
    end_allocated_bytes: int | None = Field(description="What was still allocated when the step ended.")
    end_reserved_bytes: int | None
    growth_bytes: int | None = Field(default=None, description="The change in `end_allocated_bytes`.")


class MemoryGrowth(BaseModel):
    """How the memory that is still allocated at the end of a step grows from step to step."""

    rank: int
    pool: str
    bytes_per_step: int = Field(description="The lower median, so that one jump, such as a warm-up's, is no growth.")
    total_bytes: int = Field(description="From the end of the first step to the end of the last.")
    steps_compared: int = Field(description="Steps that have an earlier one to be compared with.")
    steps_grown: int
    last_allocated_bytes: int


class MemorySteps(Page[StepMemory]):
    rank: int
    pool: str
    growth: MemoryGrowth | None = Field(description="Null with fewer than two steps.")


class MemoryStepsQuery(PageQuery, PoolQuery):
    pass


def memory_growth(run: RunData, rank: int, pool: str | None = None) -> MemoryGrowth | None:
    """None if the rank has no memory records for two steps. The default pool is its main allocator."""
    if not pools_of(run, rank):
        return None
    pool = _stepped_pool(run, rank, pool)
    return _growth(_step_memory(run, rank, pool, with_peaks=False), rank, pool)


def _stepped_pool(run: RunData, rank: int, name: str | None) -> str:
    """A snapshot marks no steps, so by default the pools of a profile beside it go first."""
    stepped = {row.pool for each in run.of_rank(rank) if each.has("steps") for row in each.rows_as(MemoryPeakRow)}
    curves = (pool.pool for pool in pools_of(run, rank) if pool.pool in stepped and pool.peak_at_ns is not None)
    return chosen_pool(run, rank, name or next(curves, None)).pool


def _step_memory(run: RunData, rank: int, pool: str, *, with_peaks: bool) -> list[StepMemory]:
    levels = [Levels.of(recording, pool) for recording in run.of_rank(rank)]
    rows: list[StepMemory] = []
    for step in steps_of(run, rank):
        if step.is_stub or step.start_ns is None or not len(levels[step.recording].times):
            continue
        start = run.origin_ns + step.start_ns
        # The instant at which a step ends belongs to the next one.
        last = start + max(step.duration_ns - 1, 0)
        peaks = levels[step.recording].peaks_between(start, last) if with_peaks else (None, None)
        ends = levels[step.recording].at(last)
        row = StepMemory(
            recording=step.recording,
            step=step.step,
            peak_allocated_bytes=peaks[0],
            peak_reserved_bytes=peaks[1],
            end_allocated_bytes=ends[0],
            end_reserved_bytes=ends[1],
        )
        # Step numbers that start again belong to another process.
        if rows and rows[-1].step < row.step and ends[0] is not None and rows[-1].end_allocated_bytes is not None:
            row.growth_bytes = ends[0] - rows[-1].end_allocated_bytes
        rows.append(row)
    return rows


@analyser("memory/steps", needs=("memory_samples",))
def memory_steps(run: RunData, query: MemoryStepsQuery) -> MemorySteps:
    """Each step's peak, what it left allocated, and how that grows."""
    rank = run.rank_with("memory_samples", query.rank, NO_MEMORY)
    pool = _stepped_pool(run, rank, query.pool)
    if not (rows := _step_memory(run, rank, pool, with_peaks=True)):
        raise NotRecordedError(f"Rank {rank} has no steps with samples of {pool}. Record with a schedule and step().")
    return MemorySteps(
        items=query.page_of(rows), total=len(rows), rank=rank, pool=pool, growth=_growth(rows, rank, pool)
    )


def _growth(rows: Sequence[StepMemory], rank: int, pool: str) -> MemoryGrowth | None:
    compared = [(before, row) for before, row in pairwise(rows) if row.growth_bytes is not None]
    if not compared:
        return None
    changes = [row.growth_bytes or 0 for _, row in compared]
    return MemoryGrowth(
        rank=rank,
        pool=pool,
        bytes_per_step=median_low(
            round((row.growth_bytes or 0) / (row.step - before.step)) for before, row in compared
        ),
        total_bytes=sum(changes),
        steps_compared=len(compared),
        steps_grown=sum(change > 0 for change in changes),
        last_allocated_bytes=compared[-1][1].end_allocated_bytes or 0,
    )
