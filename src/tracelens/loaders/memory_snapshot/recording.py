"""A snapshot as the shared memory tables. Each device is a pool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tracelens.loaders.memory_snapshot.content import Entry, Segment, Snapshot
from tracelens.loaders.memory_snapshot.free_blocks import largest_free_block
from tracelens.loaders.memory_snapshot.history import History, history_of
from tracelens.model.columns import Ints, nullable, text_column
from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import columns_of
from tracelens.model.schemas.failures import ALLOCATOR_VARIABLE_FACT, RefusedRequestRow
from tracelens.model.tables import make_table
from tracelens.readers.files import RunFile
from tracelens.readers.pickles import read_pickle
from tracelens.readers.stacks import Stacks

_NO_HISTORY = (
    "The snapshot has no history, so it shows only the moment of the dump. "
    "Call _record_memory_history() early in the program."
)
_NO_TIMES = "The snapshot has no times. Its curve counts the allocator's events instead."
_CONTRADICTIONS = (
    "Entries of the history do not fit the snapshot's final state, so the curve may be too low or too high. "
    "Take the snapshot while the history is being recorded, with no actions skipped."
)


@dataclass(frozen=True)
class _Device:
    pool: str
    segments: Sequence[Segment]
    entries: Sequence[Entry]
    history: History
    # One for each position in the history.
    instants: Ints


def read_snapshot(file: RunFile, rank: int, label: str | None, notices: NoticeLog) -> RecordingDraft:
    """`label` tells this file's pools from those of the rank's other snapshots."""
    snapshot = read_pickle(file, Snapshot)
    _refuse_repeats(snapshot, file)
    stacks = Stacks()
    last_time_us = max((entry.time_us or 0 for trace in snapshot.device_traces for entry in trace), default=0)
    is_timed = last_time_us > 0
    histories = {number: entries for number, entries in enumerate(snapshot.device_traces) if entries}
    devices = []
    for number in sorted({*histories, *(segment.device for segment in snapshot.segments)}):
        segments = [segment for segment in snapshot.segments if segment.device == number]
        entries = histories.get(number, [])
        instants = _instants(entries, last_time_us) if is_timed else np.arange(len(entries) + 1)
        history = history_of(segments, entries, stacks)
        devices.append(_Device(_pool_name(number, label), segments, entries, history, instants))
        notices.add("inconsistent_history", "warning", _CONTRADICTIONS, file.name, history.contradictions)
    if not devices:
        raise UnreadableError("The snapshot holds no memory. Take it in the process that uses the device.")

    if all(entry.action == "snapshot" for entries in histories.values() for entry in entries):
        notices.add("no_memory_history", "info", _NO_HISTORY, file.name)
    elif not is_timed:
        notices.add("no_times", "info", _NO_TIMES, file.name)
    refusals = [row for device in devices for row in _refusals(device, snapshot, stacks)]
    draft = RecordingDraft(rank=rank, is_timed=is_timed)
    draft.tables["memory_samples"] = pa.concat_tables(map(_samples, devices))
    draft.tables["allocations"] = pa.concat_tables(_allocations(device, stacks) for device in devices)
    draft.tables["refused_requests"] = columns_of(refusals)
    draft.tables.update(stacks.tables())
    if stacks.mentions_npu:
        draft.facts[ALLOCATOR_VARIABLE_FACT] = "PYTORCH_NPU_ALLOC_CONF"
    return draft


def _refuse_repeats(snapshot: Snapshot, file: RunFile) -> None:
    """Each real block or entry takes some bytes of its own."""
    rows = sum(len(segment.blocks) for segment in snapshot.segments) + sum(map(len, snapshot.device_traces))
    if rows > file.path.stat().st_size:
        raise UnreadableError("The snapshot repeats its blocks or entries, so it would unfold into huge tables.")


def _pool_name(device: int, label: str | None) -> str:
    # A plus sign would make the name that of a sum of pools.
    return f"Device:{device} {label.replace('+', ' ')}" if label else f"Device:{device}"


def _instants(entries: Sequence[Entry], last_time_us: int) -> Ints:
    """Entries share microseconds. Each gets a nanosecond of its own, or the peak's block could be dead at the peak."""
    times = np.array([0, *(entry.time_us or 0 for entry in entries)], np.int64)
    first_us = next((entry.time_us for entry in entries if entry.time_us and entry.time_us > 0), last_time_us)
    positions = np.arange(len(times))
    instants: Ints = np.maximum.accumulate(np.maximum(times, first_us) * 1000 - positions) + positions
    return instants


def _samples(device: _Device) -> pa.Table:
    columns = {
        "pool": text_column(np.zeros(len(device.instants)), [device.pool]),
        "time_ns": device.instants,
        "allocated_bytes": device.history.allocated,
        "reserved_bytes": device.history.reserved,
    }
    return make_table("memory_samples", columns)


def _allocations(device: _Device, stacks: Stacks) -> pa.Table:
    allocations = device.history.allocations
    numbers = np.array([-1 if each.stack is None else each.stack for each in allocations], np.int64)
    instants = pa.array(device.instants)
    columns = {
        "pool": text_column(np.zeros(len(allocations)), [device.pool]),
        "name": pa.array(stacks.operators, pa.string()).dictionary_encode().take(nullable(numbers, -1)),
        "size_bytes": [each.size for each in allocations],
        "allocated_ns": instants.take(pa.array([each.allocated_at for each in allocations], pa.int64())),
        "released_ns": instants.take(pa.array([each.released_at for each in allocations], pa.int64())),
        "stack": nullable(numbers, -1),
    }
    return make_table("allocations", columns)


def _refusals(device: _Device, snapshot: Snapshot, stacks: Stacks) -> list[RefusedRequestRow]:
    positions = [position for position, entry in enumerate(device.entries, 1) if entry.action == "oom"]
    is_set = snapshot.allocator_settings is not None and snapshot.allocator_settings.expandable_segments
    is_expandable = is_set or any(segment.is_expandable for segment in device.segments)
    rows = []
    for position in positions:
        entry = device.entries[position - 1]
        rows.append(
            RefusedRequestRow(
                pool=device.pool,
                time_ns=int(device.instants[position]),
                requested_bytes=entry.size,
                allocated_bytes=device.history.allocated[position],
                reserved_bytes=device.history.reserved[position],
                device_free_bytes=entry.device_free,
                has_expandable_segments=is_expandable,
                stack=stacks.number_of(entry.frames),
            )
        )
    if rows:
        largest = largest_free_block(device.segments, device.entries, device.history, positions[-1])
        rows[-1].largest_free_block_bytes = largest
    return rows
