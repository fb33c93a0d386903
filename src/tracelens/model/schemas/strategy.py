"""How MindSpore's automatic parallelism has split a graph over the ranks."""

from tracelens.model.rows import JsonText, Row, UniqueText
from tracelens.model.schemas.types import TableColumns


class StrategyStageRow(Row, kw_only=True):
    """One row for each pipeline stage of the job, from 0."""

    table_name = "strategy_stages"

    stage: int
    ranks: list[int]
    mode: str | None = None  # such as semi_auto_parallel


class StrategyOperatorRow(Row, kw_only=True):
    """In the order of the file, in which an operator follows its inputs."""

    table_name = "strategy_operators"

    key: UniqueText  # by which other operators name it as an input
    name: UniqueText
    scope: str
    type: str
    instance: str  # says why the framework inserted it, if it did
    inputs: list[str]  # keys of operators, and names of constants
    group: str | None = None  # the attribute of that name, which for a collective is its group
    attributes: JsonText  # a JSON object of plain values
    output_type: str  # such as DT_TENSOR[DT_FLOAT16]; empty if it was not recorded
    output_shape: str  # JSON: a list of sizes, or for a tuple a list of its parts' shapes


class StrategyConstantRow(Row, kw_only=True):
    """The graph's constants, then its parameters."""

    table_name = "strategy_constants"

    name: str


COLUMNS: TableColumns = {
    row.table_name: row.columns() for row in (StrategyStageRow, StrategyOperatorRow, StrategyConstantRow)
}
