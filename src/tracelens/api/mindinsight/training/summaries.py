"""Scalars, histograms and images."""

import contextlib
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel
from typing_extensions import TypedDict

from tracelens.analysers.mindinsight.buckets import Bucket, bucket_triples
from tracelens.analysers.training.histograms import HistogramsQuery, histograms
from tracelens.analysers.training.images import ImageQuery, Picture, logged_image
from tracelens.analysers.training.scalars import CurveQuery, chosen_series, finite_or_null
from tracelens.analysers.training.series import Series, Step
from tracelens.api.answers import PICTURE_RESPONSES, json_answer, picture_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.many_runs import ask_each
from tracelens.api.mindinsight.errors import PREFIX, Code, MindInsightError, mindinsight_router
from tracelens.api.mindinsight.runs import run_named
from tracelens.api.mindinsight.training.common import ByRun, Required, absent_as, logged_tag, tagged_series
from tracelens.workspace import RunData

router = mindinsight_router(f"{PREFIX}/datavisual")

_LAST_STEP = -1


class ScalarPoint(TypedDict):
    wall_time: float | None
    step: int
    value: float | None


class ScalarMetadata(BaseModel):
    metadatas: list[ScalarPoint]


class TaggedCurve(BaseModel):
    train_id: str
    tag: str
    values: list[ScalarPoint]


class TaggedCurves(BaseModel):
    scalars: list[TaggedCurve]


class BucketsAtStep(BaseModel):
    wall_time: float | None
    step: int
    buckets: list[Bucket]


class TaggedHistograms(BaseModel):
    train_id: str
    tag: str
    histograms: list[BucketsAtStep]


class ImageAtStep(BaseModel):
    wall_time: float | None
    step: int
    width: int | None
    height: int | None


class ImageMetadata(BaseModel):
    metadatas: list[ImageAtStep]


def _points(series: Series) -> list[ScalarPoint]:
    times, values = (finite_or_null(series.floats(column)) for column in ("wall_time_s", "value"))
    rows = zip(times, series.steps.tolist(), values, strict=True)
    return [{"wall_time": time, "step": step, "value": value} for time, step, value in rows]


@router.get("/scalar/metadata", operation_id="mindinsight_scalar_metadata", response_model=ScalarMetadata)
async def scalar_metadata(named: ByRun, tag: Required) -> Response:
    """Every point of a curve. Non-finite values are null."""
    series = await named.ask(lambda data: tagged_series(data, tag, "scalar"))
    return await json_answer(lambda: ScalarMetadata.model_construct(metadatas=_points(series)))


@router.get("/scalars", operation_id="mindinsight_scalars", response_model=TaggedCurves)
async def scalars(
    service: CurrentService,
    workspace: ScannedWorkspace,
    train_id: Annotated[list[str], Query(default_factory=list)],
    tag: Annotated[list[str], Query(default_factory=list)],
) -> Response:
    """The curves of several runs and tags. Unknown ones are left out."""
    tags = [each.removesuffix("/scalar") for each in tag if each.endswith("/scalar")]
    named = {}
    for given in train_id if tags else ():
        with contextlib.suppress(MindInsightError):
            named[run_named(workspace, given)] = given
    found, _ = await ask_each(service, list(named), lambda data: chosen_series(data, tags, CurveQuery()))

    def curves() -> TaggedCurves:
        return TaggedCurves(
            scalars=[
                TaggedCurve.model_construct(train_id=named[run], tag=f"{series.tag}/scalar", values=_points(series))
                for run, chosen in found
                for series in chosen
            ]
        )

    return await json_answer(curves)


@router.get("/histograms", operation_id="mindinsight_histograms", response_model=TaggedHistograms)
async def tagged_histograms(named: ByRun, tag: Required) -> Response:
    """Every step's histogram, on shared buckets."""

    def question(data: RunData) -> TaggedHistograms:
        with absent_as(Code.NO_HISTOGRAM):
            found = histograms(data, HistogramsQuery(tag=logged_tag(tag, "histogram"), max_steps=0))
        steps = [
            BucketsAtStep(wall_time=each.wall_time_s, step=each.step, buckets=bucket_triples(found.edges, each.counts))
            for each in found.steps
        ]
        return TaggedHistograms(train_id=named.train_id, tag=tag, histograms=steps)

    answer = await named.ask(question)
    return await json_answer(lambda: answer)


@router.get("/image/metadata", operation_id="mindinsight_image_metadata", response_model=ImageMetadata)
async def image_metadata(named: ByRun, tag: Required) -> Response:
    """Every step that has an image."""
    series = await named.ask(lambda data: tagged_series(data, tag, "image"))
    return await json_answer(
        lambda: ImageMetadata(metadatas=[ImageAtStep(**row, wall_time=row["wall_time_s"]) for _, row in series.rows()])
    )


@router.get(
    "/image/single-image", operation_id="mindinsight_single_image", response_class=Response, responses=PICTURE_RESPONSES
)
async def single_image(request: Request, named: ByRun, tag: Required, step: Step) -> Response:
    """The image of a step; of the last, with -1."""

    def question(data: RunData) -> Picture:
        with absent_as(Code.NO_IMAGE):
            return logged_image(
                data, ImageQuery(tag=logged_tag(tag, "image"), step=None if step == _LAST_STEP else step)
            )

    return await picture_answer(request, await named.ask(question))
