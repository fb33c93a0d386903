"""Graph memory. The .pb holds every tensor's lifetime, so it decides; the JSON forms stand in for it."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

from tracelens.loaders.mindspore import memory_json
from tracelens.loaders.mindspore.device import Device
from tracelens.loaders.mindspore.memory_json import LIVES_TO_END, as_json
from tracelens.loaders.shared.mindspore_operators import Operator, Operators, short_name
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import Row
from tracelens.model.schemas.mindspore import (
    GRAPH_POOL,
    DocumentRow,
    GraphMemoryRow,
    GraphNodeRow,
    GraphRow,
    GraphTensorRow,
)
from tracelens.readers.files import RunFile
from tracelens.readers.protobuf import MessageError, Schema, text

MEMORY_MESSAGES = Schema(
    Memory="1 graphs Graph*, 2 capacity_bytes int64",
    Graph="1 id int64, 2 static_bytes int64, 3 nodes Node*, 4 tensors Tensor*, 5 forward_start bytes, "
    "6 backward_end bytes",
    Node="1 name bytes, 2 id int64, 3 inputs int64*, 4 outputs int64*, 5 workspaces int64*",
    Tensor="1 id int64, 2 size int64, 4 life_start int64, 5 life_end int64, 6 lifetime bytes",
)
MAX_MESSAGE_BYTES = 512 * 2**20
_LIVES_FROM_START = ("LifeLongGraphStart", "LifeLongGraphAll")

# The message gives only the last part of a node's name. Other files have the full name and the shapes.
Describe = Callable[[str], tuple[str, Operator]]


def add_graph_memory(device: Device, operators: Operators) -> None:
    if message := device.read("memory", _parse):
        described = Operators(device.read("memory_details", memory_json.read_nodes) or {})

        def describe(name: str) -> tuple[str, Operator]:
            known = described if described[name].tensors or not operators[name].tensors else operators
            return known.full_name(name), known[name]

        device.read_rows("memory", partial(_rows, message, describe, _step_points(device)))
    if "graph_memory" not in device.draft.tables:
        device.read_rows("memory_details", memory_json.read_details)
        device.read_rows("memory_summary", memory_json.read_summary)
    if "graph_memory" not in device.draft.tables and (nodes := device.rows(GraphNodeRow)):
        static = sum(graph.static_bytes for graph in device.rows(GraphRow))
        device.add_rows([GraphMemoryRow(peak_bytes=max(node.used_bytes for node in nodes), static_bytes=static)])
    for row in device.rows(GraphMemoryRow):
        device.add("memory_peaks", {"pool": [GRAPH_POOL], "allocated_bytes": [row.peak_bytes]})
        if row.capacity_bytes:
            device.add("device", {"memory_bytes": [row.capacity_bytes]})


def _step_points(device: Device) -> dict[str, str | None]:
    """The step trace's first and last operator, which the message may leave out."""
    found = [json.loads(row.json) for row in device.rows(DocumentRow) if row.name == "step_points"]
    points = found[0] if found else {}
    return dict(points[0] if points and isinstance(points, list) else points)


def _parse(file: RunFile, notices: NoticeLog) -> Any:
    try:
        message = MEMORY_MESSAGES.parse("Memory", file.content(MAX_MESSAGE_BYTES, "graph memory"))
    except MessageError as error:
        raise UnreadableError("The file is cut short or damaged: it does not hold MindSpore's memory data.") from error
    if not any(graph.nodes and graph.tensors for graph in message.graphs):
        raise UnreadableError("The file holds no graph with tensors.")
    if message.capacity_bytes <= 0:
        lack = "The device's capacity, which ends the file, is missing, so graphs may be missing too."
        notices.add("truncated", "warning", lack, file.name)
    return message


def _rows(
    message: Any, describe: Describe, points: dict[str, str | None], file: RunFile, notices: NoticeLog
) -> Iterator[Row]:
    peak = static = tensor_count = 0
    # A graph that is compiled again is written again.
    for graph in {graph.id: graph for graph in message.graphs if graph.nodes and graph.tensors}.values():
        nodes = sorted(graph.nodes, key=lambda node: node.id)
        if min(graph.id, graph.static_bytes, nodes[0].id, *(tensor.size for tensor in graph.tensors)) < 0:
            raise UnreadableError("The file is damaged: it holds negative sizes or ids.")
        ids = {short_name(text(node.name)): node.id for node in nodes}
        yield GraphRow(
            graph=graph.id,
            static_bytes=graph.static_bytes,
            forward_start_node=ids.get(short_name(text(graph.forward_start) or points.get("fp_start") or "")),
            backward_end_node=ids.get(short_name(text(graph.backward_end) or points.get("bp_end") or "")),
        )
        tensors = _tensor_rows(graph, nodes, describe)
        yield from tensors.values()
        for node in _node_rows(graph, nodes, tensors, describe):
            peak = max(peak, node.used_bytes)
            yield node
        static += graph.static_bytes
        tensor_count += len(tensors)
    capacity = max(message.capacity_bytes, 0) or None
    yield GraphMemoryRow(capacity_bytes=capacity, peak_bytes=peak, static_bytes=static, tensors=tensor_count)


def _tensor_rows(graph: Any, nodes: list[Any], describe: Describe) -> dict[int, GraphTensorRow]:
    tensors = {
        tensor.id: GraphTensorRow(
            graph=graph.id,
            tensor=tensor.id,
            size_bytes=tensor.size,
            lifetime=text(tensor.lifetime) or None,
            first_node=0 if text(tensor.lifetime) in _LIVES_FROM_START else tensor.life_start,
            last_node=None if text(tensor.lifetime) in LIVES_TO_END else tensor.life_end,
        )
        for tensor in graph.tensors
    }
    for node in nodes:
        name = text(node.name)
        outputs = describe(name)[1].side("output")
        for role, numbers in (("output", node.outputs), ("workspace", node.workspaces)):
            for slot, number in enumerate(numbers):
                if (row := tensors.get(number)) and not row.role:
                    label = slot if role == "output" else f"workspace {slot}"
                    row.role, row.name = role, f"{short_name(name)}:{label}"
                    if role == "output" and slot < len(outputs):
                        output = outputs[slot]
                        row.shape, row.format, row.data_type = output.dimensions, output.format, output.data_type
    return tensors


def _node_rows(
    graph: Any, nodes: list[Any], tensors: dict[int, GraphTensorRow], describe: Describe
) -> Iterator[GraphNodeRow]:
    ids = [node.id for node in nodes]
    changes = [0] * (len(nodes) + 1)
    for tensor in tensors.values():
        first = bisect_left(ids, tensor.first_node)
        after = len(ids) if tensor.last_node is None else bisect_right(ids, tensor.last_node)
        if first < after:
            changes[first] += tensor.size_bytes
            changes[after] -= tensor.size_bytes
    for node, change, live in zip(nodes, changes, accumulate(changes), strict=False):
        own = [tensors[number].size_bytes for number in (*node.outputs, *node.workspaces) if number in tensors]
        name, operator = describe(text(node.name))
        yield GraphNodeRow(
            graph=graph.id,
            node=node.id,
            name=name,
            used_bytes=graph.static_bytes + live,
            change_bytes=change,
            own_bytes=sum(own),
            own_tensors=len(own),
            inputs=as_json(operator.side("input")),
            outputs=as_json(operator.side("output")),
        )
