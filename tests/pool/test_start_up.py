"""What a command that answers once must not spend its time on."""

import os
import re
import subprocess
import sys

import pytest

from samples.traces import ONE_STEP, write_trace
from tracelens.pool.workers import WorkerProcesses

NOT_FOR_A_TRACE = {
    "asyncio",
    "google.protobuf.descriptor_pool",
    "tracelens.analysers.compare",
    "tracelens.analysers.dumps",
    "tracelens.analysers.hangs",
    "tracelens.loaders.ascend.outputs",
    "tracelens.loaders.dumps.folder",
    "tracelens.tasks.convert",
    "tracelens.tasks.uploads",
}


@pytest.mark.parametrize(
    ("arguments", "needed", "spared"),
    [
        (["--help"], "typer", {"numpy", "pyarrow", "pydantic"}),
        (["report", ".", "--format", "json"], "pyarrow", {"fastapi", "httpx", "rich", "PIL", "duckdb"}),
        (["report", "."], "tracelens.analysers.report", NOT_FOR_A_TRACE),
    ],
)
def test_a_command_imports_only_the_libraries_it_needs(tmp_path, arguments, needed, spared):
    write_trace(tmp_path / "trace.json", ONE_STEP)
    command = [sys.executable, "-X", "importtime", "-m", "tracelens", *arguments]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +([\w.]+)$", log, re.MULTILINE))
    assert imported & {needed, *spared} == {needed}


@pytest.mark.parametrize(("work_bytes", "runs_here"), [([2**20], True), ([300 * 2**20], True), ([2**30], False)])
def test_only_small_work_runs_in_the_commands_own_process(work_bytes, runs_here):
    with WorkerProcesses(2) as workers:
        workers.expect_only(work_bytes)
        processes = {job.result() for job in [workers.submit(os.getpid) for _ in range(2)]}
    assert (processes == {os.getpid()}) == runs_here
