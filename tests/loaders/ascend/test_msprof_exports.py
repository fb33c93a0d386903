import csv

import pytest

from samples import ascend
from samples.ascend import KERNELS, OUTPUT, PROF, SPLIT_US, WHOLE_STEP, iteration_row, ns, problems, rows_of, split_us

SUMMARY = "op_summary_20260101000000.csv"
STEP_TRACE = "step_trace_20260101000000.csv"
PHASES = "step", "model", "start_ns", "duration_ns", "interval_ns", "forward_backward_ns", "tail_ns"


def kernel(name, start=0):
    return [(name, "Add", "AI_CORE", start, 1)]


def kernel_names(run):
    return [name for (name,) in rows_of(run, "kernels", 0, "name")]


def steps(run):
    return [(step.step, step.duration_ns // 1000) for step in run.report().ranks[0].steps]


@pytest.mark.parametrize("given", ["", PROF, OUTPUT, f"{OUTPUT}/{SUMMARY}"])
def test_any_level_of_the_folder_can_be_given(tmp_path, open_run, given):
    ascend.op_summary(tmp_path / OUTPUT / SUMMARY)
    ascend.write_json(tmp_path / OUTPUT / "msprof_20260101000001.json", ascend.device_lanes())
    ascend.write_json(tmp_path / OUTPUT / "msprof_tx_20260101000001.json", ascend.device_lanes())
    ascend.write(tmp_path / PROF / "device_0/data/stars.data", "raw")
    run = open_run(tmp_path / given)
    assert [split_us(rank.device_time) for rank in run.report().ranks] == [SPLIT_US]
    assert (run.info().formats, problems(run)) == (["msprof"], [])


@pytest.mark.parametrize("counters", ["cube_fops,vector_fops", "aic_cube_fops,aiv_vector_fops"])
def test_old_columns_and_both_spellings_of_the_counters(tmp_path, open_run, counters):
    rows = [["a", ns(0), 1.5, 100, 20], ["b", ns(5), 1, "N/A", "N/A"], ["c", ns(9), 1, 0, "N/A"]]
    header = f"Op Name,Task Start Time,Task Duration(us),{counters}"
    ascend.write_csv(tmp_path / PROF / "device_0/summary/op_summary_0_1.csv", header, rows)
    found = rows_of(open_run(tmp_path), "kernels", 0, "start_ns", "duration_ns", "counted_flops")
    assert found == [(ns(0), 1500, 120), (ns(5), 1000, None), (ns(9), 1000, 0)]


@pytest.mark.parametrize(("recorded", "ranks"), [((8, 9), [8, 9]), ((-1, -1), [0, 1])])
def test_devices_in_one_file_are_ranks_of_their_own(tmp_path, open_run, recorded, ranks):
    ascend.op_summary(tmp_path / OUTPUT / SUMMARY, devices=(4, 6))
    events = ascend.host_lanes() + ascend.device_lanes(device=4) + ascend.device_lanes(device=6)
    ascend.write_json(tmp_path / OUTPUT / "msprof_20260101000000.json", events)
    for device, rank in zip((4, 6), recorded, strict=True):
        ascend.device_info(tmp_path / PROF, device, rank)
    run = open_run(tmp_path)
    report = run.report()
    assert [(rank.rank, split_us(rank.device_time)) for rank in report.ranks] == [(rank, SPLIT_US) for rank in ranks]
    assert [rank.spans.count for rank in report.ranks] == [8, 6]
    assert [rows_of(run, "transfers", rank, "bytes") for rank in ranks] == [[(2000,)]] * 2
    assert ("ranks_assumed" in {notice.code for notice in report.notices}) == (recorded[0] < 0)


def test_a_device_id_is_no_rank(tmp_path, open_run):
    ascend.op_summary(tmp_path / SUMMARY, devices=[5])
    (rank,) = open_run(tmp_path).analyse("ranks").items
    assert (rank.rank, rank.recordings[0].facts["device_id"]) == (0, "5")


@pytest.mark.parametrize(
    ("files", "read", "warnings"),
    [
        (["20260101000000", "20260102000000", "20251231000000"], [1], []),
        (["slice_0_20260101000000", "slice_2_20260101000009", "slice_1_20260101000005"], [0, 2, 1], []),
        (["slice_0_20260101000000", "slice_1_20260101000001", "slice_0_20260102000000"], [2], []),
        (["slice_0_20260101000000", "slice_1_20260101000001", "20260102000000"], [2], []),
        (["20260101000000", "slice_0_20260102000001", "slice_1_20260102000000"], [1, 2], []),
        (["slice_0_20260101000000", "slice_2_20260101000002"], [0, 1], ["missing_slice"]),
        (["20260101000000", "20260101000000 (1)"], [0], []),
    ],
)
def test_slices_of_the_newest_export_are_joined(tmp_path, open_run, files, read, warnings):
    for number, name in enumerate(files):
        ascend.op_summary(tmp_path / OUTPUT / f"op_summary_{name}.csv", kernel(f"k{number}", number))
    run = open_run(tmp_path)
    assert (kernel_names(run), problems(run)) == ([f"k{number}" for number in read], warnings)


def test_timeline_slices_share_their_lane_names(tmp_path, open_run):
    events = ascend.device_lanes()
    for number, phase in enumerate("MX"):
        part = [event for event in events if event["ph"] == phase]
        ascend.write_json(tmp_path / OUTPUT / f"msprof_slice_{number}_2026010100000{number}.json", part)
    run = open_run(tmp_path)
    assert (split_us(run.report().ranks[0].device_time), problems(run)) == (SPLIT_US, [])


def test_summaries_in_json_are_tables(tmp_path, open_run):
    tables = (
        ascend.op_summary(tmp_path / SUMMARY),
        ascend.step_trace(tmp_path / STEP_TRACE, [iteration_row(1, 90, 120)]),
    )
    for table in tables:
        ascend.write_json(table.with_suffix(".json"), list(csv.DictReader(table.read_text().splitlines())))
        table.unlink()
    run = open_run(tmp_path)
    assert (rows_of(run, "kernels", 0, "start_ns", "step")[0], steps(run)) == ((ns(100), 1), [(1, 120)])


def test_tasks_stand_in_for_a_missing_kernel_table(tmp_path, open_run):
    rows = [["N/A", "PROFILING_ENABLE", 1, ascend.at(0)], ["add", "AI_CORE", 2, ascend.at(5)]]
    ascend.write_csv(
        tmp_path / "task_time_20260101000000.csv", "kernel_name,kernel_type,task_time(us),task_start(us)", rows
    )
    assert kernel_names(open_run(tmp_path)) == ["add"]


def test_whole_steps_are_kept_apart_from_their_graphs(tmp_path, open_run):
    rows = [
        iteration_row(1, 90, 50, model=1),
        iteration_row(1, 140, 70, model=2),
        iteration_row(1, 90, 120, WHOLE_STEP),
    ]
    ascend.step_trace(tmp_path / STEP_TRACE, rows)
    ascend.op_summary(tmp_path / SUMMARY)
    run = open_run(tmp_path)
    assert steps(run) == [(1, 120)]
    assert split_us(run.report().ranks[0].steps[0].device_time) == SPLIT_US
    assert set(rows_of(run, "step_phases", 0, "model", "duration_ns")) == {(1, 50_000), (2, 70_000), (None, 120_000)}


def test_without_whole_steps_the_longest_graph_gives_the_steps(tmp_path, open_run):
    rows = [iteration_row(1, 0, 40, model=1), iteration_row(1, 90, 120), iteration_row(2, 300, 110)]
    assert steps(open_run(ascend.step_trace(tmp_path / STEP_TRACE, rows))) == [(1, 120), (2, 110)]


@pytest.mark.parametrize("pairs_in_header", [1, 2])
def test_each_communication_segment_is_read(tmp_path, open_run, pairs_in_header):
    rows = [iteration_row(1, 0, 100), iteration_row(2, 200, 100, interval=105, segments=[(240, 7), (260, 9)])]
    run = open_run(ascend.step_trace(tmp_path / STEP_TRACE, rows, pairs_in_header))
    assert rows_of(run, "step_phases", 0, *PHASES) == [
        (1, 2, ns(0), 100_000, None, 30_000, 65_000),
        (2, 2, ns(200), 100_000, 105_000, 30_000, 65_000),
    ]
    segments = rows_of(run, "step_segments", 0, "step", "start_ns", "duration_ns")
    assert (segments, problems(run)) == ([(2, ns(240), 7000), (2, ns(260), 9000)], [])


@pytest.mark.parametrize("given", ["", PROF, f"{PROF}/device_0", f"{PROF}/device_0/timeline"])
def test_the_older_layout_has_files_for_each_iteration(tmp_path, open_run, given):
    folder = tmp_path / PROF / "device_0/timeline"
    for step in (1, 3):
        for name in ("msprof", "task_time", "acl"):
            ascend.write_json(folder / f"{name}_0_2_{step}.json", ascend.device_lanes(1000 * step))
        ascend.write_json(folder / f"step_trace_0_2_{step}.json", ascend.iteration_lane([1, 2, 3]))
    run = open_run(tmp_path / given)
    (rank,) = run.report().ranks
    assert steps(run) == [(1, 120), (2, 120), (3, 120)]
    assert [step.device_time and split_us(step.device_time) for step in rank.steps] == [SPLIT_US, None, SPLIT_US]
    assert split_us(rank.device_time) == {name: 2 * us for name, us in SPLIT_US.items()}
    assert rows_of(run, "step_phases", 0, *PHASES)[1] == (2, 2, ns(2090), 120_000, 885_000, 30_000, 85_000)


def test_a_step_and_its_graph_list_the_same_kernels(tmp_path, open_run):
    for device in (0, 1):
        ascend.device_info(tmp_path / PROF, device, rank=device + 2)
        for model in (2, WHOLE_STEP):
            path = tmp_path / PROF / f"device_{device}/summary/op_summary_{device}_{model}_1.csv"
            ascend.op_summary(path, devices=[device])
    run = open_run(tmp_path)
    assert [len(run.table("kernels", rank)) for rank in (2, 3)] == [len(KERNELS)] * 2


def test_msprofs_memory_files_count_in_kib(tmp_path, open_run):
    tables = {
        "memory_record": (
            "Device_id,Component,Timestamp(us),Total Allocated(KB),Total Reserved(KB),Device",
            [[0, "GE", ascend.at(1), 3, 4, "NPU:0"]],
        ),
        "operator_memory": ("Name,Size(KB),Allocation Time(us),Device", [["Conv2D", 3, ascend.at(1), "NPU:0"]]),
        "npu_mem": ("Device_id,event,ddr(KB),hbm(KB),memory(KB),timestamp(us)", [[0, "APP", 0, 9, 9, ascend.at(1)]]),
        "static_op_mem": (
            "Device_id,Op Name,Graph ID,Node Index Start,Node Index End,Size(KB)",
            [[0, "TOTAL", 1, 0, 9, 99], [0, "a", 1, 0, 2, 5], [0, "b", 1, 2, 3, 2], [0, "c", 1, 3, WHOLE_STEP, 4]],
        ),
    }
    for name, (header, rows) in tables.items():
        ascend.write_csv(tmp_path / OUTPUT / f"{name}_20260101000000.csv", header, rows)
    run = open_run(tmp_path)
    assert {
        pool.pool: (pool.peak_allocated_bytes, pool.peak_reserved_bytes) for pool in run.analyse("memory").items
    } == {
        "NPU:0 GE": (3072, 4096),
        "NPU:0 APP": (None, 9216),
        "Graph memory": (7168, None),
    }
    assert [(item.name, item.size_bytes) for item in run.analyse("memory/alive").items] == [("Conv2D", 3072)]
    assert [item.name for item in run.analyse("graph-memory/tensors").items] == ["a", "b"]
    assert run.analyse("graph-memory/curve").used_bytes == [kib * 1024 for kib in (5, 7, 6, 4)]
