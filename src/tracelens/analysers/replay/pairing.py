"""Sends and receives that name no peer are paired by their times, once the clocks are aligned."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from tracelens.analysers.replay.arrays import opens_run, previous
from tracelens.analysers.replay.calls import Calls, Role
from tracelens.model.columns import Ints
from tracelens.model.nesting import equal_runs

_AT_ONCE_NS = 20_000
_NEARLY_AT_ONCE_NS = 1_000_000
# A rank has few calls open at once, and looking no further keeps the cost linear.
_MOST_OPEN = 64


def paired_by_time(calls: Calls, starts: Ints, ends: Ints, absent: Mapping[int, Sequence[int]]) -> Ints:
    """A number for each call, which those of one exchange share. `absent` has each group's ranks without a profile."""
    exchanges = np.arange(len(calls))
    by_end = np.lexsort((ends, calls.group))
    is_batch = calls.role[by_end] == Role.BATCH

    batches = by_end[is_batch]
    exchanges[batches] = len(calls) + _ending_together(calls.group[batches], starts[batches], ends[batches])

    singles = by_end[~is_batch]
    for rows in equal_runs(calls.group[singles]):
        members = singles[rows]
        ranks = sorted({*calls.rank[members].tolist(), *absent.get(calls.group[members[0]], ())})
        exchanges[members] = members[_partners(calls.take(members), starts[members], ends[members], ranks)]
    return exchanges


def _ending_together(groups: Ints, starts: Ints, ends: Ints) -> Ints:
    """The kernels of a batch end together on all its ranks, so each goes with the one that ends nearest."""
    ended_before = previous(ends, 0)
    is_apart = opens_run(groups) | (starts >= ended_before)
    gaps = np.where(is_apart, _NEARLY_AT_ONCE_NS + 1, ends - ended_before)
    around = np.r_[_NEARLY_AT_ONCE_NS, gaps, _NEARLY_AT_ONCE_NS]
    is_nearest = (gaps <= _NEARLY_AT_ONCE_NS) & ((gaps <= around[:-2]) | (gaps <= around[2:]))
    return np.cumsum(~is_nearest & (gaps > _AT_ONCE_NS))


def _partners(calls: Calls, starts: Ints, ends: Ints, ranks: list[int]) -> list[int]:
    """For calls in order of their ends: the earlier of each call and its partner. `ranks` are those of the stages.

    A send and its receive are open at the same time, on neighbouring stages. Taking the calls as they end, each gets
    the partner that ends soonest, which leaves the most choice to the others.
    """
    stages = np.searchsorted(ranks, calls.rank).tolist()
    sends = (calls.role == Role.SEND).tolist()
    began, ended = starts.tolist(), ends.tolist()
    stage_count = len(ranks)
    # The calls of each stage and direction that have no partner yet, the next to end last.
    unpaired: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for call in reversed(range(len(calls))):
        unpaired[stages[call], sends[call]].append(call)

    def first_open(stage: int, call: int) -> list[int]:
        waiting = unpaired[stage % stage_count, not sends[call]][-_MOST_OPEN:]
        return [other for other in waiting if began[other] <= ended[call] and stages[other] != stages[call]][-1:]

    partners = list(range(len(calls)))
    for call, stage in enumerate(stages):
        if partners[call] != call:
            continue
        unpaired[stage, sends[call]].pop()
        neighbours = [other for other in (stage - 1, stage + 1) if 0 <= other < stage_count]
        candidates = [found for other in neighbours for found in first_open(other, call)]
        # In an interleaved schedule the last stage also sends to the first.
        candidates = candidates or first_open(stage - 1, call) + first_open(stage + 1, call)
        if candidates:
            partner = min(candidates)
            unpaired[stages[partner], sends[partner]].remove(partner)
            partners[partner] = call
    return partners
