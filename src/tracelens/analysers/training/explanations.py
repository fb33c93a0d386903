"""What an explainer job found: its classes, samples and scores."""

import math
from collections import Counter
from typing import Literal

from msgspec.structs import asdict
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import ordered
from tracelens.analysers.training.explained import (
    MIN_CONFIDENCE,
    Inference,
    PredictionType,
    Sample,
    explain_recording,
    explained,
)
from tracelens.model.errors import ParameterError
from tracelens.model.queries import Order, Page, PageQuery, Query, SearchText
from tracelens.model.schemas.training import ExplainScoreRow
from tracelens.model.tensors import Number
from tracelens.store.reader import RunData


class ExplainedClass(BaseModel):
    id: int
    label: str
    sample_count: int = Field(description="Samples for which it is a true or a predicted label.")
    saliency_sample_count: int
    occlusion_sample_count: int


class ExplainJobSummary(BaseModel):
    sample_count: int
    explainers: list[str]
    metrics: list[str]
    has_saliency: bool
    has_occlusion: bool
    has_uncertainty: bool


class ExplainJob(ExplainJobSummary):
    min_confidence: float
    classes: list[ExplainedClass]


class SampleFilter(Query):
    label: list[SearchText] = Field(default=[], description="Samples with any of these true or predicted labels.")
    prediction_type: list[PredictionType] = Field(default=[], description="Samples with any of these.")
    explainer: list[SearchText] = Field(default=[], description="Only these explainers' maps are listed.")
    with_occlusion: bool = Field(default=False, description="Only samples that have occlusion layers.")
    sort: Literal["confidence", "uncertainty"] | None = Field(
        default=None,
        description="By the highest among the chosen labels; ascending, by the lowest. Default: as logged.",
    )
    order: Order = "desc"


class SamplesQuery(SampleFilter, PageQuery):
    pass


class InferencesQuery(PageQuery):
    label: SearchText | None = None
    prediction_type: PredictionType | None = None
    order: Order | None = Field(default=None, description="By confidence. Default: as logged.")


class SampleInference(Inference):
    sample: int


class Score(BaseModel):
    explainer: str
    metric: str
    score: Number | None
    by_label: dict[str, Number]


@analyser("explanations", needs=("explain_samples", "explain_scores"))
def explanations(run: RunData, query: Query) -> ExplainJob:
    """The run's explainer job: its classes, explainers and metrics."""
    job = explained(run)
    inferences = [inference for sample in job.samples.values() for inference in sample.inferences]
    samples = Counter(inference.label_id for inference in inferences)
    with_maps = Counter(inference.label_id for inference in inferences if inference.saliency_maps)
    with_layers = Counter(inference.label_id for inference in inferences if inference.occlusion_layers)
    return ExplainJob(
        sample_count=len(job.samples),
        explainers=job.explainers,
        metrics=job.metrics,
        has_saliency=bool(with_maps),
        has_occlusion=bool(with_layers),
        has_uncertainty=any(inference.deviation is not None for inference in inferences),
        min_confidence=MIN_CONFIDENCE,
        classes=[
            ExplainedClass(
                id=number,
                label=label,
                sample_count=samples[number],
                saliency_sample_count=with_maps[number],
                occlusion_sample_count=with_layers[number],
            )
            for number, label in enumerate(job.labels)
        ],
    )


@analyser("explanations/samples", needs=("explain_samples",))
def explained_samples(run: RunData, query: SamplesQuery) -> Page[Sample]:
    """Samples with their inferences, saliency maps and occlusion layers. `explanations/image` gives the pictures."""
    return page_of_samples(run, query, query.rows)


@analyser("explanations/inferences", needs=("explain_samples",))
def explained_inferences(run: RunData, query: InferencesQuery) -> Page[SampleInference]:
    """One row for each sample and label, so that the label, the outcome and the order all concern one inference."""
    found = [
        (sample.id, inference)
        for sample in explained(run).samples.values()
        for inference in sample.inferences
        if query.label in (None, inference.label) and query.prediction_type in (None, inference.prediction_type)
    ]
    if query.order:
        found = ordered(found, lambda pair: pair[1].confidence, query.order)
    items = [SampleInference(**dict(inference), sample=sample) for sample, inference in query.page_of(found)]
    return Page[SampleInference](items=items, total=len(found))


def page_of_samples(run: RunData, query: SampleFilter, rows: slice) -> Page[Sample]:
    samples = list(explained(run).samples.values())
    if query.sort == "uncertainty" and all(each.deviation is None for sample in samples for each in sample.inferences):
        raise ParameterError("sort: this job did not measure uncertainty.")
    found = [sample for sample in samples if _matches(sample, query)]
    if query.sort:
        found = ordered(found, lambda sample: _sort_figure(sample, query), query.order)
    items = [sample.model_copy(deep=True) for sample in found[rows]]
    for inference in (inference for sample in items for inference in sample.inferences if query.explainer):
        inference.saliency_maps = [each for each in inference.saliency_maps if each.explainer in query.explainer]
    return Page[Sample](items=items, total=len(found))


@analyser("explanations/scores", needs=("explain_scores",))
def explanation_scores(run: RunData, query: PageQuery) -> Page[Score]:
    """How well each explainer did by each metric, overall and for each label."""
    scores = scores_of(run)
    return Page[Score](items=query.page_of(scores), total=len(scores))


def scores_of(run: RunData) -> list[Score]:
    job = explained(run)
    newest = {(row.explainer, row.metric): row for row in explain_recording(run).rows_as(ExplainScoreRow)}
    return [
        Score(**asdict(row), by_label={job.label(number): score for number, score in enumerate(row.label_scores)})
        for row in newest.values()
    ]


def _matches(sample: Sample, query: SampleFilter) -> bool:
    inferences = sample.inferences
    return (
        (not query.label or any(each.label in query.label for each in inferences))
        and (not query.prediction_type or any(each.prediction_type in query.prediction_type for each in inferences))
        and (not query.with_occlusion or any(each.occlusion_layers for each in inferences))
    )


def _sort_figure(sample: Sample, query: SampleFilter) -> float | None:
    chosen = [each for each in sample.inferences if not query.label or each.label in query.label]
    figures = [each.confidence if query.sort == "confidence" else each.deviation for each in chosen]
    extreme = max if query.order == "desc" else min
    return extreme((each for each in figures if each is not None and not math.isnan(each)), default=None)
