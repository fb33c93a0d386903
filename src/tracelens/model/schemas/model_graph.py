"""A model's compiled graph, as MindSpore writes it into a summary or a .pb file."""

from typing import Annotated

import pyarrow as pa

from tracelens.model.rows import Row, UniqueText
from tracelens.model.schemas.types import TableColumns

MINDSPORE_GRAPH = "mindspore-graph"
OPERATOR, PARAMETER, CONSTANT = "operator", "parameter", "constant"


class ModelNodeRow(Row, kw_only=True):
    """A graph's operators in the order of the file, then its parameters, then its constants."""

    table_name = "model_nodes"

    graph: int  # where in the file the graph lies; a later one replaces an earlier one
    role: str  # operator, parameter or constant
    key: UniqueText  # by which operators name it as an input
    name: UniqueText  # with its scope; a parameter's or constant's is its key
    has_full_name: bool = False  # if not, `name` is made of the scope, the type and the key
    scope: str = ""
    type: str
    instance: str = ""
    inputs: Annotated[tuple[str, ...], pa.list_(pa.string())] = ()
    control_inputs: Annotated[tuple[str, ...], pa.list_(pa.string())] = ()  # those of `inputs` that carry no data
    output_index: int = 0
    output_type: str = ""  # such as DT_TENSOR[DT_FLOAT16]; empty for a constant
    output_shapes: str  # JSON: a list of shapes, one for each output
    attributes: str  # a JSON object of values in short text
    attribute_messages: str  # the same in protobuf's text format, without the long ones
    stack: UniqueText | None = None  # the Python stack that made the operator


COLUMNS: TableColumns = {ModelNodeRow.table_name: ModelNodeRow.columns()}
