"""MindSpore's parallel strategy: the stages, how each operator is sharded, and the communication that this causes."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.strategy_graph import neighbours_of
from tracelens.analysers.memo import per_run
from tracelens.analysers.ordering import sorted_page
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.queries import Index, Order, Page, PageQuery, Query, SearchText
from tracelens.model.schemas.strategy import StrategyOperatorRow, StrategyStageRow
from tracelens.model.vocabulary.collectives import is_point_to_point_operator
from tracelens.model.vocabulary.graph_operators import (
    Purpose,
    is_communication_type,
    is_mirror_type,
    purpose_of_instance,
)
from tracelens.store.reader import Recording, RunData

NO_STRATEGY = "parallel strategy. Record with MindSpore's Profiler(parallel_strategy=True), in an auto-parallel mode."

_NEEDS = (StrategyOperatorRow.table_name,)
_SHARDING = TypeAdapter(list[list[int]])
_ELEMENT_BITS = re.compile(r"DT_TENSOR\[DT_[A-Z]+(\d{1,3})\]").fullmatch


class Communication(BaseModel):
    """A collective, send or receive in the graph."""

    id: int = Field(description="Its position in the stage's graph, from 1.")
    name: str
    type: str
    purpose: Purpose
    groups: list[str] = Field(description="The distinct groups in which the stage's ranks run it.")
    group_ranks: str | None = Field(description="The members of the first rank's group, as written.")
    output_bytes: int | None = Field(description="Of its result on one rank. Null unless that is one sized tensor.")
    producer: str | None = Field(description="The model's operator, or the parameter, whose value it exchanges.")
    consumer: str | None = Field(description="The first of the model's operators that uses its result.")


class ShardedOperator(BaseModel):
    id: int = Field(description="Its position in the stage's graph, from 1.")
    name: str
    type: str
    sharding: list[list[int]] | None = Field(description="For each input, the number of slices along each axis.")
    output_shape: list[int] | None = Field(description="On one rank. Null unless the output is one sized tensor.")
    before: list[Communication] = Field(description="What brings its inputs into the layout that it needs.")
    after: list[Communication] = Field(description="What is done with its output.")
    communication_bytes: int | None = Field(description="output_bytes of both lists; null if one is unknown.")


class PurposeTotal(BaseModel):
    purpose: Purpose
    count: int
    output_bytes: int | None = Field(description="Null if that of any operator is unknown.")


class StrategyStage(BaseModel):
    stage: int = Field(description="From 0.")
    ranks: list[int]
    graph_rank: int | None = Field(description="The first of them with a strategy file, whose graph is described.")
    operators: int | None = Field(description="The model's own, without those that only move values.")
    sharded_operators: int | None = Field(description="Those that split an input.")
    communication: list[PurposeTotal]


class ParallelStrategy(BaseModel):
    mode: str | None = Field(description="MindSpore's parallel mode, such as semi_auto_parallel.")
    stages: list[StrategyStage]


class StageOperators(Page[ShardedOperator]):
    stage: int


class StageCommunication(Page[Communication]):
    stage: int


class _StageQuery(PageQuery):
    stage: Index | None = Field(default=None, description="Default: the first with a strategy file.")
    search: SearchText = Field(default="", description="A part of the name or type, in any case.")
    order: Order = "asc"

    def finds(self, *texts: str | None) -> bool:
        return any(self.search.casefold() in (text or "").casefold() for text in texts)


class OperatorsQuery(_StageQuery):
    only: Literal["sharded", "communicating"] | None = Field(default=None, description="Default: all.")
    sort: Literal["id", "name", "type", "communication_bytes"] = "id"


class CommunicationQuery(_StageQuery):
    purpose: Purpose | None = None
    sort: Literal["id", "name", "type", "purpose", "output_bytes"] = "id"


@dataclass(frozen=True)
class StageFiles:
    """A stage's ranks, and the recordings of those that have a strategy, in order of rank."""

    number: int
    ranks: list[int]
    mode: str | None
    recordings: list[Recording]

    def groups_by_key(self) -> dict[str, list[str]]:
        """The ranks of a stage run one graph, but each with its own groups."""
        groups: dict[str, set[str]] = defaultdict(set)
        for recording in self.recordings:
            table = recording.table(StrategyOperatorRow.table_name).select(["key", "group"]).drop_null()
            for key, group in zip(table["key"].to_pylist(), table["group"].to_pylist(), strict=True):
                groups[key].add(group)
        return {key: sorted(found) for key, found in groups.items()}


@dataclass(frozen=True)
class _StageGraph:
    operators: list[ShardedOperator]
    communication: list[Communication]


def stages_of(run: RunData) -> list[StageFiles]:
    """Where no file lists the stages, all ranks are taken as one."""
    latest = {each.rank: each for each in run.recordings if each.has(StrategyOperatorRow.table_name)}
    if not latest:
        raise NotRecordedError(f"This run has no {NO_STRATEGY}")
    listed = next(filter(None, (recording.rows_as(StrategyStageRow) for recording in latest.values())), None)
    return [
        StageFiles(row.stage, row.ranks, row.mode, [latest[rank] for rank in sorted(row.ranks) if rank in latest])
        for row in listed or [StrategyStageRow(stage=0, ranks=list(latest))]
    ]


def chosen_stage(run: RunData, wanted: int | None) -> StageFiles:
    stages = stages_of(run)
    if wanted is None:
        wanted = next((stage.number for stage in stages if stage.recordings), 0)
    if wanted >= len(stages):
        raise NotFoundError(f"There is no stage {wanted}; the last is {len(stages) - 1}.")
    if not stages[wanted].recordings:
        raise NotRecordedError(f"No rank of stage {wanted} has a parallel_strategy_N.json.")
    return stages[wanted]


