"""Requests for memory that the allocator refused."""

from collections.abc import Iterator
from dataclasses import dataclass

from tracelens.analysers.findings.base import rule
from tracelens.analysers.memory.alive import allocation_pools
from tracelens.analysers.memory.levels import Levels
from tracelens.analysers.memory.owners import Holding, holdings_of
from tracelens.analysers.stacks import short_frame, stack_of
from tracelens.model.findings import Evidence, Finding
from tracelens.model.schemas.failures import ALLOCATOR_VARIABLE_FACT, RefusedRequestRow
from tracelens.model.units import ranks_in_words, size
from tracelens.store.reader import Recording, RunData

_HOLDERS_NAMED = 3
# Handlers and destructors allocate a little after a failure that ends the program.
_ALLOCATIONS_OF_A_SURVIVOR = 20


@dataclass(frozen=True)
class _Refusal:
    recording: Recording
    row: RefusedRequestRow

    @property
    def unused_bytes(self) -> int | None:
        if self.row.reserved_bytes is None or self.row.allocated_bytes is None:
            return None
        return self.row.reserved_bytes - self.row.allocated_bytes

    @property
    def is_fragmented(self) -> bool:
        return self.unused_bytes is not None and self.unused_bytes >= self.row.requested_bytes

    @property
    def was_survived(self) -> bool:
        levels = Levels.of(self.recording, self.row.pool)
        later = levels.allocated[levels.times >= self.row.time_ns]
        return int((later[1:] > later[:-1]).sum()) >= _ALLOCATIONS_OF_A_SURVIVOR


@rule("out_of_memory")
def out_of_memory(run: RunData, threshold: float) -> Iterator[Finding]:
    refusals = _last_refusals(run)
    if not refusals:
        return
    first = refusals[0]
    row = first.row
    stack = stack_of(first.recording, row.stack)
    frame = stack.owner if stack else None
    holdings, offset = _holdings(run, first)
    sentences = [
        f"{_where(refusals)} ran out of memory: {size(row.requested_bytes)} was asked for"
        + (f" at {short_frame(frame)}." if frame else "."),
        _use_in_words(row),
        _holders_in_words(holdings),
    ]
    if (count := first.recording.info.table_rows["refused_requests"]) > 1:
        sentences.append(f"This is the last of {count} refused requests.")
    if first.was_survived:
        sentences.append("The program caught the error and went on.")
    largest = next((holding for holding in holdings if holding.label), None)
    yield Finding(
        code="out_of_memory",
        severity="warning" if first.was_survived else "error",
        message=" ".join(filter(None, sentences)),
        advice=_advice(first),
        ranks=_ranks(refusals),
        evidence={
            **_evidence(first),
            "frame": frame,
            "at_ns": offset,
            "largest_owner": (largest.frame or largest.operator) if largest else None,
            "largest_owner_bytes": largest.bytes if largest else None,
        },
        analysis="memory/owners",
    )


@rule("fragmentation")
def fragmentation(run: RunData, threshold: float) -> Iterator[Finding]:
    refusals = [refusal for refusal in _last_refusals(run) if refusal.is_fragmented]
    if not refusals:
        return
    first = refusals[0]
    largest, requested = first.row.largest_free_block_bytes, first.row.requested_bytes
    if largest is None:
        pieces = "but in pieces"
    elif largest < requested:
        pieces = f"but in pieces of at most {size(largest)}"
    else:
        pieces = f"but its piece of {size(largest)} is kept for another stream or pool, or may not be split"
    variable = first.recording.info.facts.get(ALLOCATOR_VARIABLE_FACT, "PYTORCH_CUDA_ALLOC_CONF")
    advice = f"Set {variable}=expandable_segments:True, which lets the allocator join the free pieces."
    if first.row.has_expandable_segments:
        advice = (
            f"{variable} already has expandable_segments:True. Look for small, long-lived tensors between large "
            "ones, and for memory that side streams or captured graphs keep."
        )
    yield Finding(
        code="fragmentation",
        severity="warning" if first.was_survived else "error",
        message=f"{_where(refusals)} had {size(first.unused_bytes)} reserved and free, "
        f"enough for the {size(requested)} that was refused, {pieces}.",
        advice=advice,
        ranks=_ranks(refusals),
        evidence={**_evidence(first), "unused_bytes": first.unused_bytes, "setting": "expandable_segments:True"},
        analysis="memory/owners",
    )


def _last_refusals(run: RunData) -> list[_Refusal]:
    """Each rank's last, since a program may survive earlier ones. The rank that failed first comes first."""
    by_rank: dict[int, _Refusal] = {}
    every = [_Refusal(each, row) for each in run.recordings for row in each.rows_as(RefusedRequestRow)]
    # A snapshot tells more than a trace of the same failure.
    for refusal in sorted(every, key=lambda each: (each.row.has_expandable_segments is not None, each.row.time_ns)):
        by_rank[refusal.recording.rank] = refusal
    return sorted(by_rank.values(), key=lambda refusal: (refusal.was_survived, refusal.row.time_ns))


def _ranks(refusals: list[_Refusal]) -> list[int]:
    return sorted(refusal.recording.rank for refusal in refusals)


def _where(refusals: list[_Refusal]) -> str:
    first = refusals[0]
    others = f" (like {ranks_in_words(_ranks(refusals[1:]))})" if refusals[1:] else ""
    return f"{first.row.pool} of rank {first.recording.rank}{others}"


def _holdings(run: RunData, refusal: _Refusal) -> tuple[list[Holding], int | None]:
    """Who held the pool's memory then, and that moment as an offset."""
    for pool in allocation_pools(run, refusal.recording.rank):
        if pool.name == refusal.row.pool:
            offset = refusal.row.time_ns - pool.origin_ns
            return holdings_of(pool.alive_at(offset)), offset
    return [], None


def _use_in_words(row: RefusedRequestRow) -> str:
    if row.allocated_bytes is None:
        return ""
    parts = [f"{size(row.allocated_bytes)} was in use"]
    if row.reserved_bytes is not None:
        parts.append(f"{size(row.reserved_bytes)} reserved")
    if row.device_free_bytes is not None:
        parts.append(f"{size(row.device_free_bytes)} free on the device")
    return f"{', '.join(parts)}."


def _holders_in_words(holdings: list[Holding]) -> str:
    if not any(holding.label for holding in holdings):
        return ""
    named = [f"{each.label or 'no known line'} ({size(each.bytes)})" for each in holdings[:_HOLDERS_NAMED]]
    return f"The largest holders: {', '.join(named)}."


def _advice(refusal: _Refusal) -> str:
    row = refusal.row
    if refusal.is_fragmented:
        return "Enough was reserved and free, but not in one piece: see the finding about fragmentation."
    if row.reserved_bytes is not None and row.device_free_bytes is not None:
        if row.requested_bytes > row.reserved_bytes + row.device_free_bytes:
            return "The request alone is more than this process could have had. Check its shape, or work in chunks."
        if row.requested_bytes < row.device_free_bytes / 2:
            return "The device had room. Look for a limit on this process, such as set_per_process_memory_fraction()."
    return "Shrink the largest holders: lower the batch, recompute activations, or shard the optimiser's state."


def _evidence(refusal: _Refusal) -> Evidence:
    row = refusal.row
    return {
        "worst_rank": refusal.recording.rank,
        "pool": row.pool,
        "requested_bytes": row.requested_bytes,
        "allocated_bytes": row.allocated_bytes,
        "reserved_bytes": row.reserved_bytes,
        "device_free_bytes": row.device_free_bytes,
        "largest_free_block_bytes": row.largest_free_block_bytes,
    }
