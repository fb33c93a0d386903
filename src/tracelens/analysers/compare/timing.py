"""What a comparison times: a job's steps or, where it has none, the whole recording."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tracelens.analysers.lost_work import is_complete
from tracelens.analysers.step_time import StepId, StepTimes, TimedStep, median_of, step_times_of
from tracelens.model.answers.comparison import Basis, ComparedRun
from tracelens.model.columns import exact_sum, ints
from tracelens.store.reader import Recording, RunData

_STEPS_SHOWN = 1000
WHOLE_BASES: Sequence[Basis] = ("whole_device_window", "whole_kernel_time", "whole_recording")


@dataclass(frozen=True)
class Timing:
    """Each time is that of the slowest rank: ranks move in lockstep, so they are not separate samples."""

    basis: Basis
    ranks: list[int]
    times_ns: list[int]
    typical_ns: list[int]
    # None if the whole recording is timed.
    steps: StepTimes | None = None

    @classmethod
    def of(cls, run: RunData, basis: Basis, ranks: Collection[int] | None = None) -> "Timing | None":
        """None if the run cannot be timed in this way."""
        ranks = run.ranks.keys() if ranks is None else ranks
        if basis in WHOLE_BASES:
            totals = {rank: sum(_whole_time(recording, basis) for recording in run.ranks[rank]) for rank in ranks}
            timed = [rank for rank in ranks if totals[rank] > 0]
            return cls(basis, timed, [max(totals.values())], [max(totals.values())]) if timed else None
        steps = step_times_of(run)
        if steps and steps.basis == "marked" and basis == "device_window":
            steps = _by_device_window(steps)
        if not steps or steps.basis != basis or not any(rank in steps.by_rank for rank in ranks):
            return None
        if not all(rank in ranks for rank in steps.by_rank):
            steps = StepTimes.of(steps.basis, {rank: steps.by_rank[rank] for rank in ranks if rank in steps.by_rank})
        return cls(basis, list(steps.by_rank), list(steps.slowest_ns.values()), steps.typical_ns, steps)

    @property
    def has_steps(self) -> bool:
        return self.steps is not None

    @property
    def is_numbered(self) -> bool:
        """Whether the profiler itself numbered the steps."""
        return self.has_steps and self.basis != "inferred"

    @property
    def median_ns(self) -> int:
        return median_of(self.typical_ns)

    def only(self, keys: list[StepId]) -> "Timing":
        """With these as its typical steps."""
        if self.steps is None:
            return self
        steps = replace(self.steps, typical=keys)
        return replace(self, typical_ns=steps.typical_ns, steps=steps)

    def described(self, run: RunData) -> ComparedRun:
        return ComparedRun(
            name=run.name,
            ranks=self.ranks,
            steps=len(self.times_ns),
            steps_used=len(self.typical_ns),
            step_times_ns=self.times_ns[:_STEPS_SHOWN],
        )

    def all_steps(self, rank: int) -> list[TimedStep]:
        return list(self.steps.by_rank[rank].values()) if self.steps else []

    def step_count(self, rank: int) -> int:
        return len(self.steps.by_rank[rank]) if self.steps else 1

    def typical_steps(self, rank: int) -> list[TimedStep]:
        return list(self.steps.typical_of(rank).values()) if self.steps else []

    def has_all_work(self, run: RunData, rank: int) -> bool:
        """Whether the rank's typical steps hold all their kernels and operators."""
        recordings = run.ranks[rank]
        if not self.is_numbered:
            return all(is_complete(run, recording, None) for recording in recordings)
        return all(is_complete(run, recordings[step.recording], step.row.step) for step in self.typical_steps(rank))


def best_timing(run: RunData) -> Timing | None:
    steps = step_times_of(run)
    return Timing.of(run, steps.basis) if steps else whole_timing(run)


def whole_timing(run: RunData) -> Timing | None:
    return next(filter(None, (Timing.of(run, basis) for basis in WHOLE_BASES)), None)


def _by_device_window(marked: StepTimes) -> StepTimes | None:
    """To hold a run that has marks against one that has only kernels."""
    by_rank = {
        rank: {key: replace(step, time_ns=step.row.window_ns) for key, step in steps.items() if step.row.window_ns}
        for rank, steps in marked.by_rank.items()
    }
    by_rank = {rank: steps for rank, steps in by_rank.items() if steps}
    return StepTimes.of("device_window", by_rank) if by_rank else None


def _whole_time(recording: Recording, basis: Basis) -> int:
    if basis == "whole_device_window":
        return exact_sum(ints(recording.table("device_time")["window_ns"], 0))
    if basis == "whole_kernel_time":
        return exact_sum(ints(recording.table("kernel_totals")["total_ns"], 0))
    return (recording.info.end_ns or 0) - (recording.info.start_ns or 0) if recording.has("spans") else 0
