import pytest

from samples import ascend
from samples.ascend import CALL, GROUP_ID, GROUP_NAME, SPLIT_US, ns, problems, rows_of, split_us
from tracelens.model.settings import Settings

TRANSFER = "step", "group", "src", "dst", "transport", "bytes", "time_ns"
SUMMARY = "Step,Computing,Overlapped,Communication,Free"


def metadata(output, **fields):
    ascend.write_json(output.parent / "profiler_metadata.json", fields)


def test_the_kernel_table_decides_and_the_timeline_marks_steps(tmp_path, open_run):
    ascend.framework_folder(tmp_path)
    run = open_run(tmp_path)
    (rank,) = run.report().ranks
    assert (rank.rank, split_us(rank.device_time), rank.device_time.exposed_memory_ns) == (3, SPLIT_US, None)
    assert [(step.step, step.duration_ns) for step in rank.steps] == [(7, 250_000)]
    assert rows_of(run, "kernels", 3, "start_ns", "input_shapes")[0] == (ns(100), "8,4;4,2")
    assert problems(run) == []


def test_a_timeline_alone_counts_neither_waits_nor_derived_lanes(tmp_path, open_run):
    (ascend.framework_folder(tmp_path) / "kernel_details.csv").unlink()
    assert split_us(open_run(tmp_path).report().ranks[0].device_time) == SPLIT_US


def test_a_damaged_file_costs_only_itself(tmp_path, open_run):
    output = ascend.framework_folder(tmp_path)
    ascend.write(output / "kernel_details.csv", "a,b\n1,2\n")
    ascend.write(output.parent / "profiler_info_3.json", "{")
    run = open_run(tmp_path)
    (rank,) = run.report().ranks
    assert (rank.rank, split_us(rank.device_time), problems(run)) == (3, SPLIT_US, ["unreadable_file"] * 2)


def test_a_vendor_summary_is_used_only_without_kernels(tmp_path, open_run):
    output = ascend.framework_folder(tmp_path)
    ascend.write_csv(output / "step_trace_time.csv", SUMMARY, [[7, 600, 100, 400, 100], ["", 600, 100, 400, 100]])
    assert open_run(tmp_path).report().ranks[0].device_time.window_ns == 100_000
    for name in ("kernel_details.csv", "trace_view.json"):
        (output / name).unlink()
    report = open_run(tmp_path).report()
    assert split_us(report.ranks[0].device_time) == {name: 10 * us for name, us in SPLIT_US.items()}
    assert {"vendor_summary", "incomplete_row"} <= {notice.code for notice in report.notices}


def test_totals_serve_where_nothing_finer_exists(tmp_path, open_run):
    output = tmp_path / "a_ascend_pt/ASCEND_PROFILER_OUTPUT"
    ascend.write_csv(
        output / "op_statistic.csv", "OP Type,Core Type,Count,Total Time(us)", [["Add", "AI_CORE", 4, 2.5]]
    )
    ascend.write_csv(output / "api_statistic.csv", "Level,API Name,Time(us),Count", [["acl", "launch", 9, 3]])
    ascend.write_csv(output / "dataset.csv", "Operation,Stage,Occurrences,Avg. time (us)", [["MapOp", "Work", 4, 2.5]])
    header = "Name,Call Stack,Host Self Duration(us),Host Total Duration(us)"
    ascend.write_csv(output / "operator_details.csv", header, [["aten::mm", "a.py;\nb.py", 1, 5]] * 2)
    (rank,) = open_run(tmp_path).report().ranks
    assert [(row.name, row.count, row.total_ns) for row in rank.kernel_types] == [("Add", 4, 2500)]
    operators = {row.name: (row.count, row.total_ns, row.self_ns) for row in rank.operators}
    assert operators == {
        "aten::mm": (2, 10_000, 2000),
        "launch": (3, 9000, 9000),
        "Dataset::MapOp::Work": (4, 10_000, 10_000),
    }


