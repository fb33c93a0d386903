"""Clients that hang up, questions that take too long, idle connections, and servers that share a data folder."""

import contextlib
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import uvicorn

from commands import eventually, serving
from samples.gate import listed, post, steady, write
from tracelens import Query, analyser
from tracelens.api.app import create_app
from tracelens.model.settings import QUESTIONS_AT_ONCE
from tracelens.workspace import parts, questions
from tracelens.workspace.uploads import Uploads

ENDLESS = b"GET /api/v1/runs/job/endless HTTP/1.1\r\nHost: localhost\r\n\r\n"


class Endless:
    """An analysis that reads a table over and over."""

    def __init__(self):
        self.begun, self.ended = [], []
        self.test_is_over = threading.Event()

    def __call__(self, run, query):
        self.begun.append(query)
        try:
            while not self.test_is_over.wait(0.01):
                run.recordings[0].table("spans")
        finally:
            self.ended.append(query)
        return query


@pytest.fixture
def endless(monkeypatch):
    work, built_in = Endless(), parts.all_analysers()

    @analyser("endless")
    def analysis(run, query: Query) -> Query:
        return work(run, query)

    monkeypatch.setattr(parts, "all_analysers", lambda: {"steps": built_in["steps"], "endless": analysis})
    yield work
    work.test_is_over.set()


@contextlib.contextmanager
def listening(app):
    """The application behind a real socket, in this process."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(server.run, [listener])
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port))


def test_heavy_questions_hold_up_no_listing_and_end_when_their_clients_hang_up(tmp_path, open_workspace, endless):
    write(tmp_path / "job", steady())
    with listening(create_app(open_workspace(tmp_path), 0)) as client:
        assert client.get("/api/v1/runs/job/steps").is_success
        # More than the event loop has threads.
        connections = [connect(client) for _ in range(40)]
        for connection in connections:
            connection.sendall(ENDLESS)
        eventually(lambda: len(endless.begun) == QUESTIONS_AT_ONCE)
        eventually(lambda: questions._waiting.qsize() == len(connections) - QUESTIONS_AT_ONCE)
        for path in ("/healthz", "/readyz", "/metrics", "/api/v1/runs", "/api/v1/runs/job", "/api/v1/baselines"):
            assert client.get(path).is_success
        for connection in connections:
            connection.close()
        assert client.get("/api/v1/runs/job/steps").is_success
        eventually(lambda: len(endless.ended) == len(endless.begun))
    assert len(endless.begun) < len(connections) / 2


def test_a_question_past_its_deadline_is_stopped_and_says_so(tmp_path, open_workspace, endless):
    write(tmp_path / "job", steady())
    with listening(create_app(open_workspace(tmp_path), 0, question_timeout_s=0.5)) as client:
        eventually(lambda: client.get("/api/v1/runs/job/steps").is_success)
        answer = client.get("/api/v1/runs/job/endless")
        eventually(lambda: endless.ended)
    assert (answer.status_code, answer.json()["code"]) == (503, "timed_out")
    assert "0.5 s, the server's --question-timeout" in answer.json()["detail"]


def test_idle_connections_give_way_to_new_ones(tmp_path):
    def limit_open_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))

    write(tmp_path / "job", steady())
    with serving(tmp_path, "--workers", 1, preexec_fn=limit_open_files) as client, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(client)) for _ in range(220)]
        assert idle[0].recv(1) == b""
        assert httpx.get(client.base_url.join("/api/v1/runs/job/steps"), timeout=60, trust_env=False).is_success
        # It is still open only if the server has raised its limit.
        idle[-80].sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert idle[-80].recv(12) == b"HTTP/1.1 200"
        assert len(client.log().splitlines()) == 1


def test_a_second_server_sees_uploads_at_once(tmp_path, open_api):
    first, second = open_api(tmp_path, reload_interval_s=0), open_api(tmp_path, reload_interval_s=0)
    assert not listed(second)
    post(first, "new", steady(100)).raise_for_status()
    first.put("/api/v1/baselines/main", json={"run": "new"}).raise_for_status()

    def baseline_ns():
        answer = second.get("/api/v1/comparisons?baseline=main&candidate=new").raise_for_status()
        return answer.json()["step_time"]["baseline_ns"]

    assert baseline_ns() == pytest.approx(100e6, rel=0.01)
    post(first, "new", steady(200), replace=True).raise_for_status()
    assert baseline_ns() == pytest.approx(200e6, rel=0.01)
    first.delete("/api/v1/baselines/main").raise_for_status()
    first.delete("/api/v1/runs/new").raise_for_status()
    assert not listed(second)


def test_an_upload_that_is_deleted_before_its_answer_is_a_conflict(api, monkeypatch):
    receive = Uploads.receive

    async def receive_and_lose(uploads, query, *more):
        outcome = await receive(uploads, query, *more)
        uploads.delete(query.name)
        return outcome

    monkeypatch.setattr(Uploads, "receive", receive_and_lose)
    answer = post(api, "gone", steady())
    assert (answer.status_code, answer.json()["code"]) == (409, "conflict")
    assert not listed(api)
