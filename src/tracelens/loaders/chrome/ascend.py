"""The dialect of Ascend timelines (trace_view.json, msprof_*.json), where the lane says what a span is."""

import re
from collections.abc import Sequence

import numpy as np

from tracelens.loaders.ascend.completion import complete, mark_collectives
from tracelens.loaders.ascend.cpu_kernels import CPU_PROCESS
from tracelens.loaders.chrome.dialect import STEP_NAME, match_keys, step_marks
from tracelens.model.columns import Ints, Mask, ints, is_any, where_text, whole
from tracelens.model.drafts import RecordingDraft
from tracelens.model.nesting import equal_runs, order_by_small_key
from tracelens.model.spill import blocks, release, spilled, spilled_ints
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.readers.chrome.trace import Lane, Trace

_HARDWARE = ("Ascend Hardware", "Task Scheduler")
_COLLECTIVES = ("HCCL", "Communication")
_ONLY_ASCEND = ("HCCL", "CANN", "Overlap Analysis", "Step Trace", CPU_PROCESS)
_COLLECTIVE_LANE = re.compile(r"Group .*Communication|Communication Kernel|Communication OP", re.IGNORECASE).match

# The task type in a task's arguments is unreliable, so tasks that are no kernels are told by name.
_COPY_TASK = re.compile(r"(mem_?cpy|mem_?set)[ _]?async|memcpy|sdma(_sqe)?|pcie_dma(_sqe)?", re.IGNORECASE).fullmatch
_CONTROL_TASK = re.compile(
    r"(event|notify)[ _](record|wait|reset)(_sqe)?|write[ _]value(_sqe)?|reduce[ _](async(_v2)?|inline)|rdma[ _]?send"
    r"|profil(ing|er)_\w+|task_timeout_set|place_holder_sqe|model_(execute|maintaince|end_graph)|label_\w+"
    r"|stream_(active|switch)|mem_(wait|write)_value",
    re.IGNORECASE,
).fullmatch


class Ascend:
    def __init__(self, collective_patterns: Sequence[str] = ()) -> None:
        self._collective_patterns = collective_patterns

    def speaks(self, trace: Trace) -> bool:
        return any(lane.process in (*_HARDWARE, *_ONLY_ASCEND) for lane in trace.lanes)

    def classify(self, trace: Trace) -> Ints:
        kinds: Ints = np.array([_lane_kind(lane) for lane in trace.lanes], np.int8)[ints(trace.spans["lane"])]
        kinds[trace.in_category("cpu_op")] = Kind.OPERATOR
        kinds[trace.in_category("enqueue", "dequeue")] = Kind.RUNTIME
        kinds[trace.in_category("python_function")] = Kind.PYTHON
        kinds[trace.named(STEP_NAME, kinds == Kind.OPERATOR)] = Kind.ANNOTATION
        tasks = kinds == Kind.COMPUTE
        kinds[trace.named(_COPY_TASK, tasks)] = Kind.COPY
        kinds[trace.named(_CONTROL_TASK, tasks)] = Kind.WAIT
        # A collective that runs as a kernel is also on the collectives' lane, if there is one.
        repeated = (kinds == Kind.COMMUNICATION).any()
        kinds[trace.named(lambda name: name.startswith("hcom_"), tasks)] = (
            Kind.DERIVED if repeated else Kind.COMMUNICATION
        )
        # MindSpore's CPU kernels are the device work of a job that has no other.
        on_npu = any(lane.process in _HARDWARE for lane in trace.lanes)
        kinds[trace.on_lanes(lambda lane: lane.process == CPU_PROCESS)] = Kind.OPERATOR if on_npu else Kind.COMPUTE
        return kinds

    def complete(self, trace: Trace, kinds: Ints, draft: RecordingDraft) -> None:
        self.connect(trace, kinds, draft)
        mark_collectives(draft, self._collective_patterns)
        complete(draft)

    def connect(self, trace: Trace, kinds: Ints, draft: RecordingDraft) -> None:
        """Add the marked steps and the launches."""
        draft.copies_recorded = any(lane.process in _HARDWARE for lane in trace.lanes)
        draft.tables["step_marks"] = step_marks(trace, kinds == Kind.ANNOTATION)
        if "flows" in trace.tables:
            draft.tables["launches"] = _launches(trace, kinds)


def _lane_kind(lane: Lane) -> Kind:
    if lane.process in ("Overlap Analysis", "Scope Layer") or "Step Trace" in lane.process + lane.thread:
        return Kind.DERIVED
    if lane.process in _HARDWARE:
        return Kind.COMPUTE
    if lane.process in _COLLECTIVES:
        # The Plane lanes hold the tasks inside each collective.
        return Kind.COMMUNICATION if _COLLECTIVE_LANE(lane.thread) else Kind.DERIVED
    if lane.process == "MindSpore":
        return Kind.OPERATOR
    return Kind.RUNTIME if lane.process == "CANN" else Kind.OTHER


def _launches(trace: Trace, kinds: Ints) -> dict[str, Ints]:
    flows = trace.tables["flows"]
    # From the framework's operator where there is one; otherwise from the runtime call.
    chosen = where_text(flows["category"], lambda category: category == "async_npu")
    if not chosen.any():
        chosen = where_text(flows["category"], lambda category: category == "HostToDevice")
    starts, finishes = (np.flatnonzero(chosen & where_text(flows["phase"], phase.__eq__)) for phase in "sf")
    release()
    start_of = spilled_ints(match_keys(*(spilled(whole(flows["id"]).take(rows)) for rows in (finishes, starts))))
    work = _spans_at(trace, finishes, is_any(kinds, DEVICE_WORK), exact=True)
    call = np.r_[_spans_at(trace, starts, is_any(kinds, (Kind.OPERATOR, Kind.RUNTIME)), exact=False), -1][start_of]
    linked = (work >= 0) & (call >= 0)
    work, first = np.unique(work[linked], return_index=True)
    return {"work": spilled_ints(work), "call": spilled_ints(call[linked][first])}


def _spans_at(trace: Trace, points: Ints, is_candidate: Mask, *, exact: bool) -> Ints:
    """For rows of `flows`: the candidate that starts there (or, unless `exact`, last before and still runs), or -1."""
    span_lanes, starts, durations = (ints(trace.spans[name]) for name in ("lane", "start_ns", "duration_ns"))
    candidates = spilled_ints(np.flatnonzero(is_candidate))
    found = np.full(len(points), -1)
    for block in blocks(len(points) if len(candidates) else 0):
        lanes, times = (ints(trace.tables["flows"][name])[points[block]] for name in ("lane", "time_ns"))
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
