"""The JSON forms of graph memory. They give sizes in GiB, and may lack most nodes' tensors and the peak."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from tracelens.loaders.shared.mindspore_operators import Operator, Tensor
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import Row
from tracelens.model.schemas.mindspore import GraphMemoryRow, GraphNodeRow, GraphRow, GraphTensorRow
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json

LIVES_TO_END = ("LifeLongGraphEnd", "LifeLongGraphAll")

Gibibytes = Annotated[float, msgspec.Meta(ge=0, le=2**20)]
Number = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class _Summary(msgspec.Struct):
    peak_mem: Gibibytes
    capacity: Gibibytes | None = None
    static_mem: Gibibytes | None = None
    allocations: Number | None = None


class Node(msgspec.Struct):
    node_id: Number
    fullname: str
    allocations: Number | None = None
    size: Gibibytes | None = None
    allocated: float | None = None
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []


class _LiveTensor(Tensor, kw_only=True):
    tensor_id: Number
    size: Gibibytes
    life_start: Number
    life_end: Number
    life_long: str | None = None
    tensor_name: str | None = None
    type: str | None = None


class _Nodes(msgspec.Struct):
    nodes: list[Node]


class _Graph(_Nodes):
    graph_id: Number
    static_mem: Gibibytes
    lines: list[Gibibytes]
    fp_start: Number | None = None
    bp_end: Number | None = None
    # A list for each node, or the first node's tensors without the outer list.
    breakdowns: list[list[_LiveTensor] | _LiveTensor] = []


def read_summary(file: RunFile, notices: NoticeLog) -> Iterator[GraphMemoryRow]:
    summary = read_json(file, _Summary)
    yield GraphMemoryRow(
        capacity_bytes=_known_bytes(summary.capacity) or None,
        peak_bytes=_bytes(summary.peak_mem),
        static_bytes=_known_bytes(summary.static_mem),
        tensors=summary.allocations,
    )


def read_nodes(file: RunFile, notices: NoticeLog) -> dict[str, Operator]:
    """The nodes by name, for the shapes that the .pb lacks."""
    return {
        node.fullname: Operator(
            tensors={
                f"{side}_{slot}": tensor
                for side, tensors in (("input", node.inputs), ("output", node.outputs))
                for slot, tensor in enumerate(tensors)
            }
        )
        for graph in read_json(file, dict[str, _Nodes]).values()
        for node in graph.nodes
    }


def read_details(file: RunFile, notices: NoticeLog) -> Iterator[Row]:
    for graph in {graph.graph_id: graph for graph in read_json(file, dict[str, _Graph]).values()}.values():
        if len(graph.lines) != len(graph.nodes):
            raise UnreadableError(f"Graph {graph.graph_id} has {len(graph.nodes)} nodes but {len(graph.lines)} lines.")
        if not graph.nodes:
            continue
        lists = [entry for entry in graph.breakdowns if isinstance(entry, list)]
        if loose := [entry for entry in graph.breakdowns if not isinstance(entry, list)]:
            lists = [loose]
        yield GraphRow(
            graph=graph.graph_id,
            static_bytes=_bytes(graph.static_mem),
            forward_start_node=graph.fp_start,
            backward_end_node=graph.bp_end,
            tensors_known_at=[node.node_id for node in graph.nodes[: len(lists)]],
        )
        ordered = sorted(zip(graph.nodes, graph.lines, strict=True), key=lambda pair: pair[0].node_id)
        yield from (_node_row(graph.graph_id, node, used) for node, used in ordered)
        live = {tensor.tensor_id: tensor for entry in lists for tensor in entry}
        yield from (_tensor_row(graph.graph_id, live[number]) for number in sorted(live))


def as_json(tensors: list[Tensor]) -> str:
    return msgspec.json.encode(tensors).decode()


def _node_row(graph: int, node: Node, used: float) -> GraphNodeRow:
    return GraphNodeRow(
        graph=graph,
        node=node.node_id,
        name=node.fullname,
        used_bytes=_bytes(used),
        change_bytes=_known_bytes(node.allocated),
        own_bytes=_known_bytes(node.size),
        own_tensors=node.allocations,
        inputs=as_json(node.inputs),
        outputs=as_json(node.outputs),
    )


def _tensor_row(graph: int, tensor: _LiveTensor) -> GraphTensorRow:
    return GraphTensorRow(
        graph=graph,
        tensor=tensor.tensor_id,
        name=tensor.tensor_name,
        role=tensor.type,
        size_bytes=_bytes(tensor.size),
        lifetime=tensor.life_long,
        first_node=tensor.life_start,
        last_node=None if tensor.life_long in LIVES_TO_END else tensor.life_end,
        shape=tensor.dimensions,
        format=tensor.format,
        data_type=tensor.data_type,
    )


def _bytes(gibibytes: float) -> int:
    return round(gibibytes * 2**30)


def _known_bytes(gibibytes: float | None) -> int | None:
    return None if gibibytes is None else _bytes(gibibytes)
