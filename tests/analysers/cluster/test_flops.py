import pytest

from samples.tables import ask, columns, run_of
from samples.traces import ONE_STEP, operator, span, write_trace
from tracelens.analysers.cluster.flop_groups import flop_groups
from tracelens.analysers.cluster.flops import flops
from tracelens.derive.formulas import Call, arithmetic_of

CONVOLUTION = ";;;[2, 2];[3, 3];[1, 1];False;[0, 0];1"


@pytest.mark.parametrize(
    ("name", "call", "expected"),
    [
        ("aten::addmm", Call("4;2,3;3,4;;"), 2 * 2 * 3 * 4),
        ("aten::bmm", Call("5,2,3;5,3,4"), 5 * 2 * 2 * 3 * 4),
        ("aten::mv", Call("2,3;3"), 2 * 2 * 3),
        ("aten::convolution", Call("1,3,224,224;64,3,7,7", input_values=CONVOLUTION), 2 * 64 * 112 * 112 * 3 * 49),
        (
            "aten::convolution_backward",
            Call("1,64,112,112;1,3,224,224;64,3,7,7", input_values=";;;;;;;False;;;[False, True, True]"),
            2 * 64 * 112 * 112 * 3 * 49,
        ),
        ("aten::_scaled_dot_product_flash_attention", Call("2,8,10,64;2,8,30,64;2,8,30,64"), 4 * 2 * 8 * 10 * 30 * 64),
        ("MatMulV2", Call("32,9;40,9;40", "32,40"), 2 * 32 * 9 * 40),
        ("MatMulV3", Call("32,40;32,9", "40,9"), 2 * 32 * 9 * 40),
        ("MatMul", Call("4,2,16,16;8,4,16,16", "8,2,16,16", "FRACTAL_NZ;FRACTAL_NZ"), 2 * 32 * 64 * 128),
        ("Conv2D", Call("1,1,8,8,16;9,2,16,16", "1,2,8,8,16", "NC1HWC0;FRACTAL_Z"), 2 * 32 * 64 * 9 * 16),
        ("FlashAttentionScore", Call("10,2,512;30,2,256", "2,8,10,8"), 4 * 2 * 8 * 10 * 30 * 64),
        ("FlashAttentionScoreGrad", Call("2,8,10,64;2,8,30,64;;;;2,8,10,8"), 10 * 2 * 8 * 10 * 30 * 64),
    ],
)
def test_formulas(name, call, expected):
    assert arithmetic_of(name, call).flops == expected


@pytest.mark.parametrize("shapes", ["", "2,3", "-1,3;3,4", "x;y", "99999999999,99999999999;9,9"])
def test_shapes_that_give_no_count_give_none(shapes):
    assert arithmetic_of("aten::mm", Call(shapes)) is None


def test_a_product_inside_a_convolution_counts_once_and_takes_its_scope(tmp_path, open_run):
    events = [
        span("encoder", 0, 100, "user_annotation"),
        span("block", 1, 50, "user_annotation"),
        operator("aten::convolution", 2, 10, [1, 1, 4], [2, 1, 2], values=["", "", "", "[1]", "[0]", "[1]", "False"]),
        operator("aten::mm", 3, 5, [2, 2], [2, 3]),
        operator("aten::mm", 60, 5, [2, 3], [3, 4]),
    ]
    run = open_run(write_trace(tmp_path / "t.json", events))
    (rank,) = run.analyse("flops").items
    assert (rank.total, rank.matmul, rank.convolution, rank.time_ns) == (72, 48, 24, 15_000)
    scopes = run.analyse("flops/groups", by="scope").items
    assert [(item.name, item.flops) for item in scopes] == [("encoder", 48), ("encoder/block", 24)]


def test_the_rate_is_over_the_launched_kernels_and_the_peak_is_never_guessed(tmp_path, open_run):
    run = open_run(write_trace(tmp_path / "t.json", ONE_STEP))
    (rank,) = run.analyse("flops").items
    assert (rank.method, rank.time_ns, rank.coverage, rank.utilisation) == ("shapes", 20_000, 0.5, None)
    assert run.analyse("flops", peak_tflops=4.8e-6).items[0].utilisation == pytest.approx(0.5)


