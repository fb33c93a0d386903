import pytest

from samples import mindspore as ms
from tracelens.tasks.demo.mindspore import RUNS


def totals(rank, ranking="kernel_types"):
    return {row.name: (row.count, row.total_ns) for row in getattr(rank, ranking)}


def codes(report, *severities):
    return {notice.code for notice in report.notices if notice.severity in (severities or ("warning", "error"))}


ASCEND_WORK = {
    "MatMul": (3, 9_000_000),
    "Conv2D": (3, 3_000_000),
    "GetNext": (3, 300_000),
}


def test_derived_lanes_are_not_work(tmp_path, open_run):
    run = open_run(ms.profile(tmp_path, ms.ascend()))
    report = run.report(0)
    assert not report.notices
    (rank,) = report.ranks
    assert totals(rank) == ASCEND_WORK | {"AllReduce": (3, 3_000_000)}
    assert [(step.step, step.start_ns, step.duration_ns) for step in rank.steps] == [
        (step + 1, step * 10**7, 10**7) for step in range(3)
    ]
    assert rank.steps[0].device_time.compute_ns == 4_100_000
    matmul = next(row for row in run.table("kernels", 0).to_pylist() if row["type"] == "MatMul")
    assert (matmul["name"], matmul["input_shapes"], matmul["output_shapes"]) == (ms.MATMUL, "2,8;8,4", "2,4")


def test_a_capped_timeline_gives_way_to_the_list_of_calls(tmp_path, open_run):
    report = open_run(ms.profile(tmp_path, ms.ascend(), ms.ascend_timeline(steps=1))).report(0)
    assert totals(report.ranks[0]) == ASCEND_WORK | {"AllReduce": (2, 4_000_000)}
    assert report.ranks[0].steps[2].device_time.compute_ns == 4_100_000
    assert codes(report) == {"calls_missing"}


def test_a_capped_timeline_gives_way_to_the_operator_table(tmp_path, open_run):
    report = open_run(ms.profile(tmp_path, ms.ascend_operators(), ms.ascend_timeline(steps=1))).report(0)
    assert totals(report.ranks[0]) == ASCEND_WORK | {"GetNext": (3, 600_000)}
    assert report.ranks[0].device_time is None
    assert "summary_only" in codes(report, "info")


def test_steps_meet_the_timeline_without_the_first_tick(tmp_path, open_run):
    run = open_run(ms.profile(tmp_path, ms.step_trace(), ms.ascend_timeline()))
    assert sorted(run.table("kernels", 0)["step"].to_pylist()) == [1] * 4 + [2] * 4 + [3] * 4


@pytest.mark.parametrize("kept", ["cpu_op_execute", "cpu_timeline_display", "cpu_op_detail", "cpu_op_type", "cpu"])
def test_each_cpu_file_gives_the_same_total(tmp_path, open_run, kept):
    report = open_run(ms.profile(tmp_path, ms.only(ms.cpu(), kept))).report()
    assert totals(report.ranks[0]) == {"MatMul": (2, 3_500_000)}


def test_gpu_kernels_are_the_cuda_activities(tmp_path, open_run):
    run = open_run(ms.profile(tmp_path, ms.gpu()))
    (rank,) = run.report().ranks
    assert totals(rank) == {"gemm": (2, 5500), "MemcpyHtoD": (1, 1000)}
    assert totals(rank, "operators")[ms.MATMUL] == (2, 80_000)
    assert [step.duration_ns for step in rank.steps] == [100_000, 150_000]
    assert run.table("kernels", 0)["start_ns"][0].as_py() == 1_724_861_689_000_010_001
    assert run.analyse("timeline").spans == 6
    assert run.analyse("timeline", recording=0).spans == 1


def test_the_cluster_tables(tmp_path, open_run):
    run = open_run(ms.profile(tmp_path, ms.cluster(3), ms.step_trace(3), ms.graph_memory(3)))
    link = {"group": None, "operator": ms.REDUCE, "src": 0, "dst": 1, "transport": "SDMA", "bytes": 4_000_000}
    transfers = run.table("transfers", 3).to_pylist()
    assert transfers[::2] == [link | {"step": step, "time_ns": 2_000_000} for step in (1, 2)]
    assert [row["transport"] for row in transfers[1::2]] == ["LOCAL"] * 2
    calls = run.table("collectives", 3).select(["step", "operator", "transit_ns", "wait_ns"]).to_pylist()
    assert [tuple(call.values()) for call in calls] == [(step, "AllReduce", 2_000_000, 500_000) for step in (1, 2)]
    assert run.table("placement", 3).select(["stage", "stages"]).to_pylist() == [{"stage": 1, "stages": 2}]
    assert run.table("device", 3)["memory_bytes"].to_pylist() == [30 * ms.GIB]
    assert run.table("reported_flops", 3).to_pylist() == [
        {"name": None, "flops": 2e8, "flops_per_s": 5e10, "utilisation": 0.025}
    ]
    steps = run.report().ranks[0].steps
    assert [(s.device_time.compute_ns, s.device_time.exposed_communication_ns) for s in steps] == [(5e6, 5e6)] * 3
    assert run.analyse("overview").missing_ranks == [0, 1, 2]


def test_the_overview_names_missing_files_and_their_settings(tmp_path, open_run):
    files = ms.only(ms.ascend(1), "aic", "ascend_timeline", "step", "minddata", "device")
    (notice,) = open_run(ms.profile(tmp_path, ms.ascend(0), files)).analyse("overview").notices
    assert (notice.severity, notice.message[:7]) == ("info", "Rank 1:")
    assert "memory_usage_N.pb" in notice.message
    assert "profile_memory=True" in notice.message


