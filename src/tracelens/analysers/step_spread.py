"""Each step's time across all ranks."""

from collections import defaultdict

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.step_time import step_times_of
from tracelens.analysers.thinning import thinned_rows
from tracelens.model.answers.report import StepTime
from tracelens.model.queries import Query
from tracelens.store.reader import RunData


class StepSpread(BaseModel):
    step: int
    count: int = Field(description="The recordings, of all ranks, that hold this step.")
    min_ns: int
    median_ns: int = Field(description="The median; of two middle values, the lower.")
    max_ns: int
    slowest_rank: int


class StepSpreads(BaseModel):
    items: list[StepSpread]
    total: int = Field(description="Steps, before thinning.")
    thinned: bool
    median_ns: int | None = Field(description="The job's step time: the median of `max_ns` over the typical steps.")
    step_time: StepTime | None


class StepSpreadQuery(Query):
    max_points: int = Field(default=2000, ge=4, le=100_000)


@analyser("steps/spread", needs=("steps", "iterations"))
def step_spread(run: RunData, query: StepSpreadQuery) -> StepSpreads:
    """Each step's shortest, median and longest time over the ranks. Thinning keeps the extremes of the longest."""
    if (times := step_times_of(run)) is None:
        return StepSpreads(items=[], total=0, thinned=False, median_ns=None, step_time=None)
    by_step: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for rank, steps in times.by_rank.items():
        for step in steps.values():
            by_step[step.row.step].append((step.time_ns, rank))
    items = [_spread(step, sorted(by_step[step])) for step in sorted(by_step)]
    longest = [item.max_ns for item in items]
    kept = [items[row] for row in thinned_rows([np.array(longest, np.float64)], query.max_points)]
    return StepSpreads(
        items=kept,
        total=len(items),
        thinned=len(kept) < len(items),
        median_ns=times.median_ns,
        step_time=times.summary(),
    )


def _spread(step: int, ascending: list[tuple[int, int]]) -> StepSpread:
    return StepSpread(
        step=step,
        count=len(ascending),
        min_ns=ascending[0][0],
        median_ns=ascending[(len(ascending) - 1) // 2][0],
        max_ns=ascending[-1][0],
        slowest_rank=ascending[-1][1],
    )
