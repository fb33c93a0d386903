"""parallel_strategy_N.json: one rank's graph after automatic parallelism has split it, as protobuf's JSON."""

import json

import msgspec

from tracelens.loaders.mindspore.device import Device
from tracelens.loaders.mindspore.identity import Count, Info
from tracelens.loaders.shared.graph_types import OutputType
from tracelens.model.notices import NoticeLog
from tracelens.model.schemas.strategy import StrategyConstantRow, StrategyOperatorRow, StrategyStageRow
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json

# A larger job is a damaged number, and would make a list of as many ranks.
_MAX_RANKS = 2**20


class _Message(msgspec.Struct, rename="camel"):
    """Protobuf leaves out a field that has its default value, and writes 64-bit numbers as text."""


class _Value(_Message):
    dtype: str = ""
    str_val: str = ""
    bool_val: bool = False
    int_val: int = 0
    uint_val: int = 0
    float_val: float | None = None
    double_val: float | None = None
    values: "list[_Value]" = []
    type_val: OutputType | None = None


class _Attribute(_Message):
    name: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _Named(_Message):
    name: str = ""
    key: str = ""


class _Node(_Message):
    name: str = ""
    full_name: str = ""
    op_type: str = ""
    scope: str = ""
    instance_name: str = ""
    input: list[_Named] = []
    attribute: list[_Attribute] = []
    output_type: OutputType = msgspec.field(default_factory=OutputType)


class _Graph(_Message):
    node: list[_Node] = []
    parameters: list[_Named] = []
    const_vals: list[_Named] = []


class _Rank(_Message):
    size: Count = 0


class _Ranks(_Message):
    dim: list[_Rank] = []


class _Config(_Message):
    parallel_type: str | None = None
    stage_devices: list[_Ranks] = []


class _Strategy(_Message):
    graph: _Graph
    config: _Config = msgspec.field(default_factory=_Config)


def add_strategy(device: Device, info: Info) -> None:
    strategy = device.read("strategy", _read_strategy)
    if strategy is None:
        return
    graph = strategy.graph
    constants = [*(each.key for each in graph.const_vals), *(each.name for each in graph.parameters)]
    device.add_rows(_stages(info, strategy.config))
    device.add_rows(map(_operator, graph.node))
    device.add_rows(StrategyConstantRow(name=name) for name in dict.fromkeys(constants) if name)


def _read_strategy(file: RunFile, notices: NoticeLog) -> _Strategy:
    strategy = read_json(file, _Strategy)
    named = [node for node in strategy.graph.node if node.name and node.full_name]
    message = "Operators without a name were dropped."
    notices.add("invalid_row", "warning", message, file.name, len(strategy.graph.node) - len(named))
    strategy.graph.node = named
    return strategy


def _stages(info: Info, config: _Config) -> list[StrategyStageRow]:
    """Each stage is an equal run of ranks. The strategy's own list serves where profiler_info_N.json does not say."""
    ranks_of = [[rank.size for rank in ranks.dim] for ranks in config.stage_devices]
    if info.stage_num and info.rank_size and info.rank_size <= _MAX_RANKS and not info.rank_size % info.stage_num:
        each = info.rank_size // info.stage_num
        ranks_of = [list(range(first, first + each)) for first in range(0, info.rank_size, each)]
    mode = info.parallel_mode or config.parallel_type
    return [StrategyStageRow(stage=stage, ranks=ranks, mode=mode) for stage, ranks in enumerate(ranks_of)]


def _operator(node: _Node) -> StrategyOperatorRow:
    attributes = {attribute.name: _plain(attribute.value) for attribute in node.attribute}
    return StrategyOperatorRow(
        key=node.name,
        name=node.full_name,
        scope=node.scope,
        type=node.op_type,
        instance=node.instance_name,
        inputs=[each.name for each in node.input if each.name],
        group=str(attributes["group"]) if "group" in attributes else None,
        attributes=json.dumps(attributes),
        output_type=node.output_type.name,
        output_shape=json.dumps(_shape(node.output_type)),
    )


def _plain(value: _Value) -> object:
    """A value that has no plain form, such as a tensor, is the name of its type."""
    kind = value.dtype.removeprefix("DT_").rstrip("0123456789")
    if kind in ("TUPLE", "LIST"):
        return list(map(_plain, value.values))
    by_kind = {
        "STRING": value.str_val,
        "NONE": value.str_val,
        "BOOL": value.bool_val,
        "INT": value.int_val,
        "UINT": value.uint_val,
        "FLOAT": value.float_val or value.double_val or 0.0,
        "TYPE": value.type_val.data_type if value.type_val else "",
    }
    return by_kind.get(kind, value.dtype)


def _shape(output: OutputType) -> list[object]:
    """Empty where none is recorded."""
    if output.tensor_type:
        return [*output.tensor_type.sizes]
    return list(filter(None, map(_shape, output.parts))) if output.data_type == "DT_TUPLE" else []
