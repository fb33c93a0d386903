"""Summary routes that answer with bytes or span several runs."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tracelens.analysers.tensors.difference import TensorDifference
from tracelens.analysers.training import lineage_search
from tracelens.analysers.training.explanation_images import ExplanationImageQuery, explanation_image
from tracelens.analysers.training.explanations import ExplainJobSummary, explanations
from tracelens.analysers.training.images import ImageQuery, logged_image
from tracelens.analysers.training.importance import Importances, importances
from tracelens.analysers.training.lineage_search import (
    LineageFilter,
    LineageQuery,
    LineageTable,
    SharedDatasets,
    SkippedRun,
)
from tracelens.analysers.training.scalars import (
    CSV_HEADER,
    CurveQuery,
    Scalars,
    SmoothingQuery,
    chosen_series,
    csv_lines,
    curve,
)
from tracelens.analysers.training.series import Series, Tag
from tracelens.analysers.training.tensors import DifferenceQuery, logged_tensor, minus_other
from tracelens.api.answers import PICTURE_RESPONSES, json_answer, picture_answer
from tracelens.api.dependencies import CurrentService, RequestedRun, ScannedWorkspace, Service
from tracelens.api.many_runs import all_lineage, ask_each, runs_with
from tracelens.api.v1.analyses import RUN_ERRORS
from tracelens.model import queries
from tracelens.model.errors import NotFoundError, UnreadableError
from tracelens.model.queries import Index, PageQuery
from tracelens.model.schemas.training import MINDSPORE_EXPLAIN
from tracelens.workspace import Run, Workspace

router = APIRouter(tags=["training"], responses=RUN_ERRORS)

MAX_RUNS = 100
MAX_TAGS = 1000


class CurvesQuery(CurveQuery):
    run: list[str] = Field(min_length=1, max_length=MAX_RUNS, description="Ids or names.")
    tag: list[Tag] = Field(default=[], max_length=MAX_TAGS, description="Default: every tag.")


class SmoothedCurvesQuery(CurvesQuery, SmoothingQuery):
    pass


class CurvesCsvQuery(CurvesQuery):
    max_points: Index = Field(default=0, description="0 for all.")


class RunScalars(Scalars):
    run_id: str
    run: str


class MissingTag(BaseModel):
    run_id: str
    run: str
    tag: str


class Curves(BaseModel):
    series: list[RunScalars]
    missing: list[MissingTag] = Field(description="The tags asked for that a run lacks.")
    skipped: list[SkippedRun] = Field(description="Runs that could not be read.")


class RunsDifferenceQuery(DifferenceQuery):
    run: str = Field(description="An id or name.")
    other_run: str


class RunExplainJob(ExplainJobSummary):
    run_id: str
    run: str


class ExplainJobs(BaseModel):
    items: list[RunExplainJob]
    total: int = Field(description="Runs with an explainer file, on all pages.")
    skipped: list[SkippedRun] = Field(description="Runs of this page that could not be read.")


async def _chosen(
    service: Service, workspace: Workspace, query: CurvesQuery
) -> tuple[list[tuple[Run, list[Series]]], list[SkippedRun]]:
    runs = list({run.id: run for run in map(workspace.run, query.run)}.values())
    return await ask_each(service, runs, lambda data: chosen_series(data, query.tag, query))


def _missing(found: Sequence[tuple[Run, list[Series]]], tags: Sequence[str]) -> list[MissingTag]:
    present = {(run.id, series.tag) for run, chosen in found for series in chosen}
    pairs = [(run, tag) for run, _ in found for tag in dict.fromkeys(tags)]
    return [MissingTag(run_id=run.id, run=run.name, tag=tag) for run, tag in pairs if (run.id, tag) not in present]


@router.get("/scalars", operation_id="compare_scalars", response_model=Curves)
async def compare_scalars(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[SmoothedCurvesQuery, Query()]
) -> Response:
    """The curves of several runs and tags. Repeat `run` and `tag`."""
    found, skipped = await _chosen(service, workspace, query)

    def curves() -> Curves:
        series = [
            RunScalars.model_construct(**dict(curve(each, query)), run_id=run.id, run=run.name)
            for run, chosen in found
            for each in chosen
        ]
        return Curves(series=series, missing=_missing(found, query.tag), skipped=skipped)

    return await json_answer(curves)


@router.get(
    "/scalars.csv",
    operation_id="download_scalars",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def download_scalars(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[CurvesCsvQuery, Query()]
) -> Response:
    """The same curves as rows of run, tag, step, wall_time_s and value; by default, every point."""
    found, skipped = await _chosen(service, workspace, query)
    # A file has no place to say what it lacks.
    if skipped:
        raise UnreadableError(f"{skipped[0].run}: {skipped[0].reason}")
    if absent := set(query.tag) - {series.tag for _, chosen in found for series in chosen}:
        raise NotFoundError(f"None of these runs has the scalar tag {min(absent)}.")

    def lines() -> Iterator[str]:
        yield CSV_HEADER
        for run, chosen in found:
            for series in chosen:
                yield from csv_lines(run.name, series, query)

    headers = {"Content-Disposition": 'attachment; filename="scalars.csv"'}
    return StreamingResponse(lines(), media_type="text/csv", headers=headers)


@router.get(
    "/runs/{run_id}/images/content",
    operation_id="get_image_content",
    response_class=Response,
    responses=PICTURE_RESPONSES,
)
async def get_image_content(
    request: Request, service: CurrentService, run: RequestedRun, query: Annotated[ImageQuery, Query()]
) -> Response:
    """A logged image, as it was encoded."""
    picture = await run.ask_async(lambda data: logged_image(data, query), service.load_timeout_s)
    return await picture_answer(request, picture)


@router.get("/tensors/diff", operation_id="compare_tensors", response_model=TensorDifference)
async def compare_tensors(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[RunsDifferenceQuery, Query()]
) -> Response:
    """A tensor of `run` minus one of `other_run`: by default, that of the same tag and step."""
    run, other, timeout_s = workspace.run(query.run), workspace.run(query.other_run), service.load_timeout_s
    left = await run.ask_async(lambda data: logged_tensor(data, query.tag, query.step), timeout_s)
    difference = await other.ask_async(lambda data: minus_other(data, left, query), timeout_s)
    return await json_answer(lambda: difference)


@router.get("/lineage", operation_id="search_lineage", response_model=LineageTable)
async def search_lineage(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[LineageQuery, Query()]
) -> Response:
    """The hyperparameters and metrics of every run that records any: filtered, sorted and paged."""
    rows, skipped = await all_lineage(service, workspace)
    return await json_answer(lambda: lineage_search.search_lineage(rows, query, skipped))


@router.get("/lineage/datasets", operation_id="list_datasets", response_model=SharedDatasets)
async def list_datasets(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[LineageFilter, Query()]
) -> Response:
    """Each distinct data pipeline and the runs that share it, the most used first."""
    rows, skipped = await all_lineage(service, workspace)
    return await json_answer(lambda: lineage_search.shared_datasets(rows, query, skipped))


@router.get("/lineage/importance", operation_id="get_hyperparameter_importance", response_model=Importances)
async def get_hyperparameter_importance(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[LineageFilter, Query()]
) -> Response:
    """For each metric and the loss, how strongly each numeric hyperparameter goes with it over the runs that match."""
    rows, skipped = await all_lineage(service, workspace)
    return await json_answer(lambda: importances(rows, query, skipped))


@router.get("/explanations", operation_id="list_explain_jobs")
async def list_explain_jobs(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[PageQuery, Query()]
) -> ExplainJobs:
    """The runs that hold an explainer job, by name."""
    runs = await runs_with(workspace, [MINDSPORE_EXPLAIN])
    jobs, skipped = await ask_each(service, query.page_of(runs), lambda data: explanations(data, queries.Query()))
    items = [RunExplainJob(**dict(job), run_id=run.id, run=run.name) for run, job in jobs]
    return ExplainJobs(items=items, total=len(runs), skipped=skipped)


@router.get(
    "/runs/{run_id}/explanations/image",
    operation_id="get_explanation_image",
    response_class=Response,
    responses=PICTURE_RESPONSES,
)
async def get_explanation_image(
    request: Request, service: CurrentService, run: RequestedRun, query: Annotated[ExplanationImageQuery, Query()]
) -> Response:
    """A sample's original picture, a saliency map to lay over it, or what an occlusion layer leaves of it."""
    picture = await run.ask_async(lambda data: explanation_image(data, query), service.load_timeout_s)
    return await picture_answer(request, picture)
