import asyncio
import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from commands import eventually
from samples.traces import ONE_STEP, span, write_trace
from tracelens import StillLoadingError, StorageError, UnreadableError
from tracelens.loaders.chrome.loader import ChromeTraceLoader
from tracelens.pool import pool
from tracelens.pool.workers import WorkerCrashedError, WorkerProcesses
from tracelens.store import writer


class Loads(list):
    """The sources loaded, in order. `before(source)` runs at the start of each load."""

    def before(self, source):
        pass


@pytest.fixture
def loads(monkeypatch):
    seen, load = Loads(), ChromeTraceLoader.load

    def watched(loader, source, context):
        seen.append(f"{source.files[0].path.parent.name}/{source.name}")
        seen.before(source)
        return load(loader, source, context)

    monkeypatch.setattr(ChromeTraceLoader, "load", watched)
    return seen


@pytest.fixture
def in_threads(open_workspace):
    with ThreadPoolExecutor(2) as threads:
        yield lambda root, **options: open_workspace(root, executor=threads, **options)


def span_counts(run):
    return [rank.spans.count for rank in run.report().ranks]


def two_ranks(folder):
    return [write_trace(folder / f"{rank}.json", [span("a", 1, 2)], rank=rank) for rank in (0, 1)]


def test_only_changed_files_are_loaded_again_even_after_a_restart(tmp_path, in_threads, loads):
    _, second = two_ranks(tmp_path / "run")
    run = in_threads(tmp_path).run()
    assert span_counts(run) == [1, 1]
    write_trace(second, [span("a", 1, 2), span("b", 4, 2)], rank=1)
    assert span_counts(run) == span_counts(in_threads(tmp_path).run()) == [1, 2]
    assert sorted(loads) == ["run/0.json", "run/1.json", "run/1.json"]


def test_concurrent_requests_share_one_load_and_listing_does_not_wait(tmp_path, in_threads, loads):
    write_trace(tmp_path / "run" / "t.json", ONE_STEP)
    release = threading.Event()
    loads.before = lambda source: release.wait(30)
    workspace = in_threads(tmp_path)
    run = workspace.run("run")
    with ThreadPoolExecutor(4) as clients:
        answers = [clients.submit(span_counts, run) for _ in range(4)]
        eventually(lambda: loads)
        assert workspace.runs()[0].status == "loading"
        with pytest.raises(StillLoadingError):
            asyncio.run(run.analyse_async("report", {}, 0.01))
        release.set()
    assert [answer.result() for answer in answers] == [[12]] * 4
    assert loads == ["run/t.json"]


def test_a_requested_run_jumps_the_queue(tmp_path, in_threads, loads, monkeypatch):
    monkeypatch.setattr(pool, "_SETTLED_FOR_BACKGROUND_S", 0.01)
    for name in "abcdef":
        write_trace(tmp_path / name / "t.json", ONE_STEP)
    release = threading.Event()
    loads.before = lambda source: release.wait(30)
    workspace = in_threads(tmp_path, workers=1)
    workspace.watch(0.02)
    eventually(lambda: loads)
    wanted = next(info.name for info in reversed(workspace.runs()) if info.status == "queued")
    with ThreadPoolExecutor(1) as client:
        client.submit(workspace.run(wanted).load)
        eventually(lambda: workspace.run(wanted).info().status == "loading")
        release.set()
    assert loads[1] == f"{wanted}/t.json"


def test_a_file_that_changes_while_it_is_read_is_not_served_until_it_settles(tmp_path, in_threads, loads):
    _, second = two_ranks(tmp_path)

    def grow(source):
        if source.name == second.name:
            write_trace(second, ONE_STEP, rank=1)

    loads.before = grow
    run = in_threads(tmp_path).run()
    report = run.report()
    assert ([rank.rank for rank in report.ranks], report.notices[0].code) == ([0], "still_changing")
    loads.before = lambda source: None
    assert span_counts(run) == [1, 12]


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (PermissionError(errno.EACCES, "no", "/secret/path"), "permission_denied"),
        (WorkerCrashedError(), "worker_crashed"),
    ],
)
def test_one_bad_file_costs_only_itself(tmp_path, in_threads, loads, error, code):
    two_ranks(tmp_path)

    def fail(source):
        if source.name == "1.json":
            raise error

    loads.before = fail
    report = in_threads(tmp_path).run().report()
    assert [(notice.code, notice.file) for notice in report.notices] == [(code, "1.json")]
    assert len(report.ranks) == 1
    assert "/secret" not in report.model_dump_json()


def test_a_run_of_only_bad_files_says_why(tmp_path, open_run):
    (tmp_path / "trace.json").write_text("")
    with pytest.raises(UnreadableError, match=r"trace\.json: The file is empty"):
        open_run(tmp_path).report()


def test_a_full_disk_is_named_and_leaves_nothing_half_written(tmp_path, in_threads, monkeypatch, data_dir):
    def full(path, table):
        raise OSError(errno.ENOSPC, "full")

    run = in_threads(write_trace(tmp_path / "t.json", ONE_STEP)).run()
    monkeypatch.setattr(pool, "_RETRY_FAILURE_AFTER_S", 0)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "write_table", full)
        with pytest.raises(StorageError, match="no space left"):
            run.report()
    assert not [path for path in (data_dir / "cache").rglob("*") if path.is_file()]
    assert span_counts(run) == [12]


@pytest.mark.parametrize("harm", ["cut short", "one deleted", "all deleted"])
def test_a_damaged_cache_is_rebuilt_under_an_open_run(tmp_path, open_run, data_dir, harm):
    run = open_run(write_trace(tmp_path / "t.json", ONE_STEP)).load()
    (spans,) = (data_dir / "cache").rglob("*.spans.arrow")
    if harm == "cut short":
        os.truncate(spans, 100)
    elif harm == "one deleted":
        spans.unlink()
    else:
        shutil.rmtree(data_dir / "cache")
    assert run.analyse("timeline/search").total == 12


def test_evicted_runs_come_back_and_the_cache_keeps_its_cap(tmp_path, open_workspace):
    for name in "abc":
        write_trace(tmp_path / name / "t.json", [span(f"{name}{number}", number, 1) for number in range(9000)])
    workspace = open_workspace(tmp_path, memory_mb=0, cache_mb=2)
    for name in "abca":
        assert workspace.run(name).analyse("timeline/search", limit=1).items[0].name == f"{name}0"
    statistics = workspace.statistics()
    assert statistics.open_runs == 1
    assert statistics.load_outcomes == {"loaded": 4}


def test_a_worker_that_dies_costs_one_job():
    workers = WorkerProcesses(1)
    try:
        first = workers.submit(os.getpid).result()
        with pytest.raises(WorkerCrashedError):
            workers.submit(os._exit, 1).result()
        assert workers.submit(os.getpid).result() not in (first, os.getpid())
        with pytest.raises(FileNotFoundError):
            workers.submit(Path("/no/such/file").read_bytes).result()
    finally:
        workers.shutdown()


def test_a_load_that_was_started_goes_on_unasked_and_is_not_repeated(tmp_path, in_threads, loads):
    write_trace(tmp_path / "run/a.json", ONE_STEP)
    may_end = threading.Event()
    loads.before = lambda source: may_end.wait(60)
    run = in_threads(tmp_path).run("run")
    run.start_loading()
    assert run.info().status == "loading"
    may_end.set()
    eventually(lambda: run.info().status == "ready")
    assert run.report().ranks[0].steps
    assert loads == ["run/a.json"]
