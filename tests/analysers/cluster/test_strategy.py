"""Stages, sharding, and which operators a communication operator lies between."""

import pytest

from samples import mindspore as ms
from tracelens.analysers.cluster.strategy_graph import neighbours_of
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.schemas.strategy import StrategyOperatorRow


@pytest.fixture
def open_strategy(tmp_path, open_workspace):
    return lambda *parts: open_workspace(ms.profile(tmp_path / "run", *parts)).run()


def test_stages_count_their_sharding_and_communication(open_strategy):
    run = open_strategy(ms.strategy(0), ms.strategy(1))
    found = run.analyse("parallel-strategy")
    first, second = found.stages
    assert (found.mode, first.ranks, first.operators, first.sharded_operators) == ("semi_auto_parallel", [0, 1], 3, 1)
    totals = [(each.purpose, each.count, each.output_bytes) for each in first.communication]
    assert totals == [("redistribution", 1, 64 * 16 * 2), ("gradient_aggregation", 1, None)]
    assert (second.ranks, second.graph_rank, second.operators) == ([2, 3], None, None)
    with pytest.raises(NotRecordedError, match="stage 1"):
        run.analyse("parallel-strategy/operators", stage=1)
    with pytest.raises(NotFoundError, match="no stage 2"):
        run.analyse("parallel-strategy/operators", stage=2)


def test_communication_is_traced_to_the_operators_on_either_side(open_strategy):
    run = open_strategy(ms.strategy(0), ms.strategy(1))
    (gather,) = run.analyse("parallel-strategy/communication", purpose="redistribution").items
    assert (gather.producer, gather.consumer) == ("Default/net/MatMul-op30", "Default/net/ReLU-op90")
    assert (gather.groups, gather.group_ranks) == (["2-0", "2-1"], "0-1")
    product, activation = run.analyse("parallel-strategy/operators", only="communicating").items
    assert (product.sharding, product.after, product.communication_bytes) == ([[1, 1], [2, 1]], [gather], 2048)
    assert (activation.sharding, activation.before, activation.communication_bytes) == ([[1, 1]], [gather], None)
    assert run.analyse("parallel-strategy/operators", only="sharded").items == [product]


def test_the_info_file_decides_the_stages(open_strategy):
    info = {"profiler_info_0.json": {"rank_size": 6, "stage_num": 3, "parallel_mode": "auto_parallel"}}
    found = open_strategy(ms.strategy(0), info).analyse("parallel-strategy")
    assert (found.mode, [stage.ranks for stage in found.stages]) == ("auto_parallel", [[0, 1], [2, 3], [4, 5]])


def test_a_damaged_file_costs_only_its_rank(open_strategy):
    run = open_strategy({"parallel_strategy_0.json": '{"graph": {"node": [{'}, ms.strategy(1))
    assert run.analyse("parallel-strategy").stages[0].graph_rank == 1
    assert [notice.file for notice in run.analyse("notices").items] == ["profiler/parallel_strategy_0.json"]


def test_no_operator_is_guessed_across_a_tuple_or_an_ordering():
    def row(key, kind, *inputs):
        blank = dict.fromkeys(("name", "scope", "instance", "attributes", "output_type", "output_shape"), "")
        return StrategyOperatorRow(key=key, type=kind, inputs=list(inputs), **blank)

    found = neighbours_of(
        [
            row("1", "AllGather", "weight"),
            row("2", "AllReduce", "bias"),
            row("3", "MakeTuple", "1", "2"),
            row("4", "TupleGetItem", "3"),
            row("5", "Send", "4"),
            row("6", "Depend", "4", "5"),
            row("7", "Adam", "6"),
        ]
    )
    assert (found.producer["1"], found.producer["2"]) == ("weight", "bias")
    assert ("5" in found.producer, found.consumer.keys() & {"1", "2", "5"}) == (False, set())
