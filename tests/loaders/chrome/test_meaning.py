"""What is device work, and whose it is."""

import pytest

from samples.traces import kernel, launch, memory, operator, span, step, write_trace


def device_times(run, *fields):
    found = {rank.rank: rank.device_time for rank in run.report().ranks}
    return {rank: tuple(getattr(time, f"{field}_ns") // 1000 for field in fields) for rank, time in found.items()}


def notices(run):
    return {notice.code: notice for notice in run.report().notices}


def named(pid, process, tid=None, thread=None):
    label = {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}}
    return [label, label | {"name": "thread_name", "tid": tid, "args": {"name": thread}}]


@pytest.mark.parametrize(
    ("events", "compute_communication_copies"),
    [
        ([kernel("allreduce", 30, 5, stream=8, cat="collective_comm") | {"pid": 100}], (10, 5, 0)),
        ([span("c10d::allreduce_", 2, 3), launch(3, 9), kernel("vendor_ring", 30, 5, correlation=9)], (10, 5, 0)),
        ([span("c10d::allgather_", 2, 3), launch(3, 9), kernel("at::native::cat", 30, 5, correlation=9)], (15, 0, 0)),
        ([kernel("Memcpy M2D", 30, 5, cat="musa_memcpy"), kernel("Sync", 40, 9, cat="xpu_sync")], (10, 0, 5)),
        (
            [
                kernel(name, start, 7, cat="mtia_ccp_events")
                for name, start in (("fc", 20), ("dma_request", 25), ("event_wait", 40))
            ],
            (17, 0, 5),
        ),
    ],
)
def test_other_back_ends(tmp_path, open_run, events, compute_communication_copies):
    run = open_run(write_trace(tmp_path / "t.json", [span("aten::mm", 0, 1), kernel("gemm", 10, 10), *events]))
    assert device_times(run, "compute", "communication", "exposed_memory") == {0: compute_communication_copies}
    assert notices(run) == {}


def test_only_the_streams_of_a_tensorflow_or_jax_gpu_are_work(tmp_path, open_run):
    events = [*named(9, "/host:CPU", 1, "python"), span("EagerExecute", 0, 5, cat="") | {"pid": 9, "tid": 1}]
    for pid, gpu in ((1, 0), (2, 1)):
        lanes = {13: "Stream #13(Compute)", 14: "Stream #14(MemcpyH2D)", 99: "XLA Ops"}
        events += [label for tid, thread in lanes.items() for label in named(pid, f"/device:GPU:{gpu}", tid, thread)]
        work = (("MemcpyH2D", 14, 10, 3), ("fusion_1", 13, 20, 10 * pid), ("fusion.1", 99, 15, 50))
        events += [span(name, start, length, cat="") | {"pid": pid, "tid": tid} for name, tid, start, length in work]
    run = open_run(write_trace(tmp_path / "t.json", events))
    assert device_times(run, "compute", "exposed_memory") == {0: (10, 3), 1: (20, 3)}
    assert run.table("operator_totals", 0)["name"].to_pylist() == ["EagerExecute"]


@pytest.mark.parametrize("host", [[span("aten::mm", 0, 1)], []])
def test_an_unknown_category_is_named_if_it_holds_much_time(tmp_path, open_run, host):
    others = [kernel("a", 20, 60, cat="dsp_task"), kernel("b", 90, 1, cat="rare"), span("c", 0, 100, cat="overhead")]
    report = open_run(write_trace(tmp_path / "t.json", [*host, kernel("gemm", 10, 10), *others])).report()
    (notice,) = report.notices
    assert notice.code == "unknown_category"
    assert "dsp_task is unknown, and fills 60.0%" in notice.message


def test_launches_without_kernels_on_an_intel_gpu(tmp_path, open_run):
    events = [span("aten::mm", 0, 9), span("urEnqueueKernelLaunch", 1, 2, "xpu_runtime", correlation=1)]
    assert "no_device_work" in notices(open_run(write_trace(tmp_path / "t.json", events)))


def test_a_batch_of_sends_is_known_by_its_kernel_and_a_group_by_its_text(tmp_path, open_run):
    described = {"Collective name": "recv", "Process Group Name": "7", "Group size": 4, "Src Rank": 4}
    events = [
        span("nccl:coalesced", 0, 5, "user_annotation"),
        launch(1, 1),
        kernel("ncclDevKernel_SendRecv(args)", 10, 5, correlation=1),
        kernel("ncclDevKernel_SendRecv(args)", 20, 5, **described, **{"Process Group Ranks": "[0, 4, ..., 12]"}),
    ]
    groups = [{"pg_name": "0", "pg_size": 16, "ranks": "[]"}, {"pg_name": "1", "pg_size": 2, "ranks": "[0, 1]"}]
    run = open_run(write_trace(tmp_path / "t.json", events, 0, distributedInfo={"pg_config": groups}))
    calls = run.table("collectives", 0).select(["operator", "peer"]).to_pylist()
    assert calls == [{"operator": "SendRecv", "peer": None}, {"operator": "recv", "peer": 4}]
    assert run.table("groups", 0)["ranks"].to_pylist() == [list(range(16)), [0, 1], [0, 4, 8, 12]]


def test_a_call_inside_one_of_its_name_counts_once_and_a_wait_is_no_device_time(tmp_path, open_run):
    events = [
        span("aten::copy_", 0, 100),
        span("aten::to", 5, 60),
        span("aten::copy_", 10, 50),
        launch(20, 1),
        kernel("copy", 30, 7, correlation=1),
        span("cudaStreamSynchronize", 70, 20, "cuda_runtime", correlation=2),
        kernel("Stream Sync", 70, 20, cat="cuda_sync", correlation=2),
    ]
    (row,) = open_run(write_trace(tmp_path / "t.json", events)).analyse("operators", search="copy_").items
    assert (row.count, row.total_ns, row.self_ns, row.device_ns, row.self_device_ns) == (2, 100_000, 69_000, 7000, 7000)


@pytest.mark.parametrize(
    ("name", "dims", "dtype", "flops"),
    [
        ("_grouped_mm", ([64, 16], [4, 16, 8]), "c10::BFloat16", 2 * 64 * 16 * 8),
        ("_grouped_mm", ([16, 64], [64, 8]), "c10::BFloat16", 2 * 16 * 64 * 8),
        ("_grouped_mm", ([4, 16, 32], [32, 64]), "c10::BFloat16", 2 * 16 * 32 * 64),
        ("_scaled_grouped_mm", ([4, 16, 32], [4, 32, 8]), "c10::Float8_e4m3fn", 2 * 4 * 16 * 32 * 8),
        ("_scaled_mm_v2", ([16, 32], [32, 8]), "c10::Float4_e2m1fn_x2", 2 * 16 * 64 * 8),
    ],
)
def test_grouped_and_scaled_products(tmp_path, open_run, name, dims, dtype, flops):
    run = open_run(write_trace(tmp_path / "t.json", [operator(f"aten::{name}", 0, 9, *dims, dtype=dtype)]))
    assert run.report().ranks[0].flops.matmul == flops


def rank_events(gemm_us):
    return [
        step(1, 0, 100),
        launch(1, 1),
        launch(3, 2),
        memory(4, 512, 10 * gemm_us),
        kernel("gemm", 10, gemm_us, correlation=1),
        kernel("ncclDevKernel_AllReduce", 10 + gemm_us, 80 - gemm_us, correlation=2),
    ]


def write_merged(path, labels):
    events = [
        event | {"pid": f"{label} {event['pid']}"}
        for label, gemm_us in zip(labels, (30, 50), strict=True)
        for event in rank_events(gemm_us)
    ]
    return write_trace(path, events, 0, distributedInfo={"world_size": 2})


@pytest.mark.parametrize(
    "labels", [("[TP00]", "[TP01]"), ("[TP00-PP00]", "[TP00-PP01]"), ("[TP00-DP00]", "[TP01-DP01]"), ("rank0", "rank1")]
)
def test_a_merged_trace_is_split_into_its_ranks(tmp_path, open_run, labels):
    run = open_run(write_merged(tmp_path / "merged.json", labels))
    assert device_times(run, "compute", "communication", "overlap") == {0: (30, 50, 0), 1: (50, 30, 0)}
    assert [rank.memory[0].peak_allocated_bytes for rank in run.report().ranks] == [300, 500]
    assert [len(rank.steps) for rank in run.report().ranks] == [1, 1]
    assert notices(run) == {}


@pytest.mark.parametrize("own_files", [1, 2])
def test_a_merged_trace_adds_only_the_ranks_that_have_no_file(tmp_path, open_run, own_files):
    write_merged(tmp_path / "all.json", ("[TP00]", "[TP01]"))
    for rank, gemm_us in enumerate((30, 50)[:own_files]):
        write_trace(tmp_path / f"TP-{rank}.json", rank_events(gemm_us), rank, distributedInfo={"world_size": 2})
    run = open_run(tmp_path)
    assert device_times(run, "compute") == {0: (30,), 1: (50,)}
    assert {code: notice.count for code, notice in notices(run).items()} == {"merged_copy": own_files}


@pytest.mark.parametrize(("process", "ranks"), [(None, (0, 1)), (1, (2, 3))])
def test_each_gpu_of_a_process_is_a_rank(tmp_path, open_run, process, ranks):
    second = [launch(5, 3), kernel("gemm", 50, 40, correlation=3) | {"pid": 1}]
    events = [step(1, 0, 100), launch(1, 1), kernel("gemm", 10, 30, correlation=1), memory(4, 512, 900), *second]
    run = open_run(write_trace(tmp_path / "t.json", events, process))
    assert device_times(run, "compute") == dict(zip(ranks, [(30,), (40,)], strict=True))
    assert [len(rank.memory) for rank in run.report().ranks] == [1, 0]
    assert run.table("kernels", ranks[1])["step"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("whole", "empty"), [("worker0.json", "worker1.json"), ("prof.0", "prof.1"), ("a.json.gz", "b.json.gz")]
)
def test_an_empty_file_among_traces_gets_a_notice(tmp_path, open_run, whole, empty):
    write_trace(tmp_path / whole, rank_events(30), 0)
    for name in (empty, "DONE"):
        (tmp_path / name).touch()
    (notice,) = open_run(tmp_path).report().notices
    assert (notice.file, notice.message) == (empty, "The file is empty.")
