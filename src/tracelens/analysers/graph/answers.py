"""What the answers about a model graph share."""

from typing import Annotated

from pydantic import BaseModel, Field

from tracelens.analysers.graph.files import GraphChoice, chosen_file
from tracelens.analysers.graph.nodes import Node, NodeKind
from tracelens.analysers.graph.outline import Outline
from tracelens.analysers.graph.times import Times
from tracelens.model.queries import Index, Query
from tracelens.store.reader import RunData

NodeName = Annotated[str, Field(max_length=10_000)]


class GraphQuery(Query):
    file: NodeName | None = Field(default=None, description="From `model-graph/files`. Default: the first.")
    simplified: bool = Field(default=False, description="The forward pass, without operators that only hand values on.")

    def choice(self, run: RunData) -> GraphChoice:
        return GraphChoice(chosen_file(run, self.file), self.simplified)


class TimedGraphQuery(GraphQuery):
    rank: Index | None = Field(default=None, description="Whose profile gives the times. Default: the lowest rank's.")


class ModelNode(BaseModel):
    name: str
    label: str = Field(description="The last part of the name.")
    kind: NodeKind = Field(description="A fold holds many nodes of one type, and a range a part of a wide scope.")
    type: str | None
    operators: int = Field(description="Those that it is or holds.")
    output_type: str | None
    output_shapes: list[list[int]] = Field(description="One for each output. Empty for an output that is no tensor.")
    time_ns: int | None = Field(description="Summed over the profile. A scope's includes all that ran below it.")


def described(node: Node, outline: Outline, times: Times | None) -> ModelNode:
    return ModelNode(
        name=node.name,
        label=node.label,
        kind=node.kind,
        type=node.type or None,
        operators=outline.operator_counts[node],
        output_type=node.output_type or None,
        output_shapes=node.shapes,
        time_ns=times.total_ns.get(node) if times else None,
    )
