"""The one step time: from the end of one step to the end of the next, as a job's throughput would show it.

A step has ended when its mark has, and the device work that it launched. So its time includes a pause that the marks
leave out, and the device's work when the host runs ahead.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from tracelens.analysers.lost_work import holds_work, is_complete
from tracelens.analysers.memo import per_run
from tracelens.model.answers.report import LeftOut, PhaseTime, StepBasis, StepTime
from tracelens.model.schemas.profile import IterationRow, StepPhasesRow, StepRow
from tracelens.model.vocabulary.inference import Phase
from tracelens.store.reader import Recording, RunData

# How often the rank has had this step's number before, and the number. A restarted job counts from the start again.
StepId = tuple[int, int]

_WARM_UP_RATIO = 1.2
# Pauses matter if they are this part of a step.
_PAUSE_SHARE = 0.05
_OUTLIER_RATIO = 1.25
_OUTLIER_SIGMAS = 5
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class TimedStep:
    """One step of one rank."""

    recording: int
    row: StepRow
    time_ns: int
    # The part of `time_ns` before the step began. None if the step before it was not recorded.
    pause_ns: int | None
    # The first of a recording, or of one of the profiler's cycles within it.
    is_first: bool

    @property
    def phase(self) -> Phase | None:
        return cast("Phase | None", self.row.phase)


RankSteps = dict[StepId, TimedStep]


@dataclass(frozen=True)
class StepTimes:
    """A job's steps. Ranks move in lockstep, so a step takes as long as on its slowest rank."""

    basis: StepBasis
    by_rank: dict[int, RankSteps]
    slowest: RankSteps
    left_out: dict[StepId, LeftOut]
    # The steps that give the step time. Those of an inference server are of its commonest phase.
    typical: list[StepId]

    @classmethod
    def of(cls, basis: StepBasis, by_rank: Mapping[int, RankSteps]) -> "StepTimes":
        slowest: RankSteps = {}
        for steps in by_rank.values():
            for key, step in steps.items():
                if key not in slowest or step.time_ns > slowest[key].time_ns:
                    slowest[key] = step
        slowest = dict(sorted(slowest.items()))
        left_out: dict[StepId, LeftOut] = {}
        for alike in _alike(slowest):
            left_out |= _left_out(alike)
        phase = _phases(slowest)[0]
        typical = [key for key, step in slowest.items() if key not in left_out and step.phase == phase]
        return cls(basis, dict(by_rank), slowest, left_out, typical)

    @cached_property
    def slowest_ns(self) -> dict[StepId, int]:
        return {key: step.time_ns for key, step in self.slowest.items()}

    @cached_property
    def phases(self) -> list[Phase | None]:
        return _phases(self.slowest)

    def used_in(self, phase: Phase | None) -> list[StepId]:
        return [key for key, step in self.slowest.items() if key not in self.left_out and step.phase == phase]

    @property
    def typical_ns(self) -> list[int]:
        return [self.slowest_ns[key] for key in self.typical]

    @property
    def median_ns(self) -> int:
        """The job's step time."""
        return median_of(self.typical_ns)

    def typical_of(self, rank: int) -> RankSteps:
        """The rank's steps that count. If it has only others, those."""
        steps = self.by_rank[rank]
        return {key: steps[key] for key in self.typical if key in steps} or steps

    def median_on(self, rank: int) -> int:
        return median_of([step.time_ns for step in self.typical_of(rank).values()])

    def summary(self) -> StepTime:
        return StepTime(
            basis=self.basis,
            median_ns=self.median_ns,
            steps=len(self.slowest),
            steps_used=len(self.typical),
            phase=self.phases[0],
            by_phase=[self._of_phase(phase) for phase in self.phases if phase],
        )

    def _of_phase(self, phase: Phase) -> PhaseTime:
        steps = [self.slowest[key] for key in self.used_in(phase)]
        tokens = [step.row.tokens for step in steps if step.row.tokens is not None]
        counted_ns = sum(step.time_ns for step in steps if step.row.tokens is not None)
        return PhaseTime(
            phase=phase,
            steps=len(steps),
            median_ns=median_of([step.time_ns for step in steps]),
            median_tokens=median_of(tokens) if tokens else None,
            tokens_per_s=sum(tokens) * 1e9 / counted_ns if tokens else None,
        )


@per_run
def step_times_of(run: RunData) -> StepTimes | None:
    """None if no steps are marked and no iterations could be inferred."""
    by_rank = {rank: steps for rank in run.ranks if (steps := _timed_steps(run, rank, StepRow))}
    if by_rank:
        is_marked = any(step.row.marked_ns is not None for steps in by_rank.values() for step in steps.values())
        return StepTimes.of("marked" if is_marked else "device_window", by_rank)
    working = [rank for rank, recordings in run.ranks.items() if any(map(holds_work, recordings))]
    by_rank = {rank: _timed_steps(run, rank, IterationRow) for rank in working}
    # What only some ranks repeat is not the job's iteration.
    return StepTimes.of("inferred", by_rank) if by_rank and all(by_rank.values()) else None


def recorded_step_times(run: RunData) -> StepTimes | None:
    """Only steps that the profiler numbered. Without them, findings are about the whole recording."""
    times = step_times_of(run)
    return None if times is None or times.basis == "inferred" else times


def step_time_of(run: RunData) -> StepTime | None:
    times = step_times_of(run)
    return times.summary() if times else None


