"""An outside package joins through entry points, using only public names."""

import os
import re
from pathlib import Path

import pytest

from commands import cli, serving

# The manual's example, with a loader that can crash and a rule that raises.
MANUAL = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text(encoding="utf-8")
PLUGIN = (
    re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    + """
import os

from tracelens import InnerFolder

class Fatal(StepLog):
    inner_folders = [InnerFolder("worker_[0-9]+")]

    def load(self, source, context):
        return os._exit(1) if source.name == "bad.steps" else super().load(source, context)

class WithoutNeeds:
    name, description, query, result = "no-steps", "None.", Above, Count

    def __call__(self, run, query):
        return Count(steps=0)

@rule("faulty")
def faulty(run, threshold):
    raise KeyError
"""
)
ENTRY_POINTS = """
[tracelens.loaders]
steps = outside:Fatal
[tracelens.analysers]
long = outside:long_steps
plain = outside:WithoutNeeds
missing = outside:absent
[tracelens.rules]
few = outside:few_steps
faulty = outside:faulty
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    site, root = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("root")
    (site / "outside.py").write_text(PLUGIN)
    (info := site / "outside-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (root / "worker_0").mkdir()
    (root / "worker_0" / "good.steps").write_text("10 30 20")
    (root / "bad.steps").write_text("crash")
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path}
    with serving(root, "--data-dir", site / "data", env=environment) as client:
        client.report = lambda: cli("report", root, env=environment)
        yield client


def test_its_loader_feeds_the_built_in_analysers_and_its_crash_costs_one_file(server):
    report = server.get("/api/v1/runs/-/report").json()
    assert [step["duration_ns"] for step in report["ranks"][0]["steps"]] == [10, 30, 20]
    assert [(notice["code"], notice["file"]) for notice in report["notices"]] == [("worker_crashed", "bad.steps")]


def test_its_crash_does_not_end_a_command(server):
    done = server.report()
    assert done.returncode == 0
    assert "bad.steps" in done.stdout


def test_its_analyser_gets_a_typed_route(server):
    assert server.get("/api/v1/runs/-/long-steps", params={"above_ns": 15}).json() == {"steps": 2}
    assert server.get("/api/v1/runs/-/long-steps", params={"above_ns": "x"}).status_code == 422
    operation = server.get("/openapi.json").json()["paths"]["/api/v1/runs/{run_id}/long-steps"]["get"]
    assert (operation["operationId"], operation["description"]) == ("get_long_steps", "Steps above a length.")
    assert "missing" in server.log()


def test_an_analyser_is_available_by_its_needs_and_works_without_any(server):
    available = server.get("/api/v1/runs/-/overview").json()["available"]
    assert (available["long-steps"], "no-steps" in available) == ([0], False)
    assert server.get("/api/v1/runs/-/no-steps").json() == {"steps": 0}


def test_its_rules_join_the_findings_and_a_faulty_one_is_named(server):
    def codes(**parameters):
        return {item["code"] for item in server.get("/api/v1/runs/-/findings", params=parameters).json()["items"]}

    assert codes() == {"few_steps", "rule_failed"}
    assert codes(threshold="few_steps=2") == {"rule_failed"}
