import contextlib
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.tables import derived
from tracelens import LoadContext, RunFile, Source, UnreadableError
from tracelens.loaders.nsight.loader import NsightLoader

ACTIVITY = "start, end, deviceId, streamId, globalPid, correlationId"
COLUMNS = {
    "StringIds": "id, value",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{ACTIVITY}, demangledName",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{ACTIVITY}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": f"{ACTIVITY}, graphId",
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": f"{ACTIVITY}, syncType",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "NVTX_EVENTS": "start, end, eventType, globalTid, text, textId",
    "TARGET_INFO_GPU": "name, totalMemory",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
}
NAMES = ["gemm<float>(int)", "ncclDevKernel_AllReduce_Sum", "cudaLaunchKernel_v7000", "forward"]
GEMM, NCCL, LAUNCH, FORWARD = range(4)
KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"


def process(pid):
    return (1 << 48) | (pid << 24)


def job(pid, device, gemm_ns=200):
    """One step. Every process counts its correlations from 1."""
    gpu, thread = (device, 7, process(pid)), process(pid) | pid
    return {
        KERNELS: [(100, 100 + gemm_ns, *gpu, 1, GEMM), (600, 700, *gpu, 2, NCCL)],
        "CUPTI_ACTIVITY_KIND_MEMCPY": [(700, 750, *gpu, 3, 4096, 2, 2, 0)],
        "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": [(300, 590, *gpu, 4, 3)],
        "CUPTI_ACTIVITY_KIND_RUNTIME": [(30, 40, thread, 1, LAUNCH), (70, 80, thread, 2, LAUNCH)],
        "NVTX_EVENTS": [
            (1, 900, 59, thread, "ProfilerStep#4, op_id = 1", None),
            (10, 55, 59, thread, None, FORWARD),
            (
                20,
                50,
                59,
                thread,
                "aten::mm, seq = 5, op_id = 2, sizes = [[2, 3], [3, 4]], input_op_ids = []",
                None,
            ),
            (60, 90, 59, thread, "nccl:all_reduce, op_id = 3", None),
            (95, None, 34, thread, "checkpoint", None),
            (0, None, 75, thread, "NCCL", None),
        ],
    }


def write(path, *parts):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for part in ({"StringIds": list(enumerate(NAMES))}, *parts):
            for table, rows in part.items():
                database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({COLUMNS[table]})")
                database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    return path


def compute_by_rank(run):
    return {rank.rank: rank.device_time.compute_ns for rank in run.report().ranks}


def codes(run):
    return {notice.code for notice in run.report().notices}


def test_each_process_gets_what_a_pytorch_trace_would(tmp_path, open_run):
    gpus = {"TARGET_INFO_GPU": [("NVIDIA H100 80GB HBM3", 2**36)] * 2}
    write(tmp_path / "report.sqlite", job(8, 1, gemm_ns=400), job(9, 0), gpus)
    run = open_run(tmp_path)
    assert compute_by_rank(run) == {0: 200, 1: 400}
    kernels = run.table("kernels", 0).select(["name", "type", "step", "input_shapes"]).to_pylist()
    assert kernels[0] == {"name": NAMES[GEMM], "type": "aten::mm", "step": 4, "input_shapes": "2,3;3,4"}
    assert [kernel["name"] for kernel in kernels[1:]] == [NAMES[NCCL], "Memcpy DtoH (Device -> Pageable)"]
    operators = {row["name"]: row["device_ns"] for row in run.table("operator_totals", 1).to_pylist()}
    assert operators == {
        "ProfilerStep#4": 500,
        "forward": 400,
        "aten::mm": 400,
        "nccl:all_reduce": 100,
        "cudaLaunchKernel": 500,
    }
    (collective,) = run.analyse("collectives").items
    assert (collective.operator, collective.step, collective.ranks_seen) == ("all_reduce", 4, 2)
    assert run.table("arithmetic", 0)["shape_flops"].to_pylist() == [2 * 2 * 3 * 4]
    assert run.table("instants", 0)["name"].to_pylist() == ["checkpoint"]
    assert run.analyse("ranks").items[0].recordings[0].facts["device"] == "NVIDIA H100 80GB HBM3"
    assert codes(run) == {"ranks_assumed"}
    assert [path.name for path in tmp_path.iterdir()] == ["report.sqlite"]