@analyser("parallel-strategy", needs=_NEEDS)
def parallel_strategy(run: RunData, query: Query) -> ParallelStrategy:
    """The pipeline stages with their ranks, and in each how much is sharded and what is communicated for what."""
    stages = stages_of(run)
    return ParallelStrategy(mode=stages[0].mode, stages=[_summary(run, stage) for stage in stages])


@analyser("parallel-strategy/operators", needs=_NEEDS)
def strategy_operators(run: RunData, query: OperatorsQuery) -> StageOperators:
    """The model's operators in one stage, each with its sharding and the communication before and after it."""
    stage = chosen_stage(run, query.stage)
    found = [each for each in _graph_of(run, stage).operators if query.finds(each.name, each.type)]
    if query.only == "sharded":
        found = list(filter(_is_sharded, found))
    elif query.only == "communicating":
        found = [each for each in found if each.before or each.after]
    return StageOperators(items=sorted_page(found, query), total=len(found), stage=stage.number)


@analyser("parallel-strategy/communication", needs=_NEEDS)
def strategy_communication(run: RunData, query: CommunicationQuery) -> StageCommunication:
    """The communication operators of one stage, each with its purpose, its size and the operators on either side."""
    stage = chosen_stage(run, query.stage)
    found = [
        each
        for each in _graph_of(run, stage).communication
        if query.purpose in (None, each.purpose) and query.finds(each.type, each.producer, each.consumer)
    ]
    return StageCommunication(items=sorted_page(found, query), total=len(found), stage=stage.number)


def _summary(run: RunData, stage: StageFiles) -> StrategyStage:
    graph = _graph_of(run, stage) if stage.recordings else None
    by_purpose: dict[Purpose, list[Communication]] = defaultdict(list)
    for each in graph.communication if graph else ():
        by_purpose[each.purpose].append(each)
    return StrategyStage(
        stage=stage.number,
        ranks=stage.ranks,
        graph_rank=stage.recordings[0].rank if graph else None,
        operators=len(graph.operators) if graph else None,
        sharded_operators=sum(map(_is_sharded, graph.operators)) if graph else None,
        communication=[
            PurposeTotal(purpose=purpose, count=len(found), output_bytes=_total_bytes(found))
            for purpose, found in by_purpose.items()
        ],
    )


@per_run
def _graphs(run: RunData) -> dict[int, _StageGraph]:
    """Filled as stages are asked for."""
    return {}


def _graph_of(run: RunData, stage: StageFiles) -> _StageGraph:
    graphs = _graphs(run)
    if stage.number not in graphs:
        graphs[stage.number] = _read_graph(stage)
    return graphs[stage.number]


def _read_graph(stage: StageFiles) -> _StageGraph:
    rows = stage.recordings[0].rows_as(StrategyOperatorRow)
    neighbours, groups = neighbours_of(rows), stage.groups_by_key()
    names = {row.key: row.name for row in rows}
    before: dict[str | None, list[Communication]] = defaultdict(list)
    after: dict[str | None, list[Communication]] = defaultdict(list)
    communication = []
    for position, row in enumerate(rows, 1):
        if is_communication_type(row.type):
            producer, consumer = neighbours.producer.get(row.key), neighbours.consumer.get(row.key)
            group_ranks = json.loads(row.attributes).get("group_ranks")
            exchange = Communication(
                id=position,
                name=row.name,
                type=row.type,
                purpose=_purpose(row),
                groups=groups.get(row.key, []),
                group_ranks=None if group_ranks is None else str(group_ranks),
                output_bytes=_output_bytes(row),
                producer=None if producer is None else names.get(producer, producer),
                consumer=None if consumer is None else names[consumer],
            )
            communication.append(exchange)
            after[producer].append(exchange)
            before[consumer].append(exchange)
    operators = [
        ShardedOperator(
            id=position,
            name=row.name,
            type=row.type,
            sharding=_sharding(row),
            output_shape=_output_shape(row),
            before=before[row.key],
            after=after[row.key],
            communication_bytes=_total_bytes(before[row.key] + after[row.key]),
        )
        for position, row in enumerate(rows, 1)
        if row.key in neighbours.of_model
    ]
    return _StageGraph(operators, communication)


def _purpose(row: StrategyOperatorRow) -> Purpose:
    if is_mirror_type(row.type):
        return "gradient_aggregation"
    if is_point_to_point_operator(row.type):
        return "pipeline"
    return purpose_of_instance(row.instance) or "other"


def _sharding(row: StrategyOperatorRow) -> list[list[int]] | None:
    """`in_strategy` is the one that was set; `gen_strategy` is the one that the framework chose."""
    attributes = json.loads(row.attributes)
    try:
        return _SHARDING.validate_python(attributes.get("in_strategy") or attributes.get("gen_strategy"))
    except ValidationError:
        return None


def _is_sharded(operator: ShardedOperator) -> bool:
    return any(slices > 1 for axes in operator.sharding or () for slices in axes)


def _output_shape(row: StrategyOperatorRow) -> list[int] | None:
    shape: list[int] = json.loads(row.output_shape)
    return shape if shape and all(isinstance(size, int) for size in shape) else None


def _output_bytes(row: StrategyOperatorRow) -> int | None:
    """A negative size is one that is only known while the job runs."""
    shape, bits = _output_shape(row), _ELEMENT_BITS(row.output_type)
    if not shape or not bits or min(shape) < 0:
        return None
    return math.prod(shape) * int(bits[1]) // 8


def _total_bytes(communication: Sequence[Communication]) -> int | None:
    sizes = [each.output_bytes for each in communication]
    return None if None in sizes else sum(filter(None, sizes))
