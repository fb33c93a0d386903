import json
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest

from samples import ascend
from samples.ascend import GROUP_ID, GROUP_NAME, SPLIT_US, ns, problems, rows_of, split_us
from samples.ascend_database import analysis_tables, profile_tables, write_tables
from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile
from tracelens.readers.sqlite_tables import integer, open_database

OUTPUT = "host_ascend_pt/ASCEND_PROFILER_OUTPUT"
SHARED = {
    "kernels": ("name", "type", "kind", "step", "start_ns", "duration_ns"),
    "steps": ("step", "start_ns", "marked_ns", "window_ns", "compute_ns", "idle_ns"),
    "collectives": ("step", "group", "sequence", "operator", "duration_ns", "bytes"),
    "transfers": ("step", "group", "src", "dst", "transport", "bytes", "time_ns"),
}


def tables_of(run):
    return {table: rows_of(run, table, 3, *columns) for table, columns in SHARED.items()}


@pytest.mark.parametrize("with_analysis", [False, True])
def test_text_database_and_both_give_the_same_tables(tmp_path, open_run, with_analysis):
    for name in ("text", "both"):
        ascend.communication_files(ascend.framework_folder(tmp_path / name, name="host_ascend_pt"))
    for name in ("database", "both"):
        write_tables(tmp_path / name / OUTPUT / "ascend_pytorch_profiler_3.db", profile_tables())
        if with_analysis:
            write_tables(tmp_path / name / OUTPUT / "analysis.db", analysis_tables())
    text, database, both = (tables_of(open_run(tmp_path / name)) for name in ("text", "database", "both"))
    assert text == database == both
    assert all(text.values())


@pytest.mark.parametrize("name", ["ascend_mindspore_profiler_3.db", "msprof_20260101000000.db"])
def test_a_database_by_itself(tmp_path, open_run, name):
    run = open_run(write_tables(tmp_path / "a ?#%20" / name, profile_tables()))
    assert rows_of(run, "kernels", 3, "input_shapes", "counted_flops") == [("8,4;4,2", 130), (None, None), (None, None)]
    assert {row.name: row.device_ns for row in run.analyse("operators").items} == {"aten::mm": 40_000, "launch": 20_000}
    assert rows_of(run, "allocations", 3, "pool", "name") == [("NPU:0 PTA", "aten::mm"), ("NPU:0 GE", "cann::Conv2D")]
    assert run.analyse("memory/summary").peak_allocated_bytes == 3 * 2**20


def test_the_databases_timeline_can_be_browsed(tmp_path, open_run):
    run = open_run(write_tables(tmp_path / "msprof_20260101000000.db", profile_tables()))
    assert [thread for (thread,) in rows_of(run, "lanes", 3, "thread")] == [
        "Thread 6",
        "Thread 7",
        "Stream 2",
        "Stream 4",
        f"Group {GROUP_NAME} Communication",
        "Plane 0",
    ]


def test_only_the_analysis_gives_the_vendors_summary(tmp_path, open_run):
    write_tables(tmp_path / OUTPUT / "analysis.db", analysis_tables())
    report = open_run(tmp_path).report()
    assert split_us(report.ranks[0].steps[0].device_time) == SPLIT_US
    assert "vendor_summary" in {notice.code for notice in report.notices}


def test_metadata_and_several_devices(tmp_path, open_run):
    tables = profile_tables()
    tables["TASK"][1].append((ns(0), ns(5), 1, 60, 9, 0, 2))
    tables["COMPUTE_TASK_INFO"][1].append((0, 9, None, None, None))
    tables["RANK_DEVICE_MAP"][1].append((4, 1))
    groups = {GROUP_NAME: {"group_name": "pp", "global_ranks": [3, 4]}}
    tables["META_DATA"] = "name,value", [("parallel_group_info", json.dumps(groups))]
    run = open_run(write_tables(tmp_path / "msprof_20260101000000.db", tables))
    assert [(rank.rank, rank.device_time.compute_ns) for rank in run.report().ranks] == [(3, 60_000), (4, 5000)]
    assert rows_of(run, "placement", 4, "stage") == [(1,)]
    assert rows_of(run, "collectives", 3, "group", "group_size") == [(GROUP_ID, 2)]