def median_of(values: Sequence[int]) -> int:
    ascending = sorted(values)
    return (ascending[(len(values) - 1) // 2] + ascending[len(values) // 2]) // 2


def step_ids(numbers: Iterable[int]) -> Iterator[StepId]:
    """For one rank's steps in order of time, what is the same on every rank."""
    seen: Counter[int] = Counter()
    for number in numbers:
        yield seen[number], number
        seen[number] += 1


def phases_by_step(recording: Recording) -> dict[int | None, StepPhasesRow]:
    """Graph mode's row for each step: the whole step's, or else that of the graph whose iterations are the steps."""
    model = recording.info.facts.get("steps_are_of_model")
    rows = recording.rows_as(StepPhasesRow)
    rows = [row for row in rows if row.model is None] or rows
    return {row.step: row for row in rows if model in (None, str(row.model))}


def _timed_steps(run: RunData, rank: int, row_type: type[StepRow]) -> RankSteps:
    recordings = run.ranks[rank]
    steps = [step for number, recording in enumerate(recordings) for step in _steps_in(recording, number, row_type)]
    keys = step_ids(step.row.step for step in steps)
    timed = {key: step for key, step in zip(keys, steps, strict=True) if step.time_ns > 0}
    # A step that has lost its last kernels seems to end early.
    complete = {key: step for key, step in timed.items() if is_complete(run, recordings[step.recording], step.row.step)}
    return complete or timed


def _steps_in(recording: Recording, number: int, row_type: type[StepRow]) -> Iterator[TimedStep]:
    rows = [row for row in recording.rows_as(row_type) if not row.is_stub]
    if all(row.start_ns is not None for row in rows):
        rows.sort(key=lambda row: row.start_ns or 0)
    phases = phases_by_step(recording)
    last_end_ns = None
    for before, row, after in zip([None, *rows], rows, [*rows[1:], None], strict=False):
        # Where numbers skip, the profiler was off, or busy with saving.
        is_first = before is None or before.step + 1 != row.step
        end_ns = _end_of(row, after)
        pause_ns = None
        if row.start_ns is None or end_ns is None:
            time_ns = row.marked_ns or row.window_ns or 0
        elif is_first or last_end_ns is None:
            began_ns = max(row.start_ns, row.earlier_work_end_ns or row.start_ns)
            time_ns = max(end_ns - began_ns, row.marked_ns or 0)
        else:
            end_ns = max(end_ns, last_end_ns)
            time_ns, pause_ns = end_ns - last_end_ns, max(row.start_ns - last_end_ns, 0)
            if row.phase == "prefill":
                # The server may have had no request until then.
                time_ns, pause_ns = time_ns - pause_ns, 0
        last_end_ns = end_ns
        if row.work_end_ns is None:
            # A profiler's summary tells how long the device worked, but not when.
            time_ns = max(time_ns, (row.window_ns or 0) - (row.idle_ns or 0))
        if (graph := phases.get(row.step)) and graph.interval_ns:
            pause_ns = graph.interval_ns
            time_ns = max(time_ns, graph.interval_ns + (graph.forward_backward_ns or 0) + (graph.tail_ns or 0))
        yield TimedStep(number, row, time_ns, pause_ns, is_first)


def _end_of(row: StepRow, after: StepRow | None) -> int | None:
    ends = []
    if row.start_ns is not None and row.marked_ns is not None:
        ends.append(row.start_ns + row.marked_ns)
    if row.work_end_ns is not None:
        # Work that outlasts the whole next step, such as copying a checkpoint, held nothing up.
        is_background = after is not None and after.work_end_ns is not None and after.work_end_ns < row.work_end_ns
        if not (is_background and ends):
            ends.append(row.work_end_ns)
    return max(ends, default=None)


def _phases(steps: RankSteps) -> list[Phase | None]:
    """The commonest first, and of equally common ones decode."""
    counts = Counter(step.phase for step in steps.values())
    return sorted(counts, key=lambda phase: (-counts[phase], phase is None, phase or ""))


def _alike(steps: RankSteps) -> list[RankSteps]:
    """The steps that should take about equally long: all, or those of a server with one phase and similar tokens."""
    found: dict[tuple[Phase | None, int], RankSteps] = defaultdict(dict)
    for key, step in steps.items():
        found[step.phase, round(math.log(step.row.tokens or 1, _WARM_UP_RATIO))][key] = step
    return list(found.values())


def _left_out(steps: RankSteps) -> dict[StepId, LeftOut]:
    """The one rule for warm-up, and for other steps that are not typical."""
    left_out: dict[StepId, LeftOut] = {}
    firsts = [key for key, step in steps.items() if step.is_first]
    if len(firsts) == len(steps):
        firsts = firsts[:1]
    later = [steps[key] for key in steps.keys() - firsts]
    if later:
        usual_ns = median_of([step.time_ns for step in later])
        pauses_matter = median_of([step.pause_ns or 0 for step in later]) > _PAUSE_SHARE * usual_ns
        for key in firsts:
            if steps[key].time_ns > _WARM_UP_RATIO * usual_ns:
                left_out[key] = "warm_up"
            elif pauses_matter and steps[key].pause_ns is None:
                left_out[key] = "pause_unknown"
    kept = [key for key in steps if key not in left_out]
    for position in _outliers(np.array([steps[key].time_ns for key in kept], np.float64)):
        left_out[kept[position]] = "outlier"
    return left_out


def _outliers(times: NDArray[np.float64]) -> list[int]:
    """The positions of those far from the median, of which there can be at most a quarter."""
    distances = np.abs(np.log(times / np.median(times)))
    limit = max(_OUTLIER_SIGMAS * _MAD_TO_SIGMA * float(np.median(distances)), math.log(_OUTLIER_RATIO))
    farthest = np.argsort(-distances, kind="stable")[: len(times) // 4]
    return [int(position) for position in farthest if distances[position] > limit]
