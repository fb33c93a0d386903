import json

from typer.testing import CliRunner

from commands import cli
from samples.played_jobs import gpu_job, write_job
from tracelens.cli.commands import command_line


def test_the_terminal_shows_before_and_after(tmp_path):
    write_job(tmp_path, gpu_job(gemm=lambda rank, step: 2000 if rank else 1000))
    text = cli("what-if", tmp_path, "--like-peers", 1, "--workers", 1).stdout
    assert "A step would take 4.64 ms in place of 8.64 ms: 4.00 ms (46.3%) less." in text
    assert "Rank 1 works as fast as rank 0." in text
    assert (
        "not on the critical path" in cli("what-if", tmp_path, "--scale", "gemm@0=0.5", "--format", "markdown").stdout
    )
    answer = json.loads(cli("what-if", tmp_path, "--communication", 0, "--format", "json").stdout)
    assert answer["gain_ns"] == 300_000


def test_a_bad_change_is_refused_before_the_load(tmp_path):
    done = CliRunner().invoke(command_line("what-if"), ["what-if", str(tmp_path / "nothing"), "--scale", "gemm"])
    assert "write PATTERN=FACTOR" in str(done.exception)
