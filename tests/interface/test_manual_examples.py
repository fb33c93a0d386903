"""An example answer in the manual is a part of what its command prints for the demo's run."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tracelens import Workspace
from tracelens.tasks.demo.runs import write_demo_runs

# Only whole objects: the walk-through quotes single lines, and has a test of its own.
EXAMPLE = re.compile(r"```sh\ntracelens analyse (\S+ runs/synthetic-.*)\n```\n\n```json\n(\{(?s:.*?))```")
EXAMPLES = [
    pytest.param(command, shown, id=f"{page.name}: {command}")
    for page in sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    for command, shown in EXAMPLE.findall(page.read_text(encoding="utf-8"))
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, shared_workers):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_runs(folder / "runs")
    with Workspace(folder / "runs", data_dir=folder / "data", executor=shared_workers, workers=2) as workspace:
        yield workspace


def is_part_of(shown, answer):
    """The manual leaves out fields and rows, and rounds numbers."""
    if isinstance(shown, dict):
        return all(key in answer and is_part_of(value, answer[key]) for key, value in shown.items())
    if isinstance(shown, list):
        # One iterator for all rows, so that they must come in the answer's order.
        rows = iter(answer)
        return all(any(is_part_of(wanted, row) for row in rows) for wanted in shown) and bool(shown) == bool(answer)
    if isinstance(shown, int | float) and not isinstance(shown, bool):
        return answer == pytest.approx(shown, rel=0.01)
    return shown == answer


def test_the_examples_are_found():
    assert len(EXAMPLES) >= 25


@pytest.mark.parametrize(("command", "shown"), EXAMPLES)
def test_an_example_is_what_the_analysis_answers(demo, command, shown):
    name, path, *pairs = shlex.split(command)
    parameters = dict(pair.split("=", 1) for pair in pairs)
    answer = demo.run(Path(path).name).analyse(name, **parameters).model_dump_json(by_alias=True)
    assert is_part_of(json.loads(shown), json.loads(answer)), answer
