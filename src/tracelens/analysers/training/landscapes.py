"""Loss landscapes: the loss on a plane through the space of weights, with the path that the training took."""

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.training.series import oldest_first
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.queries import Page, PageQuery, Query
from tracelens.model.schemas.training import LandscapeRow
from tracelens.model.tensors import Number
from tracelens.store.reader import RunData

_NEEDS = (LandscapeRow.table_name,)


class LandscapeSummary(BaseModel):
    tag: str
    decomposition: str = Field(description="How the plane was chosen: PCA of the checkpoints, or Random.")
    unit: str = Field(description="What `first`, `last` and the path's `at` count: epoch or step.")
    steps_per_epoch: int | None
    first: int | None = Field(description="Null for the landscape around the final weights, which has no path.")
    last: int | None


class LandscapePoint(BaseModel):
    x: Number
    y: Number
    loss: Number


class PathPoint(LandscapePoint):
    at: int


class Landscape(LandscapeSummary):
    x: list[float]
    y: list[float]
    loss: list[list[Number]] = Field(description="A row for each y.")
    path: list[PathPoint] = Field(description="The checkpoints, projected on the plane.")
    end: LandscapePoint | None = Field(description="The last checkpoint.")


class LandscapeQuery(Query):
    tag: str | None = Field(default=None, max_length=10_000, description="From `landscapes`. Default: the first.")


def landscape_rows(run: RunData) -> dict[str, LandscapeRow]:
    """By tag, in the order in which they were first logged."""
    recordings = oldest_first([each for each in run.recordings if each.has(LandscapeRow.table_name)])
    return {row.tag: row for recording in recordings for row in recording.rows_as(LandscapeRow)}


def landscape_of(row: LandscapeRow) -> Landscape:
    path = zip(row.path_steps, row.path_x, row.path_y, row.path_loss, strict=True)
    return Landscape(
        **dict(_summary(row)),
        x=row.x,
        y=row.y,
        loss=[row.loss[start : start + len(row.x)] for start in range(0, len(row.loss), len(row.x))],
        path=[PathPoint(at=at, x=x, y=y, loss=loss) for at, x, y, loss in path],
        end=LandscapePoint(x=row.end[0], y=row.end[1], loss=row.end[2]) if row.end else None,
    )


@analyser("landscapes", needs=_NEEDS)
def landscapes(run: RunData, query: PageQuery) -> Page[LandscapeSummary]:
    """The run's loss landscapes."""
    found = list(map(_summary, landscape_rows(run).values()))
    return Page[LandscapeSummary](items=query.page_of(found), total=len(found))


@analyser("landscapes/surface", needs=_NEEDS)
def landscape_surface(run: RunData, query: LandscapeQuery) -> Landscape:
    """The loss on a plane through the space of weights, with the training's path."""
    rows = landscape_rows(run)
    if not rows:
        raise NotRecordedError(
            "This run has no loss landscape. MindSpore's SummaryCollector keeps checkpoints with collect_landscape, "
            "and SummaryLandscape computes the landscapes from them."
        )
    tag = next(iter(rows)) if query.tag is None else query.tag
    if tag not in rows:
        raise NotFoundError(f"There is no landscape {tag}. The first of those that the run has is {next(iter(rows))}.")
    return landscape_of(rows[tag])


def _summary(row: LandscapeRow) -> LandscapeSummary:
    return LandscapeSummary(
        tag=row.tag,
        decomposition=row.decomposition,
        unit=row.unit,
        steps_per_epoch=row.steps_per_epoch or None,
        first=row.path_steps[0] if row.path_steps else None,
        last=row.path_steps[-1] if row.path_steps else None,
    )
