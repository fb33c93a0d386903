import re

import pytest

from samples.gate import post, steady
from tracelens.api.access import Access
from tracelens.cli.serve import access_for
from tracelens.cli.tokens import read_token
from tracelens.model.errors import ParameterError


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture
def guarded(tmp_path, open_api):
    return open_api(tmp_path, access=Access("writer", "reader"))


def test_every_route_but_the_health_checks_needs_the_token(guarded):
    document = guarded.get("/openapi.json").json()
    assert document["components"]["securitySchemes"]["bearer"]["scheme"] == "bearer"
    open_to_all = set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            answer = guarded.request(method, re.sub(r"\{\w+\}", "x", path))
            if answer.status_code == 401:
                assert answer.headers["www-authenticate"] == "Bearer"
                assert (operation["security"], "401" in operation["responses"]) == ([{"bearer": []}], True)
            else:
                open_to_all.add(path)
    assert open_to_all == {"/healthz", "/readyz"}
    assert guarded.get("/v1/mindinsight/absent").status_code == 401


def test_the_docs_page_and_its_assets_load_without_a_token(guarded):
    assets = re.findall(r'(?:src|href)="([^"]+)"', guarded.get("/docs").text)
    assert assets
    assert {guarded.get(url).status_code for url in ["/", *assets]} == {200}


def test_what_each_token_may_do(guarded):
    for header in ("Bearer", "Bearer ", "Bearer write", "Bearer writer2", "Basic writer", "Bearer é".encode()):
        assert guarded.get("/api/v1/runs", headers={"authorization": header}).status_code == 401
    guarded.headers.update(bearer("reader"))
    assert guarded.get("/api/v1/service").json()["may_write"] is False
    assert post(guarded, "job", steady()).status_code == 403
    assert guarded.put("/v1/mindinsight/lineagemgr/lineages", json={}).status_code == 403
    assert guarded.post("/v1/mindinsight/lineagemgr/lineages", json={}).status_code not in (401, 403)
    guarded.headers.update(bearer("writer") | {"host": "lens.example"})
    assert post(guarded, "job", steady()).status_code == 201


def test_without_a_token_only_localhost_is_served(tmp_path, open_api):
    api = open_api(tmp_path, access=Access(allowed_hosts=("lens.example",)))
    for host in ("localhost:1", "LOCALHOST.", "127.0.0.1", "[::1]:8080", "lens.example:443"):
        assert api.get("/api/v1/runs", headers={"host": host}).status_code == 200
    for host in ("other.example", "127.0.0.1.other.example", "localhost@other.example", ""):
        assert api.get("/api/v1/runs", headers={"host": host}).status_code == 403
    assert api.get("/healthz", headers={"host": "other.example"}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "is_refused"),
    [
        ({"origin": "http://other.example"}, True),
        ({"origin": "http://127.0.0.1:9"}, True),
        ({"origin": "null"}, True),
        ({"sec-fetch-site": "cross-site"}, True),
        ({"sec-fetch-site": "same-site"}, True),
        ({"origin": "http://127.0.0.1"}, False),
        ({"origin": "https://proxy.example", "sec-fetch-site": "same-origin"}, False),
    ],
)
def test_without_a_token_other_sites_cannot_write(api, headers, is_refused):
    assert api.delete("/api/v1/runs/absent", headers=headers).status_code == (403 if is_refused else 404)


def test_bodies_are_bounded(api):
    for body in (b" " * (2**20 + 1), iter([b" " * 2**20, b" "])):
        assert api.put("/api/v1/baselines/main", content=body).json()["code"] == "too_large"
    assert api.put(
        "/api/v1/baselines/main", content=b"[" * 2**19, headers={"content-type": "application/json"}
    ).is_client_error


def test_beyond_loopback_a_token_is_made_unless_access_control_is_off(capsys):
    assert not access_for("127.0.0.1", "localhost", None, None, False, ()).needs_token
    assert not access_for("0.0.0.0", "0.0.0.0", None, None, True, ()).needs_token
    access = access_for("0.0.0.0", "0.0.0.0", None, None, False, ())
    assert len(access.token) > 40
    assert f"TRACELENS_TOKEN={access.token}" in capsys.readouterr().err
    assert access.token not in repr(access)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_token_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "token").write_bytes("s3cret\r\n".encode(encoding))
    assert read_token(tmp_path / "token") == "s3cret"


@pytest.mark.parametrize("content", ["", "\n", "s3cret\nother"])
def test_a_bad_token_file_never_opens_the_server(tmp_path, content):
    (tmp_path / "token").write_text(content)
    with pytest.raises(ParameterError, match="one token") as raised:
        read_token(tmp_path / "token")
    assert "s3cret" not in str(raised.value)


def test_serve_takes_the_token_from_the_environment_below_a_prefix_and_never_prints_it(tmp_path, start):
    def check(client, workspace):
        for prefix in ("/lens", ""):
            assert client.get(f"{prefix}/healthz").status_code == client.get(f"{prefix}/docs").status_code == 200
            assert client.get(f"{prefix}/api/v1/runs").status_code == 401
            assert client.get(f"{prefix}/api/v1/runs", headers=bearer("s3cret")).status_code == 200
        assert client.get("/lens/static-offline-docs/swagger-ui.css").status_code == 200

    result = start(tmp_path, "--url-path-prefix", "/lens", check=check, TRACELENS_TOKEN="s3cret")
    assert (result.exit_code, "s3cret" in result.output) == (0, False)


def test_demo_is_guarded_too(tmp_path, start, monkeypatch):
    def check(client, workspace):
        assert client.get("/api/v1/runs").status_code == 401

    monkeypatch.setattr("tracelens.tasks.demo.runs.write_demo_runs", lambda folder: folder.mkdir() or {})
    assert start(command="demo", check=check, TRACELENS_TOKEN="s3cret").exit_code == 0