def test_communication_files_alone_are_a_recording(tmp_path, open_run):
    ascend.communication_files(tmp_path / "rank2_ascend_pt/ASCEND_PROFILER_OUTPUT")
    run = open_run(tmp_path)
    assert rows_of(run, "transfers", 2, *TRANSFER) == [(7, GROUP_ID, 0, 1, "HCCS", 2000, 8000)]
    columns = "step", "group", "sequence", "name", "operator", "duration_ns", "wait_ns", "bytes"
    assert rows_of(run, "collectives", 2, *columns) == [(7, GROUP_ID, "4_1", CALL, "allReduce", 40_000, 30_000, None)]


def test_another_programs_communication_json_is_no_profile(tmp_path, open_workspace):
    ascend.write_json(tmp_path / "communication.json", {"email": "off"})
    ascend.write_csv(tmp_path / "dataset.csv", "a,b", [[1, 2]])
    assert open_workspace(tmp_path).runs() == []


def test_groups_give_the_stage_and_the_timeline_the_size(tmp_path, open_run):
    output = ascend.framework_folder(tmp_path)
    ascend.communication_files(output)
    groups = {
        GROUP_NAME: ("dp", [2, 3]),
        "group_name_19": ("pp", [1, 3]),
        "group_name_0": ("default_group", [0, 1, 2, 3]),
    }
    metadata(output, parallel_group_info={key: {"group_name": n, "global_ranks": r} for key, (n, r) in groups.items()})
    run = open_run(tmp_path)
    assert rows_of(run, "groups", 3, "group", "purpose", "ranks")[0] == (GROUP_ID, "dp", [2, 3])
    assert rows_of(run, "placement", 3, "stage", "stages", "data_parallel") == [(1, 2, 2)]
    assert rows_of(run, "collectives", 3, "bytes", "group_size") == [(2000, 2)]
    assert run.analyse("overview").missing_ranks == [0, 1, 2]


def test_without_groups_stages_are_blocks_of_ranks(tmp_path, open_run):
    metadata(ascend.framework_folder(tmp_path), distributed_args={"world_size": 8, "pipeline_model_parallel_size": 4})
    assert rows_of(open_run(tmp_path), "placement", 3, "stage", "stages") == [(1, 4)]


def test_plane_lanes_give_the_transfers_without_a_matrix(tmp_path, open_run):
    tasks = [
        ascend.link_task("Memcpy", 131, 2, 1, 500),
        ascend.link_task("Reduce_Inline", 134, 3, 1, 700),
        ascend.link_task("Memcpy", 138, 1, 4294967295, 64, "ON_CHIP"),
        ascend.link_task("Notify_Wait", 140, 9, 1, 0),
        ascend.link_task("RDMASend", 150, 1, 8, 4096, "ROCE", "RDMA"),
        ascend.link_task("RDMASend", 152, 1, 8, 4, "ROCE", "RDMA"),
    ]
    output = ascend.framework_folder(tmp_path)
    ascend.write_json(output / "trace_view.json", ascend.host_lanes() + ascend.device_lanes(tasks=tasks))
    assert rows_of(open_run(tmp_path), "transfers", 3, *TRANSFER) == [
        (7, "691", 0, 1, "HCCS", 1200, 5000),
        (7, "691", 0, 0, "LOCAL", 64, 1000),
        (7, "691", 0, 8, "RDMA", 4096, None),
    ]


def test_a_timeline_under_any_name_gives_its_collectives(tmp_path, open_run):
    ascend.write_json(tmp_path / "mine.json", ascend.host_lanes() + ascend.device_lanes())
    assert rows_of(open_run(tmp_path), "collectives", 0, "step", "name", "bytes") == [(7, CALL, 2000)]


def test_missing_files_are_named_with_their_rank_and_setting(tmp_path, open_run):
    outputs = [ascend.framework_folder(tmp_path, rank, f"{rank}_ascend_pt") for rank in (0, 1)]
    (outputs[1] / "trace_view.json").unlink()
    notices = open_run(tmp_path).analyse("overview").notices
    assert {(notice.code, notice.severity) for notice in notices} == {("missing_file", "info")}
    assert [notice.message[:7] for notice in notices if "trace_view.json" in notice.message] == ["Rank 1:"]
    assert [(n.message[:11], n.count) for n in notices if "profile_memory" in n.message] == [("Ranks 0, 1:", 2)]
    text = " ".join(notice.message for notice in notices)
    assert all(word in text for word in ("trace_view.json", "Level1", "profile_memory=True"))


