"""Kineto's memory events, paired into allocations."""

import numpy as np
import pyarrow as pa

from tracelens.loaders.chrome.python_stacks import stacks_at
from tracelens.model.columns import UNKNOWN, Ints, codes, ints, nullable, where_text, whole
from tracelens.model.nesting import equal_runs, nest, order_by_small_key
from tracelens.model.tables import Columns, Kind
from tracelens.model.vocabulary.host import is_torch_operator
from tracelens.readers.chrome.trace import Trace
from tracelens.readers.stacks import Stacks


def allocations(trace: Trace, events: pa.Table, kinds: Ints, stacks: Stacks) -> Columns:
    """A free without an allocation began before the recording; an allocation without a free outlived it."""
    events = events.filter((ints(events["change_bytes"], 0) != 0) & (ints(events["address"]) != UNKNOWN))
    events = events.take(
        np.lexsort([ints(events[name]) for name in ("args", "time_ns", "address")] + [codes(events["pool"])])
    )
    pools, addresses = codes(events["pool"]), ints(events["address"])
    changes, times = ints(events["change_bytes"]), ints(events["time_ns"])
    is_freed = np.zeros(len(events), np.bool_)
    is_freed[:-1] = (
        (changes[:-1] > 0) & (changes[1:] < 0) & (addresses[1:] == addresses[:-1]) & (pools[1:] == pools[:-1])
    )
    rows = np.flatnonzero(~np.roll(is_freed, 1))
    allocates = changes[rows] > 0
    released = np.where(is_freed[rows], np.roll(times, -1)[rows], np.where(allocates, UNKNOWN, times[rows]))
    lanes = lanes_of_instants(trace, ints(events["args"])[rows])
    operators = _operators_at(trace, kinds, lanes, times[rows])
    return {
        "pool": events["pool"].take(rows),
        "name": whole(trace.spans["name"]).take(nullable(np.where(allocates, operators, -1), -1)).dictionary_decode(),
        "size_bytes": np.abs(changes[rows]),
        "allocated_ns": pa.array(times[rows], mask=~allocates),
        "released_ns": nullable(released),
        "stack": nullable(np.where(allocates, stacks_at(trace, kinds, lanes, times[rows], stacks), -1), -1),
    }


def refused_requests(trace: Trace, events: pa.Table, kinds: Ints, stacks: Stacks) -> Columns:
    """The [OutOfMemory] events."""
    events = events.filter(ints(events["refused_bytes"]) >= 0)
    lanes = lanes_of_instants(trace, ints(events["args"]))
    return {
        "pool": events["pool"],
        "time_ns": events["time_ns"],
        "requested_bytes": events["refused_bytes"],
        "allocated_bytes": events["allocated_bytes"],
        # The CPU's allocator reserves nothing, and writes 0.
        "reserved_bytes": nullable(ints(events["reserved_bytes"], 0), 0),
        "stack": nullable(stacks_at(trace, kinds, lanes, ints(events["time_ns"]), stacks), -1),
    }


def lanes_of_instants(trace: Trace, event_rows: Ints) -> Ints:
    if not len(event_rows):
        return event_rows
    instants = trace.tables["instants"]
    return ints(instants["lane"])[np.searchsorted(ints(instants["args"]), event_rows)]


def _operators_at(trace: Trace, kinds: Ints, lanes: Ints, times: Ints) -> Ints:
    """The outermost aten operator at each instant, since the innermost is nearly always aten::empty; or -1."""
    candidates = np.flatnonzero(where_text(trace.spans["name"], is_torch_operator, among=kinds == Kind.OPERATOR))
    span_lanes, starts, durations = (
        ints(trace.spans[name])[candidates] for name in ("lane", "start_ns", "duration_ns")
    )
    found = np.full(len(times), -1)
    by_lane = order_by_small_key(lanes)
    for run in equal_runs(lanes[by_lane]):
        rows = by_lane[run]
        low, high = np.searchsorted(span_lanes, [lanes[rows[0]], lanes[rows[0]] + 1])
        if low < high:
            top = low + np.flatnonzero(nest(starts[low:high], durations[low:high]).parent < 0)
            last = top[np.searchsorted(starts[top], times[rows], side="right") - 1]
            inside = (starts[last] <= times[rows]) & (times[rows] <= starts[last] + durations[last])
            found[rows] = np.where(inside, candidates[last], -1)
    return found