def test_a_write_ahead_log_is_read_and_nothing_is_written(tmp_path, open_run):
    path = write_tables(tmp_path / "open/ascend_pytorch_profiler_3.db", profile_tables())
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("UPDATE STEP_TIME SET id = 8")
        shutil.copytree(path.parent, tmp_path / "copied", ignore=shutil.ignore_patterns("*-shm"))
    for folder in (tmp_path / "copied", path.parent):
        before = folder.stat().st_mtime_ns, {file.name: file.read_bytes() for file in folder.iterdir()}
        assert [step.step for step in open_run(folder).report().ranks[0].steps] == [8]
        assert before == (folder.stat().st_mtime_ns, {file.name: file.read_bytes() for file in folder.iterdir()})


def test_impossible_times_are_dropped_with_a_warning(tmp_path, open_run):
    tables = profile_tables()
    tables["TASK"][1].extend([(ns(9), ns(1), 0, 1, 1, 0, 2), ("soon", None, 0, 1, 1, 0, 2)])
    report = open_run(write_tables(tmp_path / "msprof_1.db", tables)).report()
    assert split_us(report.ranks[0].device_time) == SPLIT_US
    assert [notice.count for notice in report.notices if notice.code == "invalid_time"] == [2]


def test_the_database_steps_in_for_damaged_text(tmp_path, open_run):
    write_tables(tmp_path / OUTPUT / "ascend_pytorch_profiler_3.db", profile_tables())
    ascend.write(tmp_path / OUTPUT / "kernel_details.csv", "")
    run = open_run(tmp_path)
    assert (split_us(run.report().ranks[0].device_time), problems(run)) == (SPLIT_US, ["unreadable_file"])


@pytest.mark.parametrize(("keep", "cause"), [(0, "is empty"), (9, "not an SQLite database"), (6000, "cut short")])
def test_a_damaged_database_is_named(tmp_path, open_run, keep, cause):
    path = write_tables(tmp_path / "msprof_1.db", profile_tables())
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UnreadableError, match=f"msprof_1.db: .*{cause}"):
        open_run(path).report()


@pytest.mark.parametrize("declared", ["", "TEXT"])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (f"{ns(0)}.0", ns(0)),
        ("-1", -1),
        (" 5\t", 5),
        ("1e5", 100_000),
        *((cell, None) for cell in ("1-2", "1.2.3", "12 34", "", "N/A", "9" * 20, 1e300, b"12", None)),
    ],
)
def test_a_cell_is_a_whole_number_or_null(tmp_path, declared, cell, value):
    path = write_tables(tmp_path / "a.db", {"T": (f"cell {declared}", [(cell,)])})
    with open_database(RunFile(path, path.name), tmp_path) as database:
        assert database.read("T", cell=integer("cell"))["cell"].to_pylist() == [value]


@pytest.fixture
def interrupted(tmp_path):
    """A database that was copied in the middle of a transaction, with its rollback journal."""
    path = write_tables(tmp_path / "open/msprof_1.db", profile_tables())
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA cache_size = 1")
        connection.execute("UPDATE STEP_TIME SET id = 8")
        connection.executemany("INSERT INTO STRING_IDS VALUES (-1, ?)", [("x" * 4000,)] * 50)
        return shutil.copytree(path.parent, tmp_path / "copied") / path.name


def test_an_unfinished_transaction_is_rolled_back_in_a_copy(interrupted, open_run):
    before = interrupted.read_bytes()
    assert [step.step for step in open_run(interrupted.parent).report().ranks[0].steps] == [7]
    assert interrupted.read_bytes() == before


def test_a_journal_that_names_another_file_leaves_that_file_alone(interrupted, tmp_path):
    other = ascend.write(tmp_path / "other.db-mj0123459AB", "kept")
    name = bytes(other)
    with interrupted.with_name(f"{interrupted.name}-journal").open("ab") as journal:
        journal.write(bytes(4) + name + struct.pack(">II", len(name), sum(name)) + bytes.fromhex("d9d505f920a163d7"))
    with (
        pytest.raises(UnreadableError, match="several databases"),
        open_database(RunFile(interrupted, interrupted.name), tmp_path) as database,
    ):
        database.has("TASK")
    assert other.exists()


def test_the_clock_is_that_at_which_the_kernels_ran(tmp_path, open_run):
    samples = [(0, ns(170), 1200), (0, ns(0), 1800), (0, ns(300), 800), (0, None, 5), (1, ns(0), 100)]
    tables = profile_tables() | {"AICORE_FREQ": ("deviceId,timestampNs,freq", samples)}
    write_tables(tmp_path / OUTPUT / "ascend_pytorch_profiler_3.db", tables)
    assert rows_of(open_run(tmp_path), "clock", 3, "mhz") == [((40 * 1800 + 20 * 1200) / 60,)]
