"""Exit code 1 is a negative verdict. Every failure of every command is exit code 2, with a message."""

import os
import subprocess
import sys

import pytest
import typer

from commands import COMMAND
from samples.gate import steady, write
from tracelens.cli import commands
from tracelens.cli.main import main

needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="No device that is always full.")


@pytest.fixture
def ending_with(monkeypatch, capsys):
    """ending_with(error): the exit code and the message of a command that raises it."""

    def run(error):
        def command():
            raise error

        app = typer.Typer()
        app.command()(command)
        monkeypatch.setattr(commands, "command_line", lambda only: app)
        monkeypatch.setattr(sys, "argv", ["tracelens"])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "not enough memory"),
        (PermissionError(13, "", "out.csv"), "out.csv: permission denied"),
        (RuntimeError("can't start new thread"), "Unexpected RuntimeError in test_exit_codes.py"),
        (EOFError(), "Unexpected"),
        (SystemExit(1), "ended the command: 1"),
        (SystemExit("no licence"), "ended the command: no licence"),
    ],
)
def test_any_failure_is_exit_2(ending_with, error, words):
    code, message = ending_with(error)
    assert code == 2
    assert words in message


def test_a_verdict_keeps_its_exit_code(ending_with):
    assert ending_with(typer.Exit(1)) == (1, "")


@needs_full_device
@pytest.mark.parametrize("arguments", [["compare", ".", ".", "--format", "junit"], ["views"], ["--version"]])
def test_output_that_cannot_be_written(tmp_path, arguments):
    write(tmp_path, steady())
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "tracelens: Reading or writing failed: no space left on device.\n")


@needs_full_device
def test_a_message_that_cannot_be_written():
    with open("/dev/full", "w") as full:
        assert subprocess.run([*COMMAND, "no-such-command"], stderr=full).returncode == 2
