import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from commands import eventually
from tracelens import Workspace
from tracelens.api.app import create_app
from tracelens.cli import serve
from tracelens.cli.commands import command_line
from tracelens.pool import pool
from tracelens.pool.workers import WorkerProcesses
from tracelens.tasks.convert.batch import Resources, convert_all
from tracelens.tasks.convert.inputs import dump_files
from tracelens.tasks.convert.options import Options

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    # Archives hold the time they were made, and parallel workers stop unless they collect the same ids.
    return argname if isinstance(val, bytes) and b"\0" in val else None


@pytest.fixture(autouse=True)
def data_dir(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("TRACELENS_DATA_DIR", str(folder))
    for name in ("TOKEN", "TOKEN_FILE", "READ_TOKEN", "READ_TOKEN_FILE"):
        monkeypatch.delenv(f"TRACELENS_{name}", raising=False)
    # Tests finish writing their files before they ask.
    monkeypatch.setattr(pool, "_SETTLED_FOR_REQUEST_S", 0)
    return folder


@pytest.fixture(scope="session")
def shared_workers():
    workers = WorkerProcesses(2)
    yield workers
    workers.shutdown()


@pytest.fixture
def open_workspace(shared_workers):
    """open_workspace(root, **options): a Workspace on workers that are already running."""
    with contextlib.ExitStack() as stack:
        yield lambda root, **options: stack.enter_context(
            Workspace(root, **{"executor": shared_workers, "workers": 2} | options)
        )


@pytest.fixture
def open_run(open_workspace):
    """open_run(path): the one run at a path."""
    return lambda path, **options: open_workspace(path, **options).run()


@pytest.fixture
def open_api(open_workspace):
    """open_api(root): a client of the application, in this process."""
    with contextlib.ExitStack() as stack:

        def start(root, reload_interval_s=0.1, access=None, **options):
            app = create_app(open_workspace(root, **options), reload_interval_s, access=access)
            client = stack.enter_context(TestClient(app, base_url="http://127.0.0.1"))
            # Otherwise the first scan races with the files that the test writes next.
            eventually(lambda: app.state.service.workspace.is_ready)
            return client

        yield start


@pytest.fixture
def api(tmp_path, open_api):
    """A server that watches an empty folder, once."""
    return open_api(tmp_path, reload_interval_s=0)


@pytest.fixture
def start(monkeypatch):
    """start(*flags, check=, **variables): run `serve`, and give `check` a client in place of listening."""

    def run(*flags, check=None, command="serve", **variables):
        def answer(application, *_):
            with TestClient(application, base_url="http://127.0.0.1") as client:
                workspace = application.state.service.workspace
                eventually(lambda: workspace.is_ready)
                check(client, workspace)

        monkeypatch.setattr(serve, "_run", answer)
        return CliRunner().invoke(
            command_line(), [command, "-p", "0", *map(str, flags)], env=variables, catch_exceptions=False
        )

    return run


@pytest.fixture(scope="session")
def convert():
    """convert(path, out, **options): the Outcome, from threads of this process."""
    with ThreadPoolExecutor(2) as threads:
        yield lambda path, out, **options: convert_all(
            dump_files(str(path), [], recursive=True), out, Options(**options), Resources(threads, 2)
        )
