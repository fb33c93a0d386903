"""The memory that MindSpore plans for a graph, node by node. Fragmentation is not included."""

import re
from typing import Any, Literal

import pyarrow as pa
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import table_page
from tracelens.analysers.rows import as_models, matching
from tracelens.analysers.thinning import thinned_rows
from tracelens.model.columns import exact_sum, ints
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.queries import Index, Order, Page, PageQuery, RankQuery, SearchText
from tracelens.model.schemas.mindspore import GraphMemoryRow, GraphRow
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.store.reader import Recording, RunData

NO_GRAPH_MEMORY = "graph memory. Record with MindSpore's Profiler(profile_memory=True), in graph mode on Ascend."


class Graph(BaseModel):
    graph: int
    nodes: int
    static_bytes: int
    peak_bytes: int = Field(description="Static memory plus the tensors that are alive at `peak_node`.")
    peak_node: int
    peak_node_name: str
    forward_start_node: int | None
    backward_end_node: int | None


class GraphMemory(BaseModel):
    rank: int
    capacity_bytes: int | None
    peak_bytes: int
    static_bytes: int | None = Field(description="Summed over the graphs.")
    tensors: int | None
    graphs: list[Graph]


class GraphCurve(BaseModel):
    rank: int
    graph: Graph
    nodes: list[int] = Field(description="In execution order.")
    names: list[str]
    used_bytes: list[int]
    total: int = Field(description="Nodes in the range, before thinning.")
    thinned: bool


class GraphNode(BaseModel):
    node: int
    name: str
    used_bytes: int
    change_bytes: int | None = Field(description="The change in `used_bytes` since the node before.")
    own_bytes: int | None = Field(description="Its outputs and workspaces.")
    own_tensors: int | None


class GraphNodes(Page[GraphNode]):
    rank: int
    graph: int


class LiveTensor(BaseModel):
    tensor: int
    name: str | None = Field(description="The node that makes it, and which of its outputs it is.")
    role: str | None = Field(description="output or workspace; null if no node makes it.")
    size_bytes: int
    lifetime: str | None
    first_node: int
    last_node: int | None = Field(description="Null if it lives to the graph's end.")
    shape: list[int] | None
    format: str | None
    data_type: str | None


class LiveTensors(Page[LiveTensor]):
    rank: int
    graph: int
    node: GraphNode
    static_bytes: int
    unlisted_bytes: int = Field(description="Live memory that the file does not list by tensor; 0 with a .pb file.")


class _GraphQuery(RankQuery):
    graph: Index | None = Field(default=None, description="Default: the graph with the highest peak.")


class CurveQuery(_GraphQuery):
    first_node: Index = 0
    last_node: Index | None = None
    max_points: int = Field(default=2000, ge=4, le=100_000)


class NodesQuery(_GraphQuery, PageQuery):
    search: SearchText = Field(default="", description="A part of the name, in any case.")
    sort: Literal["node", "used_bytes", "change_bytes", "own_bytes"] = "own_bytes"
    order: Order = "desc"


class TensorsQuery(_GraphQuery, PageQuery):
    node: Index | None = Field(default=None, description="Default: the peak.")


@analyser("graph-memory", needs=("graph_memory",))
def graph_memory(run: RunData, query: RankQuery) -> GraphMemory:
    """The device's capacity, and the peak of each MindSpore graph."""
    recording = memory_recording(run, query.rank, "graph_memory")
    totals = recording.rows_as(GraphMemoryRow)[0]
    return GraphMemory(rank=recording.rank, graphs=graphs_of(recording), **asdict(totals))


@analyser("graph-memory/curve", needs=("graph_nodes",))
def graph_memory_curve(run: RunData, query: CurveQuery) -> GraphCurve:
    """Memory in use at each node of a graph. Thinning keeps the extremes and the last point."""
    recording = memory_recording(run, query.rank)
    graph = chosen_graph(recording, query.graph)
    nodes = nodes_of(recording, graph.graph)
    ids = ints(nodes["node"])
    nodes = nodes.filter((ids >= query.first_node) & (ids <= (ids[-1] if query.last_node is None else query.last_node)))
    kept = nodes.take(thinned_rows([ints(nodes["used_bytes"])], query.max_points))
    return GraphCurve(
        rank=recording.rank,
        graph=graph,
        nodes=kept["node"].to_pylist(),
        names=kept["name"].to_pylist(),
        used_bytes=kept["used_bytes"].to_pylist(),
        total=len(nodes),
        thinned=len(kept) < len(nodes),
    )


