"""What is alive at an instant, by the user's line of code that allocated it."""

from collections import defaultdict
from dataclasses import dataclass

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.memory.alive import NO_ALLOCATIONS, Alive, AllocationPool, allocation_pools
from tracelens.analysers.memory.pools import IsTimed, PoolQuery
from tracelens.analysers.rows import grouped
from tracelens.analysers.stacks import short_frame, stack_of
from tracelens.model.columns import ints
from tracelens.model.queries import Offset, Page, PageQuery, SearchText
from tracelens.store.reader import Recording, RunData


class OwnerStack(BaseModel):
    operator: str | None
    bytes: int
    count: int
    frames: list[str] = Field(description="Innermost first. Empty if no stack was recorded.")


class MemoryOwner(BaseModel):
    frame: str | None = Field(description="The innermost Python frame outside PyTorch. Null for all that has none.")
    operator: str | None = Field(description="What is grouped by instead, where the profile has no stacks.")
    bytes: int
    count: int
    stacks: list[OwnerStack] = Field(description="The ways in which the line was reached, the largest first.")
    stacks_omitted: int
    omitted_bytes: int = Field(description="Of the stacks that are not listed.")


class MemoryOwners(Page[MemoryOwner]):
    rank: int
    pool: str
    at_ns: int
    is_peak: bool
    is_timed: IsTimed
    has_stacks: bool
    total_bytes: int = Field(description="Of all recorded allocations that are alive, whatever `search` is.")
    untracked_bytes: int | None = Field(description="Allocated besides: from before a profile, as weights are.")


class OwnersQuery(PageQuery, PoolQuery):
    at_ns: Offset | None = Field(default=None, description="Offset from the run's origin. Default: the pool's peak.")
    search: SearchText | None = Field(default=None, description="A part of the frame or operator, in any case.")
    stacks: int = Field(default=5, ge=0, le=1000, description="How many to list for each owner.")


@dataclass(frozen=True)
class _Part:
    stack: int | None
    operator: str | None
    bytes: int
    count: int


@dataclass(frozen=True)
class Holding:
    """What one owner holds. It is a line of code, or in a profile without stacks an operator."""

    frame: str | None
    operator: str | None
    parts: list[_Part]

    @property
    def bytes(self) -> int:
        return sum(part.bytes for part in self.parts)

    @property
    def count(self) -> int:
        return sum(part.count for part in self.parts)

    @property
    def label(self) -> str | None:
        return short_frame(self.frame) if self.frame else self.operator


def holdings_of(alive: Alive) -> list[Holding]:
    """The largest first."""
    groups, columns = grouped(alive.table, ["stack", "name"])
    sizes = groups.sum(ints(alive.table["size_bytes"])).tolist()
    parts = map(_Part, columns["stack"].to_pylist(), columns["name"].to_pylist(), sizes, groups.count().tolist())
    frames = alive.recording.table("stacks")["owner"].to_pylist()
    by_owner: dict[tuple[str | None, str | None], list[_Part]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: -part.bytes):
        frame = None if part.stack is None else frames[part.stack]
        by_owner[frame, None if frames else part.operator].append(part)
    holdings = [Holding(frame, operator, own) for (frame, operator), own in by_owner.items()]
    return sorted(holdings, key=lambda holding: (-holding.bytes, holding.frame or "", holding.operator or ""))


def best_pool(run: RunData, rank: int) -> AllocationPool | None:
    """The main allocator, as a snapshot shows it if there is one."""
    pools = allocation_pools(run, rank)
    return next((pool for pool in pools if pool.has_stacks), pools[0] if pools else None)


@analyser("memory/owners", needs=("allocations",))
def memory_owners(run: RunData, query: OwnersQuery) -> MemoryOwners:
    """What is alive at the peak or at any instant, by line of code. Without stacks, by operator."""
    rank = run.rank_with("allocations", query.rank, NO_ALLOCATIONS)
    pool = (query.pool is None and best_pool(run, rank)) or AllocationPool.chosen(run, rank, query.pool)
    alive = pool.alive_at(query.at_ns)
    wanted = (query.search or "").casefold()
    holdings = [each for each in holdings_of(alive) if wanted in (each.frame or each.operator or "").casefold()]
    return MemoryOwners(
        items=[_owner(alive.recording, holding, query.stacks) for holding in query.page_of(holdings)],
        total=len(holdings),
        rank=rank,
        pool=pool.name,
        at_ns=alive.offset,
        is_peak=alive.offset == pool.peak_offset,
        is_timed=pool.is_timed,
        has_stacks=alive.recording.has("stacks"),
        total_bytes=alive.bytes,
        untracked_bytes=alive.untracked_bytes,
    )


def _owner(recording: Recording, holding: Holding, most_stacks: int) -> MemoryOwner:
    parts = holding.parts if recording.has("stacks") else []
    listed = []
    for part in parts[:most_stacks]:
        stack = stack_of(recording, part.stack)
        frames = stack.frames if stack else []
        listed.append(OwnerStack(operator=part.operator, bytes=part.bytes, count=part.count, frames=frames))
    return MemoryOwner(
        frame=holding.frame,
        operator=holding.operator,
        bytes=holding.bytes,
        count=holding.count,
        stacks=listed,
        stacks_omitted=len(parts) - len(listed),
        omitted_bytes=sum(part.bytes for part in parts[most_stacks:]),
    )
