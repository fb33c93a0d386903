import importlib
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import httpx
import pytest

from commands import cli, serving
from samples.gate import listed, steady, tar, write, zipped
from tracelens import client as client_module
from tracelens.client import Client, ServerError
from tracelens.client.pack import Package
from tracelens.model.errors import ParameterError, UnreadableError


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(
        client_module, "time", type("Clock", (), {"sleep": slept.append, "monotonic": lambda: sum(slept)})
    )
    return slept


def client_of(answer, **options):
    return Client("http://me:s3cret@127.0.0.1/lens", transport=httpx.MockTransport(answer), **options)


def forwarded(api, request):
    url = request.url.raw_path.decode().removeprefix("/lens")
    answer = api.request(request.method, url, content=request.content, headers=request.headers)
    return httpx.Response(answer.status_code, content=answer.content)


def test_an_upload_whose_answer_is_lost_is_sent_again_with_back_off(tmp_path, api, pauses):
    outcomes = [httpx.ReadError("reset"), httpx.Response(502), httpx.Response(503, headers={"retry-after": "9"})]

    def answer(request):
        real = forwarded(api, request)
        outcome = outcomes.pop(0) if request.method == "POST" and outcomes else real
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    seen = []
    run = client_of(answer).upload(
        write(tmp_path / "job", steady()), "a/b", labels={"k": "v w"}, progress=lambda *at: seen.append(at)
    )
    assert (run.name, run.labels, list(listed(api))) == ("a/b", {"k": "v w"}, [run.id])
    assert seen[-1] == (run.size_bytes, run.size_bytes)
    assert 0.5 <= pauses[0] < 1 <= pauses[1] < pauses[2] == 9


@pytest.mark.parametrize(
    ("outcome", "message", "retries"),
    [
        (httpx.ConnectError("Connection refused"), "Cannot reach http://127.0.0.1/lens: Connection refused", 2),
        (httpx.Response(401, json={"code": "unauthorized", "detail": "No."}), "TRACELENS_TOKEN", 0),
        (httpx.Response(404, json=[]), "with its prefix", 0),
        (httpx.Response(301, headers={"location": "https://127.0.0.1/"}), "redirects to https", 0),
        (httpx.Response(200, text="<html>"), "does not answer as", 0),
        (
            httpx.Response(503, json={"code": "still_loading", "detail": "Loading."}, headers={"retry-after": "1"}),
            "Loading",
            5,
        ),
    ],
)
def test_failures_are_explained(pauses, outcome, message, retries):
    def answer(request):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    with pytest.raises(ServerError, match=message) as raised:
        client_of(answer, retries=2, timeout_s=5).service()
    assert "s3cret" not in str(raised.value)
    assert len(pauses) == retries


@pytest.mark.parametrize("server", ["", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x", "http://127.0.0.1:99999"])
def test_a_bad_address_is_refused(server):
    with pytest.raises(ParameterError, match="--server"):
        Client(server)


def test_a_password_in_the_address_does_not_silently_replace_the_token():
    with pytest.raises(ParameterError, match="Authorization"):
        Client("http://me:s3cret@127.0.0.1", "token")


def test_packing_follows_links_within_the_folder_and_no_others(tmp_path):
    folder = write(tmp_path / "job", {"a": b"1", "sub/实验" + "x" * 120: b"22", ".env": b"secret"})
    write(tmp_path, {"outside": b"secret"})
    for name, target in (("inside", "a"), ("out", "../outside"), ("loop", "."), ("broken", "absent")):
        (folder / name).symlink_to(target)
    package = Package(folder)
    with tarfile.open(fileobj=io.BytesIO(b"".join(package.chunks(lambda *_: None)))) as archive:
        assert [archive.extractfile(member).read() for member in archive] == [b"1", b"1", b"22"]
    assert package.skipped == ["job/broken", "job/loop", "job/out"]
    (folder / "a").write_bytes(b"grown")
    with pytest.raises(UnreadableError, match="changed while"):
        list(package.chunks(lambda *_: None))


def test_push_gates_a_pipeline(tmp_path):
    (tmp_path / "root").mkdir()
    write(tmp_path, {"main.zip": zipped(steady())} | steady(130))
    environment = os.environ | {"TRACELENS_TOKEN": "s3cret"}
    with serving(tmp_path / "root", "--url-path-prefix", "/lens", "--workers", 1, env=environment) as server:

        def push(path, *flags):
            return cli(
                "push", tmp_path / path, "--server", server.base_url, "--set-baseline", "main", *flags, env=environment
            )

        assert push("main.zip", "--name", "first", "--label", "branch=main").returncode == 0
        slow = push("rank0.pt.trace.json", "--name", "pr-1", "--baseline", "main", "--format", "json")
        assert (slow.returncode, json.loads(slow.stdout)["causes"][0]["name"]) == (1, "aten::mm")
        server.headers["authorization"] = "Bearer s3cret"
        assert server.get("/api/v1/baselines/main").json()["run_id"] == "first"
        assert "s3cret" not in server.log()


def test_a_generated_client_uploads_a_run_and_reads_its_report(tmp_path, api, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(api.get("/openapi.json").content)
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    command = [sys.executable, "-m", "openapi_python_client", "generate", "--meta", "none", "--path", "openapi.json"]
    subprocess.run(
        [*command, "--config", "config.json", "--output-path", "generated"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    monkeypatch.syspath_prepend(tmp_path)

    def generated(name):
        return importlib.import_module(f"generated{name}")

    client = generated("").Client(base_url="http://127.0.0.1").set_httpx_client(api)
    archive = generated(".types").File(payload=io.BytesIO(tar(steady())))
    run = generated(".api.runs.upload_run").sync(client=client, body=archive, name="job", label=["branch=main"])
    report = generated(".api.analyses.get_report").sync(run.id, client=client)
    assert (run.labels["branch"], report.ranks[0].steps[0].duration_ns) == ("main", 100_000_000)
    assert Path(tmp_path, "generated/api/comparisons/compare_runs.py").exists()


def test_importing_it_loads_no_engine():
    code = "import sys, tracelens.client; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "pyarrow", "fastapi"}.isdisjoint(modules)
    assert {name.split(".")[1] for name in modules if name.startswith("tracelens.")} == {"client", "model"}
