import pytest

from samples.jobs import BF16, Job
from samples.tables import ask, columns, run_of
from tracelens.analysers.roofline.operators import roofline
from tracelens.derive.formulas import Call, arithmetic_of
from tracelens.model.peaks import DEVICES, peaks_of_device

N = 4096
SQUARE = [N, N]
PRODUCT = 2 * N**3


@pytest.mark.parametrize(
    ("name", "gigabytes", "model"),
    [
        ("NVIDIA H100 80GB HBM3", 85, "H100 SXM"),
        ("NVIDIA H100 PCIe", 85, "H100 PCIe"),
        ("NVIDIA A100-PG509-200", 42, "A100 40 GB"),
        ("NVIDIA A100-SXM4-80GB", None, "A100 SXM 80 GB"),
        ("NVIDIA A10", 24, "A10"),
        ("NVIDIA GB200", 190, "GB200"),
        ("NVIDIA H200", 150, "H200 SXM"),
        ("NVIDIA H20", 100, "H20"),
        ("NVIDIA GH200 480GB", 100, "GH200 96 GB"),
        ("AMD Instinct MI300X VF", 205, "MI300X"),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", 10, None),
        ("NVIDIA H100 PCIe, Tesla V100-SXM2-32GB", 32, None),
        ("NVIDIA RTX A1000", 8, None),
        ("AMD Radeon Graphics", 68, None),
    ],
)
def test_devices_by_name(name, gigabytes, model):
    found = peaks_of_device(name, gigabytes and gigabytes * 10**9)
    assert (found and found.model) == model


def test_every_figure_has_a_source():
    assert all(device.rate_source and bool(device.memory_source) == bool(device.memory_gb_per_s) for device in DEVICES)


@pytest.mark.parametrize(
    ("operator", "shapes", "flag", "share"),
    [
        ("aten::_scaled_dot_product_flash_attention", "2,8,30,64;2,8,30,64;2,8,30,64", 4, 0.5),
        ("aten::_scaled_dot_product_cudnn_attention_backward", ";".join(["2,8,30,64"] * 4), 14, 1.25),
        ("aten::_flash_attention_forward", "2,30,8,64;2,30,8,64;2,30,8,64", 8, 0.5),
    ],
)
def test_causal_attention_counts_half(operator, shapes, flag, share):
    dense = 4 * 2 * 8 * 30 * 30 * 64
    causal, full = (arithmetic_of(operator, Call(shapes, input_values=";" * flag + word)) for word in ("True", "False"))
    assert (causal.flops, full.flops) == (share * dense, 2 * share * dense)


def test_packed_sequences_have_no_count():
    assert arithmetic_of("aten::_flash_attention_forward", Call("60,8,64;60,8,64;60,8,64")) is None


def one_step(tmp_path, open_run, **options):
    job = Job()
    job.operator("aten::mm", 200, SQUARE, SQUARE)
    job.wait(1000)
    with job.step(1):
        job.operator("aten::mm", 200, SQUARE, SQUARE)
        job.operator("aten::mv", 20, SQUARE, [N])
        job.operator("aten::add", 60, SQUARE, SQUARE)
        with job.within("aten::sum", **{"Input Dims": [SQUARE], "Input type": [BF16]}):
            job.launch("partial", 15)
            job.launch("final", 5)
        job.wait(975)
    return open_run(job.write(tmp_path, **options))


def test_each_operator_is_judged_against_its_own_roof_and_the_mfu_over_the_step(tmp_path, open_run):
    run = one_step(tmp_path, open_run)
    result = run.analyse("roofline")
    items = {item.operator: item for item in result.items}
    assert {name: (item.bound, item.count) for name, item in items.items()} == {
        "aten::mm": ("compute", 2),
        "aten::mv": ("memory", 1),
        "aten::add": ("memory", 1),
        "aten::sum": ("memory", 1),
    }
    assert items["aten::mm"].efficiency == pytest.approx(PRODUCT / 200e-6 / 989e12)
    assert items["aten::add"].efficiency == pytest.approx(3 * 2 * N * N / 60e-6 / 3350e9)
    assert (items["aten::sum"].bytes, items["aten::sum"].time_ns, items["aten::sum"].flops) == (2 * N * N, 20_000, None)
    assert result.mfu == pytest.approx((PRODUCT + 2 * N * N) / 1e-3 / 989e12)
    assert (result.window_ns, [(peak.precision, peak.tflops_per_s) for peak in result.peaks]) == (
        10**6,
        [("bf16", 989)],
    )
    (rank,) = run.analyse("flops").items
    assert (rank.mfu, rank.utilisation, rank.peak_tflops_per_s) == (result.mfu, result.utilisation, 989)
    assert rank.utilisation > 4 * rank.mfu
    assert {group.name: group.bound for group in run.analyse("flops/groups").items}["aten::mv"] == "memory"

    given = run.analyse("roofline", peak_tflops=494.5)
    assert (given.mfu, given.peak_source) == (pytest.approx(2 * result.mfu), "Given by you")


def test_an_unknown_device_has_no_roof(tmp_path, open_run):
    result = one_step(tmp_path, open_run, device="ARTEMIS").analyse("roofline")
    assert (result.mfu, result.peak_source, {item.bound for item in result.items}) == (None, None, {None})
    assert "ARTEMIS. Give one with --peak-tflops" in result.assumptions[0]


@pytest.mark.parametrize(
    ("kernel", "us", "precision"),
    [
        ("sm80_xmma_gemm_f32f32_f32f32", 3000, "fp32"),
        ("sm90_xmma_gemm_f32f32_tf32f32", 3000, "tf32"),
        ("x", 400, "tf32"),
    ],
)
def test_tf32_shows_in_a_kernels_name_or_in_its_rate(tmp_path, open_run, kernel, us, precision):
    job = Job()
    job.operator("aten::mm", us, SQUARE, SQUARE, dtype="float", kernel=kernel)
    assert open_run(job.write(tmp_path)).analyse("roofline").items[0].precision == precision


def test_kernels_without_a_formula_are_owned_up_to(tmp_path, open_run):
    job = Job()
    job.operator("aten::mm", 100, SQUARE, SQUARE)
    job.operator("vllm::moe_forward", 300, kernel="fused_moe_gemm")
    assert "75.0% of the time in products" in open_run(job.write(tmp_path)).analyse("roofline").assumptions[0]


def test_ascends_kernel_table_has_the_results_too(tmp_path):
    kernels = columns(
        "name type kind start_ns duration_ns input_shapes input_types output_shapes",
        ("a", "MatMul", 0, 0, 10_000, "1000,1000;1000,1000", "FLOAT16;FLOAT16", "1000,1000"),
        ("b", "Add", 0, 10_000, 6000, "1000,1;1,1000", "FLOAT;FLOAT", "1000,1000"),
        ("c", "Slice", 0, 16_000, 4000, "1000,1000", "FLOAT", "1,1"),
    )
    run = run_of(tmp_path, {0: {"kernels": kernels, "device": {"peak_flops_per_s": [400e12]}}})
    result = ask(roofline, run, peak_memory_gb_per_s=1600)
    assert [(item.operator, item.bytes) for item in result.items] == [("MatMul", 6 * 10**6), ("Add", 4_008_000)]
    assert (result.mfu, result.utilisation) == (pytest.approx(0.25), pytest.approx(0.5))
