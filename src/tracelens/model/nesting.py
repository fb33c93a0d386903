"""How the spans of one lane nest. Inputs are sorted by start, longest first among equals."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tracelens.model.columns import Ints


@dataclass(frozen=True)
class Nesting:
    """`parent` is the innermost span that contains each span, or -1. Spans of one `depth` never overlap."""

    depth: Ints
    parent: Ints


def nest(starts: Ints, durations: Ints) -> Nesting:
    count = len(starts)
    # A span of no length still needs a place of its own.
    ends = starts + np.maximum(durations, 1)
    if (starts[1:] >= ends[:-1]).all():
        return Nesting(np.zeros(count, np.int64), np.full(count, -1))
    position = np.arange(count)
    depth = position - np.searchsorted(np.sort(ends, kind="stable"), starts, side="right")
    by_depth = order_by_small_key(depth)
    key = depth[by_depth] * count + by_depth
    parent = np.empty(count, np.int64)
    parent[by_depth] = by_depth[np.searchsorted(key, key - count) - 1]
    parent[depth == 0] = -1

    # Counting open spans fails where a span outlasts its parent. Redo those stretches one span at a time.
    straddles = (depth > 0) & (ends > ends[parent])
    if straddles.any():
        stretch = np.cumsum(depth == 0)
        redo = np.flatnonzero(np.isin(stretch, stretch[straddles]))
        exact = _nest_one_by_one(starts[redo].tolist(), ends[redo].tolist())
        depth[redo] = exact.depth
        parent[redo] = np.where(exact.parent >= 0, redo[exact.parent], -1)
    return Nesting(depth, parent)


def nest_in_blocks(blocks: Iterable[tuple[Ints, Ints]]) -> Iterator[Nesting]:
    """`nest` for one lane that comes as blocks of starts and durations. Parents count from the lane's first span."""
    # The spans that are still open: their rows, starts, durations and depths.
    carried = np.zeros((4, 0), np.int64)
    first = 0
    for starts, durations in blocks:
        carried = carried[:, carried[1] + np.maximum(carried[2], 1) > starts[0]]
        held = carried.shape[1]
        rows = np.r_[carried[0], first : first + len(starts)]
        starts, durations = np.r_[carried[1], starts], np.r_[carried[2], durations]
        ends = starts + np.maximum(durations, 1)
        if (carried[3] == np.arange(held)).all() and (np.diff(ends[:held]) <= 0).all():
            nesting = nest(starts, durations)
        else:
            nesting = _nest_one_by_one(starts.tolist(), ends.tolist(), carried[3].tolist())
        yield Nesting(nesting.depth[held:], np.where(nesting.parent >= 0, rows[nesting.parent], -1)[held:])
        still_open = ends > starts[-1]
        carried = np.array([values[still_open] for values in (rows, starts, durations, nesting.depth)])
        first = rows[-1] + 1


def order_by_small_key(key: Ints) -> Ints:
    """A stable argsort of non-negative keys; numpy sorts 16-bit ones by radix, several times faster."""
    fits = not len(key) or key.max() < 2**16
    return np.argsort(key.astype(np.uint16) if fits else key, kind="stable")


def order_spans(lanes: Ints, starts: Ints, durations: Ints) -> Ints:
    """The order that `nest` needs, lane after lane."""
    order = order_by_small_key(lanes)
    for rows in equal_runs(lanes[order]):
        members = order[rows]
        begins = starts[members]
        if (begins[1:] > begins[:-1]).all():
            continue
        members[:] = members[np.argsort(begins, kind="stable")]
        begins.sort(kind="stable")
        # Only spans that start together need the second key.
        tied = begins[1:] == begins[:-1]
        tied = np.flatnonzero(np.r_[tied, False] | np.r_[False, tied])
        members[tied] = members[tied][np.lexsort((-durations[members[tied]], begins[tied]))]
    return order


def equal_runs(sorted_key: Ints) -> list[slice]:
    """The stretches over which a sorted key does not change."""
    if not len(sorted_key):
        return []
    edges = [0, *(np.flatnonzero(sorted_key[1:] != sorted_key[:-1]) + 1).tolist(), len(sorted_key)]
    return list(map(slice, edges[:-1], edges[1:]))


def _nest_one_by_one(starts: list[int], ends: list[int], given: Sequence[int] = ()) -> Nesting:
    """`given` are the depths of the first spans, which are all open when the next one starts."""
    depths, parents = [], []
    enclosing: list[int] = []
    taken: list[tuple[int, int]] = []
    free = sorted(set(range(max(given, default=0))) - set(given))
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        while enclosing and ends[enclosing[-1]] < end:
            enclosing.pop()
        parents.append(enclosing[-1] if enclosing else -1)
        enclosing.append(index)
        while taken and taken[0][0] <= start:
            heapq.heappush(free, heapq.heappop(taken)[1])
        if index < len(given):
            depth = given[index]
        elif free:
            depth = heapq.heappop(free)
        else:
            depth = len(taken)
        heapq.heappush(taken, (end, depth))
        depths.append(depth)
    return Nesting(np.array(depths, np.int64), np.array(parents, np.int64))
