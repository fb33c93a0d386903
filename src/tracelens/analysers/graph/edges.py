"""The edges that enter and leave a node or a scope."""

from dataclasses import dataclass
from operator import attrgetter

from tracelens.analysers.graph.nodes import Node


@dataclass(frozen=True)
class Edge:
    source: Node
    target: Node
    is_control: bool


def edges_of(node: Node) -> tuple[list[Edge], list[Edge]]:
    """Inputs and outputs. Those of a scope join a leaf inside it to one outside, in the order of the sequence."""
    leaves = [node] if node.row else sorted(node.leaves(), key=attrgetter("index"))
    inside = set() if node.row else set(leaves)
    inputs = [
        Edge(source, leaf, is_control)
        for leaf in leaves
        for source, is_control in leaf.inputs.items()
        if source not in inside
    ]
    outputs = [
        Edge(leaf, target, is_control)
        for leaf in leaves
        for target, is_control in leaf.outputs.items()
        if target not in inside
    ]
    return inputs, outputs
