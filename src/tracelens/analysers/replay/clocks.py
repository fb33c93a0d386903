"""Hosts' clocks differ. The members of a collective end at nearly the same time, which tells by how much."""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.arrays import medians
from tracelens.analysers.replay.calls import Calls, Role, calls_of
from tracelens.model.columns import UNKNOWN, Groups
from tracelens.model.queries import Query
from tracelens.store.reader import RunData

# A difference within this many times its own spread is no sign of another clock.
_SPREADS = 3
_FEWEST_FOR_A_SPREAD = 3


class ClockOffset(BaseModel):
    rank: int
    offset_ns: int = Field(description="Subtract it from the rank's times to put them on the reference's clock.")
    reference: int = Field(description="The lowest rank that collectives link it to. Its own number if there is none.")
    spread_ns: int | None = Field(description="How far the collectives' ends scatter around the offset.")


class ClockOffsets(BaseModel):
    items: list[ClockOffset]


class _Comparison(NamedTuple):
    """Of two ranks' clocks. The more trustworthy sorts first."""

    is_weak: bool
    spread_ns: int
    known: int
    other: int
    ahead_ns: int


@analyser("offsets", needs=("collectives",))
def offsets(run: RunData, query: Query) -> ClockOffsets:
    """How far each rank's clock is ahead of the first rank's, judged by the ends of their collectives."""
    return ClockOffsets(items=list(clock_offsets(run).values()))


@per_run
def clock_offsets(run: RunData) -> dict[int, ClockOffset]:
    calls = calls_of(run)
    calls = calls.take(calls.start != UNKNOWN)
    comparisons = _comparisons(calls.take(calls.role == Role.SYMMETRIC), is_weak=False)
    found = _spread_out(list(run.ranks), comparisons)
    if len({offset.reference for offset in found.values()}) > 1:
        # A sender or a root can finish early, so these only join what the others leave apart.
        # Two ranks' n-th sends, or n-th receives, are not one exchange.
        is_usable = (calls.role != Role.SYMMETRIC) & ~(calls.is_guessed & (calls.role != Role.BATCH))
        comparisons += _comparisons(calls.take(is_usable), is_weak=True)
        found = _spread_out(list(run.ranks), comparisons)
    return dict(sorted(found.items()))


def _comparisons(calls: Calls, *, is_weak: bool) -> list[_Comparison]:
    """Each rank against one member of each of its exchanges."""
    if not len(calls):
        return []
    exchanges = Groups.by(calls.exchange)
    partner = exchanges.sample_row[exchanges.of_row]
    rows = np.flatnonzero(calls.rank != calls.rank[partner])
    if not len(rows):
        return []
    partner = partner[rows]
    ends = calls.start + calls.duration
    differences = ends[rows] - ends[partner]
    pairs = Groups.by(calls.rank[partner], calls.rank[rows])
    ahead = medians(pairs.of_row, differences)
    spread = medians(pairs.of_row, np.abs(differences - ahead[pairs.of_row]))
    # With too few to show a spread, the shortest call says how far apart the ends may lie.
    shortest = pairs.min(np.minimum(calls.duration[rows], calls.duration[partner]))
    spread = np.where(pairs.count() < _FEWEST_FOR_A_SPREAD, shortest // _SPREADS, spread)
    ahead = np.where(np.abs(ahead) > _SPREADS * spread, ahead, 0)
    columns = (spread, calls.rank[partner][pairs.sample_row], calls.rank[rows][pairs.sample_row], ahead)
    return [_Comparison(is_weak, *row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _spread_out(ranks: list[int], comparisons: list[_Comparison]) -> dict[int, ClockOffset]:
    """From the lowest rank outwards, always by the most trustworthy comparison that reaches a new rank."""
    from_rank = defaultdict(list)
    for item in comparisons:
        from_rank[item.known].append(item)
        from_rank[item.other].append(item._replace(known=item.other, other=item.known, ahead_ns=-item.ahead_ns))
    found: dict[int, ClockOffset] = {}
    for reference in ranks:
        if reference in found:
            continue
        found[reference] = ClockOffset(rank=reference, offset_ns=0, reference=reference, spread_ns=None)
        frontier = sorted(from_rank[reference])
        while frontier:
            item = heapq.heappop(frontier)
            if item.other in found:
                continue
            offset_ns = found[item.known].offset_ns + item.ahead_ns
            found[item.other] = ClockOffset(
                rank=item.other, offset_ns=offset_ns, reference=reference, spread_ns=item.spread_ns
            )
            for onward in from_rank[item.other]:
                heapq.heappush(frontier, onward)
    return found
