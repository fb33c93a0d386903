"""The entry point. Exit code 1 is a verdict, such as a regression, so every failure ends here, as exit code 2."""

import contextlib
import logging
import os
import sys
import traceback

from tracelens.cli.terminal import discard_output, say
from tracelens.model.errors import TraceLensError, os_reason


def main() -> None:
    # Nothing here multiplies matrices, and numpy would start a busy BLAS thread on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        exit_code = _run_command()
        # Left to the interpreter, a write that fails would end in exit code 120.
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.flush()
    except Exception as error:
        exit_code = 2
        with contextlib.suppress(OSError, MemoryError):
            for line in f"tracelens: {_reason(error)}".split("\n"):
                say(line)
    _drop_unwritable_output()
    sys.exit(exit_code)


def _run_command() -> int | str | None:
    # Imported here, since even an import fails when memory is short.
    import typer

    from tracelens.cli.commands import command_line

    command = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
    try:
        command_line(command)(prog_name="tracelens")
    except SystemExit as ending:
        cause = ending.__context__
        # Typer, uvicorn and plug-ins have exit codes of their own, such as 1 for a closed pipe.
        if ending.code not in (None, 0, 2) and not isinstance(cause, typer.Exit):
            raise cause or RuntimeError(f"A library or plug-in ended the command: {ending.code}") from None
        return ending.code
    return 0


def _reason(error: Exception) -> str:
    if isinstance(error, TraceLensError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, OSError) and error.errno:
        return f"{error.filename or 'Reading or writing failed'}: {os_reason(error)}."
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"Unexpected {type(error).__name__} in {os.path.basename(place.filename)}, line {place.lineno}: {error}"


def _drop_unwritable_output() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            discard_output(stream)
