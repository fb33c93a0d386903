"""Up to two axes of a tensor, as JSON."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, WithJsonSchema

from tracelens.analysers.tensors.chunks import chunks, require_numbers, widened
from tracelens.analysers.tensors.statistics import TensorStatistics, tensor_statistics
from tracelens.model.errors import ParameterError
from tracelens.model.tensors import MAX_SLICE_ELEMENTS, Selector, Tensor, json_number, opening_dims, select

_ELEMENT: list[Any] = [{"type": "number"}, {"type": "boolean"}, {"type": "string"}]
_ROW = {"type": "array", "items": {"anyOf": _ELEMENT}}
Elements = Annotated[
    Any,
    WithJsonSchema({"anyOf": [*_ELEMENT, _ROW, {"type": "array", "items": _ROW}]}),
    Field(
        description='One element, a list or a list of rows. Non-finite values are "NaN", "Infinity" and "-Infinity"; '
        'a complex one is text such as "1+2j".'
    ),
]


class TensorSlice(BaseModel):
    dims: str
    shape: list[int] = Field(description="Of the slice.")
    data: Elements
    tensor_shape: list[int]
    dtype: str
    statistics: TensorStatistics = Field(description="Of the slice.")


def tensor_slice(tensor: Tensor, dims: str | None = None) -> TensorSlice:
    """The elements that `dims` selects; without it, the start of the first plane."""
    dims, selector = selection(tensor, dims)
    part = np.asarray(tensor[selector])
    return TensorSlice(
        dims=dims,
        shape=list(part.shape),
        data=json_elements(part),
        tensor_shape=list(tensor.shape),
        dtype=tensor.dtype.name,
        statistics=tensor_statistics(part),
    )


def dims_of_first_non_finite(tensor: Tensor) -> str:
    return dims_of_first(tensor, (~np.isfinite(chunk) for chunk in chunks(tensor)))


def dims_of_first(tensor: Tensor, masks: Iterable[Tensor]) -> str:
    """The plane of the first element that the masks of the tensor's chunks mark, or else the first plane."""
    passed = 0
    for mask in masks:
        if mask.any():
            return opening_dims(tensor.shape, passed + int(mask.argmax()))
        passed += mask.size
    return opening_dims(tensor.shape)


def selection(tensor: Tensor, dims: str | None) -> tuple[str, Selector]:
    require_numbers(tensor)
    dims = opening_dims(tensor.shape) if dims is None else dims
    selector = select(dims, tensor.shape)
    if max(np.shape(tensor[selector])[:1], default=0) > MAX_SLICE_ELEMENTS:
        raise ParameterError(f"dims: at most {MAX_SLICE_ELEMENTS:,} rows are returned, even empty ones.")
    return dims, selector


def json_elements(part: Tensor) -> Any:
    """Nested lists that JSON can carry."""
    if part.dtype.kind not in "fc":
        return part.tolist()
    part = widened(part)
    elements = part.astype(object)
    if part.dtype.kind == "c":
        elements = np.array([str(value).strip("()") for value in elements.flat], object).reshape(part.shape)
    else:
        elements[~np.isfinite(part)] = [json_number(value) for value in part[~np.isfinite(part)].tolist()]
    return elements.tolist()
