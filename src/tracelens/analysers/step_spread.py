"""Each step's duration across all ranks."""

from collections import defaultdict

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.steps import steps_of
from tracelens.analysers.thinning import thinned_rows
from tracelens.model.queries import Query
from tracelens.store.reader import RunData


class StepSpread(BaseModel):
    step: int
    count: int = Field(description="The recordings, of all ranks, that hold this step.")
    min_ns: int
    median_ns: int = Field(description="The lower median.")
    max_ns: int
    slowest_rank: int


class StepSpreads(BaseModel):
    items: list[StepSpread]
    total: int = Field(description="Steps, before thinning.")
    thinned: bool
    median_ns: int | None = Field(description="The lower median of all steps' `max_ns`.")


class StepSpreadQuery(Query):
    max_points: int = Field(default=2000, ge=4, le=100_000)


@analyser("steps/spread", needs=("steps",))
def step_spread(run: RunData, query: StepSpreadQuery) -> StepSpreads:
    """Each step's shortest, median and longest duration over the ranks. Thinning keeps the extremes of the longest."""
    by_step: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for rank in run.ranks:
        for step in steps_of(run, rank):
            if not step.is_stub:
                by_step[step.step].append((step.duration_ns, rank))
    items = [_spread(step, sorted(by_step[step])) for step in sorted(by_step)]
    longest = [item.max_ns for item in items]
    kept = [items[row] for row in thinned_rows([np.array(longest, np.float64)], query.max_points)]
    median = sorted(longest)[(len(longest) - 1) // 2] if longest else None
    return StepSpreads(items=kept, total=len(items), thinned=len(kept) < len(items), median_ns=median)


def _spread(step: int, ascending: list[tuple[int, int]]) -> StepSpread:
    return StepSpread(
        step=step,
        count=len(ascending),
        min_ns=ascending[0][0],
        median_ns=ascending[(len(ascending) - 1) // 2][0],
        max_ns=ascending[-1][0],
        slowest_rank=ascending[-1][1],
    )
