"""The simplified graph: the forward pass alone, without the operators that only hand values on."""

from collections import defaultdict

from tracelens.analysers.graph.nodes import Node, joined
from tracelens.model.errors import ParameterError
from tracelens.model.schemas.model_graph import ModelNodeRow
from tracelens.model.vocabulary.graph_operators import is_bridged_type, is_optimizer_instance, is_training_operator

# Each operator of a chain that is bridged takes on the inputs of all before it.
MAX_BRIDGED_EDGES = 5_000_000


def is_forward(row: ModelNodeRow) -> bool:
    is_training = row.has_full_name and is_training_operator(row.name)
    return not is_training and not is_optimizer_instance(row.instance)


def simplified(operators: list[Node]) -> list[Node]:
    bridged = {node for node in operators if is_bridged_type(node.type)}
    _bridge(operators, bridged)
    kept = [node for node in operators if node not in bridged]
    for node in kept:
        node.inputs = {source: is_control for source, is_control in node.inputs.items() if source not in bridged}
    used = {source for node in kept for source in node.inputs}
    return _lifted([node for node in kept if node.inputs or node in used])


def _bridge(operators: list[Node], bridged: set[Node]) -> None:
    added = 0
    for node in operators:
        for source in [each for each in node.inputs if each in bridged]:
            del node.inputs[source]
            node.inputs.update(source.inputs)
            added += len(source.inputs)
        if added > MAX_BRIDGED_EDGES:
            raise ParameterError(
                f"Simplifying this graph takes more than the limit of {MAX_BRIDGED_EDGES:,} edges. Open it in full."
            )


def _lifted(operators: list[Node]) -> list[Node]:
    """A cell that is called several times, such as a shared ReLU, gives its operators to its parent."""
    types: dict[str, list[str]] = defaultdict(list)
    for node in operators:
        types[node.scope].append(node.type)
    outer = {scope[:at] for scope in types for at, letter in enumerate(scope) if letter == "/"}
    shared_cells = {
        scope
        for scope, found in types.items()
        if "/" in scope and scope not in outer and len(found) > 1 and len(set(found)) == 1 and found[0] in scope
    }
    staying = [node for node in operators if node.scope not in shared_cells]
    moving = [node for node in operators if node.scope in shared_cells]
    for node in moving:
        node.scope = node.scope.rpartition("/")[0]
        node.name = joined(node.scope, node.label)
    return staying + moving