def test_a_process_on_two_gpus_is_two_ranks_but_a_stray_kernel_makes_none(tmp_path, open_run):
    others = {KERNELS: [(100, 600, 1, 7, process(8), 2, GEMM), (10, 11, 5, 7, process(8), 9, GEMM)]}
    run = open_run(write(tmp_path / "report.sqlite", job(8, 0), others))
    assert compute_by_rank(run) == {0: 200, 1: 501}
    assert set(run.table("kernels", 1)["step"].to_pylist()) == {4, None}


@pytest.mark.parametrize(
    ("names", "later_ns", "ranks"),
    [
        (("node2", "node10"), 0, {0: 200, 1: 400}),
        (("rank3", "rank1"), 0, {3: 200, 1: 400}),
        (("first", "second"), 10**9, {0: 600}),
    ],
)
def test_files_of_one_time_are_ranks_of_one_job(tmp_path, open_run, names, later_ns, ranks):
    write(tmp_path / f"{names[0]}.sqlite", job(8, 0))
    write(tmp_path / f"{names[1]}.sqlite", job(8, 0, gemm_ns=400), {"TARGET_INFO_SESSION_START_TIME": [(later_ns,)]})
    assert compute_by_rank(open_run(tmp_path)) == ranks


def test_a_whole_graph_is_work_and_an_open_range_is_dropped(tmp_path, open_run):
    graph = {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE": [(1000, 3000, 0, 7, process(8), 5, 2)]}
    unclosed = {"NVTX_EVENTS": [(5, None, 59, process(8) | 8, "train", None)]}
    run = open_run(write(tmp_path / "report.sqlite", job(8, 0), graph, unclosed))
    assert compute_by_rank(run) == {0: 2200}
    assert codes(run) == {"whole_graphs", "invalid_time"}


def test_a_binary_report_names_the_export_command_until_it_is_exported(tmp_path, open_run):
    (tmp_path / "my job.nsys-rep").write_bytes(b"NVIDIA")
    (notice,) = open_run(tmp_path).report().notices
    assert notice.message.endswith("nsys export --type sqlite 'my job.nsys-rep'")
    write(tmp_path / "my job.sqlite", job(8, 0))
    assert codes(open_run(tmp_path)) == set()


def test_exports_without_events_or_cut_short_say_so_and_other_databases_are_left_alone(tmp_path, open_run):
    with pytest.raises(UnreadableError, match="no CUDA or NVTX events"):
        open_run(write(tmp_path / "empty.sqlite")).report()
    whole = write(tmp_path / "cut.sqlite", job(8, 0))
    whole.write_bytes(whole.read_bytes()[:5000])
    with pytest.raises(UnreadableError, match="damaged or cut short"):
        open_run(whole).report()
    with contextlib.closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        database.execute("CREATE TABLE runs (id)")
    assert not NsightLoader().find([RunFile(tmp_path / "mlflow.db", "mlflow.db")])


@settings(max_examples=40)
@given(st.data())
def test_odd_cells_never_crash_a_load(tmp_path_factory, data):
    tables = job(8, 0)
    for _ in range(3):
        rows = tables[data.draw(st.sampled_from(sorted(tables)))]
        row, odd = data.draw(st.integers(0, len(rows) - 1)), data.draw(st.sampled_from([None, -1, 2**63 - 1, "x", 0.5]))
        place = data.draw(st.integers(0, len(rows[row]) - 1))
        rows[row] = (*rows[row][:place], odd, *rows[row][place + 1 :])
    path = write(tmp_path_factory.mktemp("odd") / "report.sqlite", tables)
    drafts = NsightLoader().load(Source(".", [RunFile(path, path.name)]), LoadContext(path.parent))
    assert sum(len(derived(draft)["spans"]) for draft in drafts) >= 7


def test_a_mark_has_no_arguments_and_borrows_none(tmp_path, open_run):
    run = open_run(write(tmp_path / "report.sqlite", job(8, 0)))
    assert [(mark.name, mark.args) for mark in run.analyse("timeline/instants").items] == [("checkpoint", {})]


@pytest.mark.parametrize("name", [99, None])
def test_a_kernel_whose_name_is_lost_is_still_drawn(tmp_path, open_run, name):
    nameless = {KERNELS: [(800, 850, 0, 7, process(8), 9, name)]}
    run = open_run(write(tmp_path / "report.sqlite", job(8, 0), nameless))
    assert compute_by_rank(run) == {0: 250}
    assert "" in run.analyse("timeline/viewport").names