def test_counters_roofline_and_normalising(tmp_path):
    names = "name type kind start_ns duration_ns input_shapes input_types output_shapes counted_flops"
    big = ("net/a/big", "MatMul", 0, 0, 10_000, "1000,1000;1000,1000", "FLOAT16;FLOAT16", "1000,1000", 2.1e9)
    thin = ("net/b/thin", "MatMul", 0, 20_000, 1000, "1,1000;1000,1000", "FLOAT16;FLOAT16", "1,1000", None)
    device = {"peak_flops_per_s": [400e12]}
    run = run_of(
        tmp_path, {0: {"kernels": columns(names, big, thin), "device": device}, 1: {"kernels": columns(names, thin)}}
    )
    first, second = ask(flops, run).items
    assert (first.method, first.total, first.matmul, second.method) == (
        "counters",
        2_102_000_000,
        2_002_000_000,
        "shapes",
    )
    assert (first.normalised, second.normalised) == (1, pytest.approx(2 / 2102))
    groups = ask(flop_groups, run, by="kernel", peak_memory_gb_per_s=2000).items
    assert [(item.name, item.bound) for item in groups] == [("net/a/big", "compute"), ("net/b/thin", "memory")]
    assert groups[0].utilisation == pytest.approx(210 / 400)
    assert [item.bound for item in ask(flop_groups, run, by="kernel").items] == [None, None]


def test_a_profilers_own_figures_are_marked_as_such(tmp_path):
    rows = columns(
        "name flops flops_per_s utilisation", (None, 3e6, 2e9, 0.1), ("Default/net/Conv2D-op1", 3e6, 2e9, 0.1)
    )
    run = run_of(tmp_path, {0: {"reported_flops": rows}})
    (rank,) = ask(flops, run).items
    assert (rank.method, rank.total, rank.matmul, rank.tflops_per_s) == ("reported", 3_000_000, None, 0.002)
    assert [(item.name, item.time_ns) for item in ask(flop_groups, run).items] == [("Conv2D", 1_500_000)]


def test_pipe_counters_tell_what_bounds_a_kernel(tmp_path, open_run):
    (tmp_path / "kernel_details.csv").write_text(
        "Name,Type,Start Time(us),Duration(us),Input Shapes,Output Shapes,aic_mac_ratio,aic_mte2_ratio\n"
        'dense,MatMul,1,30,"8,8;8,8","8,8",0.9,0.5\n'
        'dense,MatMul,40,10,"8,8;8,8","8,8",0.4,0.5\n'
        'thin,MatMul,60,20,"1,8;8,8","1,8",0.1,0.95\n'
        "other,Sort,90,5,N/A,N/A,N/A,0.0\n"
    )
    run = open_run(tmp_path)
    assert [(item.name, item.bound) for item in run.analyse("flops/groups", by="kernel").items] == [
        ("dense", "compute"),
        ("thin", "memory"),
    ]
    assert [item.memory_bound_share for item in run.analyse("kernels").items] == [0.25, 1, None]


def test_a_family_that_could_not_be_counted_is_unknown(tmp_path, open_run):
    events = [operator("aten::convolution", 2, 10, [1, 1, 4], [2, 1, 2]), operator("aten::mm", 60, 5, [2, 3], [3, 4])]
    run = open_run(write_trace(tmp_path / "t.json", events))
    (rank,) = run.analyse("flops").items
    assert (rank.total, rank.convolution, rank.attention) == (48, None, 0)
    assert "1 calls are left out" in rank.assumptions[-1]
    assert run.analyse("flops/groups").total == 1


def test_a_profilers_figures_for_one_step_are_not_added_up_over_recordings(tmp_path):
    run = run_of(tmp_path, {0: [{"reported_flops": columns("name flops", ("net/Conv2D-op1", 3e6))}] * 2})
    assert (ask(flops, run).per_step, ask(flop_groups, run).items[0].flops) == (3e6, 3e6)
