"""Allocations that pile up in a snapshot's history.

A snapshot marks no steps, and a forward pass piles up activations too, layer by layer. So rounds are counted in the
code outside the model: a round of one call ends when another call of that code has used memory and given it back.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tracelens.analysers.memory.alive import AllocationPool, allocations_in, is_alive
from tracelens.analysers.memory.levels import Levels
from tracelens.model.columns import UNKNOWN, Groups, Ints, Mask, codes, ints, words
from tracelens.model.schemas.failures import RefusedRequestRow

_FEWEST_ROUNDS = 3
_CALLS_EXAMINED = 20
_MOSTLY = 0.75
# A pile that grew during a small part of the history is a phase of a step, or the loading of a model.
_SHORTEST_SHARE = 1 / 3
# It must still be growing: at most this many of its rounds may have gone by since it last did.
_ROUNDS_OF_SILENCE = 3


@dataclass(frozen=True)
class Leak:
    rank: int
    pool: str
    # The line that holds the most of it.
    frame: str
    frame_bytes: int
    frame_count: int
    other_lines: int
    rounds: int
    bytes_per_round: int
    total_bytes: int
    allocated_bytes: int
    offset: int


@dataclass(frozen=True)
class _Pile:
    """The surviving allocations of one outer call."""

    rows: Ints
    rounds: int
    bytes_per_round: int
    # Of all calls.
    allocations_per_round: float


def leak_in(pool: AllocationPool) -> Leak | None:
    """Judged where the job failed or the history ends; or at a late peak, as the pile may be freed before the dump."""
    if not pool.has_stacks or pool.peak_offset is None:
        return None
    recording = pool.recordings[-1]
    levels = Levels.of(recording, pool.name)
    table = allocations_in([recording], pool.name)
    table = table.filter((ints(table["allocated_ns"]) != UNKNOWN) & (ints(table["stack"]) != UNKNOWN))
    table = table.sort_by("allocated_ns")
    times = ints(table["allocated_ns"])
    refusals = [row.time_ns for row in recording.rows_as(RefusedRequestRow) if row.pool == pool.name]
    for instant in (*refusals[-1:], int(levels.times[-1]), pool.origin_ns + pool.peak_offset):
        made = int(np.searchsorted(times, instant, side="right"))
        if leak := _leak_at(pool, table[:made], len(times) - made, levels, instant):
            return leak
    return None


def _leak_at(pool: AllocationPool, table: pa.Table, made_later: int, levels: Levels, instant: int) -> Leak | None:
    stacks = pool.recordings[-1].table("stacks")
    calls = ints(stacks["outer_call"])[ints(table["stack"])]
    owners = codes(stacks["owner"])[ints(table["stack"])]
    sizes, alive = ints(table["size_bytes"]), is_alive(table, instant)
    allocated = levels.allocated[np.searchsorted(levels.times, ints(table["allocated_ns"]))]

    kept = alive & (owners >= 0)
    by_call = Groups.by(calls[kept])
    largest = np.argsort(-by_call.sum(sizes[kept]), kind="stable")[:_CALLS_EXAMINED]
    found = (
        _pile(kept & (calls == call), ~alive & (calls != call), sizes, allocated)
        for call in calls[kept][by_call.sample_row[largest]]
    )
    # A leak would have made a higher peak in a later round.
    piles = [pile for pile in found if pile and made_later <= pile.allocations_per_round]
    if not piles:
        return None
    rows = np.concatenate([pile.rows for pile in piles])
    held: Counter[int] = Counter()
    for owner, size in zip(owners[rows].tolist(), sizes[rows].tolist(), strict=True):
        held[owner] += size
    ((owner, frame_bytes),) = held.most_common(1)
    return Leak(
        rank=pool.rank,
        pool=pool.name,
        frame=words(stacks["owner"])[owner],
        frame_bytes=frame_bytes,
        frame_count=int((owners[rows] == owner).sum()),
        other_lines=len(held) - 1,
        rounds=piles[0].rounds,
        bytes_per_round=sum(pile.bytes_per_round * pile.rounds for pile in piles) // piles[0].rounds,
        total_bytes=held.total(),
        allocated_bytes=levels.at(instant)[0] or 0,
        offset=instant - pool.origin_ns,
    )


def _pile(is_kept: Mask, ends_round: Mask, sizes: Ints, allocated: Ints) -> _Pile | None:
    rows = np.flatnonzero(is_kept)
    _, starts = np.unique(np.cumsum(ends_round)[rows], return_index=True)
    if len(starts) < _FEWEST_ROUNDS:
        return None
    firsts = rows[starts]
    is_long = rows[-1] - rows[0] >= _SHORTEST_SHARE * len(sizes)
    round_length = float(np.median(np.diff(firsts)))
    is_going_on = len(sizes) - rows[-1] <= _ROUNDS_OF_SILENCE * round_length
    # The last round's allocations may simply be in use.
    kept = np.sort(np.add.reduceat(sizes[rows], starts)[:-1])
    per_round = int(kept[(len(kept) - 1) // 2])
    # A cache of the last few results keeps some from each round too, but drops as many.
    is_growing = np.mean(np.diff(allocated[firsts]) >= per_round / 2) >= _MOSTLY
    return _Pile(rows, len(starts), per_round, round_length) if is_long and is_going_on and is_growing else None
