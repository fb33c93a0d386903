"""Model graphs for the sample runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracelens.loaders.training.messages import GRAPH_MESSAGES

_TENSOR, _FLOAT16 = 14, 10


@dataclass(frozen=True)
class Operator:
    """Its name is `<scope>/<type>-op<number>`. Inputs are the names of operators and parameters."""

    name: str
    inputs: Sequence[str]
    shape: Sequence[int]


def write_graph(path: Path, operators: Sequence[Operator], parameters: Mapping[str, Sequence[int]]) -> None:
    nodes = []
    for operator in operators:
        scope, _, label = operator.name.rpartition("/")
        nodes.append(
            {
                "name": operator.name.encode(),
                "scope": scope.encode(),
                "type": label.partition("-")[0].encode(),
                "inputs": [{"name": name.encode()} for name in operator.inputs],
                "output": _tensor_type(operator.shape),
            }
        )
    named = [{"name": name.encode(), "content": _tensor_type(shape)} for name, shape in parameters.items()]
    model = GRAPH_MESSAGES.message_class("Model")(graph={"nodes": nodes, "parameters": named})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())


def _tensor_type(shape: Sequence[int]) -> bytes:
    tensor = {"elem_type": _FLOAT16, "shape": {"dim": [{"size": size} for size in shape]}}
    return bytes(GRAPH_MESSAGES.message_class("Type")(data_type=_TENSOR, tensor_type=tensor).SerializeToString())