@pytest.mark.parametrize("has_table", [False, True])
def test_hosts_that_repeat_device_numbers(tmp_path, open_run, has_table):
    for host, interval in (("10.0.0.9", 1000), ("10.0.0.10", 2000)):
        ms.profile(tmp_path, ms.step_trace(0, interval), folder=f"cluster_profiler/{host}/profiler")
    if has_table:
        servers = [{"server_id": f"host{n}", "device": [{"device_id": "0", "rank_id": str(n)}]} for n in (0, 1)]
        names = "host0 10.0.0.10\nhost1 10.0.0.9\n"
        ms.write(tmp_path, {"hccl.json": {"server_list": servers}, "host_ips_mapping.txt": names})
    run = open_run(tmp_path)
    intervals = [run.analyse("phases", rank=rank).mean.interval_ns for rank in (0, 1)]
    assert intervals == ([20_000, 10_000] if has_table else [10_000, 20_000])
    assert ("ranks_assumed" in codes(run.report(), "info")) != has_table


def test_work_that_msprof_exported_too_is_counted_once(tmp_path, open_run):
    summary = ms.table("Op Name,OP Type,Task Start Time(us),Task Duration(us)", ["MatMul-op2", "MatMul", 1000, 9000])
    export = {"PROF_1/mindstudio_profiler_output/op_summary_20240101000000.csv": summary}
    (rank,) = open_run(ms.profile(tmp_path, ms.ascend(), export)).report().ranks
    assert totals(rank) == {"MatMul": (1, 9_000_000)}
    assert len(rank.steps) == 3


@pytest.mark.parametrize("name", ["PROF_1", "rank-1_2024_ascend_ms"])
def test_an_export_of_one_rank_leaves_the_others_their_kernels(tmp_path, open_run, name):
    summary = ms.table("Op Name,OP Type,Task Start Time(us),Task Duration(us)", ["MatMul-op2", "MatMul", 1000, 9000])
    export = {f"{name}/ASCEND_PROFILER_OUTPUT/kernel_details.csv": summary}
    export |= {f"{name}/device_5/info.json.5": {"rank_id": 1}} if name == "PROF_1" else {}
    ranks = open_run(ms.profile(tmp_path, ms.ascend(0), ms.ascend(1), export)).report().ranks
    assert [totals(rank)["MatMul"][0] for rank in ranks] == [3, 1]


@pytest.mark.parametrize("samples_in", ["host_1_ascend_ms/FRAMEWORK", "."])
def test_the_datasets_files_are_read_in_newer_folders_too(tmp_path, open_run, samples_in):
    tables = ms.only(ms.pipeline(5), "minddata_pipeline")
    ms.profile(tmp_path, tables, folder="profiler/host_1_ascend_ms/ASCEND_PROFILER_OUTPUT")
    samples = {name: content for name, content in ms.pipeline(5).items() if name not in tables}
    run = open_run(
        ms.profile(tmp_path, ms.only(samples, "pipe", "device", "minddata_cpu"), folder=f"profiler/{samples_in}")
    )
    found = run.analyse("pipeline")
    assert (found.rank, found.bottleneck.name, found.bottleneck.cpu.user) == (5, "MapOp_1", 30)
    assert (found.empty_queue_source, found.batch_times.get_ns, run.report().notices) == ("host_queue", 6e6, [])


def test_the_datasets_summary_stands_in_for_its_samples(tmp_path, open_run):
    run = open_run(ms.profile(tmp_path, ms.only(ms.pipeline(), "minddata_pipeline_summary")))
    found = run.analyse("pipeline")
    operators = [(operator.name, operator.parent, operator.workers, operator.queue) for operator in found.operators]
    assert operators == [("BatchOp_0", None, 3, None), ("MapOp_1", 0, 2, None), ("GeneratorOp_2", 1, 1, None)]
    assert (found.batch_times.get_ns, found.batch_times.push_ns) == (6.5e6, None)
    assert codes(run.report(), "info") == {"summary_only"}


@pytest.mark.parametrize(
    ("second_call", "shapes"),
    [(f"{ms.MATMUL};GpuOps;{{}},40", "2,8;8,4"), (f"{ms.MATMUL};GpuOps;{{}},5", None), ("Add-op3;GpuOps;{},40", None)],
)
def test_a_gpu_kernel_has_the_shapes_of_the_operator_that_it_ran_in(tmp_path, open_run, second_call, shapes):
    start = 1_724_861_689_000_000_000
    files = {
        "gpu_op_execute_timestamp_0.txt": f"{second_call.format(start + 100_000)}\n{ms.MATMUL};GpuOps;{start},40\n",
        "gpu_framework_0.txt": ms.gpu()["gpu_framework_0.txt"] + "Add;Add-op3;3;input_1:(7);\n",
    }
    kernels = open_run(ms.profile(tmp_path, ms.gpu(), files)).table("kernels", 0)
    assert kernels["input_shapes"].to_pylist() == ["2,8;8,4", shapes, None]


@pytest.mark.parametrize(("others", "ranking"), [(["activity"], "operators"), ([], "kernels")])
def test_gpu_operators_are_totalled_from_their_calls_without_a_table(tmp_path, open_run, others, ranking):
    (rank,) = open_run(ms.profile(tmp_path, ms.only(ms.gpu(), "gpu_op_execute", *others))).report().ranks
    assert totals(rank, ranking) == {ms.MATMUL: (2, 80_000)}


def test_the_demo_run_shows_its_fault(tmp_path, open_run):
    RUNS[0].write(tmp_path)
    run = open_run(tmp_path)
    assert not codes(run.report())
    assert run.analyse("pipeline").bottleneck.type == "MapOp"
    mean = run.analyse("phases").mean
    assert mean.interval_ns > mean.duration_ns / 2
    assert run.analyse("graph-memory/tensors").items[0].shape == [8192, 8192]
