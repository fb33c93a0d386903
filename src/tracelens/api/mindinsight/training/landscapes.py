"""Loss landscapes."""

import hashlib
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tracelens.analysers.training.landscapes import landscape_of, landscape_rows
from tracelens.analysers.training.lineage import Lineage, Values, lineage_of
from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.mindinsight.errors import PREFIX, Code, mindinsight_router
from tracelens.api.mindinsight.training.common import ByRun, NamedRun
from tracelens.model.schemas.training import LandscapeRow
from tracelens.workspace import RunData

router = mindinsight_router(f"{PREFIX}/datavisual/landscape")

MAX_RUNS = 100
# NaN and infinities are written as null.
Coordinate = float | None


class LandscapeInterval(BaseModel):
    id: str = Field(description="The same in all runs whose path has the same checkpoints.")
    value: tuple[int, int]


class LandscapeIntervals(BaseModel):
    intervals: list[LandscapeInterval]


class LandscapeGrid(BaseModel):
    x: list[float]
    y: list[float]
    z: list[list[Coordinate]]


class LandscapePath(BaseModel):
    x: list[Coordinate]
    y: list[Coordinate]
    z: list[Coordinate]
    intervals: list[int]


class LandscapeMetadata(BaseModel):
    decomposition: str
    unit: str
    step_per_epoch: int
    network: str | None
    optimizer: str | None
    learning_rate: str | None
    metric: Values
    loss: str | None = Field(default=None, description="Absent without lineage.")


class RunLandscape(BaseModel):
    train_id: str
    points: LandscapeGrid
    path: LandscapePath | None = Field(default=None, description="Absent in the final landscape.")
    convergence_point: list[Coordinate]
    metadata: LandscapeMetadata


class NoLandscape(BaseModel):
    train_id: str
    error_code: str


class RunLandscapes(BaseModel):
    landscapes: list[RunLandscape | NoLandscape]


@router.get("/intervals", operation_id="mindinsight_landscape_intervals")
async def intervals(named: ByRun) -> LandscapeIntervals:
    """The stretches of the training that have a landscape."""
    rows = [row for row in (await named.ask(landscape_rows)).values() if row.path_steps]
    found = [LandscapeInterval(id=_interval_id(row), value=(row.path_steps[0], row.path_steps[-1])) for row in rows]
    return LandscapeIntervals(intervals=sorted(found, key=lambda interval: interval.value[0]))


@router.get("/landscapes", operation_id="mindinsight_landscapes", response_model=RunLandscapes)
async def landscapes(
    service: CurrentService,
    workspace: ScannedWorkspace,
    train_id: Annotated[list[str], Query(max_length=MAX_RUNS, default_factory=list)],
    kind: Annotated[str, Query(alias="type", description="`interval` or `final`.")] = "interval",
    interval_id: str = "",
) -> Response:
    """One landscape of each run. A run that lacks it has an error code in its place."""

    async def of_run(name: str) -> RunLandscape | NoLandscape:
        if not name.startswith("./"):
            return NoLandscape(train_id=name, error_code=Code.PARAMETER_VALUE)
        return await NamedRun(workspace, service, name).ask(lambda data: _find(data, name, kind, interval_id))

    found = [await of_run(name) for name in train_id]
    return await json_answer(lambda: RunLandscapes(landscapes=found), exclude_unset=True)


def _interval_id(row: LandscapeRow) -> str:
    return hashlib.sha256(str(row.path_steps).encode()).hexdigest()[:16]


def _find(run: RunData, train_id: str, kind: str, interval_id: str) -> RunLandscape | NoLandscape:
    for row in landscape_rows(run).values():
        is_wanted = kind == "interval" and _interval_id(row) == interval_id if row.path_steps else kind == "final"
        if is_wanted:
            return _reshaped(train_id, row, lineage_of(run))
    return NoLandscape(train_id=train_id, error_code=Code.NO_LANDSCAPE)


def _reshaped(train_id: str, row: LandscapeRow, lineage: Lineage | None) -> RunLandscape:
    known = lineage or Lineage()
    metadata = LandscapeMetadata(
        decomposition=row.decomposition,
        unit=row.unit,
        step_per_epoch=row.steps_per_epoch,
        network=known.network,
        optimizer=known.optimizer,
        learning_rate=_scientific(known.learning_rate),
        metric=known.metric,
    )
    if lineage:
        metadata.loss = _scientific(lineage.loss)
    grid = LandscapeGrid(x=row.x, y=row.y, z=landscape_of(row).loss)
    found = RunLandscape(train_id=train_id, points=grid, convergence_point=row.end or [0, 0, 0], metadata=metadata)
    if row.path_steps:
        found.path = LandscapePath(x=row.path_x, y=row.path_y, z=row.path_loss, intervals=row.path_steps)
    return found


def _scientific(value: float | None) -> str | None:
    return None if value is None else f"{value:e}"
