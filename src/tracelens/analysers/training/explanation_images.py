"""The pictures of an explainer job: the original, a saliency map as an overlay, and what an occlusion layer leaves."""

import io
import re
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from tracelens.analysers.training.explained import Inference, OcclusionLayer, Sample, explain_recording, explained
from tracelens.analysers.training.images import Picture
from tracelens.model.errors import NotFoundError, ParameterError, UnreadableError
from tracelens.model.queries import Index, Query, SearchText
from tracelens.store.reader import RunData

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 25_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP")
# RGBA, at a saliency of 0 and of 1.
_COLD, _HOT = (55, 25, 86, 0), (255, 255, 0, 255)
_MASK = re.compile(r"gaussian:([1-9][0-9]{0,3})").fullmatch
_MASK_BRIGHTNESS = 0.7


class ExplanationImageQuery(Query):
    sample: int = Field(ge=-(2**31), lt=2**31)
    type: Literal["original", "overlay", "outcome"] = "original"
    label: SearchText | None = Field(default=None, description="Needed for an overlay and an outcome.")
    explainer: SearchText | None = Field(default=None, description="Whose overlay to draw. Default: the first.")
    layer: Index = Field(default=0, description="Which occlusion layer an outcome shows.")


def explanation_image(run: RunData, query: ExplanationImageQuery) -> Picture:
    sample = explained(run).samples.get(query.sample)
    if sample is None:
        raise NotFoundError(f"There is no sample {query.sample}.")
    if query.type == "original":
        return recorded_picture(run, sample.path)
    inference = _inference(sample, query)
    if query.type == "outcome":
        if query.layer >= len(inference.occlusion_layers):
            raise NotFoundError(f"The sample has no occlusion layer {query.layer} for {inference.label}.")
        return _outcome(recorded_picture(run, sample.path), inference.occlusion_layers[query.layer])
    for saliency in inference.saliency_maps:
        if query.explainer in (None, saliency.explainer):
            return overlay(recorded_picture(run, saliency.path))
    raise NotFoundError(
        f"The sample has no saliency map for {inference.label} by {query.explainer or 'any explainer'}."
    )


def recorded_picture(run: RunData, path: str) -> Picture:
    """`path` must come from the job's records, never from a request."""
    return Picture.fetched(explain_recording(run), path)


def overlay(heatmap: Picture) -> Picture:
    """A grey map as a picture to lay over the original: transparent where the saliency is 0."""
    from PIL import Image

    image = _decoded(heatmap)
    if image.mode == "RGBA":
        return heatmap
    saliency = np.arange(256)[:, None] / 255
    colours = (saliency * _HOT + (1 - saliency) * _COLD).astype(np.uint8)
    return _png(Image.fromarray(colours[np.asarray(image.convert("RGB").getchannel(0))]))


def _outcome(original: Picture, layer: OcclusionLayer) -> Picture:
    """The layer's boxes as they are, on a blurred, darkened and grey copy."""
    from PIL import ImageEnhance, ImageFilter

    if not (mask := _MASK(layer.mask)):
        raise UnreadableError(f"The mask {layer.mask[:100]} is not of the form gaussian:RADIUS, from 1 to 9999.")
    image = _decoded(original).convert("RGB")
    darkened = ImageEnhance.Brightness(image.filter(ImageFilter.GaussianBlur(int(mask[1])))).enhance(_MASK_BRIGHTNESS)
    outcome = ImageEnhance.Color(darkened).enhance(0)
    for x, y, width, height in layer.boxes:
        box = max(x, 0), max(y, 0), min(x + width, image.width), min(y + height, image.height)
        if box[0] < box[2] and box[1] < box[3]:
            outcome.paste(image.crop(box), box)
    return _png(outcome)


def _inference(sample: Sample, query: ExplanationImageQuery) -> Inference:
    if query.label is None:
        raise ParameterError(f"label: it is needed for an {query.type}.")
    for inference in sample.inferences:
        if inference.label == query.label:
            return inference
    raise NotFoundError(f"{query.label} is neither a true nor a predicted label of sample {sample.id}.")


def _decoded(picture: Picture) -> "Image":
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(picture.content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
    except Image.DecompressionBombError:
        raise UnreadableError(f"The picture has more than the limit of {MAX_PIXELS:,} pixels.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableError(f"The picture is damaged, or is none of {', '.join(_FORMATS)}.") from error
    return image


def _png(image: "Image") -> Picture:
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return Picture(encoded.getvalue())