@analyser("graph-memory/nodes", needs=("graph_nodes",))
def graph_memory_nodes(run: RunData, query: NodesQuery) -> GraphNodes:
    """The nodes of a graph; by default those that allocate most come first."""
    recording = memory_recording(run, query.rank)
    graph = chosen_graph(recording, query.graph).graph
    nodes = matching(nodes_of(recording, graph), search=query.search)
    items = as_models(GraphNode, table_page(nodes, query.sort, query.order, query.rows))
    return GraphNodes(items=items, total=len(nodes), rank=recording.rank, graph=graph)


@analyser("graph-memory/tensors", needs=("graph_tensors",))
def graph_memory_tensors(run: RunData, query: TensorsQuery) -> LiveTensors:
    """The tensors that are alive at one node, by default at the peak; the largest first."""
    recording = memory_recording(run, query.rank)
    graph = chosen_graph(recording, query.graph)
    node = chosen_node(recording, graph.graph, graph.peak_node if query.node is None else query.node)
    tensors = tensors_at(recording, graph.graph, node.node)
    listed_bytes = exact_sum(ints(tensors["size_bytes"]))
    return LiveTensors(
        items=[live_tensor(row) for row in table_page(tensors, "size_bytes", "desc", query.rows).to_pylist()],
        total=len(tensors),
        rank=recording.rank,
        graph=graph.graph,
        node=node,
        static_bytes=graph.static_bytes,
        unlisted_bytes=max(node.used_bytes - graph.static_bytes - listed_bytes, 0),
    )


def memory_recording(run: RunData, rank: int | None, table: str = "graphs") -> Recording:
    recordings = run.ranks[run.rank_with(table, rank, NO_GRAPH_MEMORY)]
    return next(recording for recording in reversed(recordings) if recording.has(table))


def graphs_of(recording: Recording) -> list[Graph]:
    graphs = []
    for row in recording.rows_as(GraphRow):
        nodes = nodes_of(recording, row.graph)
        (peak,) = nodes.slice(int(ints(nodes["used_bytes"]).argmax()), 1).to_pylist()
        at_peak = {"peak_bytes": peak["used_bytes"], "peak_node": peak["node"], "peak_node_name": peak["name"]}
        graphs.append(Graph(nodes=len(nodes), **asdict(row), **at_peak))
    return graphs


def chosen_graph(recording: Recording, wanted: int | None) -> Graph:
    graphs = graphs_of(recording)
    if found := [graph for graph in graphs if wanted in (None, graph.graph)]:
        return max(found, key=lambda graph: graph.peak_bytes)
    known = ", ".join(str(graph.graph) for graph in graphs)
    raise NotFoundError(f"Rank {recording.rank} has no graph {wanted}. It has: {known}.")


def nodes_of(recording: Recording, graph: int) -> pa.Table:
    nodes = recording.table("graph_nodes")
    return nodes.filter(ints(nodes["graph"]) == graph)


def chosen_node(recording: Recording, graph: int, wanted: int) -> GraphNode:
    nodes = nodes_of(recording, graph)
    ids = ints(nodes["node"])
    for row in nodes.filter(ids == wanted).to_pylist():
        return GraphNode(**row)
    raise NotFoundError(f"Graph {graph} has no node {wanted}; its nodes are {ids[0]} to {ids[-1]}.")


def tensors_at(recording: Recording, graph: int, node: int) -> pa.Table:
    known_at = next(row.tensors_known_at for row in recording.rows_as(GraphRow) if row.graph == graph)
    if known_at is not None and node not in known_at:
        raise NotRecordedError(
            f"The memory details of rank {recording.rank} list no tensors for node {node}. "
            "Put memory_usage_N.pb beside them: it has those of every node."
        )
    tensors = recording.table("graph_tensors")
    is_alive = (ints(tensors["first_node"]) <= node) & (node <= ints(tensors["last_node"], TIME_LIMIT_NS))
    return tensors.filter(is_alive & (ints(tensors["graph"]) == graph))


def live_tensor(row: dict[str, Any]) -> LiveTensor:
    shape = None if row["shape"] is None else [int(size) for size in re.findall(r"-?[0-9]{1,18}", row["shape"])]
    return LiveTensor(**row | {"shape": shape})
