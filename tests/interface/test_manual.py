"""The manual says what the product does."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from interface.surface import commands, variables_of
from tracelens.analysers.findings.registry import all_rules
from tracelens.analysers.registry import all_analysers
from tracelens.loaders.chrome.damage import Damage
from tracelens.tasks.demo.profiles import RUNS

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
SOURCE = "\n".join(
    path.read_text(encoding="utf-8") for path in [*ROOT.glob("src/**/*.py"), ROOT / "docker-compose.yml"]
)


def page(name):
    return PAGES[ROOT / "docs" / name]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_every_command_line_in_the_manual_uses_real_commands_and_flags():
    lines = re.findall(
        r"(?:^|[`/]|run: |- )tracelens ([a-z][a-z-]*)([^`\n#|>]*)", MANUAL.replace("\\\n", " "), re.MULTILINE
    )
    assert len(lines) > 20
    for name, rest in lines:
        flags = {flag for parameter in commands()[name].params for flag in parameter.opts}
        used = {
            word.split("=")[0]
            for word in shlex.split(rest.replace("[", " ").replace("]", " "))
            if re.match(r"--?[a-z]", word)
        }
        assert used <= flags | {"--help"}, (name, rest)


def test_every_flag_is_documented_and_every_variable_exists():
    for name, command in commands().items():
        assert f"tracelens {name}" in MANUAL
        missing = [
            item.opts
            for item in command.params
            if item.opts[0][0] == "-" and not any(re.search(rf"{flag}\b", MANUAL) for flag in item.opts)
        ]
        assert missing == [], name
    assert {name for name in re.findall(r"(?:TRACELENS|MINDINSIGHT)_[A-Z_]+", MANUAL) if name not in SOURCE} == set()


def test_every_server_flag_has_the_variable_and_default_that_the_settings_page_gives():
    rows = page("settings.md").splitlines()
    for item in commands()["serve"].params:
        if flags := [flag for flag in item.opts if flag.startswith("--")]:
            assert f"TRACELENS_{flags[0][2:].upper().replace('-', '_')}" in variables_of(item)
            (row,) = [row for row in rows if row.startswith(f"| `{flags[0]}`")]
            if type(item.default) in (int, float):
                assert row.split("|")[2].strip() == f"{item.default:,g}".replace(",", "") or f"{item.default:,}" in row


def test_every_analysis_rule_and_trace_notice_is_documented():
    names = [*all_analysers(), *all_rules(), *(damage.name.lower() for damage in Damage)]
    assert [name for name in names if not re.search(rf"[`/ ]{name}\b", MANUAL)] == []
    rules = page("findings.md") + page("advice.md")
    documented = re.findall(r"^\| `(\w+)` \|.*\| ([\d.]+)%[^|]*\|$", rules, re.MULTILINE)
    assert len(documented) >= 13
    assert {code: pytest.approx(float(percent) / 100) for code, percent in documented} == {
        code: all_rules()[code].threshold for code, _ in documented
    }


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", text):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), (path.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor
    assert [
        path.name for path in PAGES if path.parent.name == "docs" and path.name not in PAGES[ROOT / "README.md"]
    ] == []


def test_the_python_example_runs(tmp_path):
    (sample,) = [run for run in RUNS if run.name in page("api.md")]
    (folder := tmp_path / "runs" / sample.name).mkdir(parents=True)
    sample.write(folder)
    (example,) = blocks(page("api.md"), "python")
    done = subprocess.run(
        [sys.executable, "-c", example], cwd=tmp_path, env=os.environ, capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith("Rank 2 is busier")
