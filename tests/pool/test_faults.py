"""Real processes, harmed in mid-work. Nothing is lost, and no half-loaded run is served."""

import json
import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from commands import COMMAND, cli, eventually, serving
from samples.held_loads import Hold
from samples.traces import ONE_STEP, span, write_trace

REPORT = "/api/v1/runs/run/report"


@pytest.fixture
def trace(tmp_path):
    return write_trace(tmp_path / "run" / "trace.json", ONE_STEP)


@pytest.fixture
def hold(tmp_path_factory):
    return Hold(tmp_path_factory.mktemp("hold"))


@pytest.fixture
def server(tmp_path, trace, hold):
    with serving(tmp_path, "--workers", 1, "--reload-interval", 0, env=hold.environment) as client:
        yield client


@pytest.fixture
def pending(server, hold):
    """The answer to a request whose load has stopped halfway."""
    with ThreadPoolExecutor(1) as asking:
        answer = asking.submit(server.get, REPORT)
        try:
            eventually(hold.worker)
            yield answer
        finally:
            hold.release()


def span_count(answer):
    return answer.raise_for_status().json()["ranks"][0]["spans"]["count"]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_server_killed_during_a_load_leaves_no_worker_and_nothing_half_done(
    tmp_path, server, pending, hold, data_dir
):
    worker = psutil.Process(hold.worker())
    server.process.kill()
    server.process.wait()
    hold.release()
    eventually(lambda: is_gone(worker))
    assert any(data_dir.glob("cache/*/staging/*/entry/*"))
    with serving(tmp_path, "--workers", 1, env=hold.environment) as restarted:
        assert span_count(restarted.get(REPORT)) == 12
    assert not any(data_dir.glob("cache/*/staging/*"))


def test_a_killed_worker_and_a_client_that_hangs_up_cost_no_answer(server, hold):
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as impatient:
        impatient.sendall(f"GET {REPORT} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        eventually(hold.worker)
    os.kill(hold.worker(), signal.SIGKILL)
    assert span_count(server.get(REPORT)) == 12
    assert "Traceback" not in server.log()


def test_a_command_shares_the_data_folder_with_a_server_in_mid_load(trace, server, pending, hold):
    printed = cli("report", trace.parent, "--format", "json", "--workers", 1, env=hold.environment).stdout
    assert not pending.done()
    hold.release()
    assert span_count(pending.result()) == 12
    assert pending.result().json()["ranks"] == json.loads(printed)["ranks"]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_run_that_goes_while_it_is_read_is_not_served(trace, server, pending, hold, is_replaced):
    shutil.rmtree(trace.parent)
    if is_replaced:
        write_trace(trace, ONE_STEP[:3])
    hold.release()
    assert pending.result().json()["code"] == "still_loading"
    if is_replaced:
        assert span_count(eventually(lambda: (answer := server.get(REPORT)).status_code != 503 and answer)) == 3
    else:
        assert server.get(REPORT).json()["code"] == "not_found"


def test_cache_files_that_a_server_has_in_use_are_cut_short_or_deleted(trace, server, hold, data_dir):
    def answers():
        return [server.get(url).raise_for_status().json() for url in (REPORT, "/api/v1/runs/run/timeline/search")]

    hold.release()
    write_trace(trace, [span(f"s{number % 9}", number, 1) for number in range(20_000)])
    before = answers()
    for harm in (lambda path: os.truncate(path, 100), lambda path: os.truncate(path, 0), os.unlink):
        files = [path for path in data_dir.glob("cache/*/*/*") if path.is_file()]
        assert max(path.stat().st_size for path in files) > 2**19, "only a large table is mapped"
        for path in files:
            harm(path)
        assert answers() == before
    shutil.rmtree(data_dir / "cache")
    assert answers() == before
    assert "Traceback" not in server.log()


def test_a_run_that_is_half_copied_says_so_until_it_is_whole(tmp_path, trace, open_api):
    text = trace.read_text()
    trace.write_text(text[: len(text) // 2])
    api = open_api(tmp_path, reload_interval_s=0)
    assert api.get("/api/v1/runs/run/notices").json()["items"][0]["code"] == "truncated"
    trace.write_text(text)
    report = api.get(REPORT)
    assert (span_count(report), report.json()["notices"]) == (12, [])


def test_a_file_that_may_not_be_read_is_named_and_read_once_it_may(tmp_path):
    write_trace(tmp_path / "0.json", ONE_STEP, rank=0)
    (private := write_trace(tmp_path / "1.json", ONE_STEP, rank=1)).chmod(0)
    # Root reads anything, unless it gives up that right.
    ordinary = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if ordinary and (not shutil.which("setpriv") or subprocess.run([*ordinary, "true"], check=False).returncode):
        pytest.skip("root cannot give up its right to read everything here")

    def report():
        command = [*ordinary, *COMMAND, "report", tmp_path, "--format", "json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    assert [(notice["code"], notice["file"]) for notice in report()["notices"]] == [("permission_denied", "1.json")]
    private.chmod(0o400)
    assert [rank["rank"] for rank in report()["ranks"]] == [0, 1]
