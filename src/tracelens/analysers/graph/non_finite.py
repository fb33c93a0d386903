"""Where in the model graph a dump's first NaN or infinity lies."""

import json
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.dumps.catalog import DumpTensor, catalog_of
from tracelens.analysers.dumps.non_finite import search_non_finite
from tracelens.analysers.graph.answers import GraphQuery
from tracelens.analysers.graph.files import TABLE
from tracelens.analysers.graph.matching import match_names
from tracelens.analysers.graph.outline import outline_of
from tracelens.model.columns import words
from tracelens.model.schemas.model_graph import ModelNodeRow
from tracelens.store.reader import RunData

MAX_CANDIDATES = 100


class MarkedNode(BaseModel):
    name: str
    scopes: list[str] = Field(description="Those that hold it, outer first.")


class GraphNonFinite(BaseModel):
    tensor: DumpTensor | None = Field(description="The first with NaN or an infinity; null if none was found.")
    is_origin: bool = Field(description="False if it is an input, and no dumped operator was seen to make the value.")
    candidates: int = Field(description="Operators of the graph that the dump's name can mean. 1 if that is certain.")
    nodes: list[MarkedNode] = Field(description=f"The first {MAX_CANDIDATES} of them that are not simplified away.")
    caveats: list[str] = Field(description="Why the answer may not be the whole truth. Show them beside it.")


@analyser("model-graph/non-finite", needs=(TABLE,))
def model_graph_non_finite(run: RunData, query: GraphQuery) -> GraphNonFinite:
    """The graph's operator that makes the first NaN or infinity in the run's dump. This reads the dump up to it."""
    outline, catalog = outline_of(run, query.choice(run)), catalog_of(run)
    search = search_non_finite(catalog, np.arange(len(catalog)))
    tensor = search.first_non_finite or search.first_inherited
    candidates: Sequence[ModelNodeRow] = []
    if tensor:
        candidates = match_names(outline.operators, words(catalog.table["op_name"])).candidates[tensor.op_name]
        candidates = [row for row in candidates if _has_output_like(row, tensor)] or candidates
    keys = {row.key for row in candidates}
    nodes = [node for node in outline.graph.nodes.values() if node.row and node.row.key in keys]
    return GraphNonFinite(
        tensor=tensor,
        is_origin=search.first_non_finite is not None,
        candidates=len(candidates),
        nodes=[
            MarkedNode(name=node.name, scopes=[scope.name for scope in node.ancestors()[1:]])
            for node in nodes[:MAX_CANDIDATES]
        ],
        caveats=search.caveats,
    )


def _has_output_like(row: ModelNodeRow, tensor: DumpTensor) -> bool:
    """An operator with a dynamic shape can have any."""
    shapes = json.loads(row.output_shapes)
    is_dynamic = any(size < 0 for shape in shapes for size in shape)
    return tensor.direction != "output" or is_dynamic or tensor.shape in shapes
