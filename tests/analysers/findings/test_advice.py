"""Each piece of advice on a job that has the fault, and on its twin that does not."""

import pytest

from samples.jobs import BF16, Job
from samples.tables import ask, columns, run_of
from samples.traces import kernel, write_trace
from tracelens.analysers.findings.findings import findings
from tracelens.model.tables import Kind

SQUARE = [4096, 4096]
SCORES = [64, 1024, 1024]
HEADS = [64, 1024, 64]
US = 1000


def product(job, us=200, **options):
    job.operator("aten::mm", us, SQUARE, SQUARE, **options)


def steps_of(body, count=3):
    job = Job()
    for number in range(1, count + 1):
        with job.step(number):
            body(job)
    return job


@pytest.fixture
def judged(tmp_path_factory, open_run):
    def judge(body, ranks=1, **options):
        folder = tmp_path_factory.mktemp("job")
        for rank in range(ranks):
            steps_of(body).write(folder, rank=rank, **options)
        report = open_run(folder).report()
        return {finding.code: finding for finding in report.findings}, report.step_time.median_ns

    return judge


def attention(job, softmax="aten::_softmax", second="aten::bmm"):
    with job.module("SelfAttention_0"), job.frame("model.py(9): forward"):
        job.operator("aten::bmm", 100, HEADS, [64, 64, 1024])
        job.operator("aten::mul", 100, SCORES)
        job.operator(softmax, 200, SCORES)
        job.operator(second, 100, SCORES, HEADS)


def test_unfused_attention_is_named_with_its_place_on_every_rank(judged):
    found, _ = judged(lambda job: (product(job), attention(job)), ranks=2)
    (finding,) = found.values()
    assert (finding.code, finding.ranks, finding.evidence["time_ns"]) == ("unfused_attention", [0, 1], 500 * US)
    assert "SelfAttention, at model.py(9): forward" in finding.message
    fused_ns = 4 * 64 * 1024 * 1024 * 64 / (0.35 * 989e3)
    assert finding.estimated_gain_ns == pytest.approx(500 * US - fused_ns, rel=0.02)


@pytest.mark.parametrize("other", [{"softmax": "aten::_log_softmax"}, {"second": "aten::mm"}])
def test_a_softmax_elsewhere_is_no_attention(judged, other):
    assert "unfused_attention" not in judged(lambda job: attention(job, **other))[0]


def test_the_backward_pass_of_attention_counts_but_not_the_lookup_of_a_bias(judged):
    def body(job):
        product(job)
        for name in ("bmm", "bmm", "index", "_softmax_backward_data", "mul", "bmm", "bmm", "bmm"):
            job.operator(f"aten::{name}", 100)

    finding = judged(body)[0]["unfused_attention"]
    assert (finding.evidence["time_ns"], finding.estimated_gain_ns) == (600 * US, 200 * US)


def test_attention_that_fell_back_is_not_told_to_use_what_it_uses(judged):
    def body(job):
        with job.within("aten::_scaled_dot_product_attention_math"):
            attention(job)

    assert "found no fused kernel" in judged(body)[0]["unfused_attention"].advice


