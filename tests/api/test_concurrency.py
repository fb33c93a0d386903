"""The routes on an event loop of the test's own. Each test has a new one, so none outlives into Playwright's tests."""

import asyncio
import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import httpx
import pytest

from samples.traces import ONE_STEP, write_trace
from tracelens import Workspace
from tracelens.api.app import create_app

pytestmark = pytest.mark.asyncio


class GatedWorkers(ThreadPoolExecutor):
    """Counts the jobs, and holds them until the gate opens."""

    def __init__(self):
        super().__init__(2)
        self.gate = threading.Event()
        self.jobs = 0

    def submit(self, function, /, *arguments):
        self.jobs += 1
        return super().submit(lambda: self.gate.wait(60) and function(*arguments))

    async def has_a_job(self):
        async with asyncio.timeout(60):
            while not self.jobs:  # noqa: ASYNC110
                await asyncio.sleep(0.01)


@pytest.fixture
def workers():
    with GatedWorkers() as executor:
        yield executor


@pytest.fixture
def connect(tmp_path, workers):
    write_trace(tmp_path / "job" / "trace.json", ONE_STEP)

    @asynccontextmanager
    async def client(load_timeout_s=60):
        app = create_app(Workspace(tmp_path, executor=workers, workers=2), 0, load_timeout_s)
        transport = httpx.ASGITransport(app)
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=transport, base_url="http://localhost") as http,
        ):
            await asyncio.to_thread(app.state.service.workspace.runs)
            try:
                yield http
            finally:
                workers.gate.set()

    return client


async def test_waiting_requests_share_one_load_and_hold_up_nobody(connect, workers):
    async with connect() as http:
        # More than the event loop has threads: if each held one while it waits, the list of runs would never come.
        waiting = [asyncio.create_task(http.get("/api/v1/runs/job/report")) for _ in range(50)]
        await workers.has_a_job()
        async with asyncio.timeout(30):
            health, runs = await asyncio.gather(http.get("/healthz"), http.get("/api/v1/runs"))
        assert (health.status_code, runs.json()["items"][0]["status"]) == (200, "loading")
        assert not any(task.done() for task in waiting)
        workers.gate.set()
        answers = await asyncio.gather(*waiting)
    assert {answer.status_code for answer in answers} == {200}
    assert len({answer.text for answer in answers}) == workers.jobs == 1


async def test_past_the_timeout_the_answer_says_to_ask_again(connect, workers):
    async with connect(load_timeout_s=0.05) as http:
        answer = await http.get("/api/v1/runs/job/steps")
    assert (answer.status_code, answer.json()["code"], answer.headers["retry-after"]) == (503, "still_loading", "2")


async def test_a_request_that_is_given_up_leaves_the_load_to_the_others(connect, workers):
    async with connect() as http:
        impatient = asyncio.create_task(http.get("/api/v1/runs/job/report"))
        patient = asyncio.create_task(http.get("/api/v1/runs/job/report"))
        await workers.has_a_job()
        await http.get("/api/v1/runs")
        impatient.cancel()
        await asyncio.wait([impatient])
        workers.gate.set()
        assert (await patient).status_code == 200
    assert workers.jobs == 1


async def test_different_questions_at_once_get_the_answers_that_they_get_alone(connect, workers):
    workers.gate.set()
    paths = [f"/api/v1/runs/job/{name}" for name in ("report", "steps", "kernels", "operators", "timeline", "links")]
    async with connect() as http:
        together = await asyncio.gather(*map(http.get, paths * 3))
        alone = [await http.get(path) for path in paths]
    assert [answer.status_code for answer in alone] == [200] * 5 + [404]
    assert [answer.text for answer in together] == [answer.text for answer in alone] * 3


async def test_queries_take_turns_and_hold_up_no_other_request(connect, workers):
    workers.gate.set()
    endless = {
        "sql": "SELECT max(hash(a.range + b.range)) FROM range(10000000) a, range(10000000) b",
        "time_limit_s": 2,
    }
    async with connect(load_timeout_s=1) as http:
        while not (await http.get("/api/v1/runs/job/report")).is_success:
            pass
        queries = [asyncio.create_task(http.post("/api/v1/runs/job/query", json=endless)) for _ in range(3)]
        (refused,), running = await asyncio.wait(queries, return_when=asyncio.FIRST_COMPLETED)
        assert refused.result().status_code == 503
        assert (await http.get("/healthz")).is_success
        assert not any(task.done() for task in running)
        assert [answer.json()["code"] for answer in await asyncio.gather(*running)] == ["sql_stopped"] * 2


async def test_labels_set_at_once_are_all_kept(connect):
    labels = {f"key{number}": str(number) for number in range(12)}
    async with connect() as http:
        await asyncio.gather(
            *(http.patch("/api/v1/runs/job", json={"labels": dict([pair])}) for pair in labels.items())
        )
        assert (await http.get("/api/v1/runs/job")).json()["labels"] == labels


async def test_of_two_equal_uploads_at_once_one_is_stored(connect, workers, tmp_path):
    workers.gate.set()
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as packed:
        packed.add(tmp_path / "job", "job")
    async with connect() as http:
        uploads = [http.post("/api/v1/runs", params={"name": "sent"}, content=archive.getvalue()) for _ in range(2)]
        assert sorted(answer.status_code for answer in await asyncio.gather(*uploads)) == [200, 201]
        assert (await http.get("/api/v1/runs/sent/report")).status_code == 200
