"""Snapshots and dumps that are cut or have flipped bits are refused in words, or give answers that add up."""

import contextlib
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.flight import parallel_job, write_dumps
from samples.in_process import run_data
from tracelens.analysers.findings.findings import RULE_FAILED, findings_of
from tracelens.analysers.hangs.view import CallsQuery, GroupsQuery, hang, hang_calls, hang_groups
from tracelens.analysers.memory.owners import OwnersQuery, memory_owners
from tracelens.analysers.memory.pools import pools_of
from tracelens.loaders.flight_recorder.loader import FlightRecorderLoader
from tracelens.loaders.memory_snapshot.loader import MemorySnapshotLoader
from tracelens.model.errors import UnreadableError
from tracelens.model.queries import Query
from tracelens.tasks.demo.memory_snapshot import Allocator, DeviceFullError, frame


def snapshot():
    allocator = Allocator(capacity=5000)
    with contextlib.suppress(DeviceFullError):
        while True:
            allocator.allocate(1000, [frame("a.py", 1, "keep")])
            allocator.free(allocator.allocate(300, [frame("a.py", 2, "use")]))
    return pickle.dumps(allocator.snapshot(), protocol=4)


SNAPSHOT = snapshot()
DUMPS = parallel_job(tensor=1, stages=2, data=1, steps=1, run_ahead=2, host_stops={1: 3}).dumps()
ENCODED = {"nccl_trace_rank_0": pickle.dumps(DUMPS[0], protocol=2), "trace_0.json": json.dumps(DUMPS[0]).encode()}


def flipped(content, random):
    damaged = bytearray(content)
    for _ in range(random.randint(1, 2)):
        damaged[random.randrange(len(content))] ^= 1 << random.randrange(8)
    return damaged


def judged(run):
    assert RULE_FAILED not in [finding.code for finding in findings_of(run)]
    return run


@given(st.integers(0, len(SNAPSHOT) - 1))
def test_a_cut_snapshot_is_refused(tmp_path, length):
    (tmp_path / "memory_snapshot.pickle").write_bytes(SNAPSHOT[:length])
    run = run_data(MemorySnapshotLoader(), tmp_path)
    assert ([notice.code for notice in run.notices], run.recordings) == (["unreadable_file"], [])


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_a_flipped_snapshot(tmp_path, random):
    (tmp_path / "memory_snapshot.pickle").write_bytes(flipped(SNAPSHOT, random))
    run = judged(run_data(MemorySnapshotLoader(), tmp_path))
    assert run.recordings or run.notices[0].code == "unreadable_file"
    for pool in pools_of(run, 0) if run.recordings else ():
        if pool.peak_allocated_bytes:
            owners = memory_owners(run, OwnersQuery(pool=pool.pool))
            assert sum(owner.bytes for owner in owners.items) == pool.peak_allocated_bytes


@pytest.mark.parametrize("name", ENCODED)
@given(share=st.floats(0, 1, exclude_max=True))
def test_a_cut_dump_is_refused(tmp_path, name, share):
    write_dumps(tmp_path, {1: DUMPS[1]}, name.replace("0", "{}"))
    (tmp_path / name).write_bytes(ENCODED[name][: int(share * len(ENCODED[name]))])
    with pytest.raises(UnreadableError, match=r"cut short|empty|not valid JSON"):
        run_data(FlightRecorderLoader(), tmp_path)


@pytest.mark.parametrize("name", ENCODED)
@settings(max_examples=80)
@given(random=st.randoms(use_true_random=True))
def test_a_flipped_dump(tmp_path, name, random):
    write_dumps(tmp_path, {1: DUMPS[1]}, name.replace("0", "{}"))
    (tmp_path / name).write_bytes(flipped(ENCODED[name], random))
    try:
        run = judged(run_data(FlightRecorderLoader(), tmp_path))
    except UnreadableError:
        return
    answer = hang(run, Query())
    assert {cause.rank for cause in answer.causes}.isdisjoint(answer.waiting_ranks)
    for group in hang_groups(run, GroupsQuery()).items:
        assert sum(len(alike.ranks) for position in group.positions for alike in position.members) == group.size
    assert hang_calls(run, CallsQuery(rank=0)).total <= len(DUMPS[0]["entries"])
