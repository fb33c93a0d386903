"""tracelens demo"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli import options, tokens
from tracelens.cli import serve_options as own
from tracelens.cli.serve import serve
from tracelens.tasks.demo.runs import write_demo_runs
from tracelens.workspace import data_folder


def demo(
    context: typer.Context,
    host: own.Host = "127.0.0.1",
    port: own.Port = 8080,
    url_path_prefix: own.UrlPathPrefix = "",
    token_file: tokens.TokenFile = None,
    read_token_file: tokens.ReadTokenFile = None,
    no_auth: tokens.NoAuth = False,
    allowed_host: tokens.AllowedHost = None,
    data_dir: options.DataDir = None,
    write_to: Annotated[
        Path | None, typer.Option(help="Write the runs into this folder, and do not serve them.")
    ] = None,
) -> None:
    folder = write_to or data_folder(data_dir) / "demo"
    for name, fault in write_demo_runs(folder).items():
        print(f"{name}: {fault}", file=sys.stderr)
    if write_to is None:
        serve(
            context,
            folder,
            host=host,
            port=port,
            url_path_prefix=url_path_prefix,
            token_file=token_file,
            read_token_file=read_token_file,
            no_auth=no_auth,
            allowed_host=allowed_host,
            data_dir=data_dir,
        )
