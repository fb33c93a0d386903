"""The parallel strategy as MindInsight draws it: every node of a stage's graph, with its values as text."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue

from tracelens.analysers.cluster.strategy import NO_STRATEGY, chosen_stage, stages_of
from tracelens.analysers.mindinsight.folders import Folder, IncompleteInfoError, NoStrategyError
from tracelens.model.schemas.strategy import StrategyConstantRow, StrategyOperatorRow
from tracelens.model.vocabulary.graph_operators import is_parameter_load, purpose_of_instance

_INSTANCE_TYPES: dict[str | None, str] = {
    "gradient_aggregation": "GradientAggregation",
    "redistribution": "Redistribution",
}


class StrategyNode(BaseModel):
    node_id: str = Field(description="An operator's position from 1, or a constant's name.")
    name: str
    scope: str
    type: str
    instance_type: str
    attr: dict[str, str]
    input: list[str]
    output_shape: JsonValue
    output_data_type: str
    parallel_shard: str | list[str]
    parallel_group: list[str]
    parallel_group_rank: str


class StageGraph(BaseModel):
    rank_ids: list[int]
    op_nodes: list[StrategyNode]
    const_nodes: list[StrategyNode] = Field(description="The constants, then the parameters.")
    parameter_nodes: list[StrategyNode] = Field(description="Always empty.")


class StageDevices(BaseModel):
    parallel_type: str
    stage_devices: dict[str, list[int]]


class StrategyAnswer(BaseModel):
    status: Literal["finish"]
    data: StageDevices | StageGraph


def strategy_graph(folder: Folder, stage: int | None) -> StrategyAnswer:
    """Without a stage, the ranks of each."""
    if not folder.of_each_rank(StrategyOperatorRow.table_name):
        raise NoStrategyError(f"This run has no {NO_STRATEGY}")
    return StrategyAnswer(status="finish", data=_devices(folder) if stage is None else _graph(folder, stage))


def _devices(folder: Folder) -> StageDevices:
    stages = stages_of(folder.run)
    if stages[0].mode is None:
        raise IncompleteInfoError("No profiler_info_N.json or strategy file gives the parallel mode and the stages.")
    return StageDevices(parallel_type=stages[0].mode, stage_devices={str(each.number): each.ranks for each in stages})


def _graph(folder: Folder, number: int) -> StageGraph:
    stage = chosen_stage(folder.run, number)
    operators = stage.recordings[0].rows_as(StrategyOperatorRow)
    constants = [row.name for row in stage.recordings[0].rows_as(StrategyConstantRow)]
    ids = {row.key: str(position) for position, row in enumerate(operators, 1)} | {name: name for name in constants}
    groups = stage.groups_by_key()
    blank = {"scope": "", "instance": "", "attributes": "{}", "output_type": "", "output_shape": "[]"}
    constant_rows = [StrategyOperatorRow(key=name, name=name, type="Const", inputs=[], **blank) for name in constants]
    return StageGraph(
        rank_ids=[recording.rank for recording in stage.recordings],
        op_nodes=[_node(row, ids, groups.get(row.key, [])) for row in operators],
        const_nodes=[_node(row, ids, []) for row in constant_rows],
        parameter_nodes=[],
    )


def _node(row: StrategyOperatorRow, ids: dict[str, str], groups: list[str]) -> StrategyNode:
    attributes = {name: str(value) for name, value in json.loads(row.attributes).items() if name != "gen_strategy"}
    return StrategyNode(
        node_id=ids[row.key],
        # A Load can have the name of its parameter.
        name=f"{row.scope}/Load-op{row.key}" if is_parameter_load(row.type) else row.name,
        scope=row.scope,
        type=row.type,
        instance_type=_INSTANCE_TYPES.get(purpose_of_instance(row.instance), ""),
        attr=attributes,
        input=[ids[key] for key in row.inputs if key in ids],
        output_shape=attributes.get("shapes", _sizes_as_text(json.loads(row.output_shape))),
        output_data_type=row.output_type,
        parallel_shard=attributes.get("in_strategy", []),
        parallel_group=groups,
        parallel_group_rank=attributes.get("group_ranks", ""),
    )


def _sizes_as_text(shape: Any) -> JsonValue:
    return list(map(_sizes_as_text, shape)) if isinstance(shape, list) else str(shape)
