"""Which owners hold more at the peak, or less."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import product

from tracelens.analysers.memory.alive import AllocationPool, allocation_pools
from tracelens.analysers.memory.owners import best_pool, holdings_of
from tracelens.analysers.memory.pools import pools_of
from tracelens.analysers.stacks import split_frame
from tracelens.model.answers.comparison import OwnerChange
from tracelens.store.reader import RunData

_OF_THE_PEAK = 0.002

# For each function, or each operator, the bytes that each of its lines holds.
_Holdings = dict[tuple[str | None, str | None], Counter[int]]


def owner_changes(baseline: RunData, candidate: RunData) -> list[OwnerChange]:
    """On the rank and pool whose peak grew the most. The largest growth comes first."""
    pools = _most_grown(baseline, candidate)
    if pools is None:
        return []
    before, after = map(_holdings, pools)
    least_bytes = max(_OF_THE_PEAK * sum(lines.total() for lines in before.values()), 1)
    changes = []
    for file, name in before.keys() | after.keys():
        old, new = before[file, name], after[file, name]
        for old_line, new_line in _paired_lines(old, new):
            old_bytes = 0 if old_line is None else old[old_line]
            new_bytes = 0 if new_line is None else new[new_line]
            if abs(new_bytes - old_bytes) >= least_bytes:
                changes.append(
                    OwnerChange(
                        rank=pools[1].rank,
                        pool=pools[1].name,
                        owner=f"{file}:{new_line or old_line or 0} in {name}" if file else name,
                        baseline_bytes=old_bytes,
                        candidate_bytes=new_bytes,
                        delta_bytes=new_bytes - old_bytes,
                    )
                )
    return sorted(changes, key=lambda change: (-change.delta_bytes, change.owner or ""))


def _most_grown(baseline: RunData, candidate: RunData) -> tuple[AllocationPool, AllocationPool] | None:
    def peak(run: RunData, pool: AllocationPool) -> int:
        return next(each.peak_allocated_bytes or 0 for each in pools_of(run, pool.rank) if each.pool == pool.name)

    pairs = [
        (old, new)
        for rank in sorted(baseline.ranks.keys() & candidate.ranks.keys())
        for old, new in _same_pools(baseline, candidate, rank)
        if old.has_stacks == new.has_stacks and old.peak_offset is not None and new.peak_offset is not None
    ]
    return max(pairs, key=lambda pair: peak(candidate, pair[1]) - peak(baseline, pair[0]), default=None)


def _same_pools(baseline: RunData, candidate: RunData, rank: int) -> list[tuple[AllocationPool, AllocationPool]]:
    """Each device of a snapshot, if both runs used the same ones; else the main pools."""
    earlier = {pool.name: pool for pool in allocation_pools(baseline, rank) if pool.has_stacks}
    if pairs := [(earlier[pool.name], pool) for pool in allocation_pools(candidate, rank) if pool.name in earlier]:
        return pairs
    old, new = best_pool(baseline, rank), best_pool(candidate, rank)
    return [(old, new)] if old and new else []


def _holdings(pool: AllocationPool) -> _Holdings:
    """A file is known by its name alone, since the checkout may lie elsewhere."""
    holdings: _Holdings = defaultdict(Counter)
    for holding in holdings_of(pool.alive_at()):
        file, line, name = split_frame(holding.frame) if holding.frame else (None, 0, holding.operator)
        holdings[file, name][line] += holding.bytes
    return holdings


def _paired_lines(old: Mapping[int, int], new: Mapping[int, int]) -> Iterator[tuple[int | None, int | None]]:
    """An edit higher up moves all lines of a function. Lines that hold as much as before tell how far."""
    moves = Counter(after - before for before, after in product(old, new) if old[before] == new[after])
    move = max([0, *moves], key=lambda move: (sum(line + move in new for line in old), -abs(move)))
    yield from ((line, line + move) for line in old if line + move in new)
    gone = sorted(line for line in old if line + move not in new)
    added = sorted(line for line in new if line - move not in old)
    if len(gone) == len(added):
        yield from zip(gone, added, strict=True)
    else:
        yield from ((line, None) for line in gone)
        yield from ((None, line) for line in added)
