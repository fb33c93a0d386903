import pickle

import pytest

from samples import traces
from samples.snapshots import at, block, entry, segment, write_snapshot
from tracelens.tasks.demo.memory_snapshot import frame

# The weights and a block of 30 are from before the history. The address 100 is used three times.
SEGMENTS = [segment(0, block(100, at(1)), block(64, at(4), requested_size=50), block(836, requested_size=7))]
HISTORY = [
    entry("free_requested", 100, 30, at(9)),
    entry("free_completed", 100, 30, at(9)),
    entry("segment_alloc", 5000, 400),
    entry("alloc", 5000, 400, at(2)),
    entry("alloc", 100, 20, at(3)),
    entry("free_completed", 100, 20, at(9)),
    entry("free_completed", 5000, 400, at(9)),
    entry("segment_free", 5000, 400),
    entry("alloc", 100, 50, at(4)),
]
UNTIMED = {"segments": SEGMENTS, "device_traces": [HISTORY]}
TIMED = {"segments": SEGMENTS, "device_traces": [[each | {"time_us": 10**15} for each in HISTORY]]}


def owners(run, **query):
    return [(owner.frame, owner.bytes) for owner in run.analyse("memory/owners", **query).items]


@pytest.mark.parametrize("snapshot", [TIMED, UNTIMED], ids=["one-microsecond", "no-times"])
def test_the_history_is_undone_from_the_final_state(tmp_path, open_run, snapshot):
    run = open_run(write_snapshot(tmp_path / "a.pkl", snapshot))
    curve = run.analyse("memory/curve")
    assert curve.allocated_bytes == [130, 130, 100, 100, 500, 520, 500, 100, 100, 150]
    assert curve.reserved_bytes == [1000] * 3 + [1400] * 5 + [1000] * 2
    assert owners(run) == [(f"/job/train.py:{line} in train", size) for line, size in [(2, 400), (1, 100), (3, 20)]]
    assert owners(run, at_ns=0) == [("/job/train.py:1 in train", 100), (None, 30)]
    assert [item.allocated_ns for item in run.analyse("memory/alive").items] == [4, None, 5]


def test_a_snapshot_without_times_shows_none_and_moves_no_origin(tmp_path, open_run):
    traces.write_trace(tmp_path / "trace.json", traces.ONE_STEP)
    write_snapshot(tmp_path / "a.pkl", UNTIMED)
    run = open_run(tmp_path)
    assert run.analyse("overview").origin_ns == "100000"
    pools = {pool.pool: (pool.peak_at_ns, pool.peak_at_event) for pool in run.analyse("memory").items}
    assert pools == {"CUDA:0": (4000, None), "Device:0": (None, 5)}
    alive = run.analyse("memory/alive", pool="Device:0")
    assert (alive.is_timed, alive.alive_bytes, {item.lifetime_ns for item in alive.items}) == (False, 520, {None})
    assert run.analyse("memory/alive", pool="CUDA:0").alive_bytes == 512
    assert run.analyse("memory/owners").pool == "Device:0"


def test_the_old_layout_without_a_history(tmp_path, open_run):
    old = {"size": 512, "state": "active_allocated", "history": [{"real_size": 500, "frames": at(7)}]}
    run = open_run(write_snapshot(tmp_path / "a.pkl", {"segments": [segment(0, old, block(512), old, device=3)]}))
    assert owners(run, pool="Device:3") == [("/job/train.py:7 in train", 1000)]
    assert [notice.code for notice in run.report().notices] == ["no_memory_history"]


def test_who_counts_as_an_owner(tmp_path, open_run):
    backward = [
        frame("", 0, "at::_ops::mm::call(x)"),
        frame("??", 0, "torch::autograd::generated::MmBackward0::apply(x)"),
    ]
    stacks = [at(1, file="/job/pytorch_backend.py"), at(2, file="C:\\lib\\torch_npu\\a.py"), backward]
    blocks = [block(300 - 100 * number, stack) for number, stack in enumerate(stacks)]
    run = open_run(write_snapshot(tmp_path / "a.pkl", {"segments": [segment(0, block(1, at(5)), *blocks)]}))
    nobody, users, _ = run.analyse("memory/owners").items
    assert (users.frame, nobody.frame, nobody.bytes) == ("/job/pytorch_backend.py:1 in train", None, 300)
    assert users.stacks[0].frames == ["/venv/torch/nn/functional.py:9 in linear", users.frame]
    assert [stack.operator for stack in nobody.stacks] == [None, "MmBackward0"]
    assert run.analyse("memory/owners", stacks=1).items[0].omitted_bytes == 100


def test_ranks_come_from_names_and_a_ranks_snapshots_stay_apart(tmp_path, open_run):
    for name in ("20250101_8.pkl", "rank-3.step1.pickle", "rank-3.step2.pickle"):
        write_snapshot(tmp_path / name, TIMED)
    run = open_run(tmp_path)
    assert [(pool.rank, pool.pool) for pool in run.analyse("memory").items] == [
        (0, "Device:0"),
        (3, "Device:0 rank-3.step1.pickle"),
        (3, "Device:0 rank-3.step2.pickle"),
    ]
    assert run.analyse("memory/alive", rank=3).alive_bytes == 520


def test_unrelated_pickles_are_left_alone(tmp_path, open_run):
    traces.write_trace(tmp_path / "trace.json", traces.ONE_STEP)
    (tmp_path / "network-snapshot-000100.pkl").write_bytes(pickle.dumps(ValueError("weights")))
    (tmp_path / "speech.pickle").write_bytes(pickle.dumps({"segments": [{"text": "hello"}]}))
    (tmp_path / "empty.pkl").write_bytes(b"")
    overview = open_run(tmp_path).analyse("overview")
    assert (overview.formats, overview.notices) == (["chrome-trace"], [])


def test_a_history_that_contradicts_the_state(tmp_path, open_run):
    snapshot = {"segments": SEGMENTS, "device_traces": [[entry("alloc", 777, 10**9, time_us=5)]]}
    report = open_run(write_snapshot(tmp_path / "a.pkl", snapshot)).report()
    assert [notice.code for notice in report.notices] == ["inconsistent_history"]
    assert report.ranks[0].memory[0].peak_allocated_bytes == 150
