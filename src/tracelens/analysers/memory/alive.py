"""A pool's single allocations, and which of them are alive at an instant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tracelens.analysers.memory.levels import Levels
from tracelens.analysers.memory.pools import origin_of, peak_offset, pools_of
from tracelens.analysers.rows import gathered
from tracelens.model.columns import UNKNOWN, Mask, exact_sum, ints, where_text, words
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.store.reader import Recording, RunData

NO_ALLOCATIONS = "single allocations. Record with profile_memory=True, or take a memory snapshot."


@dataclass(frozen=True)
class Alive:
    recording: Recording
    offset: int
    # Rows of `allocations`.
    table: pa.Table
    # The pool's own figures.
    allocated_bytes: int | None
    reserved_bytes: int | None

    @property
    def bytes(self) -> int:
        return exact_sum(ints(self.table["size_bytes"]))

    @property
    def untracked_bytes(self) -> int | None:
        if self.allocated_bytes is None or self.allocated_bytes < self.bytes:
            return None
        return self.allocated_bytes - self.bytes


@dataclass(frozen=True)
class AllocationPool:
    rank: int
    name: str
    # Those that hold its allocations.
    recordings: list[Recording]
    origin_ns: int
    peak_offset: int | None
    is_timed: bool

    @classmethod
    def chosen(cls, run: RunData, rank: int | None, name: str | None) -> "AllocationPool":
        """By default, the first pool of the lowest rank."""
        rank = run.rank_with("allocations", rank, NO_ALLOCATIONS)
        pools = allocation_pools(run, rank)
        for pool in pools:
            if name in (None, pool.name):
                return pool
        names = ", ".join(pool.name for pool in pools)
        raise NotFoundError(f"Rank {rank} has no allocations in the pool {name}. It has: {names}.")

    @property
    def has_stacks(self) -> bool:
        return any(recording.has("stacks") for recording in self.recordings)

    def recording_at(self, instant: int) -> Recording:
        """The last that had begun: an earlier one does not know what became of its allocations."""
        begun = [recording for recording in self.recordings if (recording.info.start_ns or 0) <= instant]
        return begun[-1] if begun else self.recordings[0]

    def alive_at(self, offset: int | None = None) -> Alive:
        """By default, at the peak."""
        offset = self.peak_offset if offset is None else offset
        if offset is None:
            raise NotRecordedError(f"The peak of {self.name} was not recorded. Give an instant as at_ns.")
        instant = self.origin_ns + offset
        recording = self.recording_at(instant)
        table = allocations_in([recording], self.name)
        allocated, reserved = Levels.of(recording, self.name).at(instant)
        return Alive(recording, offset, table.filter(is_alive(table, instant)), allocated, reserved)


def allocation_pools(run: RunData, rank: int) -> list[AllocationPool]:
    """The rank's pools that have single allocations, its main allocator first."""
    peaks = {pool.pool: pool for pool in pools_of(run, rank)}
    having = [recording for recording in run.of_rank(rank) if recording.has("allocations")]
    listed = {recording: words(recording.table("allocations")["pool"]) for recording in having}
    pools = []
    for name in dict.fromkeys([*peaks, *sorted({name for names in listed.values() for name in names})]):
        recordings = [recording for recording in having if any(map(_is_part_of(name), listed[recording]))]
        if not recordings:
            continue
        if peak := peaks.get(name):
            is_timed = peak.peak_at_event is None
            pools.append(AllocationPool(rank, name, recordings, origin_of(run, peak), peak_offset(peak), is_timed))
        else:
            pools.append(AllocationPool(rank, name, recordings, run.origin_ns, None, is_timed=True))
    return pools


def allocations_in(recordings: Sequence[Recording], pool: str) -> pa.Table:
    table = gathered(recordings, "allocations")
    return table.filter(where_text(table["pool"], _is_part_of(pool)) & (ints(table["size_bytes"]) >= 0))


def is_alive(table: pa.Table, instant: int) -> Mask:
    released = ints(table["released_ns"])
    alive: Mask = (ints(table["allocated_ns"]) <= instant) & ((released == UNKNOWN) | (released > instant))
    return alive


def _is_part_of(pool: str) -> Callable[[str], bool]:
    """A pool such as `NPU:0 PTA+GE` is the sum of others, and holds their allocations."""
    device, _, parts = pool.rpartition(" ")
    return {pool, *(f"{device} {part}" for part in parts.split("+"))}.__contains__
