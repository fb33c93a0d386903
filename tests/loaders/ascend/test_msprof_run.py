import os
import shutil
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from commands import COMMAND, cli, eventually
from samples import ascend
from samples.ascend import PROF, problems, rows_of
from samples.ascend_stand_in import calls, install, raw_folder
from tracelens.loaders.ascend import msprof_store as output_store
from tracelens.loaders.ascend import msprof_tool
from tracelens.loaders.ascend.msprof_tool import find_msprof
from tracelens.model.settings import Settings
from tracelens.tasks.msprof import Decoding

EXPORT = "/api/v1/runs/-/msprof-exports"


@pytest.fixture
def run_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.delenv("ASCEND_TOOLKIT_HOME", raising=False)
    return raw_folder(tmp_path / "run", rank=2).parent


@pytest.fixture
def toolkit(tmp_path, monkeypatch, run_folder):
    def with_plan(**plan):
        monkeypatch.setenv("PATH", f"{install(tmp_path / 'cann', **plan)}:{os.defpath}")
        return tmp_path / "cann"

    return with_plan


def exported(client, route=EXPORT, **parameters):
    answer = client.post(route, params=parameters)
    assert answer.status_code == 202, answer.text
    route = f"/api/v1/jobs/{answer.json()['id']}"
    return eventually(lambda: (job := client.get(route).json())["status"] in ("succeeded", "failed") and job)


def files_below(folder, beginning=""):
    """Not rglob, which fails if a load removes its scratch folder meanwhile."""
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name.startswith(beginning)]


def computing_us(report):
    return [step["device_time"] and step["device_time"]["compute_ns"] // 1000 for step in report["ranks"][0]["steps"]]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_nothing_runs_unasked_and_the_notice_gives_the_command(run_folder, toolkit, open_run):
    root = toolkit()
    report = open_run(run_folder).report()
    (notice,) = report.notices
    assert (notice.code, notice.file, report.ranks[0].rank, calls(root)) == ("not_exported", PROF, 2, [])
    assert f"msprof --export=on --output={PROF} && msprof --analyze=on" in notice.message


def test_without_msprof_the_route_gives_the_command(run_folder, open_api):
    answer = open_api(run_folder).post(EXPORT)
    assert (answer.status_code, answer.json()["code"]) == (422, "export_failed")
    assert f"--export=on --output={PROF}" in answer.json()["detail"]


def test_a_run_without_raw_folders_is_refused(tmp_path, open_api):
    ascend.framework_folder(tmp_path)
    assert open_api(tmp_path).post(EXPORT).status_code == 404


def test_a_new_driver_exports_a_copy_all_at_once(run_folder, toolkit, open_api, data_dir):
    root, before = toolkit(), sorted(run_folder.rglob("*"))
    client = open_api(run_folder)
    assert client.get("/api/v1/runs/-/report").json()["ranks"][0]["steps"] == []
    job = exported(client)
    assert (job["status"], job["done"], job["total"]) == ("succeeded", 1, 1)
    assert [call[0] for call in calls(root)] == ["--export=on", "--analyze=on"]
    assert all(call[-1].startswith(f"--output={data_dir}") for call in calls(root))
    report = client.get("/api/v1/runs/-/report").json()
    assert (report["ranks"][0]["rank"], computing_us(report)) == (2, [60, 60, 60])
    assert sorted(run_folder.rglob("*")) == before
    assert not files_below(data_dir, "hccl.data")

    assert "already exported" in exported(client)["message"]
    assert len(calls(root)) == 2
    assert exported(client, force=True)["status"] == "succeeded"
    assert len(files_below(data_dir, "op_summary")) == 1


@pytest.mark.parametrize("plan", [{"driver": 467472}, {"driver": None, "no_step_trace": True}])
def test_an_old_driver_exports_each_iteration(run_folder, toolkit, open_api, open_run, plan):
    root = toolkit(**plan)
    assert exported(open_api(run_folder))["status"] == "succeeded"
    single = [call[1:3] for call in calls(root) if "--model-id=2" in call]
    assert single == [["--model-id=2", f"--iteration-id={step}"] for step in (1, 2, 3)]
    run = open_run(run_folder)
    assert (len(run.table("kernels", 2)), rows_of(run, "transfers", 2, "bytes"), problems(run)) == (9, [(2000,)], [])


def test_what_was_not_exported_is_a_warning(run_folder, toolkit, open_api):
    toolkit(driver=1, fails_on="2", no_analysis=True)
    client = open_api(run_folder)
    assert "1 of 3 iterations" in exported(client)["message"]
    report = client.get("/api/v1/runs/-/report").json()
    assert computing_us(report) == [60, None, 60]
    assert [notice["code"] for notice in report["notices"]].count("export_incomplete") == 2


def test_exit_code_0_without_files_is_a_failure(run_folder, toolkit, open_api, data_dir):
    toolkit(fails_on=PROF)
    job = exported(open_api(run_folder))
    assert job["status"] == "failed"
    assert "no kernel table. It said: [ERROR] [MSVP] No data in device_0" in job["message"]
    assert not files_below(data_dir / "msprof")


def test_the_time_limit_ends_the_whole_process_group(run_folder, toolkit, open_api, monkeypatch):
    root = toolkit(hangs=True, driver=None)
    # The time runs out once the tool has a child, however long that takes.
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 1000 * (root / "child").exists())
    monkeypatch.setattr(msprof_tool, "time", clock)
    job = exported(open_api(run_folder), time_limit_s=900)
    assert (job["status"], "time limit of 900 s" in job["message"]) == ("failed", True)
    eventually(lambda: is_gone(int((root / "child").read_text())))


