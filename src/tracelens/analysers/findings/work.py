"""How long each rank works in each step, without any waiting."""

from dataclasses import dataclass

import numpy as np

from tracelens.analysers.cluster.typical import BusySource, typical_steps
from tracelens.analysers.memo import per_run
from tracelens.analysers.replay import changes
from tracelens.analysers.replay.cache import joined_replay
from tracelens.analysers.step_time import StepId, median_of
from tracelens.store.reader import RunData


@dataclass(frozen=True)
class Work:
    source: BusySource
    by_step: dict[StepId, int]

    @property
    def median_ns(self) -> int:
        return median_of(list(self.by_step.values()))


@per_run
def work_of(run: RunData) -> dict[int, Work]:
    """A device's totals tell its work. A host's do not: only a replay tells its code from its waiting."""
    typical = typical_steps(run)
    found = {rank: Work(step.busy_source, step.busy_by_step) for rank, step in typical.items() if step.busy_source}
    if len(run.ranks) < 2 or not (replay := joined_replay(run)) or replay.has_device[replay.step_ends].all():
        return found
    times = changes.time_by_step(replay, changes.as_recorded(replay), changes.computation(replay))
    for window in replay.windows:
        if window.rank in typical and not window.recording.has("device_time"):
            of_rank = times[replay.ranks.index(window.rank)]
            known = {step: round(time) for step, time in zip(replay.steps, of_rank, strict=True) if not np.isnan(time)}
            found[window.rank] = Work("host", known)
    return found


def as_table(works: list[Work]) -> np.typing.NDArray[np.float64]:
    """A row for each rank, and a column for each step that two of them have. NaN where a rank lacks it."""
    steps = sorted({step for work in works for step in work.by_step})
    table = np.array([[work.by_step.get(step, np.nan) for step in steps] for work in works], np.float64)
    return table[:, (~np.isnan(table)).sum(axis=0) > 1]
