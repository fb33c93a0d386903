"""MindSpore's summary files."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tracelens.loaders.base import Source
from tracelens.loaders.training.events import EventLoader, Logged, element_count
from tracelens.loaders.training.graphs import GraphReader
from tracelens.loaders.training.messages import GRAPH_MESSAGES, MINDSPORE_MESSAGES
from tracelens.loaders.training.record_files import Rows, mindspore_files, one_source_each
from tracelens.model.errors import UnreadableError
from tracelens.model.payloads import Payload
from tracelens.model.schemas.training import MINDSPORE_SUMMARY, LandscapeRow
from tracelens.model.tensors import Tensor
from tracelens.readers.files import RunFile
from tracelens.readers.protobuf import text

_NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_DTYPES = dict(enumerate(_NUMPY_TYPES.split(), 1)) | {43: "complex64", 44: "complex128", 46: "bfloat16", 48: "int4"}
# The writer puts every dtype into the first; the schema allows the others.
_LISTS = {"floats": "float32", "doubles": "float64", "int32s": "int32", "int64s": "int64", "uint64s": "uint64"}


class MindSporeSummaryLoader(EventLoader):
    name = MINDSPORE_SUMMARY
    looks_for = "MindSpore summary files (*.summary.<seconds>.*)"
    messages = MINDSPORE_MESSAGES

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return one_source_each(mindspore_files(files))

    def scalar_of(self, value: Any) -> float | None:
        return float(value.scalar) if value.HasField("scalar") else None

    def add_value(self, value: Any, logged: Logged) -> None:
        if value.HasField("image"):
            logged.add_image(value.image.width, value.image.height)
        elif value.HasField("histogram"):
            _add_histogram(value.histogram, logged)
        elif value.HasField("tensor"):
            _stored_in(value.tensor)
            logged.add_tensor(_DTYPES.get(value.tensor.dtype, f"type{value.tensor.dtype}"), value.tensor.dims)
        elif value.HasField("landscape"):
            logged.rows.extend([_landscape(value.landscape, logged.tag)])
        else:
            logged.skip("values of an unknown kind")

    def add_graph(self, payload: bytes, offset: int, rows: Rows) -> None:
        reader = GraphReader(GRAPH_MESSAGES, rows.file.notices, rows.file.name, offset)
        rows.extend(reader.rows(GRAPH_MESSAGES.parse("Graph", payload)))

    def payload_of(self, value: Any, index: int) -> Payload:
        if value.HasField("image"):
            return bytes(value.image.encoded)
        return _elements(value.tensor).reshape(tuple(value.tensor.dims))


def _elements(tensor: Any) -> Tensor:
    if (field := _stored_in(tensor)) == "raw":
        return np.frombuffer(tensor.raw, _DTYPES[tensor.dtype])
    return np.array(getattr(tensor, field), _LISTS[field])


def _stored_in(tensor: Any) -> str:
    """The field that holds the elements."""
    count = element_count(tensor.dims)
    for field in _LISTS:
        if len(getattr(tensor, field)) == count:
            return field
    dtype = _DTYPES.get(tensor.dtype, "")
    if dtype in _NUMPY_TYPES.split() and len(tensor.raw) == count * np.dtype(dtype).itemsize:
        return "raw"
    raise UnreadableError("a tensor does not hold as many numbers as its shape says")


def _add_histogram(histogram: Any, logged: Logged) -> None:
    buckets = [(bucket.left, bucket.left + bucket.width, bucket.count) for bucket in histogram.buckets]
    lefts, rights, counts = np.array(buckets, np.float64).reshape(-1, 3).T
    logged.add_histogram(
        (lefts, rights, counts),
        (histogram.min, histogram.max) if histogram.HasField("min") and histogram.HasField("max") else None,
        histogram.sum if histogram.HasField("sum") else None,
        (histogram.nan_count, histogram.pos_inf_count, histogram.neg_inf_count),
    )


def _landscape(landscape: Any, tag: str) -> LandscapeRow:
    x, y, loss = _coordinates(landscape.grid)
    if not loss or len(loss) != len(x) * len(y) or not np.isfinite(x + y).all():
        raise UnreadableError("a landscape's losses do not form a grid over its axes")
    steps = list(landscape.path.steps)
    path = _coordinates(landscape.path.points) if steps else [[], [], []]
    if any(len(axis) != len(steps) for axis in path):
        raise UnreadableError("a landscape's path does not have one point for each of its steps")
    end = _coordinates(landscape.end)
    return LandscapeRow(
        tag=tag,
        x=x,
        y=y,
        loss=loss,
        path_steps=steps,
        path_x=path[0],
        path_y=path[1],
        path_loss=path[2],
        end=[axis[0] for axis in end] if all(end) else None,
        decomposition=text(landscape.method.decomposition),
        unit=text(landscape.method.unit),
        steps_per_epoch=landscape.method.steps_per_epoch,
    )


def _coordinates(points: Any) -> list[list[float]]:
    """Along x, y and z. An axis that was not written is empty."""
    axes = points.x, points.y, points.z
    return [_elements(axis).astype(np.float64).tolist() if axis.ByteSize() else [] for axis in axes]
