"""The stretches in which no stream has work, and how each divides among the causes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from tracelens.analysers.device_work.host import NO_SPAN, NO_THREAD, Host, Layer, Moments
from tracelens.analysers.device_work.labels import Labels
from tracelens.analysers.device_work.window import Window
from tracelens.analysers.device_work.work import DeviceWork
from tracelens.analysers.rows import gathered
from tracelens.model.columns import Ints, Mask, ints
from tracelens.model.intervals import Union
from tracelens.model.schemas.profile import GPUS_OF_PROCESS, StepPhasesRow
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.host import is_input
from tracelens.model.vocabulary.runtime import (
    is_allocation_call,
    is_asynchronous_copy_call,
    is_queued_launch,
    is_stream_wait_task,
)
from tracelens.model.vocabulary.waits import is_blocking_call, is_stream_wait_call
from tracelens.store.reader import Recording, RunData

Cause = Literal["input", "sync", "allocation", "launch", "host", "dependency", "unexplained"]
CAUSES: tuple[Cause, ...] = get_args(Cause)

# An idle device starts work within this time of its launch, or of the end of the work before it.
LAUNCH_LATENCY_NS = 50_000
# Queueing a copy takes some microseconds. A call that takes this long is doing the copy.
_BLOCKING_COPY_NS = 100_000
# A gap that the process's other GPUs fill this far is their turn.
_SIBLINGS_TURN = 0.8

Split = dict[Cause, Ints]


@dataclass(frozen=True)
class Gaps:
    """One row for each gap, in order of time."""

    work: DeviceWork
    # The thread is the one that launches the next work.
    since: Moments
    until: Ints
    # A row of `work`, or -1.
    next_work: Ints
    # The time before the next work was launched, and the time after. Together they are the gap.
    before_launch: Split
    after_launch: Split

    def __len__(self) -> int:
        return len(self.until)

    @property
    def durations(self) -> Ints:
        return self.until - self.since.instants

    def time_of(self, cause: Cause) -> Ints:
        none = np.zeros(len(self), np.int64)
        return self.before_launch.get(cause, none) + self.after_launch.get(cause, none)

    def placed_time_of(self, cause: Cause) -> Ints:
        """The time for which it matters where the host is: not the latency of work that is already on its way."""
        return self.before_launch[cause] if cause == "launch" else self.time_of(cause)

    @cached_property
    def causes(self) -> Labels[Cause]:
        """The cause that holds most of each gap."""
        return Labels(np.argmax([self.time_of(cause) for cause in CAUSES], axis=0), list(CAUSES))

    @cached_property
    def calls(self) -> Labels[str]:
        return self._filling(self.work.host.calls)

    @cached_property
    def frames(self) -> Labels[str]:
        return self._filling(self.work.host.frames)

    @cached_property
    def operators(self) -> Labels[str]:
        return self._filling(self.work.host.operators)

    @cached_property
    def annotations(self) -> Labels[str]:
        return self._filling(self.work.host.annotations)

    def _filling(self, layer: Layer) -> Labels[str]:
        return self.work.host.names(layer.filling(self.since, self.until))


def siblings_of(run: RunData, recording: Recording) -> list[Recording]:
    """The other GPUs that the same process drove."""
    if GPUS_OF_PROCESS not in recording.info.facts:
        return []
    return [other for other in run.recordings if other is not recording and other.info.source == recording.info.source]


def gaps_in(work: DeviceWork, window: Window, siblings: Sequence[Recording]) -> Gaps:
    starts, ends, next_work = _stretches_without_work(work, window)
    host = work.host
    calls = np.append(work.calls, NO_SPAN)[next_work]
    has_launch = calls >= 0
    threads = np.full(len(starts), NO_THREAD)
    threads[has_launch] = host.threads(calls[has_launch])
    # Work without a launch was launched before the recording began, or by something that was not recorded.
    launched = starts.copy()
    launched[has_launch] = host.ends(calls[has_launch])
    queue = host.select(Kind.RUNTIME, named=is_queued_launch)
    if (main_thread := _main_thread(work)) != NO_THREAD:
        # torch_npu links no launch to its copies, and its queue's thread only passes on what the main thread asks.
        threads[~has_launch | np.isin(threads, host.threads(queue))] = main_thread
        awaited = ~has_launch if len(queue) else next_work < 0
        launched[awaited] = ends[awaited]
    launched = np.clip(launched, starts, ends)

    since = Moments(threads, starts)
    blocking = blocking_calls(host)
    before_launch = _while_the_host_prepares(host, blocking, since, launched)
    after_launch = _while_the_work_is_queued(work, blocking, next_work, Moments(threads, launched), ends)
    if siblings:
        has_turn = _busy(siblings).within(starts, ends) >= _SIBLINGS_TURN * (ends - starts)
        before_launch, after_launch = _as_dependency(before_launch, has_turn), _as_dependency(after_launch, has_turn)
    return Gaps(work, since, ends, next_work, before_launch, after_launch)


def blocking_calls(host: Host) -> Ints:
    copies = host.select(Kind.RUNTIME, named=is_asynchronous_copy_call)
    slow_copies = copies[host.durations[copies] >= _BLOCKING_COPY_NS]
    return np.concatenate([host.select(Kind.RUNTIME, named=is_blocking_call), slow_copies])


def _busy(recordings: Sequence[Recording]) -> Union:
    kernels = gathered(recordings, "kernels", ["start_ns", "duration_ns"])
    return Union.of(ints(kernels["start_ns"]), ints(kernels["start_ns"]) + ints(kernels["duration_ns"]))


def _as_dependency(split: Split, rows: Mask) -> Split:
    whole = np.sum(list(split.values()), axis=0)
    kept: Split = {cause: np.where(rows, 0, time) for cause, time in split.items()}
    return kept | {"dependency": np.where(rows, whole, split.get("dependency", 0))}


def _stretches_without_work(work: DeviceWork, window: Window) -> tuple[Ints, Ints, Ints]:
    """Their starts and ends within the window, and the work that ends each."""
    busy = Union.of(work.starts, work.ends)
    order = np.argsort(work.starts, kind="stable")
    next_work = np.append(order[np.searchsorted(work.starts[order], busy.starts)], -1)
    starts = np.maximum(np.r_[window.start_ns, busy.ends], window.start_ns)
    ends = np.minimum(np.r_[busy.starts, window.end_ns], window.end_ns)
    lasts = ends > starts
    return starts[lasts], ends[lasts], next_work[lasts]


def _main_thread(work: DeviceWork) -> int:
    """The thread that marks the steps, or else the one that launches last."""
    host, launches = work.host, work.calls[work.calls >= 0]
    if not len(launches):
        return NO_THREAD
    annotations = host.select(Kind.ANNOTATION)
    marks = annotations[np.isin(host.starts[annotations], ints(work.recording.table("step_marks")["start_ns"]))]
    candidates = marks if len(marks) else launches
    return int(host.threads(candidates)[host.starts[candidates].argmax()])


def _while_the_host_prepares(host: Host, blocking: Ints, since: Moments, until: Ints) -> Split:
    # Where these nest, the earlier cause counts: a copy inside the DataLoader is input.
    spans_of: dict[Cause, Ints] = {
        "input": host.select(Kind.ANNOTATION, Kind.OPERATOR, named=is_input),
        "allocation": host.select(Kind.RUNTIME, named=is_allocation_call),
        "sync": blocking,
        "launch": host.select(Kind.OPERATOR, Kind.RUNTIME),
    }
    split: Split = {}
    spans, explained = np.zeros(0, np.int64), np.zeros(len(until), np.int64)
    for cause, further in spans_of.items():
        spans = np.r_[spans, further]
        split[cause] = host.covered(spans, since, until) - explained if len(further) else np.zeros_like(explained)
        explained += split[cause]
    return split | {"host": until - since.instants - explained}


def _while_the_work_is_queued(work: DeviceWork, blocking: Ints, next_work: Ints, since: Moments, until: Ints) -> Split:
    host = work.host
    overdue = np.minimum(since.instants + LAUNCH_LATENCY_NS, until)
    queue = host.select(Kind.RUNTIME, named=is_queued_launch)
    held = np.where(_follows_a_stream_wait(work, next_work), until - overdue, 0)
    candidates: Split = {
        "input": _step_intervals(work).within(overdue, until),
        "launch": host.union(queue).within(overdue, until),
        "dependency": np.maximum(held, _waiting_tasks(work, next_work, overdue, until)),
        "sync": host.covered(blocking, Moments(since.threads, overdue), until),
    }
    split: Split = {}
    remaining = until - overdue
    for cause, time in candidates.items():
        split[cause] = np.minimum(time, remaining)
        remaining = remaining - split[cause]
    split["launch"] += overdue - since.instants
    return split | {"unexplained": remaining}


def _step_intervals(work: DeviceWork) -> Union:
    """In graph mode, the device waits for its batch between one step's end and the next one's forward pass."""
    starts, ends = [], []
    for row in work.recording.rows_as(StepPhasesRow):
        if row.start_ns is not None and row.duration_ns and row.interval_ns and row.forward_backward_ns:
            forward_start = row.start_ns + row.duration_ns - row.forward_backward_ns - (row.tail_ns or 0)
            starts.append(forward_start - row.interval_ns)
            ends.append(forward_start)
    return Union.of(np.array(starts, np.int64), np.array(ends, np.int64))


def _follows_a_stream_wait(work: DeviceWork, rows: Ints) -> Mask:
    """Whether the launching thread told a stream to wait, since its launch before this one."""
    host = work.host
    waits = host.select(Kind.RUNTIME, named=is_stream_wait_call)
    if not len(waits):
        return np.zeros(len(rows), np.bool_)
    calls = np.concatenate([waits, work.calls[work.calls >= 0]])
    order = np.lexsort((host.starts[calls], host.threads(calls)))
    calls = calls[order]
    after_a_wait = (order[:-1] < len(waits)) & (np.diff(host.threads(calls)) == 0)
    return np.isin(np.append(work.calls, NO_SPAN)[rows], calls[1:][after_a_wait])


def _waiting_tasks(work: DeviceWork, rows: Ints, since: Ints, until: Ints) -> Ints:
    """Ascend records the waits themselves, as tasks on the stream of the work that they hold back."""
    host = work.host
    tasks = host.select(Kind.WAIT, named=is_stream_wait_task)
    if not len(tasks):
        return np.zeros(len(rows), np.int64)
    streams = host.beginnings(np.append(work.spans, NO_SPAN)[rows]).threads
    return host.covered(tasks, Moments(streams, since), until)
