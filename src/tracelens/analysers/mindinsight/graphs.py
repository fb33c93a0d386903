"""The model graph in the form of MindInsight's routes."""

import json
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.graph.build import build_graph
from tracelens.analysers.graph.edges import Edge, edges_of
from tracelens.analysers.graph.files import GraphChoice, graph_files, graph_rows
from tracelens.analysers.graph.nodes import Graph, Node
from tracelens.analysers.memo import per_choice
from tracelens.model.errors import NotRecordedError
from tracelens.model.vocabulary.graph_operators import is_dynamic_shape_attribute
from tracelens.store.reader import RunData

_SCOPE_TYPES = {"scope": "name_scope", "fold": "aggregation_scope"}
# Newer releases write this type for the token that orders side effects. MindInsight knows that one as undefined.
_STATE_TYPE = "DT_SLICE"


class ProxyEdge(BaseModel):
    edge_type: Literal["data", "control"]


class ScopeEdge(ProxyEdge):
    shape: list[list[int]]
    data_type: str
    independent_layout: bool


class ScopeNode(BaseModel):
    name: str
    type: str
    attr: dict[str, str]
    input: dict[str, ScopeEdge]
    output: dict[str, ScopeEdge]
    proxy_input: dict[str, ProxyEdge]
    proxy_output: dict[str, ProxyEdge]
    output_i: int
    subnode_count: int
    independent_layout: bool
    is_dynamic_shape_node: bool
    stack_info: list[str] = Field(description="Always empty.")


class ScopeNodes(BaseModel):
    nodes: list[ScopeNode]


class ScopeLeaves(BaseModel):
    all_nodes_detail: list[ScopeNode]


class NoScope(BaseModel):
    pass


class NestedScope(ScopeNodes):
    scope_name: str
    children: "NestedScope | NoScope"


class FoundName(BaseModel):
    name: str
    type: str
    is_dynamic_shape_node: bool
    nodes: "list[FoundName]"


class FoundNames(BaseModel):
    nodes: list[FoundName]


def graph_tags(run: RunData, *, is_optimized: bool) -> dict[str, str]:
    """Each tag's file."""
    return {f"{file} (optimized)" if is_optimized else file: file for file in graph_files(run)}


def tagged_graph(run: RunData, tag: str | None, *, is_optimized: bool) -> Graph:
    tags = graph_tags(run, is_optimized=is_optimized)
    file = next(iter(tags.values()), None) if tag is None else tags.get(tag)
    if file is None:
        raise NotRecordedError("The run has no graph" + (f" with the tag {tag} in this mode." if tag else "."))
    return _graph(run, GraphChoice(file, is_optimized))


@per_choice
def _graph(run: RunData, choice: GraphChoice) -> Graph:
    return build_graph(graph_rows(run, choice.file), is_simplified=choice.is_simplified)


def children(graph: Graph, name: str) -> ScopeNodes:
    return ScopeNodes(nodes=list(map(_described, graph.node(name).children)))


def leaves(graph: Graph, name: str) -> ScopeLeaves:
    return ScopeLeaves(all_nodes_detail=list(map(_described, graph.node(name).leaves())))


def enclosing_scopes(graph: Graph, name: str) -> NestedScope | NoScope:
    inner: NestedScope | NoScope = NoScope()
    for scope in reversed(graph.node(name).ancestors()):
        inner = NestedScope(scope_name=scope.name, nodes=list(map(_described, scope.children)), children=inner)
    return inner


def found_names(graph: Graph, search: str, rows: slice) -> FoundNames:
    """The matches of a page, each below its scopes. A scope that matches stands for the earlier matches in it."""
    top = FoundName(name="", type="", is_dynamic_shape_node=False, nodes=[])
    entries = {graph.top: top}
    for match in graph.matching(search)[rows] if search not in ("", "/") else ():
        is_dynamic = _is_dynamic(match, *edges_of(match))
        parent = top
        for node in [*match.ancestors()[1:], match]:
            entry = entries.get(node)
            if not entry or not any(entry is each for each in parent.nodes):
                entry = FoundName(name=node.name, type=_type(node), is_dynamic_shape_node=is_dynamic, nodes=[])
                entries[node] = entry
                parent.nodes.append(entry)
            parent = entry
        parent.nodes, parent.is_dynamic_shape_node = [], is_dynamic
    return FoundNames(nodes=top.nodes)


def _described(node: Node) -> ScopeNode:
    inputs, outputs = edges_of(node)
    from_folds = sorted((edge for edge in inputs if _is_apart(edge.source)), key=lambda edge: edge.source.index)
    to_users = outputs if _is_apart(node) else []
    return ScopeNode(
        name=node.name,
        type=_type(node),
        attr=_attributes(node),
        input={edge.source.name: _edge(edge, _is_apart(edge.source)) for edge in inputs},
        output={edge.target.name: _edge(edge, False) for edge in outputs},
        proxy_input={edge.source.scope: _proxy(edge) for edge in from_folds},
        proxy_output={_fold_or_self(edge.target).name: _proxy(edge) for edge in to_users},
        output_i=node.row.output_index if node.row else 0,
        subnode_count=len(node.children),
        independent_layout=_is_apart(node),
        is_dynamic_shape_node=_is_dynamic(node, inputs, outputs),
        stack_info=[],
    )


def _type(node: Node) -> str:
    return _SCOPE_TYPES.get(node.kind, node.type)


def _attributes(node: Node) -> dict[str, str]:
    if node.kind == "parameter":
        return {"type": node.output_type, "shape": str(node.shapes)}
    attributes: dict[str, str] = json.loads(node.row.attribute_messages) if node.row else {}
    return attributes


def _fold_or_self(node: Node) -> Node:
    return node.parent if node.parent and node.parent.kind == "fold" else node


def _is_apart(node: Node) -> bool:
    """MindInsight draws a fold of parameters beside its scope, joined to it by proxies."""
    fold = _fold_or_self(node)
    return fold.kind == "fold" and fold.children[0].kind == "parameter"


def _proxy(edge: Edge) -> ProxyEdge:
    return ProxyEdge(edge_type="control" if edge.is_control else "data")


def _edge(edge: Edge, is_apart: bool) -> ScopeEdge:
    shape, data_type = edge.source.shapes, edge.source.output_type
    if data_type == _STATE_TYPE:
        shape, data_type = [], "DT_UNDEFINED"
    return ScopeEdge(edge_type=_proxy(edge).edge_type, shape=shape, data_type=data_type, independent_layout=is_apart)


def _is_dynamic(node: Node, *edges: Iterable[Edge]) -> bool:
    sources = {edge.source for side in edges for edge in side}
    if any(size in (-1, -2) for source in sources for shape in source.shapes for size in shape):
        return True
    attributes = _attributes(node).items()
    return any(is_dynamic_shape_attribute(name) and "bool_val: true" in value for name, value in attributes)
