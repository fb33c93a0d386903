"""Finding the nodes of a model graph, and looking at one."""

import json
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.graph.answers import ModelNode, NodeName, TimedGraphQuery, described
from tracelens.analysers.graph.edges import Edge, edges_of
from tracelens.analysers.graph.files import TABLE, graph_files
from tracelens.analysers.graph.nodes import Node
from tracelens.analysers.graph.outline import outline_of
from tracelens.analysers.graph.times import times_of
from tracelens.analysers.ordering import ordered
from tracelens.model.queries import Order, Page, PageQuery, SearchText
from tracelens.store.reader import RunData


class GraphFile(BaseModel):
    file: str


class GraphSearchQuery(PageQuery, TimedGraphQuery):
    search: SearchText = Field(
        default="", description="A part of the name, in any case, that ends after its last slash. Default: operators."
    )
    sort: Literal["position", "name", "time_ns"] = "position"
    order: Order = "asc"


class NodeQuery(PageQuery, TimedGraphQuery):
    """The inputs and the outputs are paged together."""

    name: NodeName


class NodeEdge(BaseModel):
    node: str = Field(description="The other end.")
    label: str
    is_control: bool
    type: str | None = Field(description="Of the source's whole output.")
    shapes: list[list[int]] = Field(description="The same. A size below 0 is not known until the graph runs.")


class NodeDetails(ModelNode):
    recorded_name: str | None = Field(description="As in the file, without folds.")
    attributes: dict[str, str]
    stack: str | None = Field(description="The Python stack that made it; a dump's graphs have one.")
    inputs: Page[NodeEdge]
    outputs: Page[NodeEdge]
    unplaced_ns: int | None = Field(description="The part of a scope's time that is in none of its children's.")
    shared_ns: int | None = Field(description="Of this and other operators, which the profile does not tell apart.")
    shared_by: int | None = Field(description="How many those are.")


@analyser("model-graph/files", needs=(TABLE,))
def model_graph_files(run: RunData, query: PageQuery) -> Page[GraphFile]:
    """The files that hold a graph. Of a folder's summaries, only the newest counts."""
    files = [GraphFile(file=name) for name in graph_files(run)]
    return Page[GraphFile](items=query.page_of(files), total=len(files))


@analyser("model-graph/search", needs=(TABLE,))
def model_graph_search(run: RunData, query: GraphSearchQuery) -> Page[ModelNode]:
    """The operators, parameters, constants and scopes of the model graph whose name holds a text."""
    choice = query.choice(run)
    outline, times = outline_of(run, choice), times_of(run, choice, query.rank)
    found = [node for node in outline.graph.matching(query.search) if query.search or node.kind == "operator"]
    if query.sort == "time_ns":
        found = ordered(found, (times.total_ns if times else {}).get, query.order)
    else:
        found = ordered(found, query.sort, query.order)
    return Page[ModelNode](items=[described(node, outline, times) for node in query.page_of(found)], total=len(found))


@analyser("model-graph/node", needs=(TABLE,))
def model_graph_node(run: RunData, query: NodeQuery) -> NodeDetails:
    """A node's attributes, inputs and outputs, with shapes and types. A scope's are those that enter and leave it."""
    choice = query.choice(run)
    outline, times = outline_of(run, choice), times_of(run, choice, query.rank)
    node = outline.graph.node(query.name)
    inputs, outputs = edges_of(node)
    # Several operators of a scope may use the same value.
    inputs = list({edge.source: edge for edge in inputs}.values())
    summary, row = described(node, outline, times), node.row
    shared = times.shared.get(node) if times else None
    unplaced_ns = None
    if times and summary.time_ns is not None and not row:
        unplaced_ns = summary.time_ns - sum(times.total_ns[child] for child in node.children)
    return NodeDetails(
        **dict(summary),
        recorded_name=row.name if row else None,
        attributes=json.loads(row.attributes) if row else {},
        stack=row.stack if row else None,
        inputs=Page(items=[_edge(edge, edge.source) for edge in query.page_of(inputs)], total=len(inputs)),
        outputs=Page(items=[_edge(edge, edge.target) for edge in query.page_of(outputs)], total=len(outputs)),
        unplaced_ns=unplaced_ns,
        shared_ns=shared.total_ns if shared else None,
        shared_by=shared.operators if shared else None,
    )


def _edge(edge: Edge, other: Node) -> NodeEdge:
    return NodeEdge(
        node=other.name,
        label=other.label,
        is_control=edge.is_control,
        type=edge.source.output_type or None,
        shapes=edge.source.shapes,
    )
