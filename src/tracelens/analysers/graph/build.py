"""Building the tree of scopes from a graph's rows.

The order of the steps decides the order of the nodes and the numbers in the names of folds. MindInsight's clients
rely on both.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tracelens.analysers.graph.nodes import Graph, Node, NodeKind, joined
from tracelens.analysers.graph.simplify import is_forward, simplified
from tracelens.model.schemas.model_graph import OPERATOR, PARAMETER, ModelNodeRow

FOLD_FROM = 5
FOLD_FROM_WHEN_SIMPLIFIED = 10


def build_graph(rows: Sequence[ModelNodeRow], *, is_simplified: bool) -> Graph:
    if is_simplified:
        sequence = simplified(_operators([row for row in rows if row.role != OPERATOR or is_forward(row)]))
    else:
        sequence = _operators(rows)
    sequence += _copies(sequence, "parameter")
    sequence = _folded(sequence, FOLD_FROM_WHEN_SIMPLIFIED if is_simplified else FOLD_FROM)
    sequence = _with_scopes(sequence)
    sequence += _copies(sequence, "constant")
    return _linked(sequence)


def _operators(rows: Sequence[ModelNodeRow]) -> list[Node]:
    """With their inputs. One that names nothing is dropped."""
    leaves = [
        (row, Node(row.name, _clean(row.scope), _kind_of(row), row.type, row, position=position))
        for position, row in enumerate(rows)
    ]
    by_key = {row.key: node for row, node in leaves}
    for row, node in leaves:
        node.inputs = {by_key[key]: key in row.control_inputs for key in row.inputs if key in by_key}
    return [node for _, node in leaves if node.kind == "operator"]


def _kind_of(row: ModelNodeRow) -> NodeKind:
    if row.role == OPERATOR:
        return "operator"
    return "parameter" if row.role == PARAMETER else "constant"


def _clean(scope: str) -> str:
    """A scope cannot have an empty name."""
    return "/".join(filter(None, scope.split("/")))


def _copies(sequence: Sequence[Node], kind: NodeKind) -> list[Node]:
    """Each scope gets its own copy of the parameters or constants that it uses."""
    copies: dict[tuple[str, Node], Node] = {}

    def local(source: Node, user: Node) -> Node:
        if source.kind != kind:
            return source
        if (user.scope, source) not in copies:
            name = joined(user.scope, source.name)
            copies[user.scope, source] = Node(name, user.scope, kind, source.type, source.row, position=user.position)
        return copies[user.scope, source]

    for node in sequence:
        if any(source.kind == kind for source in node.inputs):
            node.inputs = {local(source, node): is_control for source, is_control in node.inputs.items()}
    return list(copies.values())


def _folded(sequence: Sequence[Node], least: int) -> list[Node]:
    """Many nodes of one type in a scope go into a fold, and to the end of the sequence."""
    groups: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in sequence:
        groups[node.scope, node.type].append(node)
    result = [node for node in sequence if len(groups[node.scope, node.type]) < least]
    large = [members for members in groups.values() if len(members) >= least]
    for number, members in enumerate(large):
        scope, kind = members[0].scope, members[0].type
        fold = Node(joined(scope, f"{kind}[{len(members)}]_{number}"), scope, "fold", kind)
        for node in members:
            node.name, node.scope = joined(fold.name, node.label), fold.name
        result += [*members, fold]
    return result


def _with_scopes(sequence: Sequence[Node]) -> list[Node]:
    """A leaf that has a scope's name is put in brackets."""
    known = {"", *(node.name for node in sequence if node.kind == "fold")}
    scopes: list[Node] = []
    for node in sequence:
        missing = []
        name = node.scope
        while name not in known:
            known.add(name)
            missing.append(Node(name, name.rpartition("/")[0], "scope"))
            name = missing[-1].scope
        scopes += reversed(missing)
    others = [node for node in sequence if not (node.row and node.name in known)]
    namesakes = [node for node in sequence if node.row and node.name in known]
    for node in namesakes:
        node.name = joined(node.scope, f"({node.label})")
    return [*others, *namesakes, *scopes]


def _linked(sequence: Sequence[Node]) -> Graph:
    """Fills in the parents, children and outputs. Leaves that share a name are numbered, so that none is lost."""
    top = Node("", "", "scope")
    named = {node.name: node for node in [top, *sequence] if not node.row}
    repeats: Counter[str] = Counter()
    for index, node in enumerate(sequence):
        wanted = node.name
        while named.setdefault(node.name, node) is not node:
            repeats[wanted] += 1
            node.name = f"{wanted} ({repeats[wanted] + 1})"
        node.index, node.parent = index, named[node.scope]
        node.parent.children.append(node)
        for source, is_control in node.inputs.items():
            source.outputs[node] = is_control
    return Graph(top, {node.name: node for node in sequence})
