"""One step of every rank, in ms."""

from typing import Annotated, Any

from fastapi import Response
from pydantic import BaseModel, Field

from tracelens.analysers.phases import NO_PHASES, phases_of
from tracelens.api.mindinsight.errors import Code, MindInsightError, refused_as
from tracelens.api.mindinsight.profile.folders import USUAL_FOLDER, ByTrainId, Folder, profile_router
from tracelens.api.mindinsight.profile.search import Search, StepId
from tracelens.api.mindinsight.profile.step_trace import PHASES, step_row
from tracelens.api.mindinsight.profile.units import MEAN, ms
from tracelens.model.errors import NotRecordedError

router = profile_router()

DATA_PARALLEL, MODEL_PARALLEL, PIPELINE_PARALLEL = "data-parallel", "model-parallel", "pipeline-parallel"
_SPLIT = {
    "iteration_interval": "interval_ns",
    "computation": "computation_ns",
    "communication_alone": "communication_alone_ns",
}
_COLUMNS = {
    DATA_PARALLEL: PHASES | {"total": "duration_ns"},
    MODEL_PARALLEL: _SPLIT,
    PIPELINE_PARALLEL: _SPLIT
    | {
        "stage": "stage_ns",
        "receive_alone": "receive_alone_ns",
        "collective_communication_alone": "collective_alone_ns",
    },
}


class StageFilter(BaseModel):
    step_id: StepId = Field(default=MEAN, description="0 is the mean step.")
    stage_id: StepId = Field(default=0, description="From 1; 0 is all stages.")


class StepSearch(Search):
    filter_condition: Annotated[StageFilter, refused_as(Code.FILTER_CONDITION, "filter_condition")] = StageFilter()


class RankStep(BaseModel):
    rank_id: int
    profiler_dir: str
    step_trace_info: list[float | None] = Field(default=[], description=", ".join(_COLUMNS[DATA_PARALLEL]))
    step_bottleneck_info: list[float | None] = Field(default=[], description=", ".join(_COLUMNS[PIPELINE_PARALLEL]))


class ClusterSteps(BaseModel):
    info: list[RankStep]
    size: int
    stage_num: int
    total_step_num: str
    parallel_mode: str = Field(serialization_alias="parallel-mode")


@router.post("/cluster-step-trace-summary", operation_id="mindinsight_cluster_steps", response_model=ClusterSteps)
async def cluster_step_trace_summary(named: ByTrainId, search: StepSearch | None = None) -> Response:
    """The phases of a data-parallel job's step; for other jobs, its computation and exposed communication."""
    return await named.answer(lambda folder: _summary(folder, search or StepSearch()))


def parallel_mode(folder: Folder) -> str:
    modes = (recording.info.facts.get("parallel_mode", "") for recording in folder.of_each_rank("stage_times").values())
    return next((mode for mode in modes if mode in _COLUMNS), DATA_PARALLEL)


def stage_of(folder: Folder, rank: int) -> int:
    """From 1."""
    return next((row["stage"] or 0 for row in folder.rows(rank, "placement")), 0) + 1


def stage_row(folder: Folder, rank: int, step: int) -> dict[str, Any]:
    """A file of one step has no mean row."""
    rows = {row["step"] or MEAN: row for row in folder.rows(rank, "stage_times")}
    return rows.get(step) or (rows[1] if step == MEAN and len(rows) == 1 else {})


def _summary(folder: Folder, search: StepSearch) -> ClusterSteps:
    if not (recordings := folder.of_each_rank("step_phases")):
        raise NotRecordedError(f"This run has no {NO_PHASES}")
    step, stage = search.filter_condition.step_id, search.filter_condition.stage_id
    stages = max((row["stages"] or 1 for rank in recordings for row in folder.rows(rank, "placement")), default=1)
    if stage > stages:
        raise MindInsightError(Code.FILTER_CONDITION, f"There is no stage {stage}; the last is {stages}.")
    rows = [
        row | stage_row(folder, rank, step) | {"rank_id": rank}
        for rank, recording in recordings.items()
        if (row := step_row(recording, step))
    ]
    if not rows:
        raise MindInsightError(Code.NO_STEP, f"No rank has a step {step}.")
    rows = [row for row in rows if stage in (0, stage_of(folder, row["rank_id"]))]
    mode = parallel_mode(folder)
    columns = _COLUMNS[mode]
    key = "step_trace_info" if mode == DATA_PARALLEL else "step_bottleneck_info"
    shared = {"profiler_dir": USUAL_FOLDER if folder.name == "." else folder.name}
    info = [
        RankStep.model_validate(
            shared | {"rank_id": row["rank_id"], key: [ms(row.get(c), 4) for c in columns.values()]}
        )
        for row in search.page(rows, ["rank_id", *columns], lambda row, name: row.get(columns.get(name, name)))
    ]
    steps = max(len(phases_of(recording, 0)) for recording in recordings.values())
    return ClusterSteps(info=info, size=len(rows), stage_num=stages, total_step_num=str(steps), parallel_mode=mode)
