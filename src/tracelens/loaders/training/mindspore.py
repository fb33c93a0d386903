"""MindSpore's summary files."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tracelens.loaders.base import Source
from tracelens.loaders.training.events import EventLoader, Logged, element_count
from tracelens.loaders.training.messages import MINDSPORE_MESSAGES
from tracelens.loaders.training.record_files import mindspore_files, one_source_each
from tracelens.model.errors import UnreadableError
from tracelens.model.payloads import Payload
from tracelens.model.schemas.training import MINDSPORE_SUMMARY
from tracelens.readers.files import RunFile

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
        else:
            logged.skip("loss landscapes" if value.HasField("landscape") else "values of an unknown kind")

    def payload_of(self, value: Any, index: int) -> Payload:
        if value.HasField("image"):
            return bytes(value.image.encoded)
        tensor = value.tensor
        if (field := _stored_in(tensor)) == "raw":
            return np.frombuffer(tensor.raw, _DTYPES[tensor.dtype]).reshape(tuple(tensor.dims))
        return np.array(getattr(tensor, field), _LISTS[field]).reshape(tuple(tensor.dims))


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
