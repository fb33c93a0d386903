"""A real scheduler and two worker processes, on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from commands import cli, eventually
from samples.traces import ONE_STEP, write_trace
from tracelens.loaders.chrome.loader import ChromeTraceLoader
from tracelens.pool.executors import executor_for
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", *common, "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    with contextlib.ExitStack() as stack:
        for arguments in (["scheduler", *common, "--port", "0"], worker, worker):
            command = [sys.executable, "-m", "dask", *map(str, arguments)]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
        eventually(file.exists)
        with distributed.Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        yield address


def test_the_answers_equal_the_local_ones(tmp_path, scheduler):
    (job := tmp_path / "job").mkdir()
    write_torch_npu_job(Plan(steps=3, fault="slow_link"), job)
    local, remote = (
        json.loads(cli("report", job, "--format", "json", "--data-dir", tmp_path / name, *flags).stdout)
        for name, flags in (("local", []), ("remote", ["--scheduler", scheduler]))
    )
    assert local["findings"]
    assert remote == local


def test_a_worker_killed_in_mid_load_loses_nothing(tmp_path, scheduler, open_run, monkeypatch):
    victim = tmp_path / "victim"

    class Fatal(ChromeTraceLoader):
        def load(self, source, context):
            draft = next(ChromeTraceLoader.load(self, source, context))
            with contextlib.suppress(FileExistsError):
                os.symlink(str(os.getpid()), victim)
                os.kill(os.getpid(), signal.SIGKILL)
            yield draft

    monkeypatch.setattr("tracelens.loaders.registry.ChromeTraceLoader", Fatal)
    for rank in range(4):
        write_trace(tmp_path / "job" / f"{rank}.json", ONE_STEP, rank=rank)
    cluster, workers = executor_for(scheduler, None)
    with cluster:
        report = open_run(tmp_path / "job", executor=cluster, workers=workers).report()
        assert cluster.threads == 1
    assert Path(victim).is_symlink()
    assert ([rank.spans.count for rank in report.ranks], report.notices) == ([12] * 4, [])


def test_a_bad_address_is_a_clear_error(tmp_path):
    done = cli("report", write_trace(tmp_path / "t.json", ONE_STEP), "--scheduler", "nonsense://127.0.0.1")
    assert done.returncode == 2
    assert "--scheduler" in done.stderr
