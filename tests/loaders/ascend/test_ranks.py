"""Work that two folders describe counts once, and a part of a profile keeps its rank."""

import pytest

from samples import ascend
from samples.ascend import EPOCH_US, KERNELS, OUTPUT, PROF, SPLIT_US, problems, split_us
from samples.ascend_database import analysis_tables, profile_tables, write_tables
from samples.ascend_stand_in import raw_folder

SUMMARY = "op_summary_20260101000000.csv"
FRAMEWORK = "host_77_20260101000000000_ascend_pt"


def later(us):
    return [(*what, start + us, length) for *what, start, length in KERNELS]


def session(prof, begin, end):
    ascend.write_json(prof / "device_0/start_info.0", {"collectionTimeBegin": str(EPOCH_US + begin)})
    ascend.write_json(prof / "device_0/end_info.0", {"collectionTimeEnd": str(EPOCH_US + end)})


def computing_us(run):
    return {rank.rank: rank.device_time and rank.device_time.compute_ns // 1000 for rank in run.report().ranks}


@pytest.mark.parametrize("place", [OUTPUT, f"device_0/{OUTPUT}", "mindstudio_profiler_output", "."])
@pytest.mark.parametrize("as_database", [False, True])
def test_an_export_outside_its_frameworks_folder_counts_once(tmp_path, open_run, place, as_database):
    if as_database:
        write_tables(tmp_path / FRAMEWORK / "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_3.db", profile_tables())
    else:
        ascend.framework_folder(tmp_path)
    ascend.op_summary(tmp_path / place / SUMMARY)
    ascend.write_json(tmp_path / place / "msprof_20260101000000.json", ascend.device_lanes())
    run = open_run(tmp_path)
    assert [(rank.rank, split_us(rank.device_time)) for rank in run.report().ranks] == [(3, SPLIT_US)]
    assert (run.info().formats, problems(run)) == (["ascend-framework"], [])


def test_each_export_finds_its_own_rank_and_adds_what_that_lacks(tmp_path, open_run):
    for rank in (0, 1):
        output = ascend.framework_folder(tmp_path, rank, f"{rank}_ascend_pt")
        ascend.kernel_details(output / "kernel_details.csv", later(rank))
        ascend.op_summary(tmp_path / f"PROF_{1 - rank}/mindstudio_profiler_output" / SUMMARY, later(rank))
    ascend.memory_files(tmp_path / "PROF_0/mindstudio_profiler_output", [(1, 2, 3)])
    run = open_run(tmp_path)
    assert (computing_us(run), problems(run)) == ({0: 60, 1: 60}, [])
    assert [len(rank.memory) for rank in run.report().ranks] == [0, 1]


@pytest.mark.parametrize("name", [FRAMEWORK, "rank-3_2026_ascend_ms"])
@pytest.mark.parametrize(("rank", "shift", "expected"), [(3, 1000, {3: 120}), (4, 0, {3: 60, 4: 60})])
def test_another_recording_or_rank_is_kept(tmp_path, open_run, name, rank, shift, expected):
    ascend.framework_folder(tmp_path, name=name)
    ascend.op_summary(tmp_path / OUTPUT / SUMMARY, later(shift))
    ascend.device_info(tmp_path / PROF, rank=rank)
    assert computing_us(open_run(tmp_path)) == expected


@pytest.mark.parametrize(
    ("info", "begin", "warnings"),
    [
        ({"rank_id": 3}, 0, []),
        ({"rank_id": -1, "pid": "77"}, 0, []),
        ({"rank_id": -1, "pid": "78"}, 0, ["not_exported"]),
        ({"rank_id": 3}, 5000, ["not_exported"]),
    ],
)
def test_a_raw_folder_belongs_to_the_process_that_ran_in_its_time(tmp_path, open_run, info, begin, warnings):
    ascend.framework_folder(tmp_path, name=FRAMEWORK)
    session(raw_folder(tmp_path), begin, begin + 1000)
    ascend.write_json(tmp_path / PROF / "device_0/info.json.0", info)
    assert problems(open_run(tmp_path)) == warnings


@pytest.mark.parametrize(
    ("folder", "beside"),
    [
        ("renamed", "profiler_info_5.json"),
        ("a_ascend_pt", "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_5.db"),
        ("rank5_ascend_pt", "logs/a.log"),
        ("rank_5/a_ascend_pt", "logs/a.log"),
    ],
)
def test_a_file_given_alone_has_the_rank_of_its_folder(tmp_path, open_run, folder, beside):
    ascend.write(tmp_path / folder / beside, "")
    path = write_tables(tmp_path / folder / "ASCEND_PROFILER_OUTPUT/analysis.db", analysis_tables())
    assert computing_us(open_run(path)) == {5: 60}


@pytest.mark.parametrize("given", ["device_1/timeline", "device_1/timeline/msprof_1_2_1.json", "analyze"])
@pytest.mark.parametrize(("recorded", "rank"), [(6, 6), (-1, 0)])
def test_an_inner_folder_has_the_recorded_rank_and_never_the_devices_number(tmp_path, open_run, given, recorded, rank):
    ascend.write_json(tmp_path / PROF / "device_1/timeline/msprof_1_2_1.json", ascend.device_lanes(device=1))
    ascend.communication_files(tmp_path / PROF / "analyze")
    ascend.device_info(tmp_path / PROF, 1, recorded)
    assert list(computing_us(open_run(tmp_path / PROF / given))) == [rank]


def test_the_devices_of_one_table_have_their_recorded_ranks(tmp_path, open_run):
    for device in (4, 6):
        ascend.device_info(tmp_path / PROF, device, device + 8)
    assert computing_us(open_run(ascend.op_summary(tmp_path / OUTPUT / SUMMARY, devices=(4, 6)))) == {12: 60, 14: 60}


def test_a_folder_that_no_profiler_made_gives_no_rank(tmp_path, open_run):
    ascend.write_json(tmp_path / "lora-rank8/profiler_info_5.json", {"rank_id": 5})
    assert computing_us(open_run(ascend.op_summary(tmp_path / "lora-rank8" / OUTPUT / SUMMARY))) == {0: 60}
