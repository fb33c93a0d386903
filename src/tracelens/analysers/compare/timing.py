"""A job's step times, in whichever way its profile records them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from tracelens.analysers.compare.mann_whitney import Floats, typical_steps
from tracelens.model.answers.comparison import Basis
from tracelens.model.columns import Mask, exact_sum, ints
from tracelens.store.reader import Recording, RunData

# Which of a rank's recordings, and the step's number.
StepKey = tuple[int, int]

STEP_BASES: Sequence[Basis] = get_args(Basis)[:2]
WHOLE_BASES: Sequence[Basis] = get_args(Basis)[2:]
_WHOLE: StepKey = (0, 0)


@dataclass(frozen=True)
class Timing:
    """`times` holds each step's time on its slowest rank: ranks move in lockstep, so they are not separate samples."""

    basis: Basis
    by_rank: dict[int, dict[StepKey, int]]
    keys: list[StepKey]
    times: Floats
    is_typical: Mask

    @classmethod
    def of(cls, run: RunData, basis: Basis, ranks: Iterable[int] | None = None) -> "Timing | None":
        by_rank = {rank: _times(run.ranks[rank], basis) for rank in (run.ranks if ranks is None else ranks)}
        slowest: dict[StepKey, int] = {}
        for times in by_rank.values():
            for key, time in times.items():
                slowest[key] = max(time, slowest.get(key, 0))
        if not slowest:
            return None
        keys = sorted(slowest)
        series = np.array([slowest[key] for key in keys], np.float64)
        is_first = np.diff([recording for recording, _ in keys], prepend=-1) != 0
        timed = {rank: times for rank, times in by_rank.items() if times}
        return cls(basis, timed, keys, series, typical_steps(series, is_first))

    @property
    def has_steps(self) -> bool:
        return self.basis in STEP_BASES

    @property
    def typical(self) -> Floats:
        return self.times[self.is_typical]

    @property
    def median_ns(self) -> int:
        return round(float(np.median(self.typical)))

    def typical_keys(self, rank: int) -> list[StepKey]:
        own = self.by_rank[rank]
        return [key for key, kept in zip(self.keys, self.is_typical, strict=True) if kept and key in own] or list(own)


def best_timing(run: RunData) -> Timing | None:
    return next(filter(None, (Timing.of(run, basis) for basis in (*STEP_BASES, *WHOLE_BASES))), None)


def timed_recordings(recordings: Sequence[Recording]) -> list[Recording]:
    """Summaries and dumps are recordings too, and must not shift the numbering on one rank alone."""
    return [item for item in recordings if any(map(item.has, ("steps", "kernel_totals", "operator_totals", "spans")))]


def _times(recordings: Sequence[Recording], basis: Basis) -> dict[StepKey, int]:
    recordings = timed_recordings(recordings)
    if basis in WHOLE_BASES:
        total = sum(_whole_time(recording, basis) for recording in recordings)
        return {_WHOLE: total} if total > 0 else {}
    times: dict[StepKey, int] = {}
    for number, recording in enumerate(recordings):
        table = recording.table("steps")
        table = table.filter(~table["is_stub"].fill_null(False).to_numpy())
        durations = ints(table["marked_ns" if basis == "marked" else "window_ns"], 0)
        for step, duration in zip(ints(table["step"]).tolist(), durations.tolist(), strict=True):
            if duration > times.get((number, step), 0):
                times[number, step] = duration
    return times


def _whole_time(recording: Recording, basis: Basis) -> int:
    if basis == "whole_device_window":
        return exact_sum(ints(recording.table("device_time")["window_ns"], 0))
    if basis == "whole_kernel_time":
        return exact_sum(ints(recording.table("kernel_totals")["total_ns"], 0))
    return (recording.info.end_ns or 0) - (recording.info.start_ns or 0) if recording.has("spans") else 0
