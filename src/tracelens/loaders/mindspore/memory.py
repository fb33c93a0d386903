"""Graph memory. The .pb holds every tensor's lifetime, so it decides; the JSON forms stand in for it."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.mindspore import memory_json
from tracelens.loaders.mindspore.device import Device, Row, short_name, table_of
from tracelens.loaders.mindspore.framework import Operator, Operators
from tracelens.loaders.mindspore.memory_json import LIVES_TO_END, as_json, tensor_columns
from tracelens.loaders.mindspore.memory_message import memory_message
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.schemas.mindspore import GRAPH_POOL
from tracelens.readers.files import RunFile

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

        device.read_tables("memory", partial(_tables, message, describe, _step_points(device)))
    if "graph_memory" not in device.draft.tables:
        device.read_tables("memory_details", memory_json.read_details)
        summary = device.read("memory_summary", memory_json.read_summary)
        if summary is None and (nodes := device.table("graph_nodes")):
            static = sum(device.table("graphs")["static_bytes"].to_pylist())
            summary = {"peak_bytes": pc.max(nodes["used_bytes"]).as_py(), "static_bytes": static}
        device.add("graph_memory", table_of("graph_memory", [summary] if summary else []))
    for row in device.table("graph_memory").to_pylist():
        device.add("memory_peaks", {"pool": [GRAPH_POOL], "allocated_bytes": [row["peak_bytes"]]})
        if row["capacity_bytes"]:
            device.add("device", {"memory_bytes": [row["capacity_bytes"]]})


def _step_points(device: Device) -> dict[str, str | None]:
    """The step trace's first and last operator, which the message may leave out."""
    found = [json.loads(row["json"]) for row in device.table("documents").to_pylist() if row["name"] == "step_points"]
    points = found[0] if found else {}
    return dict(points[0] if points and isinstance(points, list) else points)


def _parse(file: RunFile, notices: NoticeLog) -> Any:
    from google.protobuf.message import DecodeError

    if file.path.stat().st_size > MAX_MESSAGE_BYTES:
        raise UnreadableError(f"The file is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB for graph memory.")
    try:
        message = memory_message().FromString(file.path.read_bytes())
    except (DecodeError, UnicodeDecodeError) as error:
        raise UnreadableError("The file is cut short or damaged: it is no memory message.") from error
    if not any(graph.nodes and graph.tensors for graph in message.graphs):
        raise UnreadableError("The file holds no graph with tensors.")
    if message.capacity_bytes <= 0:
        text = "The device's capacity, which ends the file, is missing, so graphs may be missing too."
        notices.add("truncated", "warning", text, file.name)
    return message


def _tables(
    message: Any, describe: Describe, points: dict[str, str | None], file: RunFile, notices: NoticeLog
) -> dict[str, pa.Table]:
    rows: dict[str, list[Row]] = {"graphs": [], "graph_nodes": [], "graph_tensors": []}
    # A graph that is compiled again is written again.
    for graph in {graph.id: graph for graph in message.graphs if graph.nodes and graph.tensors}.values():
        nodes = sorted(graph.nodes, key=lambda node: node.id)
        if min(graph.id, graph.static_bytes, nodes[0].id, *(tensor.size for tensor in graph.tensors)) < 0:
            raise UnreadableError("The file is damaged: it holds negative sizes or ids.")
        ids = {short_name(node.name): node.id for node in nodes}
        ends = {
            "forward_start_node": ids.get(short_name(graph.forward_start or points.get("fp_start") or "")),
            "backward_end_node": ids.get(short_name(graph.backward_end or points.get("bp_end") or "")),
        }
        rows["graphs"].append({"graph": graph.id, "static_bytes": graph.static_bytes, **ends})
        tensors = _tensor_rows(graph, nodes, describe)
        rows["graph_tensors"] += tensors.values()
        rows["graph_nodes"] += _node_rows(graph, nodes, tensors, describe)
    summary = {
        "capacity_bytes": max(message.capacity_bytes, 0) or None,
        "peak_bytes": max(node["used_bytes"] for node in rows["graph_nodes"]),
        "static_bytes": sum(graph["static_bytes"] for graph in rows["graphs"]),
        "tensors": len(rows["graph_tensors"]),
    }
    return {name: table_of(name, found) for name, found in (rows | {"graph_memory": [summary]}).items()}


def _tensor_rows(graph: Any, nodes: list[Any], describe: Describe) -> dict[int, Row]:
    tensors: dict[int, Row] = {
        tensor.id: {
            "graph": graph.id,
            "tensor": tensor.id,
            "size_bytes": tensor.size,
            "lifetime": tensor.lifetime or None,
            "first_node": 0 if tensor.lifetime in _LIVES_FROM_START else tensor.life_start,
            "last_node": None if tensor.lifetime in LIVES_TO_END else tensor.life_end,
        }
        for tensor in graph.tensors
    }
    for node in nodes:
        outputs = describe(node.name)[1].side("output")
        for role, numbers in (("output", node.outputs), ("workspace", node.workspaces)):
            for slot, number in enumerate(numbers):
                if number in tensors and "role" not in tensors[number]:
                    label = slot if role == "output" else f"workspace {slot}"
                    tensors[number] |= {"role": role, "name": f"{short_name(node.name)}:{label}"}
                    if role == "output" and slot < len(outputs):
                        tensors[number] |= tensor_columns(outputs[slot])
    return tensors


def _node_rows(graph: Any, nodes: list[Any], tensors: dict[int, Row], describe: Describe) -> list[Row]:
    ids = [node.id for node in nodes]
    changes = [0] * (len(nodes) + 1)
    for tensor in tensors.values():
        first = bisect_left(ids, tensor["first_node"])
        after = len(ids) if tensor["last_node"] is None else bisect_right(ids, tensor["last_node"])
        if first < after:
            changes[first] += tensor["size_bytes"]
            changes[after] -= tensor["size_bytes"]
    rows = []
    for node, change, live in zip(nodes, changes, accumulate(changes), strict=False):
        own = [tensors[number]["size_bytes"] for number in (*node.outputs, *node.workspaces) if number in tensors]
        name, operator = describe(node.name)
        rows.append(
            {
                "graph": graph.id,
                "node": node.id,
                "name": name,
                "used_bytes": graph.static_bytes + live,
                "change_bytes": change,
                "own_bytes": sum(own),
                "own_tensors": len(own),
                "inputs": as_json(operator.side("input")),
                "outputs": as_json(operator.side("output")),
            }
        )
    return rows
