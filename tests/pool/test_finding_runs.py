import os
import shutil

import pytest

from commands import eventually
from samples.traces import span, write_trace
from tracelens import NotFoundError, RunFile, Settings
from tracelens.pool import discovery
from tracelens.pool.found import run_id

EVENTS = [span("a", 1, 2)]


def names(workspace):
    return [run.name for run in workspace.runs()]


def test_runs_are_found_at_any_depth_and_inner_folders_join_their_run(tmp_path, open_workspace):
    for place in (
        "t.json",
        "team/job 1/t.json",
        "team/job 1/retry/t.json",
        "multi/rank_0/t.json",
        "multi/rank_1/t.json",
    ):
        write_trace(tmp_path / place, EVENTS)
    (tmp_path / "team" / "notes.json").write_text('{"lr": 0.1}')
    workspace = open_workspace(tmp_path)
    assert names(workspace) == [".", "multi", "team/job 1", "team/job 1/retry"]
    assert workspace.run("multi").analyse("overview").ranks == [0, 1]


def test_ids_are_one_safe_segment_and_differ():
    ids = [run_id(name) for name in (".", "plain-1.0", "a/b", "a b", "a-b", "..", "-")]
    assert ids[:2] == ["-", "plain-1.0"]
    assert len(set(ids)) == len(ids)
    assert not set("/ ") & set("".join(ids))


def test_links_that_leave_the_root_or_loop_are_not_followed(tmp_path, open_workspace):
    outside = write_trace(tmp_path / "outside" / "t.json", EVENTS)
    run = write_trace(tmp_path / "root" / "run" / "t.json", EVENTS).parent
    (run / "other.json").symlink_to(outside)
    (run / "nccl_trace_rank_3").symlink_to(outside)
    (run / "away").symlink_to(outside.parent)
    (run / "loop").symlink_to(run.parent)
    (run / "self").symlink_to(run / "self")
    workspace = open_workspace(tmp_path / "root")
    assert names(workspace) == ["run"]
    report = workspace.run("run").report()
    assert report.ranks[0].spans.count == 1
    assert {(notice.code, notice.file) for notice in report.notices} == {
        ("link_not_followed", "other.json"),
        ("link_not_followed", "nccl_trace_rank_3"),
    }


def test_a_watched_folder_gains_and_loses_runs(tmp_path, open_workspace):
    workspace = open_workspace(tmp_path)
    workspace.watch(0.05)
    assert names(workspace) == []
    write_trace(tmp_path / "new" / "t.json", EVENTS)
    eventually(lambda: names(workspace) == ["new"])
    run = workspace.run("new").load()
    shutil.rmtree(tmp_path / "new")
    with pytest.raises(NotFoundError):
        run.report()
    eventually(lambda: names(workspace) == [])


def test_an_unchanged_tree_is_not_listed_or_opened_again(tmp_path, open_workspace, monkeypatch):
    write_trace(tmp_path / "run" / "odd-name.json", EVENTS)
    monkeypatch.setattr(discovery, "CLOCK_TICK_S", -60)
    workspace = open_workspace(tmp_path)
    assert names(workspace) == ["run"]
    looks = []
    monkeypatch.setattr(os, "scandir", looks.append)
    monkeypatch.setattr(RunFile, "head", looks.append)
    assert (names(workspace), looks) == (["run"], [])


def test_nothing_is_written_beside_the_inputs(tmp_path, open_run):
    path = write_trace(tmp_path / "t.json", EVENTS)
    open_run(tmp_path).report()
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_named_by_the_time_is_inner_only_if_it_holds_devices(tmp_path, open_workspace):
    for place in (
        "dump/20260101120000/0/net/1/0/t.json",
        "dump/20260101120000/0/net/1/1/t.json",
        "20260101120000/t.json",
    ):
        write_trace(tmp_path / place, EVENTS)
    assert names(open_workspace(tmp_path)) == ["20260101120000", "dump"]


def test_a_marker_folder_takes_its_siblings_into_the_run_but_not_into_the_parent(tmp_path, open_workspace):
    write_trace(tmp_path / "renamed/net/0/t.json", EVENTS)
    (tmp_path / "renamed/execution_order").mkdir()
    assert names(open_workspace(tmp_path)) == ["renamed"]


def test_only_the_settings_that_a_load_depends_on_are_in_the_cache_key(tmp_path, open_workspace):
    write_trace(tmp_path / "t.json", EVENTS)

    def keys(**settings):
        return open_workspace(tmp_path, settings=Settings(**settings)).run_list.current()[0].keys

    assert keys() == keys(peak_tflops=1.0, export_raw=True) != keys(collective_patterns=("mine",))
