"""Tokens come from the environment or a file. A flag would show them in the list of processes."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli.small_files import read_small_text
from tracelens.model.errors import ParameterError

TokenFile = Annotated[
    Path | None,
    typer.Option(
        envvar="TRACELENS_TOKEN_FILE", help="A file with the access token. Or set TRACELENS_TOKEN.", readable=False
    ),
]
ReadTokenFile = Annotated[
    Path | None,
    typer.Option(
        envvar="TRACELENS_READ_TOKEN_FILE",
        help="A file with a token that may only read. Or set TRACELENS_READ_TOKEN.",
        readable=False,
    ),
]
NoAuth = Annotated[
    bool, typer.Option("--no-auth", envvar="TRACELENS_NO_AUTH", help="Let anyone who can connect read and write.")
]
AllowedHost = Annotated[
    list[str] | None,
    typer.Option(
        envvar="TRACELENS_ALLOWED_HOST", help="Another host name to answer under if no token is set, such as a proxy's."
    ),
]


def read_token(file: Path | None, variable: str = "TRACELENS_TOKEN") -> str | None:
    token = (read_small_text(file) if file else os.environ.get(variable, "")).strip()
    if (file or token) and not re.fullmatch(r"[!-~]{1,1000}", token):
        raise ParameterError(f"{file or variable} must hold one token: up to 1,000 ASCII characters, with no space.")
    return token or None
