"""The stretch of a recording that an analysis covers, and the spans in it."""

from dataclasses import dataclass

import numpy as np

from tracelens.model.columns import Ints, ints
from tracelens.model.schemas.profile import StepRow
from tracelens.store.reader import Recording


@dataclass(frozen=True)
class Window:
    start_ns: int
    end_ns: int
    # None where the recording marks no steps.
    steps: int | None = None

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


def window_of(recording: Recording) -> Window | None:
    """From the first mark to the end of the last, or of the work launched under the marks if that is later.

    Without marks, from the first device work to the last. None if there is no device work with times.
    """
    if not recording.has("kernels"):
        return None
    if marks := _marks_around_work(recording):
        end_ns = max(max(_end_of(mark), mark.work_end_ns or _end_of(mark)) for mark in marks)
        return Window(marks[0].start_ns or 0, end_ns, sum(not mark.is_stub for mark in marks))
    kernels = recording.table("kernels")
    starts = ints(kernels["start_ns"])
    ends = starts + ints(kernels["duration_ns"])
    return Window(int(starts.min()), int(ends.max()), recording.info.table_rows.get("steps"))


def step_windows(recording: Recording) -> list[tuple[int, Window]]:
    """The steps' numbers, with windows that tile the recording's: each runs to the start of the next mark."""
    marks, whole = _marks_around_work(recording), window_of(recording)
    if not marks or whole is None:
        return []
    edges = [*(mark.start_ns or 0 for mark in marks), whole.end_ns]
    return [(mark.step, Window(edges[at], edges[at + 1], 1)) for at, mark in enumerate(marks) if not mark.is_stub]


def spans_in(recording: Recording, window: Window | None) -> Ints:
    """The ids of the spans that touch a window; of all spans, without one."""
    spans = recording.table("spans")
    if window is None or not len(spans):
        return np.arange(len(spans))
    starts, durations = ints(spans["start_ns"]), ints(spans["duration_ns"])
    index = recording.table("lane_rows")
    found = []
    # The spans of one row of the index never overlap, so at most one reaches into the window from before it.
    for first, count in zip(index["first"].to_pylist(), index["count"].to_pylist(), strict=True):
        low, high = first + starts[first : first + count].searchsorted([window.start_ns, window.end_ns + 1])
        if low > first and starts[low - 1] + durations[low - 1] > window.start_ns:
            low -= 1
        found.append(np.arange(low, high))
    return np.concatenate(found)


def _marks_around_work(recording: Recording) -> list[StepRow]:
    """Steps before the first device work, or after the last, were cut from the timeline: the device was not idle."""
    marks = [row for row in recording.rows_as(StepRow) if row.marked_ns is not None and row.start_ns is not None]
    marks.sort(key=lambda mark: mark.start_ns or 0)
    with_work = [position for position, mark in enumerate(marks) if mark.work_end_ns is not None]
    if not with_work:
        return []
    stub = [mark for mark in marks[with_work[-1] + 1 :][:1] if mark.is_stub]
    return marks[with_work[0] : with_work[-1] + 1] + stub


def _end_of(mark: StepRow) -> int:
    return (mark.start_ns or 0) + (mark.marked_ns or 0)
