"""tracelens serve"""

import contextlib
import secrets
import signal
import socket
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import typer
import uvicorn
from fastapi import FastAPI

from tracelens.api.access import Access, host_name, is_loopback
from tracelens.api.app import create_app
from tracelens.cli import options, settings, tokens
from tracelens.cli import serve_options as own
from tracelens.cli.connections import BACKLOG, Server
from tracelens.model.errors import ParameterError
from tracelens.model.settings import (
    DEFAULT_CACHE_MB,
    DEFAULT_LOAD_TIMEOUT_S,
    DEFAULT_MEMORY_MB,
    DEFAULT_QUESTION_TIMEOUT_S,
    Settings,
    UploadLimits,
    default_workers,
)
from tracelens.pool.executors import executor_for
from tracelens.workspace import Workspace

_SHUTDOWN_GRACE_S = 3
# Longer than proxies keep an idle connection. A request that is sent while the server closes one gets a 502.
_KEEP_ALIVE_S = 620
# The address and the headers. A request for 1,000 tags is longer than uvicorn's 64 KiB.
_MAX_HEAD_BYTES = 2**20


def serve(
    context: typer.Context,
    directory: own.Directory = None,
    root: own.Root = None,
    host: own.Host = "127.0.0.1",
    port: own.Port = 8080,
    url_path_prefix: own.UrlPathPrefix = "",
    token_file: tokens.TokenFile = None,
    read_token_file: tokens.ReadTokenFile = None,
    no_auth: tokens.NoAuth = False,
    allowed_host: tokens.AllowedHost = None,
    max_upload_mb: own.MaxUploadMb = UploadLimits.archive_mb,
    max_unpacked_mb: own.MaxUnpackedMb = UploadLimits.unpacked_mb,
    max_upload_entries: own.MaxUploadEntries = UploadLimits.entries,
    reload_interval: options.ReloadInterval = 3,
    workers: options.Workers = None,
    max_threads_count: own.MaxThreadsCount = None,
    scheduler: settings.Scheduler = None,
    data_dir: own.DataDir = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
    memory_mb: options.MemoryMb = DEFAULT_MEMORY_MB,
    load_timeout: options.LoadTimeout = DEFAULT_LOAD_TIMEOUT_S,
    question_timeout: options.QuestionTimeout = DEFAULT_QUESTION_TIMEOUT_S,
    collective: settings.Collective = None,
    threshold: settings.Threshold = None,
    peak_tflops: settings.PeakTflops = None,
    peak_memory_gb_per_s: settings.PeakMemory = None,
    export_raw: settings.ExportRaw = False,
    sample: own.Sample = Settings.sample,
    max_curves: own.MaxCurves = Settings.max_curves,
    chart_height: own.ChartHeight = Settings.chart_height,
    query_rows: settings.QueryRows = Settings.query_rows,
    query_seconds: settings.QuerySeconds = Settings.query_seconds,
    query_memory_mb: settings.QueryMemoryMb = Settings.query_memory_mb,
) -> None:
    root_source = context.get_parameter_source("root")
    if directory and root not in (None, directory) and root_source and root_source.name == "COMMANDLINE":
        raise ParameterError("Give the folder once: DIR, --root and --summary-base-dir mean the same.")
    chosen = settings.settings_from(collective, threshold, peak_tflops, peak_memory_gb_per_s, export_raw)
    chosen = replace(chosen, sample=sample, max_curves=max_curves, chart_height=chart_height)
    chosen = replace(chosen, query_rows=query_rows, query_seconds=query_seconds, query_memory_mb=query_memory_mb)
    if max_threads_count:
        workers = min(workers or default_workers(), max_threads_count)
    with _listen(host, port) as listener:
        address = listener.getsockname()[0]
        access = access_for(address, host, token_file, read_token_file, no_auth, allowed_host or ())
        executor, workers = executor_for(scheduler, workers)
        workspace = Workspace(
            directory or root or Path(),
            data_dir=data_dir,
            workers=workers,
            executor=executor,
            owns_executor=True,
            cache_mb=cache_mb,
            memory_mb=memory_mb,
            settings=chosen,
            upload_limits=UploadLimits(max_upload_mb, max_unpacked_mb, max_upload_entries),
        )
        with workspace:
            app = create_app(
                workspace,
                reload_interval,
                load_timeout,
                path_prefix=url_path_prefix,
                access=access,
                question_timeout_s=question_timeout,
            )
            _run(app, listener, host, url_path_prefix)


def access_for(
    address: str,
    host: str,
    token_file: Path | None,
    read_token_file: Path | None,
    no_auth: bool,
    allowed_hosts: Sequence[str],
) -> Access:
    """`address` is the one that the socket is really bound to, and `host` the name that the user gave for it."""
    token, reader = tokens.read_token(token_file), tokens.read_token(read_token_file, "TRACELENS_READ_TOKEN")
    if no_auth and (token or reader):
        raise ParameterError("--no-auth turns access control off, but a token is set. Remove one of the two.")
    if token and token == reader:
        raise ParameterError("The token that may only read must differ from the one that may write.")
    if malformed := [name for name in allowed_hosts if not host_name(name)]:
        raise ParameterError(f"--allowed-host {malformed[0]}: give a host's name alone, such as lens.example.org.")
    if no_auth:
        print("Access control is off: anyone who can connect may read, upload and delete.", file=sys.stderr)
    elif not token and (reader or not is_loopback(address)):
        token = secrets.token_urlsafe(32)
        print(f"No token is set, so here is one until the server stops: TRACELENS_TOKEN={token}", file=sys.stderr)
    names = [*allowed_hosts, *([] if is_loopback(host) else [host])]
    return Access(token, reader, tuple(filter(None, map(host_name, names))), any_host=no_auth)


def _run(app: FastAPI, listener: socket.socket, host: str, prefix: str) -> None:
    config = uvicorn.Config(
        app,
        log_level="warning",
        timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
        timeout_keep_alive=_KEEP_ALIVE_S,
        h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
        workers=1,  # or it would read WEB_CONCURRENCY
    )
    address = f"[{host}]" if ":" in host else host
    print(f"TraceLens is at http://{address}:{listener.getsockname()[1]}{prefix}/ (Ctrl-C stops it)", file=sys.stderr)
    # uvicorn raises the signal again once it has shut down; a stop that was asked for is a success.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
        # Inherited by each connection; without it, small answers wait 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except (OSError, UnicodeError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).split(" (while")[0]
        raise ParameterError(f"Cannot listen on --host {host} --port {port}: {reason}.") from error
    return listener
