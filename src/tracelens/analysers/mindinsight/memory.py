"""Graph memory, in GiB."""

import json

from pydantic import BaseModel, Field, JsonValue

from tracelens.analysers.memory.graph import (
    NO_GRAPH_MEMORY,
    chosen_graph,
    chosen_node,
    graphs_of,
    live_tensor,
    nodes_of,
    tensors_at,
)
from tracelens.analysers.memory.pools import pools_of
from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.units import GIB, gib
from tracelens.analysers.rows import device_of
from tracelens.model.errors import NotRecordedError
from tracelens.model.schemas.mindspore import GraphMemoryRow
from tracelens.store.reader import Recording


class Totals(BaseModel):
    capacity: float | None
    allocations: int | None
    deallocations: int | None
    peak_mem: float | None
    static_mem: float | None


class GraphMemoryUse(BaseModel):
    summary: Totals | None = None
    is_heterogeneous: bool = Field(default=False, description="True if there are host operators but no memory data.")


class Node(BaseModel):
    name: str
    fullname: str
    node_id: int
    allocations: int | None
    size: float | None
    allocated: float | None
    inputs: JsonValue
    outputs: JsonValue


class GraphDetails(BaseModel):
    graph_id: int
    static_mem: float
    fp_start: int | None
    bp_end: int | None
    lines: list[float]
    nodes: list[Node]


DetailsByGraph = dict[str, GraphDetails]


class Breakdown(BaseModel):
    tensor_name: str | None
    tensor_id: int
    size: float
    type: str | None
    shape: list[int] | None
    format: str | None
    data_type: str | None
    life_long: str | None
    life_start: int
    life_end: int


class Breakdowns(BaseModel):
    breakdowns: list[Breakdown]


class RankPeak(BaseModel):
    rank_id: int
    capacity: float | None
    peak_mem: float | None


def memory_use(folder: Folder, rank: int) -> GraphMemoryUse:
    if totals := totals_of(folder, rank):
        return GraphMemoryUse(summary=totals)
    if folder.has_host_operators(rank):
        return GraphMemoryUse(is_heterogeneous=True)
    raise NotRecordedError(f"Device {rank} has no {NO_GRAPH_MEMORY}")


def peaks_of_ranks(folder: Folder) -> list[RankPeak]:
    """The peak of every rank that has memory data."""
    return [
        RankPeak(rank_id=rank, capacity=totals.capacity, peak_mem=totals.peak_mem)
        for rank in folder.run.ranks
        if (totals := totals_of(folder, rank))
    ]


def totals_of(folder: Folder, rank: int) -> Totals | None:
    for row in folder.rows(rank, GraphMemoryRow):
        return Totals(
            capacity=gib(row.capacity_bytes),
            allocations=row.tensors,
            deallocations=row.tensors,
            peak_mem=gib(row.peak_bytes),
            static_mem=gib(row.static_bytes),
        )
    if not folder.recordings(rank, "memory_peaks"):
        return None
    pool = pools_of(folder.run, rank)[0]
    return Totals(
        capacity=gib(device_of(folder.run.ranks[rank]).memory_bytes),
        allocations=None,
        deallocations=None,
        peak_mem=gib(pool.peak_allocated_bytes or pool.peak_reserved_bytes),
        static_mem=None,
    )


def _with_graphs(folder: Folder, rank: int) -> Recording:
    if recording := folder.recording(rank, "graphs"):
        return recording
    raise NotRecordedError(f"Device {rank} has no {NO_GRAPH_MEMORY}")


def details(folder: Folder, rank: int) -> DetailsByGraph:
    recording = _with_graphs(folder, rank)
    by_graph = {}
    for graph in graphs_of(recording):
        rows = nodes_of(recording, graph.graph).to_pylist()
        nodes = [
            Node(
                name=row["name"].rpartition("/")[2],
                fullname=row["name"],
                node_id=row["node"],
                allocations=row["own_tensors"],
                size=gib(row["own_bytes"]),
                allocated=gib(row["change_bytes"]),
                inputs=json.loads(row["inputs"]),
                outputs=json.loads(row["outputs"]),
            )
            for row in rows
        ]
        by_graph[str(graph.graph)] = GraphDetails(
            graph_id=graph.graph,
            static_mem=graph.static_bytes / GIB,
            fp_start=graph.forward_start_node,
            bp_end=graph.backward_end_node,
            lines=[row["used_bytes"] / GIB for row in rows],
            nodes=nodes,
        )
    return by_graph


def breakdowns(folder: Folder, rank: int, graph_id: int, node_id: int) -> Breakdowns:
    recording = _with_graphs(folder, rank)
    graph = chosen_graph(recording, graph_id)
    node = chosen_node(recording, graph.graph, node_id)
    return Breakdowns(
        breakdowns=[
            Breakdown(
                tensor_name=tensor.name,
                tensor_id=tensor.tensor,
                size=tensor.size_bytes / GIB,
                type=tensor.role,
                shape=tensor.shape,
                format=tensor.format,
                data_type=tensor.data_type,
                life_long=tensor.lifetime,
                life_start=tensor.first_node,
                life_end=graph.nodes if tensor.last_node is None else tensor.last_node,
            )
            for tensor in map(live_tensor, tensors_at(recording, graph.graph, node.node).to_pylist())
            if tensor.role == "output"
        ]
    )
