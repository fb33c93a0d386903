"""MindSpore's explainer files: inferences, saliency maps, occlusions and scores. The pictures lie beside them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from posixpath import basename
from typing import Any

from tracelens.loaders.base import InnerFolder, Source
from tracelens.loaders.training.messages import MINDSPORE_MESSAGES
from tracelens.loaders.training.record_files import RecordLoader, Rows, mindspore_files, payloads
from tracelens.model.errors import NotFoundError, UnreadableError
from tracelens.model.payloads import Payload
from tracelens.model.schemas.training import INFERENCE_FIGURES, MINDSPORE_EXPLAIN
from tracelens.readers.files import RunFile
from tracelens.readers.protobuf import text
from tracelens.readers.records import Block

MAX_PICTURE_BYTES = 64 * 2**20
_INFERENCE = ["predicted_labels", *(f"{side}_{name}" for side in ("true", "predicted") for name in INFERENCE_FIGURES)]


class ExplainLoader(RecordLoader):
    name = MINDSPORE_EXPLAIN
    looks_for = "MindSpore explainer files (*.summary.<seconds>.*_explain)"
    inner_folders = (InnerFolder("_explain_.*"),)

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        """Only the newest counts."""
        found = sorted(mindspore_files([file for file in files if file.name.endswith("_explain")]), key=_written)
        if not found:
            return []
        pictures = [file for file in files if file.name.startswith("_explain_")]
        return [Source(found[-1].name, found[-1:], [*found[:-1], *pictures])]

    def decode(self, blocks: Iterator[Block], rows: Rows) -> None:
        for payload in payloads(blocks):
            with rows.reading("A record"):
                _add(MINDSPORE_MESSAGES.parse("Event", payload).explain, rows)

    def fetch(self, source: Source, locator: str) -> Payload:
        """The locator is a path from a record, which anyone may have written."""
        folder = Path(os.path.realpath(source.files[0].path.parent))
        path = None if "\0" in locator else Path(os.path.realpath(folder / locator.replace("\\", "/")))
        if path is None or not path.is_relative_to(folder):
            raise UnreadableError("The picture's path leads out of the run's folder, and was not followed.")
        if not path.is_file():
            raise NotFoundError(f"The picture {path.relative_to(folder).as_posix()} is not in the run's folder.")
        return RunFile(path, locator).content(MAX_PICTURE_BYTES, "pictures")


def _written(file: RunFile) -> tuple[int, str]:
    return int(re.findall(r"summary\.(\d+)", basename(file.name))[-1]), file.name


def _add(explain: Any, rows: Rows) -> None:
    for field, names in explain.names.ListFields():
        for name in names:
            rows.add("explain_names", kind=field.name, name=text(name))
    for score in explain.scores:
        total = score.score if score.HasField("score") else None
        names = {"explainer": text(score.explainer), "metric": text(score.metric)}
        rows.add("explain_scores", **names, score=total, label_scores=list(score.label_scores))
    sample = explain.sample
    if explain.image or explain.true_labels or explain.HasField("inference"):
        figures = {name: list(getattr(explain.inference, name)) for name in _INFERENCE}
        image = text(explain.image) or None
        rows.add("explain_samples", sample=sample, image=image, true_labels=list(explain.true_labels), **figures)
    for each in explain.maps:
        rows.add(
            "explain_maps", sample=sample, label=each.label, explainer=text(each.explainer), image=text(each.image)
        )
    for occlusion in explain.occlusions:
        where = {"sample": sample, "label": occlusion.label, "mask": text(occlusion.mask)}
        for number, layer in enumerate(occlusion.layers):
            rows.add("explain_layers", **where, layer=number, confidence=layer.confidence, boxes=list(layer.boxes))
