"""The largest piece of reserved memory that was free at one position of the history."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from tracelens.loaders.memory_snapshot.content import Entry, Segment
from tracelens.loaders.memory_snapshot.history import RESERVES, History

_EXPANDABLE_ACTIONS = ("segment_map", "segment_unmap")


def largest_free_block(segments: Sequence[Segment], entries: Sequence[Entry], history: History, position: int) -> int:
    """The widest gap between live blocks within one segment."""
    alive = [allocation for allocation in history.allocations if allocation.is_alive_at(position)]
    blocks = sorted((allocation.address, allocation.address + allocation.size) for allocation in alive)
    largest = 0
    for start, end in _reserved_ranges(segments, entries[position:]):
        free_from = start
        for block_start, block_end in blocks[bisect_left(blocks, (start,)) : bisect_left(blocks, (end,))]:
            largest = max(largest, block_start - free_from)
            free_from = block_end
        largest = max(largest, end - free_from)
    return min(largest, history.reserved[position])


def _reserved_ranges(segments: Sequence[Segment], later: Sequence[Entry]) -> Iterator[tuple[int, int]]:
    """Whole segments never join, even if they touch. The mapped parts of an expandable one do."""
    whole: Counter[tuple[int, int]] = Counter()
    mapped_edges: Counter[int] = Counter()
    changes = [(segment.address, segment.total_size, 1, segment.is_expandable) for segment in segments]
    changes += [
        (entry.addr, entry.size, -RESERVES[entry.action], entry.action in _EXPANDABLE_ACTIONS)
        for entry in later
        if entry.action in RESERVES
    ]
    for address, size, change, is_expandable in changes:
        if is_expandable:
            mapped_edges[address] += change
            mapped_edges[address + size] -= change
        else:
            whole[address, address + size] += change
    yield from (segment for segment, count in whole.items() if count > 0)

    cover = start = 0
    for address, change in sorted(mapped_edges.items()):
        if cover <= 0 < cover + change:
            start = address
        elif cover + change <= 0 < cover:
            yield start, address
        cover += change
