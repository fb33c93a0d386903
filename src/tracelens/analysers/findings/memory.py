"""Memory that is uneven, growing or nearly full. These cost no step time, so thresholds are shares of memory."""

import statistics
from collections.abc import Iterator

from tracelens.analysers.cluster.peers import main_pools, peer_groups
from tracelens.analysers.cluster.typical import typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.wording import on_ranks, up_to
from tracelens.analysers.lost_work import cut_off_ranks
from tracelens.analysers.memory.alive import allocation_pools
from tracelens.analysers.memory.growth import memory_growth as growth_of
from tracelens.analysers.memory.leaks import Leak, leak_in
from tracelens.analysers.rows import device_of
from tracelens.analysers.stacks import short_frame
from tracelens.model.findings import Finding
from tracelens.model.units import share, size
from tracelens.store.reader import RunData

_FLOOR_BYTES = 64 * 2**20
_GROWTH_FLOOR_BYTES = 2**20
_STEPS_COMPARED = 2
_MOSTLY = 0.75
_ROUNDS_OF_A_SHORT_HISTORY = 10
_LEAK_ADVICE = "Look for tensors kept across steps, such as a loss that is summed or logged without .detach()."


@rule("memory_imbalance", threshold=0.2)
def memory_imbalance(run: RunData, threshold: float) -> Iterator[Finding]:
    pools = main_pools(run)
    for group in peer_groups(run):
        peaks = {rank: peak for rank in group if rank in pools and (peak := pools[rank].peak_allocated_bytes)}
        # A file that is cut off may have lost its peak.
        whole = [peak for rank, peak in peaks.items() if rank not in cut_off_ranks(run)]
        if not whole:
            continue
        usual = statistics.median_low(whole)
        if ranks := [rank for rank, peak in peaks.items() if peak - usual >= max(threshold * usual, _FLOOR_BYTES)]:
            highest = max(peaks.values())
            yield Finding(
                code="memory_imbalance",
                severity="warning",
                message=f"{on_ranks(ranks)} memory peaks at {up_to(ranks)}{size(highest)}; on peers, at {size(usual)}.",
                advice="See what is alive at that peak: uneven shards or batches, or work that only this rank does.",
                ranks=ranks,
                evidence={"peak_bytes": highest, "peers_peak_bytes": usual},
                analysis="memory",
            )


@rule("memory_growth", threshold=0.002)
def memory_growth(run: RunData, threshold: float) -> Iterator[Finding]:
    growing = [
        growth
        for rank in main_pools(run)
        if rank in typical_steps(run) and typical_steps(run)[rank].steps > _STEPS_COMPARED
        if (growth := growth_of(run, rank))
        and growth.steps_compared >= _STEPS_COMPARED
        and growth.steps_grown >= _MOSTLY * growth.steps_compared
        and _is_worth_telling(growth.bytes_per_step, growth.last_allocated_bytes, threshold)
    ]
    leaks = list(_leaks(run, threshold, {(growth.rank, growth.pool) for growth in growing}))
    if leaks:
        yield _leak_finding(leaks)
    # A leak names the line, so the steps have nothing to add about its rank.
    leaking = {leak.rank for leak in leaks}
    if growing := [growth for growth in growing if growth.rank not in leaking]:
        ranks, worst = [growth.rank for growth in growing], max(growing, key=lambda growth: growth.bytes_per_step)
        yield Finding(
            code="memory_growth",
            severity="warning",
            message=f"{on_ranks(ranks)} each step leaves {up_to(ranks)}{size(worst.bytes_per_step)} more allocated.",
            advice=f"{_LEAK_ADVICE} A memory snapshot names the line.",
            ranks=ranks,
            evidence={"per_step_bytes": worst.bytes_per_step, "last_allocated_bytes": worst.last_allocated_bytes},
            analysis="memory",
        )


def _is_worth_telling(growth_bytes: int, allocated_bytes: int, threshold: float) -> bool:
    return growth_bytes >= max(threshold * allocated_bytes, _GROWTH_FLOOR_BYTES)


def _leaks(run: RunData, threshold: float, growing_pools: set[tuple[int, str]]) -> Iterator[Leak]:
    ranks = {each.rank for each in run.recordings if each.has("stacks") and each.has("allocations")}
    pools = [pool for rank in sorted(ranks) for pool in allocation_pools(run, rank)]
    # Where steps are marked, they decide whether memory grows.
    pools = [pool for pool in pools if (pool.rank, pool.name) in growing_pools or not pool.recordings[-1].has("steps")]
    for leak in filter(None, map(leak_in, pools)):
        # A long history shows a slow leak beyond doubt, so the whole pile counts too.
        growth_bytes = max(leak.bytes_per_round, leak.total_bytes // _ROUNDS_OF_A_SHORT_HISTORY)
        if _is_worth_telling(growth_bytes, leak.allocated_bytes, threshold):
            yield leak


def _leak_finding(leaks: list[Leak]) -> Finding:
    ranks, worst = sorted({leak.rank for leak in leaks}), max(leaks, key=lambda leak: leak.total_bytes)
    others = f" Other lines keep {size(worst.total_bytes - worst.frame_bytes)} with it." if worst.other_lines else ""
    return Finding(
        code="memory_growth",
        severity="warning",
        message=f"{on_ranks(ranks)} allocations of {short_frame(worst.frame)} pile up: {worst.frame_count} of them "
        f"({size(worst.frame_bytes)}) are still alive after {worst.rounds} rounds of the loop.{others}",
        advice=_LEAK_ADVICE,
        ranks=ranks,
        evidence={
            "per_step_bytes": worst.bytes_per_round,
            "last_allocated_bytes": worst.allocated_bytes,
            "frame": worst.frame,
            "frame_bytes": worst.frame_bytes,
            "piled_up_bytes": worst.total_bytes,
            "worst_rank": worst.rank,
            "pool": worst.pool,
            "at_ns": worst.offset,
        },
        analysis="memory/owners",
    )


@rule("near_capacity", threshold=0.9)
def near_capacity(run: RunData, threshold: float) -> Iterator[Finding]:
    full = {}
    for rank, pool in main_pools(run).items():
        capacity = device_of(run.ranks[rank]).memory_bytes
        # A caching allocator reserves what it can, so only what is allocated counts.
        peak = pool.peak_allocated_bytes
        if capacity and peak and pool.pool != "CPU" and peak >= threshold * capacity:
            full[rank] = peak / capacity, peak, capacity
    if full:
        _, peak, capacity = max(full.values())
        yield Finding(
            code="near_capacity",
            severity="warning",
            message=f"{on_ranks(list(full))} memory peaks at {size(peak)}, {share(peak, capacity)} of its capacity.",
            advice="A longer input could fail. Recompute activations, shard the optimiser's state, or lower the batch.",
            ranks=list(full),
            evidence={"peak_bytes": peak, "capacity_bytes": capacity},
            analysis="memory",
        )
