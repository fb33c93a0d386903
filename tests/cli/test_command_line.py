import json
import signal
import subprocess

import psutil
import pytest

from commands import COMMAND, cli, eventually, serving
from samples.traces import ONE_STEP, kernel, write_trace
from tracelens.cli.documents import Document, Section, as_html, as_markdown


def test_the_report_as_text_and_json(tmp_path):
    write_trace(tmp_path / "t.json", [*ONE_STEP, kernel("[red]\x1b[2J", 180, 1)])
    text = cli("report", tmp_path).stdout
    assert text.index("Findings") < text.index("Device time")
    assert "[red]\\x1b[2J" in text
    (rank,) = json.loads(cli("report", tmp_path, "--format", "json", "--top", "1").stdout)["ranks"]
    assert (rank["kernels"][0]["total_ns"], rank["rows_omitted"]["kernels"]) == (25_000, 4)


@pytest.mark.parametrize(
    ("name", "reason"), [("absent", "no such file"), ("empty", "is empty"), ("other", "no profile")]
)
def test_a_path_without_a_run_says_what_was_looked_for(tmp_path, name, reason):
    (tmp_path / "empty").mkdir()
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "notes.txt").write_text("hello")
    done = cli("report", tmp_path / name)
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr
    assert "Looked for" in done.stderr
    assert "Chrome trace" in done.stderr


def test_a_folder_of_several_runs_lists_them(tmp_path):
    for name in ("first", "second"):
        write_trace(tmp_path / name / "t.json", ONE_STEP)
    done = cli("report", tmp_path)
    assert done.returncode == 2
    assert done.stderr.endswith("first\n  second\n")


def test_names_stay_text_in_markdown_and_html():
    document = Document("<b>", [Section("s", header=["Name"], rows=[["a|<script>*@x"]], text_columns=(0,))])
    assert "a\\|\\<script\\>\\*@&#8203;x" in as_markdown(document)
    assert "a|&lt;script&gt;*@x" in as_html(document)


def test_the_server_stops_cleanly_and_takes_its_workers_along(tmp_path):
    write_trace(tmp_path / "run" / "t.json", ONE_STEP)
    with serving(tmp_path) as client:
        assert client.get("/api/v1/runs/run/report").is_success
        workers = psutil.Process(client.process.pid).children()
        assert workers
        taken = cli("serve", tmp_path, "--port", client.base_url.port)
        assert taken.returncode == 2
        assert "--port" in taken.stderr
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait(30) == 0
        eventually(lambda: not any(worker.is_running() for worker in workers))


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_reader_that_stops_early_leaves_the_exit_code_alone(tmp_path, output):
    command = [*COMMAND, "report", write_trace(tmp_path / "t.json", ONE_STEP), "--format", output]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
