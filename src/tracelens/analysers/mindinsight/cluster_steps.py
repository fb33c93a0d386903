"""One step of every rank, in ms."""

from dataclasses import dataclass

from msgspec.structs import asdict

from tracelens.analysers.mindinsight.folders import (
    FilterError,
    Folder,
    NoStepError,
)
from tracelens.analysers.mindinsight.step_trace import PHASES, step_phases
from tracelens.analysers.mindinsight.units import MEAN, Listing
from tracelens.analysers.phases import phases_of
from tracelens.model.schemas.cluster import PlacementRow
from tracelens.model.schemas.mindspore import (
    StageTimesRow,
)

DATA_PARALLEL, MODEL_PARALLEL, PIPELINE_PARALLEL = "data-parallel", "model-parallel", "pipeline-parallel"
_SPLIT = {
    "iteration_interval": "interval_ns",
    "computation": "computation_ns",
    "communication_alone": "communication_alone_ns",
}
COLUMNS = {
    DATA_PARALLEL: PHASES | {"total": "duration_ns"},
    MODEL_PARALLEL: _SPLIT,
    PIPELINE_PARALLEL: _SPLIT
    | {
        "stage": "stage_ns",
        "receive_alone": "receive_alone_ns",
        "collective_communication_alone": "collective_alone_ns",
    },
}


@dataclass(frozen=True)
class StepOfRanks:
    """`times` has a row for each rank: `rank_id`, and in ns the columns of the job's mode."""

    mode: str
    stages: int
    steps: int
    times: Listing


def parallel_mode(folder: Folder) -> str:
    modes = (recording.info.facts.get("parallel_mode", "") for recording in folder.of_each_rank("stage_times").values())
    return next((mode for mode in modes if mode in COLUMNS), DATA_PARALLEL)


def stage_of(folder: Folder, rank: int) -> int:
    """From 1."""
    return next((row.stage or 0 for row in folder.rows(rank, PlacementRow)), 0) + 1


def stage_row(folder: Folder, rank: int, step: int) -> StageTimesRow | None:
    """A file of one step has no mean row."""
    rows = {row.step or MEAN: row for row in folder.rows(rank, StageTimesRow)}
    return rows.get(step) or (rows.get(1) if step == MEAN and len(rows) == 1 else None)


def step_of_ranks(folder: Folder, step: int, stage: int) -> StepOfRanks:
    """`stage` counts from 1; 0 is all stages. Without a step trace there are no rows."""
    recordings = folder.of_each_rank("step_phases")
    stages = max((row.stages or 1 for rank in recordings for row in folder.rows(rank, PlacementRow)), default=1)
    if stage > stages:
        raise FilterError(f"There is no stage {stage}; the last is {stages}.")
    phases = {rank: found for rank, recording in recordings.items() if (found := step_phases(recording, step))}
    if recordings and not phases:
        raise NoStepError(f"No rank has a step {step}.")
    mode = parallel_mode(folder)
    rows = []
    for rank, found in phases.items():
        if stage in (0, stage_of(folder, rank)):
            split = stage_row(folder, rank, step)
            times = dict(found) | (asdict(split) if split else {})
            rows.append({"rank_id": rank} | {title: times.get(column) for title, column in COLUMNS[mode].items()})
    steps = max((len(phases_of(recording, 0)) for recording in recordings.values()), default=0)
    return StepOfRanks(mode, stages, steps, Listing(["rank_id", *COLUMNS[mode]], rows))
