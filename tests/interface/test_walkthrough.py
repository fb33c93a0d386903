"""The walk-through's commands work, and print what the page shows.

If this fails after a deliberate change, copy the output that the failure gives into docs/walkthrough.md, reread the
figures in the text around it, and run `make pictures`. On the page, a line `...` stands for output that is left out.
"""

import re
import shlex
from pathlib import Path

from commands import cli

PAGE = (Path(__file__).parents[2] / "docs/walkthrough.md").read_text(encoding="utf-8")
# A command, the exit code that its comment gives, and the output below it.
EXAMPLES = re.findall(r"```sh\ntracelens (.*?)(?: +# exits with (\d))?\n```\n(?:\n```\w+\n((?s:.*?))```)?", PAGE)


def without_layout(text):
    return re.sub(r"[\s─]", "", text)


def test_the_commands_print_what_the_page_shows(tmp_path):
    assert len(EXAMPLES) == PAGE.count("```sh")
    everything_printed = ""
    for command, exit_code, shown in EXAMPLES:
        if command.startswith("serve"):
            continue
        done = cli(*shlex.split(command), cwd=tmp_path)
        assert done.returncode == int(exit_code or 0), done.stderr
        excerpts = [re.escape(without_layout(excerpt)) for excerpt in shown.split("\n...\n")]
        assert re.search(".*".join(excerpts), without_layout(done.stdout)), f"{command} prints:\n{done.stdout}"
        everything_printed += done.stdout

    assert [time for time in re.findall(r"\d+\.\d\d ms", PAGE) if time not in everything_printed] == []
    assert [run for run in re.findall(r"runs/[\w-]+", PAGE) if not (tmp_path / run).is_dir()] == []
