import json

import pytest
from typer.testing import CliRunner

from commands import cli
from samples.traces import ONE_STEP, write_trace
from tracelens import ParameterError
from tracelens.analysers.registry import all_analysers
from tracelens.cli.commands import command_line


def analyse(*words):
    return CliRunner().invoke(command_line("analyse"), ["analyse", *map(str, words)], catch_exceptions=False).stdout


def test_it_prints_what_the_route_answers(tmp_path, open_api):
    write_trace(tmp_path / "trace.json", ONE_STEP)
    served = open_api(tmp_path).get("/api/v1/runs/-/kernels", params={"by": "type", "limit": 1}).json()
    assert len(served["items"]) == 1
    assert json.loads(cli("analyse", "kernels", tmp_path, "by=type", "limit=1").stdout) == served


def test_every_value_of_a_repeated_key_counts_and_may_hold_an_equals_sign(tmp_path):
    write_trace(tmp_path / "trace.json", ONE_STEP)
    assert "items" in json.loads(analyse("findings", tmp_path, "threshold=slow_rank=20%"))
    with pytest.raises(ParameterError, match="no_such_rule"):
        analyse("findings", tmp_path, "threshold=no_such_rule=1", "threshold=slow_rank=20%")


def test_without_a_name_it_lists_the_analyses():
    assert [line.split()[0] for line in analyse().splitlines()] == sorted(all_analysers())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["kernals", "absent"], "Did you mean kernels?"),
        (["kernels"], "Give the run"),
        (["kernels", "absent", "rnak=1"], "Did you mean rank?"),
        (["kernels", "absent", "rank=x"], "rank: Input should be a valid integer"),
        (["kernels", "absent", "rank"], "KEY=VALUE"),
    ],
)
def test_a_slip_is_named_before_anything_is_loaded(words, message):
    with pytest.raises(ParameterError, match=message):
        analyse(*words)


def test_damage_that_the_answer_has_no_place_for_is_said_beside_it(tmp_path):
    write_trace(tmp_path / "rank0.json", ONE_STEP)
    (tmp_path / "rank1.json").touch()
    done = cli("analyse", "kernels", tmp_path)
    assert json.loads(done.stdout)["total"] > 0
    assert "rank1.json: The file is empty." in done.stderr
