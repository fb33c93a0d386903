"""Value types that carry the rules for selecting and comparing tensor elements."""

import io
import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from tracelens.model.errors import ParameterError
from tracelens.model.queries import checked_by

Tensor: TypeAlias = NDArray[Any]
Selector: TypeAlias = tuple[int | slice, ...]
NonFinite: TypeAlias = Literal["NaN", "Infinity", "-Infinity"]

MAX_RANGED_AXES = 2
MAX_SLICE_ELEMENTS = 100_000
MAX_AXES = 32

_INTEGER = r" *[+-]?[0-9]{1,18} *"
_BOUND = rf"(?:{_INTEGER}| *)"
_ITEM = rf"(?:{_INTEGER}|{_BOUND}:{_BOUND}(?::{_BOUND})?)"


def json_number(value: float) -> float | NonFinite:
    """JSON has no NaN or infinity, so they travel as the strings that `float()` and `Number()` read back."""
    if math.isfinite(value):
        return float(value)
    if math.isnan(value):
        return "NaN"
    return "Infinity" if value > 0 else "-Infinity"


Number = Annotated[float, PlainSerializer(json_number, return_type=float | NonFinite, when_used="json")]


def parse_dims(text: str) -> Selector:
    """The numpy index that text such as `[0, -1, 1:10, :]` means. Raises ValueError, naming the broken rule."""
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        raise ValueError("brackets are required, as in [0, -1, 1:10, :]")
    selector = tuple(map(_parse_item, text[1:-1].split(","))) if text[1:-1].strip() else ()
    ranged = sum(isinstance(item, slice) for item in selector)
    if ranged > MAX_RANGED_AXES:
        raise ValueError(f"at most {MAX_RANGED_AXES} axes may be ranges, and {ranged} are")
    return selector


def _parse_item(item: str) -> int | slice:
    if not re.fullmatch(_ITEM, item):
        raise ValueError(f"each item is an index or start:stop:step, of up to 18 digits, and {item.strip()!r} is not")
    if ":" not in item:
        return int(item)
    ranged = slice(*(int(part) if part.strip() else None for part in item.split(":")))
    if ranged.step == 0:
        raise ValueError("the step of a range cannot be 0")
    return ranged


Dims = Annotated[
    str,
    Field(
        max_length=1000,
        description="The elements to return, with numpy's meaning. Brackets are required. One item for each axis: "
        f"an index within the shape, or start:stop:step. At most {MAX_RANGED_AXES} ranged axes and "
        f"{MAX_SLICE_ELEMENTS:,} elements.",
        examples=["[0, -1, 1:10, :]"],
        json_schema_extra={"pattern": rf"^\s*\[(?:{_ITEM}(?:,{_ITEM})*|\s*)\]\s*$"},
    ),
    checked_by(parse_dims),
]


def select(dims: str, shape: Sequence[int]) -> Selector:
    """The index that `dims` means in a tensor of this shape. Raises ParameterError, naming the broken rule."""
    try:
        selector = parse_dims(dims)
    except ValueError as error:
        raise ParameterError(f"dims: {error}.") from None
    if len(selector) != len(shape):
        raise ParameterError(
            f"dims: one item is needed for each axis; the shape {list(shape)} has {len(shape)}, "
            f"and the slice has {len(selector)}."
        )
    elements = 1
    for axis, (item, length) in enumerate(zip(selector, shape, strict=True)):
        if isinstance(item, slice):
            elements *= len(range(length)[item])
        elif not -length <= item < length:
            raise ParameterError(
                f"dims: indices must lie within the shape {list(shape)}, and {item} is outside axis {axis}."
            )
    if elements > MAX_SLICE_ELEMENTS:
        raise ParameterError(f"dims: at most {MAX_SLICE_ELEMENTS:,} elements are returned, not {elements:,}.")
    return selector


def opening_dims(shape: Sequence[int], element: int = 0) -> str:
    """The default `dims`: the plane that holds `element` (a flat index), cut to MAX_SLICE_ELEMENTS around it."""
    if 0 in shape[:-MAX_RANGED_AXES]:
        return f"[{', '.join('0' if length else ':' for length in shape)}]"
    place = [int(index) for index in np.unravel_index(element, shape)] if element else [0] * len(shape)
    items = list(map(str, place))
    room = MAX_SLICE_ELEMENTS
    for axis in reversed(range(len(shape))[-MAX_RANGED_AXES:]):
        start = place[axis] // room * room
        items[axis] = ":" if shape[axis] <= room else f"{start or ''}:{start + room}"
        room //= max(1, min(shape[axis], room))
    return f"[{', '.join(items)}]"


def parse_shape(value: object) -> tuple[int, ...]:
    """A shape from a list of lengths, or from text such as `1,3,224,224`. Raises ValueError, naming the rule."""
    items = value.strip().strip("[]()").removesuffix(",").split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not 1 <= len(items) <= MAX_AXES:
        raise ValueError(f"a shape has 1 to {MAX_AXES} lengths, as in 1,3,224,224")
    if not all(re.fullmatch(r" *0*[1-9][0-9]{0,17} *", str(item)) for item in items):
        raise ValueError("each length of a shape is a whole number from 1, as in 1,3,224,224")
    return tuple(map(int, items))


Shape = Annotated[
    tuple[int, ...],
    BeforeValidator(parse_shape),
    WithJsonSchema(
        {"type": "array", "items": {"type": "integer", "minimum": 1}, "minItems": 1, "maxItems": MAX_AXES},
    ),
    Field(description="The length of each axis.", examples=[[1, 3, 224, 224]]),
]

Tolerance = Annotated[
    float,
    Field(
        ge=0,
        le=1,
        allow_inf_nan=False,
        description="From 0 to 1. A difference no larger than this share of the whole tensor's largest finite "
        "absolute difference is shown as 0. Shapes and dtypes must match.",
    ),
]


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """What precedes the elements, in row-major order, in a .npy file."""
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})
    return header.getvalue()
