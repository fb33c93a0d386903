"""msprobe's dump.json: statistics for each call, and the .npy files that it may name."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from tracelens.loaders.base import LoadContext, Source
from tracelens.loaders.dumps.dtypes import plain_dtype
from tracelens.loaders.dumps.entries import Entry, tensor_columns
from tracelens.loaders.dumps.names import place_of
from tracelens.loaders.dumps.tensor_files import attach_npy
from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import json_text, python_json

_SECTIONS = {
    "input_args": ("input", ""),
    "input": ("input", ""),
    "input_kwargs": ("input", ""),
    "parameters": ("input", "parameters"),
    "output": ("output", ""),
}
_MAX_NESTING = 32


class _Document(msgspec.Struct):
    data: dict[str, object]
    framework: object = None
    task: object = None
    level: object = None


def read_msprobe(source: Source, context: LoadContext) -> Iterable[RecordingDraft]:
    index = source.files[0]
    # Not by `read_json`, which turns NaN into null; here it is the very thing sought.
    document = python_json(json_text(index), _Document)
    # A name from the document is only ever looked up, never joined to a path.
    positions = {file.path.name: position for position, file in enumerate(source.files) if position}
    operators = []
    for key, call in document.data.items():
        tensors = []
        for direction, slot, tensor in _tensors_of(call):
            tensors.append(entry := _entry(index, key, direction, slot, tensor))
            if position := positions.get(str(tensor.get("data_name"))):
                with context.reading(source.files[position]):
                    attach_npy(entry, source.files[position], position)
        operators += [tensors] if tensors else []
    place = place_of(index.path.parent)
    facts = {key: str(value) for key in ("framework", "task", "level") if (value := getattr(document, key))}
    return [RecordingDraft(place.rank, {"dump_tensors": tensor_columns(operators, place)}, facts=facts)]


def _tensors_of(call: object) -> Iterator[tuple[str, str, dict[str, Any]]]:
    if not isinstance(call, dict):
        return
    # The entry for a module's gradients has one key for each parameter.
    sections = _SECTIONS if call.keys() & _SECTIONS.keys() else {key: ("output", key) for key in call}
    for section, (direction, prefix) in sections.items():
        for slot, tensor in _nested(call.get(section), [prefix] if prefix else []):
            yield direction, slot, tensor


def _nested(value: object, path: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    if len(path) > _MAX_NESTING:
        raise UnreadableError(f"Arguments are nested more than {_MAX_NESTING} deep.")
    if isinstance(value, dict) and isinstance(value.get("dtype"), str) and "shape" in value:
        yield ".".join(path) or "0", value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(item, [*path, str(key)])


def _entry(file: RunFile, key: str, direction: str, slot: str, tensor: dict[str, Any]) -> Entry:
    # Functional.conv2d.0.forward and Module.conv1.Conv2d.forward.0: the type stands before the counter and the pass.
    words = re.sub(r"(\.([0-9]+|forward|backward|parameters_grad))+$", "", key)
    entry = Entry(file=file.name, op_type=words.rpartition(".")[2], op_name=key, direction=direction, slot=slot)
    entry.dtype = plain_dtype(tensor["dtype"])
    shape = tensor["shape"]
    if isinstance(shape, list):
        lengths = [int(length) for length in map(_number, shape) if length is not None and 0 <= length < 2**53]
        entry.shape = lengths if len(lengths) == len(shape) else None
    entry.min, entry.max, entry.mean, entry.norm = (_number(tensor.get(key)) for key in ("Min", "Max", "Mean", "Norm"))
    entry.judge_finiteness()
    if str(tensor.get("data_name")).endswith(".pt"):
        entry.problem = "Its values are in a .pt file, which is a pickle and is never loaded."
    return entry


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
