"""Which steps are replayed. A window is a stretch of consecutive steps in one recording."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracelens.analysers.lost_work import is_complete
from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.arrays import NONE
from tracelens.analysers.replay.clocks import clock_offsets
from tracelens.analysers.step_time import StepId, TimedStep, recorded_step_times
from tracelens.model.columns import UNKNOWN, Ints, words
from tracelens.model.vocabulary.waits import is_blocking_call, is_stream_wait_call
from tracelens.store.reader import Recording, RunData

# With fewer of its kernels traced to their launches, a profile is replayed from its kernel table.
_LAUNCHED_SHARE = 0.25


@dataclass(frozen=True)
class Window:
    """Instants are on the recording's own clock. Less `zero_ns`, they are aligned offsets from the run's origin."""

    recording: Recording
    # Which of the rank's recordings it is.
    number: int
    zero_ns: int
    # A recording without steps is replayed whole, as one step whose number is UNKNOWN.
    steps: list[StepId]
    # Where the host begins the first step, and where it ends each.
    start_ns: int
    step_ends: Ints
    # Where the first step begins and each one ends, by the one step time. A device that lags makes these later.
    finishes: Ints

    @property
    def rank(self) -> int:
        return self.recording.rank

    @property
    def has_host(self) -> bool:
        return _has_host(self.recording)

    @cached_property
    def shows_waits(self) -> bool:
        """Whether the profile records the calls by which a host or a stream waits."""
        return self.has_name(is_blocking_call) or self.has_name(is_stream_wait_call)

    def has_name(self, test: Callable[[str], bool]) -> bool:
        return any(map(test, self._span_names))

    @cached_property
    def _span_names(self) -> list[str]:
        return words(self.recording.table("spans")["name"]) if self.has_host else []

    def boundaries(self) -> Ints:
        return np.insert(self.step_ends, 0, self.start_ns) - self.zero_ns

    def positions_of(self, numbers: Ints) -> Ints:
        """Where the steps with these numbers stand in the window, or NONE."""
        first = self.steps[0][1]
        return np.where((numbers >= first) & (numbers <= self.steps[-1][1]), numbers - first, NONE)

    def number_at(self, position: int) -> int:
        return UNKNOWN if position == NONE else self.steps[position][1]


def replayable_steps(run: RunData) -> list[StepId]:
    """The steps of which at least half of the ranks with a timeline have all events, in order."""
    counts = Counter(step for steps in _steps_by_rank(run).values() for step in steps)
    most = max(counts.values(), default=0)
    return sorted(step for step, count in counts.items() if 2 * count >= most)


def sampled_steps(run: RunData, most_events: int, fewest_steps: int = 1, *, on_all_ranks: bool = False) -> list[StepId]:
    """Consecutive steps from the middle of the run, as many as have about `most_events`. Warm-up is left out."""
    steps = replayable_steps(run)
    if on_all_ranks:
        steps = [step for step in steps if all(step in own for own in _steps_by_rank(run).values())] or steps
    if times := recorded_step_times(run):
        steps = [step for step in steps if times.left_out.get(step) in (None, "outlier")] or steps
    count = max(most_events // events_per_step(run), fewest_steps)
    first = max(len(steps) - count, 0) // 2
    return steps[first : first + count]


def events_per_step(run: RunData) -> int:
    recordings = [recording for rank in _steps_by_rank(run) for recording in run.ranks[rank]]
    events = sum(each.info.table_rows.get("spans" if _has_host(each) else "kernels", 0) for each in recordings)
    return max(events // max(len(replayable_steps(run)), 1), 1)


def windows_of(run: RunData, steps: Collection[StepId]) -> list[Window]:
    offsets = clock_offsets(run)
    windows = []
    for rank, own in _steps_by_rank(run).items():
        zero_ns = run.origin_ns + offsets[rank].offset_ns
        for keys in _stretches([key for key in own if key in steps], own):
            before = own.get((keys[0][0], keys[0][1] - 1))
            windows.append(_window(run.ranks[rank], zero_ns, keys, [own[key] for key in keys], before))
    return windows


@dataclass(frozen=True)
class _Step:
    recording: int
    start_ns: int
    host_end_ns: int
    end_ns: int
    time_ns: int
    is_first: bool


@per_run
def _steps_by_rank(run: RunData) -> dict[int, dict[StepId, _Step]]:
    times = recorded_step_times(run)
    found = {}
    for rank, recordings in run.ranks.items():
        if times is None:
            steps = _whole_recordings(run, recordings)
        else:
            timed = times.by_rank.get(rank, {}).items()
            steps = {key: step for key, each in timed if (step := _replayable(run, recordings[each.recording], each))}
        if steps:
            found[rank] = steps
    return found


def _replayable(run: RunData, recording: Recording, step: TimedStep) -> _Step | None:
    row = step.row
    has_events = _has_host(recording) or (recording.has("kernels") and row.work_end_ns is not None)
    if not has_events or row.start_ns is None or not is_complete(run, recording, row.step):
        return None
    if row.marked_ns is None:
        host_end_ns = row.work_end_ns or row.start_ns + step.time_ns
    else:
        host_end_ns = row.start_ns + row.marked_ns
    end_ns = max(host_end_ns, row.work_end_ns or host_end_ns)
    return _Step(step.recording, row.start_ns, host_end_ns, end_ns, step.time_ns, step.is_first)


def _whole_recordings(run: RunData, recordings: Sequence[Recording]) -> dict[StepId, _Step]:
    steps = {}
    for number, recording in enumerate(recordings):
        start_ns, end_ns = recording.info.start_ns, recording.info.end_ns
        has_events = _has_host(recording) or recording.has("kernels")
        if not has_events or not is_complete(run, recording, None):
            continue
        if start_ns is not None and end_ns is not None and end_ns > start_ns:
            steps[number, UNKNOWN] = _Step(number, start_ns, end_ns, end_ns, end_ns - start_ns, is_first=True)
    return steps


def _has_host(recording: Recording) -> bool:
    rows = recording.info.table_rows
    if "kernels" in rows:
        return rows.get("launches", 0) >= _LAUNCHED_SHARE * rows["kernels"]
    return "spans" in rows and "operator_totals" in rows


def _stretches(keys: list[StepId], steps: dict[StepId, _Step]) -> Iterator[list[StepId]]:
    stretch: list[StepId] = []
    for key in keys:
        if stretch and (steps[key].is_first or key[1] != stretch[-1][1] + 1):
            yield stretch
            stretch = []
        stretch.append(key)
    if stretch:
        yield stretch


def _window(
    recordings: Sequence[Recording], zero_ns: int, keys: list[StepId], steps: list[_Step], before: _Step | None
) -> Window:
    first = steps[0]
    start_ns = first.start_ns if first.is_first or before is None else min(before.host_end_ns, first.start_ns)
    elapsed = np.cumsum([0, *(step.time_ns for step in steps)])
    step_ends = np.maximum.accumulate([step.host_end_ns for step in steps])
    finishes = first.end_ns - first.time_ns + elapsed
    return Window(recordings[first.recording], first.recording, zero_ns, keys, start_ns, step_ends, finishes)