def test_a_chain_gains_what_its_fused_twin_does(judged):
    def body(job, operators):
        product(job)
        for name in operators:
            job.operator(name, 100, SQUARE)

    found, slow_ns = judged(lambda job: body(job, ["aten::pow", "aten::mul", "aten::add", "aten::tanh"]))
    twin, quick_ns = judged(lambda job: body(job, ["aten::gelu"]))
    assert (list(found), twin) == (["elementwise_chains"], {})
    assert found["elementwise_chains"].estimated_gain_ns == pytest.approx(slow_ns - quick_ns, rel=0.02)


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        (["aten::mul_", "aten::addcdiv_"] * 15, "one tensor at a time"),
        (["aten::_foreach_mul_", "aten::_foreach_addcdiv_"], "in several passes"),
        (["aten::_foreach_add_", "aten::_fused_adamw_"], None),
    ],
)
def test_an_unfused_optimizer_is_not_also_a_chain(judged, passes, words):
    def body(job):
        product(job)
        with job.annotation("Optimizer.step#AdamW.step"):
            for name in passes:
                job.operator(name, 600 // len(passes))

    found, _ = judged(body)
    assert list(found) == (["unfused_optimizer"] if words else [])
    if words:
        finding = found["unfused_optimizer"]
        assert (words in finding.message, finding.advice) == (True, "Pass fused=True to AdamW.")
        assert finding.estimated_gain_ns == pytest.approx(600 * US * 13 / 20, rel=0.02)


@pytest.mark.parametrize(
    ("device", "name", "us", "advice"),
    [
        ("NVIDIA H100 80GB HBM3", "sgemm", 2700, "set_float32_matmul_precision"),
        ("Tesla V100-SXM2-32GB", "sgemm", 10_000, "GradScaler"),
        ("NVIDIA H100 80GB HBM3", "gemm_tf32", 400, None),
        ("ARTEMIS", "sgemm", 2700, None),
    ],
)
def test_fp32_products_only_where_tensor_cores_stand_unused(judged, device, name, us, advice):
    found, _ = judged(lambda job: product(job, us, dtype="float", kernel=name), device=device)
    assert list(found) == (["fp32_products"] if advice else [])
    assert not advice or advice in found["fp32_products"].advice


def test_a_bf16_model_is_never_told_to_use_half_precision(judged):
    def body(job):
        job.operator("aten::mm", 2000, SQUARE, SQUARE, dtype=BF16)
        job.operator("aten::bmm", 2700, [1, *SQUARE], [1, *SQUARE], dtype="float")

    found, _ = judged(body)
    assert found.keys() == {"fp32_products", "low_utilisation"}
    assert ".float()" in found["fp32_products"].advice
    assert not [finding for finding in found.values() if "half" in finding.advice or "bf16" in finding.advice]


def test_memory_bound_products_are_judged_against_the_bandwidth(judged):
    assert judged(lambda job: job.operator("aten::mm", 15, [8, 4096], SQUARE))[0] == {}


@pytest.mark.parametrize(("us", "fault"), [(9000, True), (2400, False)])
def test_an_odd_size_is_a_fault_only_where_it_is_slow(judged, us, fault):
    found, _ = judged(lambda job: job.operator("aten::mm", us, SQUARE, [4096, 50257]))
    assert list(found) == ["misaligned_shapes"] * fault
    assert not fault or found["misaligned_shapes"].advice.startswith("Pad 50257 to 50304")


def test_layout_conversions_name_channels_last(judged):
    def body(job):
        with job.within("aten::cudnn_convolution"):
            job.launch("cudnn::engines_precompiled::nchwToNhwcKernel<__half>", 100)
            job.launch("xmma_fprop", 400)

    (finding,) = judged(body)[0].values()
    assert (finding.code, "channels_last" in finding.advice) == ("conversion", True)
    assert finding.estimated_gain_ns == pytest.approx(100 * US, abs=5 * US)


def test_a_blocking_item_is_the_cause_of_the_idle_time_after_it(judged):
    def body(job, reads):
        for _ in range(4):
            product(job)
            if reads:
                with job.frame("train.py(5): log"), job.within("aten::item"):
                    job.synchronise()
            job.wait(150)

    found, slow_ns = judged(lambda job: body(job, reads=True))
    twin, quick_ns = judged(lambda job: body(job, reads=False))
    assert (list(found), twin) == (["blocking_call"], {})
    assert "aten::item in train.py(5): log" in found["blocking_call"].message
    assert found["blocking_call"].estimated_gain_ns == pytest.approx(slow_ns - quick_ns, rel=0.05)


def test_a_wait_that_is_recorded_at_two_levels_counts_once(judged):
    def body(job):
        for _ in range(4):
            product(job)
            with job.within("aten::item"), job.within("cudaDeviceSynchronize", "cuda_runtime"):
                job.synchronise()
            job.wait(150)

    assert judged(body)[0]["blocking_call"].evidence["per_step_count"] == 4


def test_faster_kernels_are_not_advised_while_the_host_is_the_limit(judged):
    def body(job):
        for _ in range(10):
            product(job, 2700, dtype="float")
            job.wait(4000)
        job.synchronise()

    assert list(judged(body)[0]) == ["host_bound"]


@pytest.mark.parametrize(
    ("span", "category", "cause", "advice"),
    [
        ("data.py(3): resize", "python_function", "host", "DataLoader workers"),
        ("cudaMalloc", "cuda_runtime", "allocation", "empty_cache()"),
        ("aten::sort", "cpu_op", "launch", "move those operators to the device"),
    ],
)
def test_the_idle_finding_names_its_cause_and_place_with_advice_that_fits(judged, span, category, cause, advice):
    def body(job):
        with job.within(span, category):
            job.wait(10_000)
        for _ in range(20):
            product(job)
        job.wait(4000)

    (finding,) = judged(body)[0].values()
    assert (finding.code, finding.evidence["cause"]) == ("host_bound", cause)
    assert (f"most of all in {span}." in finding.message, advice in finding.advice) == (True, True)
    assert finding.estimated_gain_ns == pytest.approx(10_000 * US, rel=0.03)


@pytest.mark.parametrize(("call", "code"), [("cudaStreamWaitEvent", "stalled_device"), ("other", "unexplained_idle")])
def test_work_that_is_launched_and_does_not_start_is_not_the_hosts_fault(judged, call, code):
    def body(job):
        job.call(call, 1)
        job.launch("gemm", 100, delay=5000)
        job.wait(5100)

    (finding,) = judged(body)[0].values()
    assert (finding.code, finding.estimated_gain_ns) == (code, None)


def test_a_loader_without_workers_is_told_to_have_some(judged):
    def body(job):
        with job.annotation("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
            with job.frame("data.py(3): resize"):
                job.wait(1000)
            job.wait(100)
        product(job)
        job.synchronise()

    (finding,) = judged(body)[0].values()
    assert (finding.code, finding.evidence["frame"]) == ("input_bound", "data.py(3): resize")
    assert "num_workers" in finding.advice


@pytest.mark.parametrize(("call", "codes"), [("cudaStreamEndCapture", []), ("cudaEventRecord", ["host_bound"])])
def test_capturing_a_graph_is_no_idle_time_to_mend(judged, call, codes):
    def body(job):
        product(job)
        job.wait(5000)
        job.call(call, 5)

    assert list(judged(body)[0]) == codes


def test_gpus_that_take_turns_wait_for_each_other(tmp_path, open_run):
    job = Job()
    for turn in range(8):
        job.launch("layer", 1000)
        job.events[-1] |= {"pid": turn % 2, "args": job.events[-1]["args"] | {"device": turn % 2}}
        job.synchronise()
    run = open_run(job.write(tmp_path))
    assert run.analyse("idle").causes[0].cause == "dependency"
    (finding,) = run.report().findings
    assert (finding.code, "take turns" in finding.advice) == ("stalled_device", True)


def on_ascend(tmp_path, compile_us, sizes):
    spans, launches, kernels = [], [], []
    length = (compile_us + 1100) * US
    for number, size in enumerate(sizes):
        start = number * length
        launched = start + (compile_us + 10) * US
        launches.append((len(spans) + 3, len(spans) + 2))
        spans += [
            (0, f"ProfilerStep#{number}", Kind.ANNOTATION, start, length),
            (1, "AscendCL@opCompile", Kind.RUNTIME, start, compile_us * US),
            (0, "Conv2D", Kind.OPERATOR, start + compile_us * US, 5 * US),
            (2, "Conv2D1", Kind.COMPUTE, launched, 1000 * US),
        ]
        kernels.append(("Conv2D1", "Conv2D", Kind.COMPUTE, number, launched, 1000 * US, f"{size},3"))
    threads = [
        ("Python", "Thread 5", "1", "5"),
        ("CANN", "Thread 5", "2", "5"),
        ("Ascend Hardware", "Stream 2", "3", "2"),
    ]
    tables = {
        "lanes": columns("process thread pid tid", *threads),
        "spans": columns("lane name kind start_ns duration_ns", *spans),
        "launches": columns("work call", *launches),
        "kernels": columns("name type kind step start_ns duration_ns input_shapes", *kernels),
    }
    return ask(findings, run_of(tmp_path, {0: tables})).items


@pytest.mark.parametrize(("sizes", "code"), [((8, 8, 8), "compilation"), ((8, 9, 10), "dynamic_shapes")])
def test_compiling_in_steps_has_one_finding(tmp_path, sizes, code):
    (finding,) = on_ascend(tmp_path, 50_000, sizes)
    assert (finding.code, "jit_compile=False" in finding.advice) == (code, True)
    assert finding.estimated_gain_ns == pytest.approx(50_000 * US, rel=0.01)


def test_looking_up_a_compiled_operator_is_no_compilation(tmp_path):
    assert on_ascend(tmp_path, 20, (8, 9, 10)) == []


@pytest.mark.parametrize(("busy_mhz", "idle_mhz", "blamed"), [(1200, 1800, [2]), (1800, 800, None)])
def test_only_the_clock_while_computing_counts(tmp_path, open_run, busy_mhz, idle_mhz, blamed):
    for rank in range(3):
        mhz = busy_mhz if rank == 2 else 1800
        length = 1000 * 1800 / mhz
        events = [{"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "Ascend Hardware"}}]
        events += [kernel("MatMul", 100 + turn * length, length, cat="") for turn in range(10)]
        events += [
            {"ph": "C", "name": "AI Core Freq", "pid": 9, "tid": 0, "ts": time, "args": {"MHz": value}}
            for time, value in ((0, idle_mhz if rank == 2 else 1800), (50, mhz))
        ]
        write_trace(tmp_path / f"rank{rank}.json", events)
    found = open_run(tmp_path).report().findings
    assert [(item.code, item.ranks) for item in found] == ([("slow_clock", blamed)] if blamed else [])
    assert not blamed or found[0].estimated_gain_ns == pytest.approx(5000 * US, rel=0.01)
