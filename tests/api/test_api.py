import re

import pytest

from samples.traces import ONE_STEP, write_trace


@pytest.fixture
def api(tmp_path, open_api):
    write_trace(tmp_path / "team" / "job" / "t.json", ONE_STEP)
    write_trace(tmp_path / "plain" / "t.json", ONE_STEP)
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "trace.json").write_text("oops")
    return open_api(tmp_path)


def test_runs_are_listed_in_pages_and_answer_like_the_library(api, tmp_path, open_workspace):
    page = api.get("/api/v1/runs", params={"limit": 1, "offset": 2}).json()
    assert (page["total"], page["items"][0]["name"]) == (3, "team/job")
    report = api.get(f"/api/v1/runs/{page['items'][0]['id']}/report").json()
    assert report == open_workspace(tmp_path).run("team/job").report().model_dump(mode="json")


@pytest.mark.parametrize(
    ("path", "status", "code", "words"),
    [
        ("runs/absent/report", 404, "not_found", "absent"),
        ("runs/plain/kernels?rank=5", 404, "not_found", "rank 5"),
        ("runs/plain/links", 404, "not_recorded", "Level1"),
        ("runs/plain/kernels?limit=0", 422, "invalid_parameter", "limit"),
        ("runs/plain/kernels?sotr=name", 422, "invalid_parameter", "sotr"),
        ("runs/plain/timeline/viewport?start_ns=5&end_ns=5", 422, "invalid_parameter", "end_ns"),
        ("runs/plain/findings?threshold=slow_rnak=1", 422, "invalid_parameter", "slow_rnak"),
        ("runs/broken/report", 422, "unreadable", "trace.json"),
        ("nothing", 404, "not_found", "Not Found"),
    ],
)
def test_errors_are_problem_documents(api, tmp_path, path, status, code, words):
    answer = api.get(f"/api/v1/{path}")
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json")
    assert answer.json()["code"] == code
    assert words in answer.json()["detail"]
    assert str(tmp_path) not in answer.text


def test_health_and_metrics(api):
    api.get("/api/v1/runs/plain/report")
    assert api.get("/healthz").is_success
    assert api.get("/readyz").is_success
    metrics = api.get("/metrics").text
    assert "tracelens_runs 3.0" in metrics
    assert 'tracelens_request_seconds_count{operation="get_report",status="200"} 1.0' in metrics


def test_every_operation_has_its_own_id_and_a_typed_answer(api):
    paths = api.get("/openapi.json").json()["paths"]
    operations = [operation for path in paths.values() for operation in path.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    untyped = [
        operation["operationId"]
        for operation in operations
        for response in operation["responses"].values()
        for media_type, content in response.get("content", {}).items()
        if "json" in media_type and not content.get("schema")
    ]
    assert untyped == []


def test_the_docs_page_needs_no_other_host(api):
    assets = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(assets) >= 2
    assert all(asset.startswith("/") and api.get(asset).is_success for asset in assets)
