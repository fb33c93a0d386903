"""Which ranks do the same work, and can therefore be held against each other."""

from collections import defaultdict

from tracelens.analysers.cluster.collectives import matched_collectives
from tracelens.analysers.cluster.layout import layout_of, ranks_by_stage
from tracelens.analysers.cluster.rows import is_point_to_point
from tracelens.analysers.memo import per_run
from tracelens.analysers.memory.pools import pools_of
from tracelens.analysers.rows import gathered
from tracelens.model.answers.report import MemoryPool
from tracelens.model.schemas.profile import GPUS_OF_PROCESS
from tracelens.store.reader import RunData


@per_run
def peer_groups(run: RunData) -> list[list[int]]:
    """The ranks of each pipeline stage. If ranks send but stages are unknown, the ranks that run the same kernels."""
    if any(GPUS_OF_PROCESS in recording.info.facts for recording in run.recordings):
        # The GPUs of one process take turns with parts of one model.
        return [[rank] for rank in run.ranks]
    if layout_of(run).stage_of or not _has_sends(run):
        return list(ranks_by_stage(run, list(run.ranks)).values())
    alike: dict[object, list[int]] = defaultdict(list)
    for rank, recordings in run.ranks.items():
        calls: dict[str, int] = defaultdict(int)
        totals = gathered(recordings, "kernel_totals")
        for kernel_type, count in zip(totals["type"].to_pylist(), totals["count"].to_pylist(), strict=True):
            calls[kernel_type] += count or 0
        alike[frozenset(calls.items()) or rank].append(rank)
    return list(alike.values())


@per_run
def main_pools(run: RunData) -> dict[int, MemoryPool]:
    """Each rank's main allocator."""
    return {rank: pools[0] for rank in run.ranks if (pools := pools_of(run, rank))}


def _has_sends(run: RunData) -> bool:
    matched = matched_collectives(run)
    return matched is not None and bool(is_point_to_point(matched.exchanges).any())
