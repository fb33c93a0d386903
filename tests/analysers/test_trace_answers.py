"""A tiny trace, a question, and its answer."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from samples.traces import ONE_STEP, kernel, memory, span, step, write_trace
from tracelens import NotFoundError, NotRecordedError, ParameterError, Settings
from tracelens.model import spill
from tracelens.tasks.demo.jobs.kineto import write_kineto_job
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job


@pytest.fixture
def run(tmp_path, open_run):
    return open_run(write_trace(tmp_path / "trace.json", ONE_STEP))


def test_device_time_is_split_by_unions(run):
    (rank,) = run.report().ranks
    assert rank.device_time.model_dump() == {
        "window_ns": 65_000,
        "compute_ns": 40_000,
        "communication_ns": 25_000,
        "overlap_ns": 10_000,
        "exposed_communication_ns": 15_000,
        "exposed_memory_ns": 5000,
        "idle_ns": 5000,
    }
    assert [(item.step, item.duration_ns, item.device_time) for item in rank.steps] == [(1, 100_000, rank.device_time)]


def test_operators_have_self_time_and_the_device_time_that_they_launched(run):
    found = {item.name: item for item in run.analyse("operators", kind="operator").items}
    times = {name: (item.self_ns, item.device_ns, item.self_device_ns) for name, item in found.items()}
    assert times == {
        "aten::linear": (4000, 20_000, 0),
        "aten::mm": (5000, 20_000, 20_000),
        "aten::relu": (3000, 20_000, 20_000),
    }


def test_kernels_take_type_and_shapes_from_their_operator(run):
    (item,) = run.analyse("kernels", by="shape", type="aten::mm").items
    assert (item.name, item.input_shapes, item.total_ns) == ("aten::mm", "2,3;3,4", 20_000)


def test_percentiles_are_nearest_rank(tmp_path, open_run):
    run = open_run(write_trace(tmp_path / "t.json", [kernel("k", 1000 * length, length) for length in range(1, 101)]))
    (item,) = run.analyse("kernels").items
    assert (item.count, item.min_ns, item.p50_ns, item.p90_ns, item.p99_ns) == (100, 1000, 50_000, 90_000, 99_000)


def test_an_event_leads_to_its_launch_and_back(run):
    (found,) = run.analyse("timeline/search", search="GEMM").items
    event = run.analyse("timeline/event", id=found.id)
    assert (event.args["grid"], event.launch.name, event.operator.name) == ([1, 2, 3], "cudaLaunchKernel", "aten::mm")
    assert run.analyse("timeline/event", id=event.operator.id).launched == [found]


def test_lanes_know_their_depth(run):
    assert [(lane.tid, lane.depth) for lane in run.analyse("timeline/lanes").items] == [("7", 1), ("20", 1), ("100", 4)]


def test_a_viewport_is_bounded_and_loses_no_span(tmp_path, open_run):
    run = open_run(write_trace(tmp_path / "t.json", [kernel("k", 10 * number, 4) for number in range(5000)]))
    view = run.analyse("timeline/viewport", width=20)
    (row,) = view.rows
    assert (view.thinned, sum(row.count), sum(row.busy_ns)) == (True, 5000, 5000 * 4000)
    assert len(row.count) <= 41
    (close,) = run.analyse("timeline/viewport", start_ns=12_000, end_ns=31_000).rows
    assert close.start_ns == [10_000, 20_000, 30_000]


def test_counters_and_memory_are_curves(run):
    (counter,) = run.analyse("timeline/counters").items
    (series,) = run.analyse("timeline/counter", name="power", lane=counter.lane).series
    assert (series.name, series.times_ns, series.values) == ("watts", [5000, 55_000], [250, 300.5])
    assert run.analyse("memory/curve").allocated_bytes == [1512, 1000]


def test_memory_events_pair_into_allocations(tmp_path, open_run):
    events = [span("aten::add", 1, 5), span("aten::empty", 2, 1), memory(2, 8, 108), memory(7, -8, 100)]
    events += [memory(8, 16, 116), memory(9, -100, 16, address=2)]
    rows = open_run(write_trace(tmp_path / "t.json", events)).table("allocations", 0).to_pylist()
    assert [(row["name"], row["size_bytes"], row["allocated_ns"], row["released_ns"]) for row in rows] == [
        ("aten::add", 8, 2000, 7000),
        (None, 16, 8000, None),
        (None, 100, None, 9000),
    ]


def test_the_gap_between_two_recordings_is_not_idle(tmp_path, open_run):
    for number, start in enumerate((0, 10**6)):
        write_trace(tmp_path / f"{number}.json", [step(number, start, 20), kernel("k", start + 1, 10)], rank=3)
    (rank,) = open_run(tmp_path).report().ranks
    assert (rank.rank, len(rank.steps), rank.device_time.window_ns, rank.device_time.idle_ns) == (3, 2, 20_000, 0)


def test_what_was_not_recorded_is_null_and_names_its_setting(tmp_path, open_run):
    run = open_run(write_trace(tmp_path / "t.json", [span("aten::add", 1, 5)]))
    (rank,) = run.report().ranks
    assert (rank.device_time, rank.flops, rank.operators[0].device_ns) == (None, None, None)
    for analysis, setting in (
        ("kernels", "ProfilerActivity.CUDA"),
        ("memory", "profile_memory"),
        ("flops", "record_shapes"),
    ):
        with pytest.raises(NotRecordedError, match=setting):
            run.analyse(analysis)


def test_wrong_questions_name_what_is_wrong(run):
    with pytest.raises(NotFoundError, match="no rank 9"):
        run.analyse("kernels", rank=9)
    with pytest.raises(ParameterError, match="limt: there is no such parameter"):
        run.analyse("kernels", limt=9)


def test_users_name_their_own_collective_kernels(tmp_path, open_run):
    path = write_trace(tmp_path / "t.json", [kernel("acme::swap_shards", 1, 5)])
    assert open_run(path).report().ranks[0].device_time.communication_ns == 0
    run = open_run(path, settings=Settings(collective_patterns=("swap_shards",)))
    assert run.report().ranks[0].device_time.communication_ns == 5000


def test_spilled_columns_and_small_blocks_change_no_table(tmp_path, open_run, monkeypatch):
    write_kineto_job(Plan(ranks=2, steps=2), tmp_path)
    write_torch_npu_job(Plan(ranks=2, steps=2), tmp_path / "npu")

    def tables(root, name):
        with ThreadPoolExecutor(1) as thread:
            run = open_run(root, executor=thread, data_dir=tmp_path / f".{name}")
            return run.ask(
                lambda data: {name: data.recordings[0].rows(name) for name in data.recordings[0].info.table_rows}
            )

    plain = [tables(root, "plain") for root in (tmp_path, tmp_path / "npu")]
    monkeypatch.setattr(spill, "SPILL_ABOVE_BYTES", 1)
    monkeypatch.setattr(spill, "BLOCK_ROWS", 50)
    assert [tables(root, "spilled") for root in (tmp_path, tmp_path / "npu")] == plain


def test_two_copies_of_a_rank_are_not_added_up_in_silence(tmp_path, open_run):
    for name in ("first.json", "second.json"):
        write_trace(tmp_path / name, ONE_STEP)
    assert [(notice.code, notice.file) for notice in open_run(tmp_path).report().notices] == [
        ("recordings_overlap", "second.json")
    ]


def test_a_step_number_that_is_marked_twice_is_pointed_out(tmp_path, open_run):
    marks = [span(f"ProfilerStep#{step}", 100 * at + 1, 50) for at, step in enumerate((1, 2, 1))]
    report = open_run(write_trace(tmp_path / "trace.json", marks)).report()
    assert [step.step for step in report.ranks[0].steps] == [1, 1, 2]
    assert [(notice.code, notice.count) for notice in report.notices] == [("repeated_step", 1)]
