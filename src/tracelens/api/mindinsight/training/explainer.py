"""Explanations."""

import asyncio
import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, TypeVar
from urllib.parse import urlencode

from fastapi import Query, Request, Response

from tracelens.analysers.training.explained import Inference, Sample, explained
from tracelens.analysers.training.explanation_images import (
    ExplanationImageQuery,
    explanation_image,
    overlay,
    recorded_picture,
)
from tracelens.analysers.training.explanations import ExplainJob, SampleFilter, explanations, page_of_samples, scores_of
from tracelens.analysers.training.images import Picture
from tracelens.api.answers import PICTURE_RESPONSES, json_answer, picture_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.many_runs import ask_each, runs_with
from tracelens.api.mindinsight.errors import PREFIX, Code, MindInsightError, mindinsight_router
from tracelens.api.mindinsight.runs import run_named, train_id_of
from tracelens.api.mindinsight.training import explainer_models as models
from tracelens.api.mindinsight.training.common import (
    ByRun,
    NamedRun,
    Paging,
    Required,
    absent_as,
    base_name,
    local_time,
)
from tracelens.api.mindinsight.training.jobs import file_names, newest_first, start_time
from tracelens.model import queries
from tracelens.model.schemas.training import MINDSPORE_EXPLAIN
from tracelens.workspace import Run, RunData

router = mindinsight_router(f"{PREFIX}/explainer")

Answer = TypeVar("Answer")
ImageType = Literal["original", "overlay", "outcome"]
LinkTo = Callable[[str, ImageType], str]
# The label may hold underscores too.
_OUTCOME = re.compile(r"(-?[0-9]{1,10})_(.{0,1000})_([0-9]{1,9})\.jpg", re.DOTALL).fullmatch


def _link(request: Request, train_id: str, path: str, kind: ImageType) -> str:
    query = urlencode({"train_id": train_id, "path": path, "type": kind})
    return f"{request.scope.get('root_path', '')}{router.prefix}/image?{query}"


async def _ask(named: NamedRun, question: Callable[[RunData], Answer]) -> Answer:
    with absent_as(Code.NO_RUN):
        return await named.ask(question)


def _job(run: RunData) -> ExplainJob:
    return explanations(run, queries.Query())


def _identity(run: Run) -> dict[str, str | None]:
    modified_at = run.info().modified_at
    return {
        "train_id": train_id_of(run.name),
        "create_time": start_time(file_names(run, MINDSPORE_EXPLAIN), modified_at),
        "update_time": local_time(modified_at),
    }


@router.get("/explain-jobs", operation_id="mindinsight_explain_jobs", response_model=models.ListedExplainJobs)
async def explain_jobs(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[Paging, Query()]
) -> Response:
    """The runs with an explainer job, the most recently written first."""
    runs = {run.id: run for run in await runs_with(workspace, [MINDSPORE_EXPLAIN])}
    infos = await asyncio.to_thread(lambda: newest_first([run.info() for run in runs.values()]))
    page = [runs[info.id] for info in infos[query.rows]]
    jobs = dict((await ask_each(service, page, _job))[0])

    def listed(run: Run) -> models.ListedExplainJob:
        job = jobs.get(run)
        has = {
            "saliency_map": bool(job and job.has_saliency),
            "hierarchical_occlusion": bool(job and job.has_occlusion),
        }
        return models.ListedExplainJob.model_validate({**_identity(run), **has})

    return await json_answer(
        lambda: models.ListedExplainJobs(
            name=base_name(workspace), total=len(runs), explain_jobs=list(map(listed, page))
        )
    )


@router.get("/explain-job", operation_id="mindinsight_explain_job", response_model=models.ExplainJobDetails)
async def explain_job(named: ByRun) -> Response:
    """A job's classes, explainers and metrics."""
    job = await _ask(named, _job)
    details = {
        "status": "LOADED",
        "sample_count": job.sample_count,
        "classes": (dict(each, hoc_sample_count=each.occlusion_sample_count) for each in job.classes),
        "saliency": dict(job),
        "uncertainty": {"enabled": job.has_uncertainty},
    }
    run = run_named(named.workspace, named.train_id)
    return await json_answer(lambda: models.ExplainJobDetails.model_validate({**_identity(run), **details}))


def _filter(body: models.SamplesRequest, **more: object) -> SampleFilter:
    return SampleFilter.model_validate(
        {
            "label": body.labels or [],
            # All three mean no filter, so samples without a true label stay.
            "prediction_type": body.prediction_types if 0 < len(set(body.prediction_types or ())) < 3 else [],
            "sort": body.sorted_name or None,
            "order": "asc" if body.sorted_type == "ascending" else "desc",
            **more,
        }
    )


