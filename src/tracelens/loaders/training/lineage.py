"""MindSpore's lineage files: how a model was trained and evaluated, and on which data pipeline."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tracelens.loaders.base import Source
from tracelens.loaders.training.messages import MINDSPORE_MESSAGES
from tracelens.loaders.training.record_files import RecordLoader, Rows, mindspore_files, one_source_each, payloads
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.training import MINDSPORE_LINEAGE
from tracelens.readers.files import RunFile
from tracelens.readers.protobuf import text
from tracelens.readers.records import Block

_DEEPEST_JSON = 32
# The messages of a record that hold plain facts, and the names of those fields that do not keep their own.
_SECTIONS = {
    ("train", "parameters"): {},
    ("train", "dataset"): {"path": "train_dataset_path", "size": "train_dataset_count"},
    ("train", "algorithm"): {},
    ("train", "model"): {"path": "model_path", "size": "model_size"},
    ("evaluation", "dataset"): {"path": "test_dataset_path", "size": "test_dataset_count"},
}


class LineageLoader(RecordLoader):
    name = MINDSPORE_LINEAGE
    looks_for = "MindSpore lineage files (*.summary.<seconds>.*_lineage)"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return one_source_each(mindspore_files([file for file in files if file.name.endswith("_lineage")]))

    def decode(self, blocks: Iterator[Block], rows: Rows) -> None:
        for payload in payloads(blocks):
            with rows.reading("A record"):
                for part, name, value in _facts(MINDSPORE_MESSAGES.parse("LineageEvent", payload)):
                    rows.add("lineage", part=part, name=name, json=json.dumps(value))


def _facts(event: Any) -> Iterator[tuple[str, str, object]]:
    for (part, section), renamed in _SECTIONS.items():
        for field, value in getattr(getattr(event, part), section).ListFields():
            name = renamed.get(field.name, field.name)
            yield part, name, _model_path(value) if name == "model_path" else _plain(value)
    if event.HasField("dataset"):
        yield "dataset", "dataset_graph", _pipeline(event.dataset)
    yield from (("user", name, value) for name, value in _user_values(event.user))
    if event.evaluation.metric:
        metrics = _json_object(event.evaluation.metric)
        if metrics is None:
            raise UnreadableError("its metrics are not a JSON object")
        yield from (("metric", name, value) for name, value in metrics.items())


def _plain(value: object) -> object:
    """A float here is a float32, which gets its shortest spelling: 0.05, not 0.05000000074505806."""
    if isinstance(value, bytes):
        return text(value)
    return float(str(np.float32(value))) if isinstance(value, float) else value


def _json_object(encoded: bytes) -> dict[str, Any] | None:
    try:
        # Written out and read again, which replaces an escape that is half a character.
        value = json.loads(json.dumps(json.loads(text(encoded)), ensure_ascii=False).encode(errors="replace"))
        return value if isinstance(value, dict) and _depth(value) <= _DEEPEST_JSON else None
    except (ValueError, RecursionError):
        return None


def _depth(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, items), default=0)


def _model_path(encoded: bytes) -> object:
    path = (_json_object(encoded) or {}).get("ckpt", text(encoded))
    return path if isinstance(path, str) else None


def _user_values(user: Any, prefix: str = "") -> Iterator[tuple[str, object]]:
    for item in user.items:
        yield from _user_values(item, prefix)
    for entry in user.nested:
        yield from _user_values(entry.value, f"{prefix}{text(entry.key)}/")
    for entry in (*user.ints, *user.doubles, *user.texts):
        yield prefix + text(entry.key), text(entry.value) if isinstance(entry.value, bytes) else entry.value


def _pipeline(graph: Any) -> dict[str, Any]:
    """The root is the last operation. The writer wraps it in a node that holds nothing else."""
    is_wrapper = len(graph.children) == 1 and [field.name for field, _ in graph.ListFields()] == ["children"]
    return _node(graph.children[0] if is_wrapper else graph)


def _node(graph: Any) -> dict[str, Any]:
    node = _options(graph.options) | {"children": [_node(child) for child in graph.children]}
    if graph.operations:
        node["operations"] = [_operation(operation) for operation in graph.operations]
    if sampler := _operation(graph.sampler):
        node["sampler"] = sampler
    return node


def _operation(operation: Any) -> dict[str, Any]:
    lists = {name: list(map(_plain, getattr(operation, name))) for name in ("size", "weights")}
    return _options(operation.options) | {name: values for name, values in lists.items() if values}


def _options(options: Any) -> dict[str, Any]:
    values = {text(entry.key): entry.value for entry in (*options.bools, *options.ints, *options.doubles)}
    values |= {text(entry.key): None if entry.value == b"None" else text(entry.value) for entry in options.texts}
    return values | {text(entry.key): [text(item) or None for item in entry.value.items] for entry in options.lists}
