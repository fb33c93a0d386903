"""The model graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query, Response
from pydantic import BaseModel

from tracelens.analysers.graph.nodes import Graph
from tracelens.analysers.mindinsight import graphs
from tracelens.api.answers import json_answer
from tracelens.api.mindinsight.errors import PREFIX, Code, mindinsight_router
from tracelens.api.mindinsight.training.common import ByRun, Required, absent_as
from tracelens.workspace import RunData

router = mindinsight_router(f"{PREFIX}/datavisual/graphs")


@dataclass(frozen=True)
class NamedGraph:
    run: ByRun
    tag: str | None = None
    mode: Literal["normal", "optimize"] = "normal"

    async def answer(self, question: Callable[[Graph], BaseModel]) -> Response:
        def ask(data: RunData) -> BaseModel:
            with absent_as(Code.NO_GRAPH):
                graph = graphs.tagged_graph(data, self.tag, is_optimized=self.mode == "optimize")
            with absent_as(Code.NO_NODE):
                return question(graph)

        found = await self.run.ask(ask)
        return await json_answer(lambda: found)


ByGraph = Annotated[NamedGraph, Depends()]


@router.get("/nodes", operation_id="mindinsight_graph_nodes", response_model=graphs.ScopeNodes)
async def nodes(named: ByGraph, name: str = "") -> Response:
    """The children of a scope; without a name, the top of the graph."""
    return await named.answer(lambda graph: graphs.children(graph, name))


@router.get("/nodes/all", operation_id="mindinsight_graph_leaves", response_model=graphs.ScopeLeaves)
async def all_nodes(named: ByGraph, name: str = "") -> Response:
    """The operators, parameters and constants below a scope, depth first."""
    return await named.answer(lambda graph: graphs.leaves(graph, name))


@router.get("/single-node", operation_id="mindinsight_graph_single_node", response_model=graphs.NestedScope)
async def single_node(named: ByGraph, name: Required) -> Response:
    """The children of each scope that holds a node."""
    return await named.answer(lambda graph: graphs.enclosing_scopes(graph, name))


@router.get("/nodes/names", operation_id="mindinsight_graph_search", response_model=graphs.FoundNames)
async def names(
    named: ByGraph,
    search: str = "",
    offset: Annotated[int, Query(ge=0, description="The number of a page, from 0.")] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The nodes and scopes whose name holds a text, as a tree."""
    rows = slice(offset * limit, (offset + 1) * limit)
    return await named.answer(lambda graph: graphs.found_names(graph, search, rows))
