"""The values and types in a MindSpore graph, as text."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from google.protobuf.text_encoding import CEscape

from tracelens.loaders.shared.graph_types import OutputType
from tracelens.readers.protobuf import Schema, text

# A longer value is a tensor's elements or a whole graph, which nobody reads beside a node.
MAX_VALUE_BYTES = 1024

_DATA_TYPES = (
    "UNDEFINED BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT32 FLOAT64 STRING TENSOR GRAPH "
    "BOOLS INTS8 INTS16 INTS32 INTS64 UINTS8 UINTS16 UINTS32 UINTS64 FLOATS16 FLOATS32 FLOATS64 STRINGS TENSORS GRAPHS "
    "TUPLE LIST DICT NONE SYM_INST BASE_INT BASE_UINT BASE_FLOAT TYPE ANYTHING REFKEY REF "
    "COMPLEX64 COMPLEX128 BASE_COMPLEX BFLOAT16 BFLOATS16 INT4 SLICE"
)
_DATA_TYPE_NAMES = {number: f"DT_{name}" for number, name in enumerate(_DATA_TYPES.split())}
_DATA_TYPE_FIELDS = ("dtype", "data_type", "elem_type")


@dataclass(frozen=True)
class Value:
    short: str
    # In protobuf's text format, or its type alone if it is too long.
    message: str
    is_too_long: bool
    # Of a tensor.
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Output:
    type: str
    shapes: str


def read_value(messages: Schema, payload: bytes) -> Value:
    value = messages.parse("Value", payload)
    shape = tuple(value.tensor_val.dims)
    if len(payload) > MAX_VALUE_BYTES:
        dtype = _data_type(value.dtype)
        short = _short(value) if value.HasField("tensor_val") else f"{dtype} of {len(payload):,} bytes"
        return Value(short, f"dtype: {dtype}", True, shape)
    return Value(_short(value), _text_format(value), False, shape)


def read_output(messages: Schema, payload: bytes) -> Output:
    output = msgspec.convert(_as_json(messages.parse("Type", payload)), OutputType)
    return Output(output.name or _data_type(0), json.dumps(_shapes(output)))


def _data_type(number: int) -> str:
    return _DATA_TYPE_NAMES.get(number, f"DT_{number}")


def _shapes(output: OutputType) -> list[list[int]]:
    """One for each output: a tuple's are joined, and what is no tensor has an empty one."""
    if output.data_type not in ("", "DT_TENSOR", "DT_TUPLE"):
        return [[]]
    if output.tensor_type:
        return [output.tensor_type.sizes]
    return [shape for part in output.parts for shape in _shapes(part)]


def _is_repeated(content: object) -> bool:
    return hasattr(content, "extend")


def _as_json(message: Any) -> dict[str, object]:
    """A type's message as protobuf's JSON, but with numbers as numbers."""
    fields: dict[str, object] = {}
    for field, content in message.ListFields():
        if field.message_type:
            fields[field.json_name] = list(map(_as_json, content)) if _is_repeated(content) else _as_json(content)
        else:
            fields[field.json_name] = _data_type(content) if field.name in _DATA_TYPE_FIELDS else content
    return fields


def _short(value: Any) -> str:
    """The field that is set decides, since `dtype` does not always agree with it."""
    for field, content in value.ListFields():
        if field.name != "dtype":
            if _is_repeated(content):
                return f"[{', '.join(_short_item(field.name, item) for item in content)}]"
            return _short_item(field.name, content)
    dtype = _data_type(value.dtype)
    return "[]" if dtype in ("DT_TUPLE", "DT_LIST") else dtype


def _short_item(field: str, item: Any) -> str:
    match field:
        case "values":
            return _short(item)
        case "dict_val":
            return f"{text(item.key)}: {_short(item.value)}"
        case "tensor_val" | "tensor_vals":
            return f"DT_TENSOR[{_data_type(item.data_type)}] of shape {list(item.dims)}"
        case "type_val":
            return msgspec.convert(_as_json(item), OutputType).name
        case "graph" | "graphs":
            return f"graph {text(item.name)}"
        case "float_val" | "float_vals":
            return str(np.float32(item))
    return text(item) if isinstance(item, bytes) else str(item)


def _text_format(message: Any, indent: str = "") -> str:
    """As protobuf's C++ library prints it. The Python one would shorten floats, and cannot name the data types."""
    lines = []
    for field, content in message.ListFields():
        for item in content if _is_repeated(content) else [content]:
            if field.message_type:
                lines.append(f"{indent}{field.name} {{\n{_text_format(item, indent + '  ')}{indent}}}\n")
            else:
                lines.append(f"{indent}{field.name}: {_literal(field.name, item)}\n")
    return "".join(lines)


def _literal(field: str, item: Any) -> str:
    if field in _DATA_TYPE_FIELDS:
        return _data_type(item)
    if isinstance(item, bytes):
        return f'"{CEscape(item, as_utf8=False)}"'
    return str(item).lower()
