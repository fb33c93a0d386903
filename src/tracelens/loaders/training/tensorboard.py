"""TensorBoard's event files, as PyTorch, tensorboardX and both generations of TensorFlow write them."""

import json
import re
from collections.abc import Iterable, Sequence
from posixpath import basename
from typing import Any

import numpy as np

from tracelens.loaders.base import Source
from tracelens.loaders.training.events import EventLoader, Logged
from tracelens.loaders.training.messages import TENSORBOARD_MESSAGES
from tracelens.loaders.training.record_files import Rows, is_record_file, one_source_each
from tracelens.loaders.training.tensorboard_tensors import DTYPES, STRING, array_of, check_numbers, shape_of
from tracelens.model.errors import UnreadableError
from tracelens.model.payloads import Payload
from tracelens.model.schemas.training import TENSORBOARD
from tracelens.readers.files import RunFile
from tracelens.readers.protobuf import text

_USUAL_NAME = re.compile(r"\.tfevents\.\d").search
_SESSION_START = 1
# A tensor of images begins with their width and height.
_SIZES = 2


class TensorBoardLoader(EventLoader):
    name = TENSORBOARD
    looks_for = "TensorBoard event files (*tfevents*)"
    messages = TENSORBOARD_MESSAGES

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        named = (file for file in files if "tfevents" in basename(file.name))
        return one_source_each(
            file for file in named if is_record_file(file, has_usual_name=bool(_USUAL_NAME(file.name)))
        )

    def tag_of(self, value: Any) -> str:
        return text(value.tag or value.node_name)

    def declares_restart(self, event: Any) -> bool:
        return bool(event.session.status == _SESSION_START)

    def scalar_of(self, value: Any) -> float | None:
        if value.HasField("scalar"):
            return float(value.scalar)
        plugin, tensor = value.metadata.plugin.name, value.tensor
        if tensor.dtype not in DTYPES or plugin == b"hparams":
            return None
        shape = shape_of(tensor)
        return float(array_of(tensor).item()) if not shape or (plugin == b"scalars" and set(shape) == {1}) else None

    def add_value(self, value: Any, logged: Logged) -> None:
        # Only the first value of a tag need name its plug-in.
        plugins, key = logged.rows.file.memory, f"plug-in of {logged.tag}"
        if name := value.metadata.plugin.name:
            plugins[key] = text(name)
        if plugins.get(key) == "hparams":
            _add_hparams(TENSORBOARD_MESSAGES.parse("HParams", value.metadata.plugin.content), logged.rows)
        elif value.HasField("image"):
            logged.add_image(value.image.width, value.image.height)
        elif value.HasField("histogram"):
            _add_histogram(value.histogram, logged)
        elif value.HasField("tensor"):
            _add_tensor(value.tensor, plugins.get(key, ""), logged)
        else:
            logged.skip("audio" if value.HasField("audio") else "values of an unknown kind")

    def payload_of(self, value: Any, index: int) -> Payload:
        if value.HasField("image"):
            return bytes(value.image.encoded)
        return bytes(value.tensor.texts[_SIZES + index]) if value.tensor.dtype == STRING else array_of(value.tensor)


def _add_tensor(tensor: Any, plugin: str, logged: Logged) -> None:
    if tensor.dtype == STRING and plugin == "images":
        if len(tensor.texts) > _SIZES:
            width, height = (int(size) if size.isdigit() and len(size) < 10 else None for size in tensor.texts[:_SIZES])
            logged.add_image(width, height, len(tensor.texts) - _SIZES)
    elif tensor.dtype == STRING and plugin in ("text", ""):
        logged.add("texts", text="\n".join(map(text, tensor.texts)))
    elif tensor.dtype not in DTYPES:
        logged.skip(f"the data of the plug-in {plugin[:100]}" if plugin else "tensors of this dtype")
    elif plugin == "histograms" and shape_of(tensor)[1:] == [3]:
        lefts, rights, counts = array_of(tensor).astype(np.float64).T
        logged.add_histogram((lefts, rights, counts), None, None)
    else:
        check_numbers(tensor)
        logged.add_tensor(DTYPES[tensor.dtype][0], shape_of(tensor))


def _add_histogram(histogram: Any, logged: Logged) -> None:
    if len(histogram.rights) != len(histogram.counts):
        raise UnreadableError("a histogram has another number of counts than of edges")
    # The outer buckets reach far beyond the values, up to the largest double.
    edges = np.clip([histogram.min, *histogram.rights], histogram.min, histogram.max)
    buckets = edges[:-1], edges[1:], np.array(histogram.counts, np.float64)
    logged.add_histogram(buckets, (histogram.min, histogram.max), histogram.sum)


def _add_hparams(data: Any, rows: Rows) -> None:
    for metric in data.experiment.metrics:
        rows.add("lineage", part="metric_tag", name=text(metric.name.tag), json="null")
    for entry in data.start.hparams:
        value = next((value for _, value in entry.value.ListFields()), None)
        if isinstance(value, bytes):
            value = text(value)
        rows.add("lineage", part="hparams", name=text(entry.key), json=json.dumps(value))
