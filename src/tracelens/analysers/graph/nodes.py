"""A graph as a tree of scopes, whose leaves are joined by edges."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from tracelens.model.errors import NotFoundError
from tracelens.model.schemas.model_graph import ModelNodeRow

NodeKind = Literal["operator", "parameter", "constant", "scope", "fold", "range"]


@dataclass(eq=False, slots=True, repr=False)
class Node:
    name: str
    # The name of its parent.
    scope: str
    kind: NodeKind
    # Of a leaf, or of a fold's members.
    type: str = ""
    # Only a leaf has a row and edges. An edge's value says whether it is a control edge.
    row: ModelNodeRow | None = None
    inputs: "dict[Node, bool]" = field(default_factory=dict)
    outputs: "dict[Node, bool]" = field(default_factory=dict)
    parent: "Node | None" = None
    children: "list[Node]" = field(default_factory=list)
    # Its place in the graph's sequence.
    index: int = 0
    # In the file, of the first operator that it is, holds or feeds.
    position: int = 0

    @property
    def label(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def output_type(self) -> str:
        return self.row.output_type if self.row else ""

    @property
    def shapes(self) -> list[list[int]]:
        shapes: list[list[int]] = json.loads(self.row.output_shapes) if self.row else []
        return shapes

    def ancestors(self) -> "list[Node]":
        """From the top, whose name is empty, to its parent."""
        found = []
        node = self.parent
        while node:
            found.append(node)
            node = node.parent
        return found[::-1]

    def leaves(self) -> "Iterator[Node]":
        """Those below it, depth first."""
        for child in self.children:
            if child.row:
                yield child
            else:
                yield from child.leaves()


@dataclass(frozen=True)
class Graph:
    top: Node
    # By name, in the order of the sequence.
    nodes: dict[str, Node]

    def node(self, name: str) -> Node:
        """The empty name is the top."""
        if name and name not in self.nodes:
            raise NotFoundError(f"The graph has no node or scope {name}.")
        return self.nodes[name] if name else self.top

    def matching(self, text: str) -> list[Node]:
        """The nodes whose name holds the text, in any case, with the match ending in the name's last part."""
        wanted = text.lower()
        return [node for name, node in self.nodes.items() if _ends_in_last_part(name.lower(), wanted)]


def _ends_in_last_part(name: str, wanted: str) -> bool:
    start = name.rfind(wanted)
    return start >= 0 and "/" not in name[start + len(wanted) :]


def joined(scope: str, label: str) -> str:
    return f"{scope}/{label}" if scope else label


def common_scope(first: Node, second: Node) -> Node:
    """The innermost node that is or holds both."""
    paths = zip([*first.ancestors(), first], [*second.ancestors(), second], strict=False)
    return [mine for mine, theirs in paths if mine is theirs][-1]
