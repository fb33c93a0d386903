import json

import numpy as np
import pytest

from commands import cli
from samples.dumps import TIME, overflow_record, write_dump, write_overflow
from tracelens import ParameterError

WEIGHTS = {
    "fc.weight": ([1.0, -3.0], [1.5, -3.5]),
    "frozen.weight": ([1.0, 2.0], [1.0, 2.0]),
    "fc.bias": ([0.0, 0.0], [0.1, 0.1]),
    "moments.fc.weight": ([5.0, 5.0], [5.0, 5.0]),
}
OUTPUTS = {
    "ReLU.Default_dead_ReLU-op1": [0.0, 0.0],
    "Tanh.Default_Tanh-op2": [1.0, -1.0],
    "Sigmoid.Default_Sigmoid-op3": [0.5, 1.0],
    "Exp.Default_Exp-op4": [np.inf, 300.0],
    "Mul.Default_Mul-op5": [-200.0, 100.0],
    "ZerosLike.Default_ZerosLike-op6": [0.0, 0.0],
    "MatMul.Gradients_Default_MatMul-op7": [1e-12, -1e-12],
}


def write(folder, iteration, tensors):
    (place := folder / f"rank_0/Net/0/{iteration}").mkdir(parents=True, exist_ok=True)
    for order, (name, values) in enumerate(tensors.items()):
        np.save(place / f"{name}.0.0.{TIME + 100 * iteration + order}.output.0.DefaultFormat.npy", np.float32(values))


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    for iteration in (0, 1):
        write(folder, iteration, {f"Parameter.{name}": values[iteration] for name, values in WEIGHTS.items()})
    write(folder, 1, OUTPUTS)
    return folder


def hits(answer):
    return {(hit.condition, hit.tensor.op_name.rpartition("Default_")[2]) for hit in answer.items}


def test_the_recommended_set(dump, open_run):
    answer = open_run(dump).analyse("watchpoints")
    assert hits(answer) == {
        ("tensor_overflow", "Exp-op4"),
        ("tensor_all_zero", "dead_ReLU-op1"),
        ("activation_range", "dead_ReLU-op1"),
        ("activation_range", "Tanh-op2"),
        ("gradient_vanishing", "MatMul-op7"),
        ("weight_not_changed", "frozen.weight"),
        ("weight_change_too_small", "frozen.weight"),
        ("weight_change_too_large", "fc.bias"),
    }
    unchecked = {each.condition: each.unchecked for each in answer.watchpoints if each.unchecked}
    assert unchecked["tensor_all_zero"] == {"inf": 1}
    assert unchecked["weight_not_changed"] == {"no_prev_tensor": 3}


@pytest.mark.parametrize(
    ("watch", "name", "breaches"),
    [
        ("tensor_too_large,abs_mean_gt=100,max_gt=100", "Mul-op5", {"abs_mean_gt": 150}),
        ("tensor_too_small, min_lt=-100, mean_lt=-10", "Mul-op5", {"min_lt": -200, "mean_lt": -50}),
        ("tensor_range,max_min_gt=299", "Mul-op5", {"max_min_gt": 300}),
        (
            "activation_range,op_type=SIG,range_end_inclusive=0.5,range_percentage_lt=51",
            "Sigmoid-op3",
            {"range_percentage_lt": 50},
        ),
        ("weight_change_too_large,operator=fc.weight", "fc.weight", {"abs_mean_update_ratio_gt": 0.25}),
        ("weight_initialization", "fc.bias", {"zero_percentage_ge": 100}),
        ("weight_too_large,max_gt=1.9,iteration=1", "frozen.weight", {"max_gt": 2}),
    ],
)
def test_a_hit_gives_the_actual_values(dump, open_run, watch, name, breaches):
    (hit,) = open_run(dump).analyse("watchpoints", watch=[watch]).items
    assert hit.tensor.op_name.endswith(name)
    assert {breach.parameter: breach.actual for breach in hit.breaches} == pytest.approx(breaches)


@pytest.mark.parametrize(
    ("watch", "cause"),
    [
        ("tensor_overflw", "there are tensor_overflow"),
        ("tensor_too_large", "at least one of abs_mean_gt"),
        ("tensor_too_large,max_lt=1", "max_lt: there is no such parameter"),
        ("tensor_too_large,max_gt=0,5", "NAME=VALUE, and not '5'"),
        ("tensor_too_large,max_gt=nan", "max_gt: Input should be a finite number"),
        ("tensor_range,range_percentage_gt=5", "needs range_start_inclusive"),
        ("tensor_all_zero,zero_percentage_ge=101", "less than or equal to 100"),
    ],
)
def test_a_wrong_watchpoint_is_refused(dump, open_run, watch, cause):
    with pytest.raises(ParameterError, match=cause):
        open_run(dump).analyse("watchpoints", watch=[watch])


def test_an_overflow_record_is_a_hit_and_a_cut_file_a_caveat(tmp_path, open_run):
    place = tmp_path / "rank_0/Net/0/0"
    write_dump(place, "Add-op1", [np.float16([65504, 1])], task=4)
    write_overflow(place, overflow_record(4))
    cut = write_dump(place, "Mul-op2", [np.ones(64, np.float16)], task=5)
    cut.write_bytes(cut.read_bytes()[:-20])
    answer = open_run(tmp_path).analyse("watchpoints")
    assert [(hit.condition, hit.tensor.op_type) for hit in answer.items] == [("operator_overflow", "Add")]
    assert answer.caveats


def test_statistics_alone_decide_what_they_can(tmp_path, open_run):
    def call(high):
        return {"output": [{"type": "torch.Tensor", "dtype": "torch.float32", "shape": [2], "Max": high, "Min": 0}]}

    (place := tmp_path / "step0/rank0").mkdir(parents=True)
    data = {"Torch.exp.0.forward": call(float("inf")), "Torch.mul.0.forward": call(7), "Torch.add.0.forward": call(0)}
    (place / "dump.json").write_text(json.dumps({"task": "statistics", "data": data}))
    watch = ["tensor_overflow", "tensor_too_large,max_gt=5,abs_mean_gt=1", "tensor_all_zero"]
    answer = open_run(tmp_path).analyse("watchpoints", watch=watch)
    assert [(hit.watchpoint, hit.tensor.op_name.split(".")[1]) for hit in answer.items] == [
        (0, "exp"),
        (1, "mul"),
        (2, "add"),
    ]
    assert answer.watchpoints[2].unchecked == {"inf": 1}


@pytest.mark.parametrize(
    ("watch", "code", "words"),
    [
        ("weight_not_changed", 1, "unchanged_percentage is 100"),
        ("weight_overflow", 0, "No hit."),
        ("tensor_overflow,operator=absent", 2, "was checked on no tensor"),
    ],
)
def test_the_command_exits_by_its_verdict(dump, watch, code, words):
    done = cli("check", dump, "--watch", watch)
    assert done.returncode == code
    assert words in done.stdout
