"""Which call on the host launched each piece of device work."""

import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import Ints, Mask, ints, is_any, match_keys, where_text, whole
from tracelens.model.nesting import equal_runs, order_by_small_key
from tracelens.model.spill import blocks, spilled, spilled_ints
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.model.vocabulary.places import LAUNCH_FLOWS


def by_correlation(tables: Derivation) -> None:
    """CUPTI and its kin give a call and its work the same number."""
    spans = ints(tables["span_correlations"]["span"])
    correlations = whole(tables["span_correlations"]["correlation"])
    is_call = ints(tables["spans"]["kind"])[spans] == Kind.RUNTIME
    calls, work = spans[is_call], spans[~is_call]
    call_of_work = match_keys(correlations.filter(~is_call), correlations.filter(is_call))
    is_launched = call_of_work >= 0
    tables["launches"] = {"work": work[is_launched], "call": calls[call_of_work[is_launched]]}


def by_flow(tables: Derivation) -> None:
    """Ascend's timelines draw an arrow from a call to its task. Their spans are in order of lane and time."""
    flows, spans = tables["flows"], tables["spans"]
    of_each_category = (where_text(flows["category"], category.__eq__) for category in LAUNCH_FLOWS)
    chosen = next((rows for rows in of_each_category if rows.any()), None)
    if chosen is None:
        return
    starts = np.flatnonzero(chosen & where_text(flows["phase"], "s".__eq__))
    finishes = np.flatnonzero(chosen & where_text(flows["phase"], "f".__eq__))
    ids = whole(flows["id"])
    start_of = spilled_ints(match_keys(spilled(ids.take(finishes)), spilled(ids.take(starts))))

    kinds = ints(spans["kind"])
    work = _spans_at(spans, flows, finishes, is_any(kinds, DEVICE_WORK), exact=True)
    callers = _spans_at(spans, flows, starts, is_any(kinds, (Kind.OPERATOR, Kind.RUNTIME)), exact=False)
    call = np.append(callers, -1)[start_of]
    linked = (work >= 0) & (call >= 0)
    work, first = np.unique(work[linked], return_index=True)
    tables["launches"] = {"work": spilled_ints(work), "call": spilled_ints(call[linked][first])}


def _spans_at(spans: pa.Table, flows: pa.Table, points: Ints, is_candidate: Mask, *, exact: bool) -> Ints:
    """For rows of `flows`: the candidate that starts there (or, unless `exact`, last before and still runs), or -1."""
    span_lanes, starts, durations = (ints(spans[name]) for name in ("lane", "start_ns", "duration_ns"))
    candidates = spilled_ints(np.flatnonzero(is_candidate))
    found = np.full(len(points), -1)
    for block in blocks(len(points) if len(candidates) else 0):
        lanes, times = (ints(flows[name])[points[block]] for name in ("lane", "time_ns"))
        by_lane = order_by_small_key(lanes)
        for run in equal_runs(lanes[by_lane]):
            rows = by_lane[run]
            low, high = np.searchsorted(span_lanes, lanes[rows[0]] + np.array([0, 1], span_lanes.dtype))
            # Flow ends and tasks are rounded apart, and can differ by a nanosecond.
            begun = low + np.searchsorted(starts[low:high], times[rows] + exact, side="right")
            last = candidates[np.searchsorted(candidates, begun) - 1]
            reach = starts[last] + (1 if exact else durations[last])
            found[block.start + rows] = np.where((low <= last) & (last < begun) & (times[rows] <= reach), last, -1)
    return spilled_ints(found)
