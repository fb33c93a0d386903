"""What a proxy in front of the server relies on."""

import contextlib
import http.client
import os
import socket

import pytest
import uvicorn
from fastapi.testclient import TestClient

from commands import serving
from tracelens.api.access import Access
from tracelens.api.app import create_app
from tracelens.cli import serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    environment = os.environ | {"TRACELENS_TOKEN": "", "WEB_CONCURRENCY": "auto"}
    root, data = (tmp_path_factory.mktemp(name) for name in ("root", "data"))
    with serving(root, "--data-dir", data, "--workers", 1, env=environment) as client:
        yield client


@pytest.fixture
def connection(server):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.base_url.port, timeout=120)) as opened:
        yield opened


def test_an_upload_that_is_refused_early_is_heard_and_leaves_the_connection_usable(connection):
    connection.request("POST", "/api/v1/runs?name=a", body=b"x" * 2**24)
    assert b"no archive" in connection.getresponse().read()
    first = connection.sock
    connection.request("GET", "/healthz")
    assert (connection.getresponse().status, connection.sock) == (200, first)


def test_a_request_for_as_many_tags_as_allowed_fits(connection):
    tags = "&".join(f"tag={number:0400}" for number in range(1000))
    connection.request("GET", f"/healthz?{tags}")
    assert connection.getresponse().status == 200


def test_idle_connections_outlast_those_of_proxies(monkeypatch):
    servers = []
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, sockets: servers.append(server))
    for process_wide in ("sys.setswitchinterval", "gc.freeze", "signal.signal"):
        monkeypatch.setattr(process_wide, lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serve._run(None, listener, "127.0.0.1", "")
    assert servers[0].config.timeout_keep_alive > 600


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/lens/api/v1/runs/?limit=1", "/lens/api/v1/runs?limit=1"),
        ("/api/v1/runs/", "/lens/api/v1/runs"),
        ("/v1/mindinsight/datavisual/train-jobs/", "/lens/v1/mindinsight/datavisual/train-jobs"),
        ("/lens?a=1", "/lens/?a=1"),
    ],
)
def test_redirects_keep_the_scheme_and_host_that_the_client_used(tmp_path, open_workspace, path, target):
    app = create_app(open_workspace(tmp_path), 0, path_prefix="/lens", access=Access(any_host=True))
    answer = TestClient(app).get(path, follow_redirects=False)
    assert (answer.status_code, answer.headers["location"]) == (307, target)