def _inference(sample: Sample, inference: Inference, link_to: LinkTo, *, for_hoc: bool) -> models.LabelInference:
    layers = [models.HocLayer(confidence=layer.confidence, boxes=layer.boxes) for layer in inference.occlusion_layers]
    for number, layer in enumerate(layers if for_hoc else ()):
        layer.outcome = link_to(f"{sample.id}_{inference.label}_{number}.jpg", "outcome")
    uncertainty = {"confidence_sd": inference.deviation, "confidence_itl95": [inference.low, inference.high]}
    return models.LabelInference.model_validate(
        {
            "label": inference.label,
            "confidence": inference.confidence,
            "prediction_type": inference.prediction_type,
            "saliency_maps": [
                {"explainer": each.explainer, "overlay": each.path if for_hoc else link_to(each.path, "overlay")}
                for each in inference.saliency_maps
            ],
            "hoc_layers": layers if layers or for_hoc else {},
            **({} if None in (inference.deviation, inference.low, inference.high) else uncertainty),
        }
    )


async def _samples(request: Request, named: NamedRun, body: models.SamplesRequest, wanted: SampleFilter) -> Response:
    page = await _ask(named, lambda data: page_of_samples(data, wanted, body.rows))
    link_to = partial(_link, request, body.train_id)

    def shown(sample: Sample) -> models.ShownSample:
        inferences = [
            _inference(sample, each, link_to, for_hoc=isinstance(body, models.HocRequest))
            for each in sample.inferences
            if each.occlusion_layers or not wanted.with_occlusion
        ]
        image = link_to(sample.path, "original")
        return models.ShownSample(id=sample.id, name=str(sample.id), image=image, inferences=inferences)

    return await json_answer(
        lambda: models.ShownSamples(count=page.total, samples=list(map(shown, page.items))), exclude_unset=True
    )


@router.post("/saliency", operation_id="mindinsight_saliency", response_model=models.ShownSamples)
async def saliency(
    request: Request, service: CurrentService, workspace: ScannedWorkspace, body: models.SaliencyRequest
) -> Response:
    """Samples with links to their saliency maps."""
    wanted = _filter(body, explainer=body.explainers or [])
    return await _samples(request, NamedRun(workspace, service, body.train_id), body, wanted)


@router.post("/hoc", operation_id="mindinsight_hoc", response_model=models.ShownSamples)
async def hoc(
    request: Request, service: CurrentService, workspace: ScannedWorkspace, body: models.HocRequest
) -> Response:
    """Samples with links to what each occlusion layer leaves of them."""
    wanted = _filter(body, with_occlusion=body.drop_empty)
    return await _samples(request, NamedRun(workspace, service, body.train_id), body, wanted)


def _evaluations(run: RunData) -> models.Evaluations:
    scores, answer = scores_of(run), []
    for explainer in dict.fromkeys(score.explainer for score in scores):
        own = [score for score in scores if score.explainer == explainer]
        by_label: dict[str, list[models.Evaluation]] = {}
        for score in own:
            for label, value in score.by_label.items():
                by_label.setdefault(label, []).append(models.Evaluation(metric=score.metric, score=value))
        answer.append(
            models.ExplainerScores(
                explainer=explainer,
                evaluations=[models.Evaluation(metric=score.metric, score=score.score) for score in own],
                class_scores=[models.ClassScores(label=label, evaluations=found) for label, found in by_label.items()],
            )
        )
    return models.Evaluations(explainer_scores=answer)


@router.get("/evaluation", operation_id="mindinsight_evaluation", response_model=models.Evaluations)
async def evaluation(named: ByRun) -> Response:
    """Each explainer's scores, overall and for each label."""
    answer = await _ask(named, _evaluations)
    return await json_answer(lambda: answer)


def _picture(run: RunData, path: str, kind: ImageType) -> Picture:
    recorded = explained(run).paths
    with absent_as(Code.NO_IMAGE):
        if kind == "outcome" and (named := _OUTCOME(path)) and abs(int(named[1])) < 2**31:
            query = ExplanationImageQuery(sample=int(named[1]), type=kind, label=named[2], layer=int(named[3]))
            return explanation_image(run, query)
        if f"{posixpath.normpath(path)}/".startswith(("/", "../")):
            raise MindInsightError(Code.OUTSIDE_BASE, "path: it leads out of the run's folder.")
        if kind == "outcome" or path not in recorded:
            raise MindInsightError(Code.NO_IMAGE, f"No record of this job names the picture {path}.")
        picture = recorded_picture(run, path)
    return overlay(picture) if kind == "overlay" else picture


@router.get("/image", operation_id="mindinsight_explainer_image", response_class=Response, responses=PICTURE_RESPONSES)
async def image(
    request: Request, named: ByRun, path: Required, kind: Annotated[ImageType, Query(alias="type")]
) -> Response:
    """A picture that a record names; or an outcome, named `<sample>_<label>_<layer>.jpg`."""
    return await picture_answer(request, await _ask(named, lambda data: _picture(data, path, kind)))