def test_msprof_does_not_outlive_a_killed_command(run_folder, toolkit):
    root = toolkit(hangs=True)
    with subprocess.Popen([*COMMAND, "msprof", run_folder]) as command:
        try:
            eventually((root / "child").exists)
        finally:
            command.kill()
    eventually(lambda: is_gone(int((root / "child").read_text())))


def test_the_setting_exports_while_loading_and_again_when_the_data_changes(run_folder, toolkit, open_run):
    root = toolkit()
    run = open_run(run_folder, settings=Settings(export_raw=True))
    assert len(run.report().ranks[0].steps) == len(open_run(run_folder).report().ranks[0].steps) == 3
    assert len(calls(root)) == 2
    ascend.write(run_folder / PROF / "device_0/data/more", "raw")
    assert problems(open_run(run_folder)) == ["not_exported"]
    assert (problems(run), len(calls(root))) == ([], 4)


def test_the_command_goes_on_after_a_failure_and_uses_no_shell(run_folder, toolkit, open_run):
    toolkit(fails_on=PROF)
    raw_folder(run_folder, "PROF_a b;$(c)", rank=3)
    done = cli("msprof", run_folder)
    assert (done.returncode, done.stdout) == (1, "PROF_a b;$(c): exported.\n")
    assert f"{PROF}: failed." in done.stderr
    assert [len(rank.steps) for rank in open_run(run_folder).report().ranks] == [0, 3]


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PATH", "Ascend/latest/tools/profiler/bin"),
        ("ASCEND_TOOLKIT_HOME", "Ascend/latest"),
        ("PATH", "Ascend/latest/compiler/ccec_compiler/bin"),
        ("PATH", "Ascend/driver/tools"),
    ],
)
def test_where_msprof_is_found(tmp_path, run_folder, monkeypatch, variable, value):
    folder = install(tmp_path / "Ascend/latest")
    assert find_msprof() is None
    monkeypatch.setenv(variable, str(tmp_path / value))
    assert find_msprof() == folder / "msprof"


def test_an_uploads_export_is_deleted_with_it(run_folder, toolkit, open_api, data_dir, tmp_path):
    toolkit()
    (tmp_path / "empty").mkdir()
    client = open_api(tmp_path / "empty")
    archive = Path(shutil.make_archive(tmp_path / "raw", "tar", run_folder))
    assert client.post("/api/v1/runs?name=raw", content=archive.read_bytes()).status_code == 201
    assert exported(client, "/api/v1/runs/raw/msprof-exports")["status"] == "succeeded"
    assert computing_us(client.get("/api/v1/runs/raw/report").json()) == [60, 60, 60]
    assert client.post("/api/v1/runs?name=raw", content=archive.read_bytes()).status_code == 200
    assert files_below(data_dir, "op_summary")
    assert client.delete("/api/v1/runs/raw").status_code == 204
    assert not files_below(data_dir, "op_summary")


@pytest.mark.parametrize(("cap", "is_old", "kept"), [(1, True, 1), (1, False, 2), (2**30, True, 2)])
def test_old_exports_make_room_and_their_runs_stay_in_the_cache(
    run_folder, toolkit, open_run, data_dir, tmp_path, monkeypatch, cap, is_old, kept
):
    toolkit()
    monkeypatch.setattr(output_store, "MAX_OUTPUT_BYTES", cap)

    def export(folder):
        sources = open_run(folder).sources("msprof-raw")
        Decoding.of(sources, data_dir).run(threading.Event(), lambda *_: None)

    export(run_folder)
    assert len(open_run(run_folder).report().ranks[0].steps) == 3
    if is_old:
        os.utime(next((data_dir / "msprof").iterdir()), (0, 0))
    export(raw_folder(tmp_path / "other").parent)
    assert len(files_below(data_dir, "op_summary")) == kept
    assert len(open_run(run_folder).report().ranks[0].steps) == 3
