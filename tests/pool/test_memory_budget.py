"""What open runs hold counts towards --memory-mb, and keeping count is cheap."""

import functools

import numpy as np
import pyarrow as pa
import pytest

from samples.gate import steady, write
from tracelens.analysers.memo import per_rank, per_run
from tracelens.pool import open_runs
from tracelens.pool.held_bytes import remembered_bytes

MIB = 2**20


def shared_array():
    array = np.ones(MIB, np.uint8)
    return [array, array[:10], {"again": array}]


def behind_a_cache():
    cached = functools.lru_cache(bytearray)
    cached(MIB)
    return cached


MEBIBYTES = {
    "objects": lambda: [bytes(1000 - 33 - 8) for _ in range(MIB // 1000)],
    "a view": lambda: np.ones(MIB, np.uint8)[:1],
    "a shared array": shared_array,
    "an array of objects": lambda: np.array([bytearray(MIB), None], dtype=object),
    "a table": lambda: pa.table({"x": pa.array(range(MIB // 8), pa.int64())}),
    "an array over Arrow": lambda: pa.array(range(MIB // 8), pa.int64()).to_numpy(),
    "behind a cache": behind_a_cache,
}


@pytest.mark.parametrize("kind", MEBIBYTES)
def test_an_answer_is_measured(tmp_path, open_run, kind):
    run = open_run(write(tmp_path, steady()))
    run.ask(per_run(lambda data: MEBIBYTES[kind]()))
    assert run.ask(remembered_bytes) == pytest.approx(MIB, rel=0.02)


def test_a_stored_table_is_not_counted_twice(tmp_path, open_run):
    run = open_run(write(tmp_path, steady(steps=200)))
    column = run.ask(per_run(lambda data: data.recordings[0].table("spans")["start_ns"]))
    assert run.ask(remembered_bytes) < column.nbytes / 4


@pytest.fixture
def twenty_runs(tmp_path, open_workspace, monkeypatch):
    # The questions here are too quick to earn a measurement.
    monkeypatch.setattr(open_runs, "_WORK_BETWEEN_MEASUREMENTS", 0)
    for number in range(20):
        write(tmp_path / f"r{number}", steady())
    workspace = open_workspace(tmp_path, memory_mb=10)
    return workspace, [workspace.run(f"r{number}").load() for number in range(20)]


def test_remembered_answers_push_other_runs_out(twenty_runs):
    workspace, runs = twenty_runs
    assert workspace.statistics().open_runs == 20
    large = per_rank(lambda data, rank: np.ones(3 * MIB, np.uint8))
    for run in runs:
        run.ask(lambda data: large(data, 0))
    statistics = workspace.statistics()
    assert (statistics.open_runs, statistics.open_bytes // MIB) == (3, 9)


def test_a_question_about_one_run_looks_at_no_other(twenty_runs, monkeypatch):
    """Otherwise a question about all runs, such as /lineage, would cost the square of their number."""
    _, runs = twenty_runs
    looked_at = set()

    def spy(open_run, name):
        looked_at.add(object.__getattribute__(open_run, "found").name)
        return object.__getattribute__(open_run, name)

    monkeypatch.setattr(open_runs.OpenRun, "__getattribute__", spy)
    runs[7].load()
    assert looked_at == {"r7"}
