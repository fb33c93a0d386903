"""An explainer job, with the records about each sample merged."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

from tracelens.analysers.memo import per_run
from tracelens.model.errors import NotRecordedError
from tracelens.model.schemas.training import (
    INFERENCE_FIGURES,
    MINDSPORE_EXPLAIN,
    ExplainLayerRow,
    ExplainMapRow,
    ExplainNameRow,
)
from tracelens.model.tensors import Number
from tracelens.store.reader import Recording, RunData

PredictionType = Literal["TP", "FP", "FN"]
MIN_CONFIDENCE = 0.5
_BOX_NUMBERS = 4


class SaliencyMap(BaseModel):
    explainer: str
    path: str = Field(description="As recorded, relative to the run.")


class OcclusionLayer(BaseModel):
    confidence: Number = Field(description="The model's confidence when only the boxes are visible.")
    boxes: list[list[int]] = Field(description="Each is x, y, width and height, in pixels.")
    mask: str = Field(description="What hides the rest, such as gaussian:9.")


class Inference(BaseModel):
    label: str
    label_id: int
    confidence: Number
    deviation: Number | None = Field(default=None, description="Of the confidence, if uncertainty was measured.")
    low: Number | None = Field(default=None, description="The lower end of the confidence's 95% interval.")
    high: Number | None = None
    prediction_type: PredictionType | None = Field(
        description=f"FN below a confidence of {MIN_CONFIDENCE}; else TP for a true label, FP for another. "
        "Null when the sample has no true label."
    )
    saliency_maps: list[SaliencyMap] = []
    occlusion_layers: list[OcclusionLayer] = []


class Sample(BaseModel):
    id: int
    path: str = Field(description="Of the original picture, as recorded, relative to the run.")
    inferences: list[Inference] = Field(description="One for each true or predicted label.")


@dataclass
class Explained:
    labels: list[str]
    explainers: list[str]
    metrics: list[str]
    samples: dict[int, Sample] = field(default_factory=dict)
    # The path of every picture that a record names.
    paths: set[str] = field(default_factory=set)

    def label(self, number: int) -> str:
        """A label whose name was lost goes by its number."""
        return self.labels[number] if 0 <= number < len(self.labels) else str(number)


def explain_recording(run: RunData) -> Recording:
    for recording in run.recordings:
        if recording.info.format == MINDSPORE_EXPLAIN:
            return recording
    raise NotRecordedError("This run has no explanations. The ImageClassificationRunner of mindspore-xai records them.")


@per_run
def explained(run: RunData) -> Explained:
    """Remembered, since a page of samples is followed by a request for each of its pictures."""
    recording = explain_recording(run)
    names = recording.rows_as(ExplainNameRow)
    labels, explainers, metrics = (
        list(dict.fromkeys(row.name for row in names if row.kind == kind)) for kind in ("label", "explainer", "metric")
    )
    job = Explained(labels, explainers, metrics)
    records: dict[int, dict[str, Any]] = {}
    for written in recording.rows("explain_samples"):
        records.setdefault(written["sample"], written).update({name: cell for name, cell in written.items() if cell})
    for number, record in records.items():
        if record["image"]:
            job.samples[number] = Sample(id=number, path=record["image"], inferences=_inferences(job, record))
    inferences = {(sample.id, each.label_id): each for sample in job.samples.values() for each in sample.inferences}
    maps = {(row.sample, row.label, row.explainer): row.image for row in recording.rows_as(ExplainMapRow)}
    job.paths = {*maps.values(), *(sample.path for sample in job.samples.values())}
    for (sample, label, explainer), path in maps.items():
        if inference := inferences.get((sample, label)):
            inference.saliency_maps.append(SaliencyMap(explainer=explainer, path=path))
    for row in recording.rows_as(ExplainLayerRow):
        if inference := inferences.get((row.sample, row.label)):
            layer = OcclusionLayer(confidence=row.confidence, boxes=_boxes(row.boxes), mask=row.mask)
            inference.occlusion_layers[row.layer :] = [layer]
    return job


def _inferences(job: Explained, record: dict[str, Any]) -> list[Inference]:
    inferences, truths = {}, record["true_labels"]
    for side in ("true", "predicted"):
        for place, label in enumerate(record[f"{side}_labels"][: len(record[f"{side}_confidence"])]):
            lists = {name: record[f"{side}_{name}"] for name in INFERENCE_FIGURES}
            figures = {name: values[place] for name, values in lists.items() if place < len(values)}
            kind: PredictionType = "FN"
            if figures["confidence"] >= MIN_CONFIDENCE:
                kind = "TP" if label in truths else "FP"
            inferences[label] = Inference(
                label=job.label(label), label_id=label, prediction_type=kind if truths else None, **figures
            )
    return list(inferences.values())


def _boxes(numbers: Sequence[int]) -> list[list[int]]:
    return [list(numbers[end - _BOX_NUMBERS : end]) for end in range(_BOX_NUMBERS, len(numbers) + 1, _BOX_NUMBERS)]
