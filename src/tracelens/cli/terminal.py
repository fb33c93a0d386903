"""Writing to the terminal."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_QUIET_FOR_S = 0.5


def printable(text: str) -> str:
    """Names come from files, and must not be able to send commands to a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """One line on stderr."""
    print(printable(message), file=sys.stderr)


def write_utf8(text: str) -> None:
    """For JSON, Markdown and HTML, which are UTF-8 whatever the locale."""
    write_bytes(text.encode() + b"\n")


def write_bytes(output: bytes) -> None:
    """A reader that stops early, such as `head`, must not turn a pass into the exit code of a regression."""
    try:
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        discard_output(sys.stdout)


def discard_output(stream: TextIO) -> None:
    """From now on, writing to the stream succeeds and goes nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr, if that is a terminal and the work is not over at once."""
    began = time.monotonic()
    updates: list[Callable[[int, int], None]] = []
    with ExitStack() as stack:

        def advance(done: int, total: int) -> None:
            if not updates and sys.stderr.isatty() and time.monotonic() - began > _QUIET_FOR_S:
                updates.append(_start_bar(label, stack))
            for update in updates:
                update(done, total)

        yield advance


def _start_bar(label: str, stack: ExitStack) -> Callable[[int, int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), label, BarColumn(), DownloadColumn(), TimeElapsedColumn())
    bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False))
    task = bar.add_task(label)
    return lambda done, total: bar.update(task, completed=done, total=total)
