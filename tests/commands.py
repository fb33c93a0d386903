"""Driving the real command from outside."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

COMMAND = [sys.executable, "-m", "tracelens"]


def cli(*arguments, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert "tracelens: Unexpected" not in done.stderr, done.stderr
    return done


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


@contextlib.contextmanager
def serving(*arguments, **options):
    """A client of `tracelens serve` on a free loopback port, with `.process` and `.log()`. The end is a SIGKILL."""
    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("wb") as output:
        command = [*COMMAND, "serve", *map(str, arguments), "--port", "0"]
        process = subprocess.Popen(command, stderr=output, start_new_session=True, **options)

        def announced():
            assert process.poll() is None, log.read_text()
            return re.search(r"is at (http://\S+)", log.read_text())

        try:
            with httpx.Client(base_url=eventually(announced)[1], timeout=120, trust_env=False) as client:
                client.process, client.log = process, log.read_text
                eventually(lambda: client.get("/readyz").is_success)
                yield client
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