def test_a_nested_export_is_counted_once_and_gives_the_peak(tmp_path, open_run):
    home = ascend.framework_folder(tmp_path).parent
    ascend.op_summary(home / ascend.OUTPUT / "op_summary_20260101000000.csv")
    ascend.write_json(home / ascend.OUTPUT / "msprof_20260101000000.json", ascend.device_lanes())
    ascend.write(home / ascend.PROF / "device_0/data/stars.data", "raw")
    ascend.device_info(home / ascend.PROF)
    run = open_run(tmp_path)
    assert [split_us(rank.device_time) for rank in run.report().ranks] == [SPLIT_US]
    assert (rows_of(run, "device", 3, "peak_flops_per_s"), problems(run)) == ([(32 * 1e9 * 8192,)], [])


def test_mindspore_folders_beside_their_exports_are_counted_once(tmp_path, open_run):
    for rank, device in enumerate((4, 5, 6)):
        prof = tmp_path / f"profiler/PROF_{device}"
        ascend.op_summary(prof / "mindstudio_profiler_output/op_summary_20260101000000.csv", devices=[device])
        ascend.device_info(prof, device, rank)
        if rank < 2:
            ascend.kernel_details(
                tmp_path / f"profiler/rank-{rank}_2026_ascend_ms/ASCEND_PROFILER_OUTPUT/kernel_details.csv"
            )
    ranks = open_run(tmp_path).report().ranks
    assert [(rank.rank, split_us(rank.device_time), len(rank.steps)) for rank in ranks] == [
        (0, SPLIT_US, 1),
        (1, SPLIT_US, 1),
        (2, SPLIT_US, 0),
    ]


@pytest.mark.parametrize(("others", "types"), [([], ["Conv2D"]), (ascend.device_lanes(), ["aclnnAdd_Add"])])
def test_mindspore_cpu_kernels_are_device_work_only_without_an_npu(tmp_path, open_run, others, types):
    events = ascend.lane(2, "CPU OP", 0, "Thread 0", [("Default/conv1-Conv2d/Conv2D-op0", 0, "7.5")])
    events += ascend.lane(3, "Scope Layer", 0, "Thread 0", [("Default", 0, "7.5")])
    ascend.write_json(tmp_path / "host_ascend_ms/ASCEND_PROFILER_OUTPUT/trace_view.json", events + others)
    (rank,) = open_run(tmp_path).report().ranks
    assert [row.name for row in rank.kernel_types][-1:] == types
    assert rank.device_time.compute_ns == (60_000 if others else 7500)


def test_mindspores_framework_folder_gives_cpu_kernels_and_their_shapes(tmp_path, open_run):
    folder = tmp_path / "host_ascend_ms/FRAMEWORK"
    ascend.write(
        folder / "cpu_op_execute_timestamp_2.txt", f"Default/Add-op0;HostCpuOps;{ns(0)},0.5,0 {ns(900)},0.25,0\n"
    )
    ascend.write(folder / "cpu_framework_2.txt", "Add;Add-op0;1;input_1:[2, 3];input_2:[3];\n")
    found = rows_of(open_run(tmp_path), "kernels", 2, "type", "duration_ns", "input_shapes")
    assert found == [("Add", 500_000, "2,3;3"), ("Add", 250_000, "2,3;3")]
    ascend.write(folder.parent / ascend.PROF / "device_0/data/stars.data", "raw")
    assert problems(open_run(tmp_path)) == ["not_exported"]


def test_users_name_their_own_collectives(tmp_path, open_run):
    ascend.framework_folder(tmp_path)
    run = open_run(tmp_path, settings=Settings(collective_patterns=("Add_",)))
    assert split_us(run.report().ranks[0].device_time) == SPLIT_US | {"compute": 40, "communication": 60}


def test_tables_of_several_ranks_in_one_folder_stay_apart(tmp_path, open_run):
    for rank in (0, 5):
        ascend.kernel_details(tmp_path / f"kernel_details_rank{rank}.csv")
    assert [rank.rank for rank in open_run(tmp_path).report().ranks] == [0, 5]
