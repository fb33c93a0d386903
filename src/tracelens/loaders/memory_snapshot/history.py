"""One device's allocations, found by undoing its history from the state at the dump.

The history is a ring buffer, and often starts after the weights exist, so a sum from its start would be wrong.
Sizes are the requested ones throughout, since the history has no others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from tracelens.loaders.memory_snapshot.content import Entry, Segment
from tracelens.model.errors import UnreadableError
from tracelens.readers.stacks import Stacks

# How each action changes reserved memory.
RESERVES = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}

_MAX_TOTAL_BYTES = 2**62


@dataclass(slots=True)
class Allocation:
    address: int
    size: int
    stack: int | None = None
    # Positions in the history, counted from 1. None: before it began, or after the dump.
    allocated_at: int | None = None
    released_at: int | None = None

    def is_alive_at(self, position: int) -> bool:
        return (self.allocated_at or 0) <= position and (self.released_at is None or position < self.released_at)


@dataclass(frozen=True)
class History:
    """The levels have a value for position 0, the state before the first entry, and one after each entry."""

    allocations: list[Allocation]
    allocated: list[int]
    reserved: list[int]
    # Entries that contradict the state or each other.
    contradictions: int


def history_of(segments: Sequence[Segment], entries: Sequence[Entry], stacks: Stacks) -> History:
    allocations, contradictions = _allocations(segments, entries, stacks)
    reserved = _reserved(segments, entries)
    if max(sum(allocation.size for allocation in allocations), *reserved) >= _MAX_TOTAL_BYTES:
        raise UnreadableError("The snapshot is damaged: it has sizes that no device has.")
    changes = [0] * (len(entries) + 1)
    for allocation in allocations:
        changes[allocation.allocated_at or 0] += allocation.size
        if allocation.released_at is not None:
            changes[allocation.released_at] -= allocation.size
    return History(allocations, list(accumulate(changes)), reserved, contradictions)


def _allocations(segments: Sequence[Segment], entries: Sequence[Entry], stacks: Stacks) -> tuple[list[Allocation], int]:
    allocations = list(_alive_at_dump(segments, stacks))
    alive = {allocation.address: allocation for allocation in allocations}
    contradictions = 0
    for position in range(len(entries), 0, -1):
        entry = entries[position - 1]
        if entry.action == "free_completed":
            if successor := alive.get(entry.addr):
                # The entry that allocated it is missing, but it cannot be older than this.
                successor.allocated_at = position
                contradictions += 1
            # The entry's frames tell who freed the block, not who owned it.
            alive[entry.addr] = Allocation(entry.addr, entry.size, released_at=position)
            allocations.append(alive[entry.addr])
        elif entry.action == "alloc":
            allocation = alive.pop(entry.addr, None)
            if allocation is None:
                # Nothing tells how long it lived, and a guess could invent a peak.
                contradictions += 1
                continue
            allocation.allocated_at, allocation.size = position, entry.size
            if entry.frames:
                allocation.stack = stacks.number_of(entry.frames)
    return allocations, contradictions


def _alive_at_dump(segments: Sequence[Segment], stacks: Stacks) -> Iterator[Allocation]:
    for segment in segments:
        next_address = segment.address
        for block in segment.blocks:
            address = next_address if block.address is None else block.address
            next_address = address + block.size
            if block.state == "inactive":
                continue
            size, frames = block.requested_size, block.frames
            if block.history:
                size, frames = size or block.history[0].real_size, block.history[0].frames
            yield Allocation(address, size or block.size, stacks.number_of(frames))


def _reserved(segments: Sequence[Segment], entries: Sequence[Entry]) -> list[int]:
    undone = (-RESERVES.get(entry.action, 0) * entry.size for entry in reversed(entries))
    levels = accumulate(undone, initial=sum(segment.total_size for segment in segments))
    return [max(level, 0) for level in levels][::-1]
