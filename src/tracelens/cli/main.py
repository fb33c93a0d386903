"""The entry point."""

import logging
import os
import sys

from tracelens.cli.commands import command_line
from tracelens.cli.terminal import say
from tracelens.model.errors import TraceLensError


def main() -> None:
    # Nothing here multiplies matrices, and numpy would start a busy BLAS thread on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    command = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
    try:
        command_line(command)(prog_name="tracelens")
    except TraceLensError as error:
        for line in f"tracelens: {error}".split("\n"):
            say(line)
        sys.exit(2)
