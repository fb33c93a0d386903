"""tracelens serve, and tracelens demo"""

import contextlib
import gc
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracelens.cli import options, settings, tokens
from tracelens.cli import serve_options as own
from tracelens.model.errors import ParameterError
from tracelens.model.settings import (
    DEFAULT_CACHE_MB,
    DEFAULT_LOAD_TIMEOUT_S,
    DEFAULT_MEMORY_MB,
    Settings,
    UploadLimits,
    default_workers,
)

if TYPE_CHECKING:
    from fastapi import FastAPI

_SHUTDOWN_GRACE_S = 3
_TURN_S = 0.001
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
    collective: settings.Collective = None,
    threshold: settings.Threshold = None,
    peak_tflops: settings.PeakTflops = None,
    peak_memory_gb_per_s: settings.PeakMemory = None,
    export_raw: settings.ExportRaw = False,
    sample: own.Sample = Settings.sample,
    max_curves: own.MaxCurves = Settings.max_curves,
    chart_height: own.ChartHeight = Settings.chart_height,
) -> None:
    """Watch a folder of runs and serve the API."""
    from tracelens.api.app import create_app
    from tracelens.pool.executors import executor_for
    from tracelens.workspace import Workspace

    root_source = context.get_parameter_source("root")
    if directory and root not in (None, directory) and root_source and root_source.name == "COMMANDLINE":
        raise ParameterError("Give the folder once: DIR, --root and --summary-base-dir mean the same.")
    chosen = settings.settings_from(collective, threshold, peak_tflops, peak_memory_gb_per_s, export_raw)
    chosen = replace(chosen, sample=sample, max_curves=max_curves, chart_height=chart_height)
    if max_threads_count:
        workers = min(workers or default_workers(), max_threads_count)
    with _listen(host, port) as listener:
        address = listener.getsockname()[0]
        access = tokens.access_for(address, host, token_file, read_token_file, no_auth, allowed_host or ())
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
            app = create_app(workspace, reload_interval, load_timeout, path_prefix=url_path_prefix, access=access)
            _run(app, listener, host, url_path_prefix)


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
    write_to: Annotated[Path | None, typer.Option(help="Only write the runs, into this folder.")] = None,
) -> None:
    """Make synthetic sample runs, each with a planted fault, and serve them."""
    from tracelens.tasks.demo.runs import write_demo_runs
    from tracelens.workspace import data_folder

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


def _run(app: "FastAPI", listener: socket.socket, host: str, prefix: str) -> None:
    import uvicorn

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
    # Analyses run in threads. The event loop should get its turn soon, and not wait for a search of the modules.
    sys.setswitchinterval(_TURN_S)
    gc.freeze()
    # uvicorn raises the signal again once it has shut down; a stop that was asked for is a success.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
        # Inherited by each connection; without it, small answers wait 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except (OSError, UnicodeError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).split(" (while")[0]
        raise ParameterError(f"Cannot listen on --host {host} --port {port}: {reason}.") from error
    return listener
