"""A graph made ready for drawing: no scope is wide, and each knows the edges between its children."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from operator import attrgetter

from tracelens.analysers.graph.build import build_graph
from tracelens.analysers.graph.files import GraphChoice, graph_rows
from tracelens.analysers.graph.nodes import Graph, Node, joined
from tracelens.analysers.memo import per_choice
from tracelens.model.schemas.model_graph import OPERATOR, ModelNodeRow
from tracelens.store.reader import RunData

MAX_CHILDREN = 100


@dataclass(slots=True)
class Bundle:
    """The edges from the leaves of one node to those of a sibling."""

    data: int = 0
    control: int = 0


@dataclass(frozen=True)
class Outline:
    graph: Graph
    # All of the file's, also those that simplifying leaves out.
    operators: list[ModelNodeRow]
    operator_counts: Counter[Node]
    bundles: dict[Node, dict[tuple[Node, Node], Bundle]]


@per_choice
def outline_of(run: RunData, choice: GraphChoice) -> Outline:
    rows = graph_rows(run, choice.file)
    graph = build_graph(rows, is_simplified=choice.is_simplified)
    counts: Counter[Node] = Counter()
    _arrange(graph, graph.top, counts)
    return Outline(graph, [row for row in rows if row.role == OPERATOR], counts, _bundles(graph))


def _arrange(graph: Graph, scope: Node, counts: Counter[Node]) -> None:
    """Put the children in the order of the file, count the operators, and split a wide scope into ranges."""
    for child in scope.children:
        if child.row:
            counts[child] = int(child.kind == "operator")
        else:
            _arrange(graph, child, counts)
    scope.children.sort(key=attrgetter("position"))
    total, span = len(scope.children), 1
    while len(scope.children) > MAX_CHILDREN:
        ranges = []
        for start in range(0, len(scope.children), MAX_CHILDREN):
            members = scope.children[start : start + MAX_CHILDREN]
            if len(members) == 1:
                ranges += members
                continue
            name = joined(scope.name, f"#{start * span + 1}-{min((start + MAX_CHILDREN) * span, total)}")
            while name in graph.nodes:
                name += "#"
            graph.nodes[name] = Node(name, scope.name, "range")
            ranges.append(_adopt(graph.nodes[name], members, counts))
        scope.children, span = ranges, span * MAX_CHILDREN
    _adopt(scope, scope.children, counts)


def _adopt(parent: Node, children: list[Node], counts: Counter[Node]) -> Node:
    parent.children = children
    parent.position = children[0].position if children else 0
    counts[parent] = sum(counts[child] for child in children)
    for child in children:
        child.parent = parent
    return parent


def _bundles(graph: Graph) -> dict[Node, dict[tuple[Node, Node], Bundle]]:
    """Each edge is counted once: in the innermost scope that holds both of its ends."""
    paths = {node: [*node.ancestors(), node] for node in [graph.top, *graph.nodes.values()] if not node.row}
    bundles: dict[Node, dict[tuple[Node, Node], Bundle]] = defaultdict(lambda: defaultdict(Bundle))
    for target in graph.nodes.values():
        for source, is_control in target.inputs.items():
            if source is target:
                continue
            start, end = ([*paths[node.parent or graph.top], node] for node in (source, target))
            depth = 1
            while start[depth] is end[depth]:
                depth += 1
            bundle = bundles[start[depth - 1]][start[depth], end[depth]]
            if is_control:
                bundle.control += 1
            else:
                bundle.data += 1
    return dict(bundles)
