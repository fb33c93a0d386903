import pytest
import typer

from samples.gate import steady, write
from tracelens.cli.commands import command_line
from tracelens.model.errors import ParameterError


def test_mints_flags_and_the_settings_reach_the_workspace(tmp_path, start):
    def check(client, workspace):
        settings = workspace.settings
        assert (settings.sample, settings.max_curves, settings.chart_height) == (-50, 2, 120)
        assert (settings.collective_patterns, settings.peak_tflops, settings.export_raw) == (("^my_",), 312, True)
        assert client.get("/api/v1/runs").json()["total"] == 1

    flags = ["-r", write(tmp_path, steady()), "-s", -50, "--max_curves", 2, "--chart_height", 120]
    assert start(*flags, "--collective", "^my_", "--peak-tflops", 312, "--export-raw", check=check).exit_code == 0


def test_mindinsights_variables(tmp_path, start):
    def check(client, workspace):
        assert (workspace.data_dir, workspace.workers) == (tmp_path / "space", 1)
        for prefix in ("/a/b", ""):
            assert client.get(f"{prefix}/api/v1/runs").json()["items"][0]["name"] == "job"
            assert "/a/b/openapi.json" in client.get(f"{prefix}/docs").text
        assert client.get("/a/b", follow_redirects=False).headers["location"] == "/a/b/"

    write(tmp_path / "runs/job", steady())
    values = {"SUMMARY_BASE_DIR": tmp_path / "runs", "WORKSPACE": tmp_path / "space", "URL_PATH_PREFIX": "/a/b/"}
    values |= {"MAX_THREADS_COUNT": 1, "RELOAD_INTERVAL": 0}
    variables = {f"MINDINSIGHT_{name}": str(value) for name, value in values.items()}
    assert start(check=check, TRACELENS_DATA_DIR=None, **variables).exit_code == 0


@pytest.mark.parametrize(
    "flags", ["-s 0", "--reload-interval -1", "--max-threads-count 0", "--url-path-prefix /a/..", "--max_curves 0"]
)
def test_bad_values_are_named(start, flags):
    result = start(*flags.split())
    assert result.exit_code == 2
    assert flags.split()[0] in result.output


def test_two_folders_are_refused(start):
    with pytest.raises(ParameterError, match="once"):
        start("a", "--summary-base-dir", "b")


def test_every_flag_has_a_variable():
    for option in typer.main.get_command(command_line()).commands["serve"].params:
        variables = [option.envvar] if isinstance(option.envvar, str) else option.envvar
        for flag in (flag for flag in option.opts if flag.startswith("--")):
            assert "TRACELENS_" + flag[2:].upper().replace("-", "_") in variables
