"""The files of the pages, and the analyses that were made for them."""

import re
from pathlib import Path

import pytest

import tracelens
from samples.traces import ONE_STEP, span, step, write_trace
from tracelens.api.access import Access


@pytest.fixture
def api(open_api, tmp_path):
    write_trace(tmp_path / "job/0.json", ONE_STEP, 0)
    write_trace(tmp_path / "job/1.json", [step(1, 100, 70), step(2, 170, 30), span("tick", 180, 0)], 1)
    write_trace(tmp_path / "job/2.json", [step(1, 100, 80)], 2)
    return open_api(tmp_path)


def totals(api, **query):
    answer = api.get("/api/v1/runs/job/timeline/totals", params=query).raise_for_status().json()
    return answer, {item["name"]: (item["count"], item["total_ns"]) for item in answer["items"]}


def test_totals_count_only_what_lies_in_the_range(api):
    answer, names = totals(api, start_ns=25_000, end_ns=60_000)
    assert names == {
        "ProfilerStep#1": (1, 35_000),
        "ncclDevKernel_AllReduce_Sum": (1, 20_000),
        "relu": (1, 10_000),
        "gemm<float>": (1, 5_000),
    }
    time = answer["device_time"]
    assert (time["compute_ns"], time["exposed_communication_ns"], time["idle_ns"]) == (15_000, 15_000, 5_000)


def test_totals_of_everything_of_one_kind_and_of_nothing(api):
    assert totals(api, kind="runtime")[1] == {"cudaLaunchKernel": (4, 4_000)}
    assert totals(api, start_ns=30_000, end_ns=50_000, kind="compute")[1] == {}
    for start in (-20, 100_000, 2**61):
        answer, names = totals(api, start_ns=start, end_ns=start + 10)
        assert (names, answer["device_time"]["window_ns"]) == ({}, 0)
    answer, names = totals(api, rank=1, start_ns=80_000, end_ns=81_000)
    assert (names["tick"], answer["device_time"]) == ((1, 0), None)


def test_the_spread_of_a_step_names_its_slowest_rank(api):
    first, second = api.get("/api/v1/runs/job/steps/spread").json()["items"]
    times = {"min_ns": 70_000, "median_ns": 80_000, "max_ns": 100_000}
    assert first == {"step": 1, "count": 3, "slowest_rank": 0, **times}
    assert (second["count"], second["slowest_rank"]) == (1, 1)


def test_what_the_overview_calls_available_can_be_had(api):
    available = api.get("/api/v1/runs/job/overview").json()["available"]
    assert (available["timeline"], available["kernels"], "scalars" in available) == ([0, 1, 2], [0], False)
    counter = api.get("/api/v1/runs/job/timeline/counters").json()["items"][0]
    required = {"timeline/event": {"id": 0}, "timeline/counter": {"name": counter["name"], "lane": counter["lane"]}}
    required["attribution/stack"] = {"id": 0}
    statuses = {name: api.get(f"/api/v1/runs/job/{name}", params=required.get(name)).status_code for name in available}
    assert statuses == dict.fromkeys(available, 200)


def test_every_file_is_served_without_a_token_and_under_a_policy(open_api, tmp_path):
    api = open_api(tmp_path, access=Access(token="secret"))
    web = Path(tracelens.__file__).parent / "web"
    files = [path for path in web.rglob("*.*") if path.name != "index.html"]
    assert {api.get(f"/static/{path.relative_to(web).as_posix()}").status_code for path in files} == {200}
    assert max(len(path.read_text("utf-8").splitlines()) for path in files) < 400
    policy = api.get("/").headers["content-security-policy"]
    assert re.search("script-src ([^;]*)", policy)[1] == re.search("connect-src ([^;]*)", policy)[1] == "'self'"
    for name in ("%2e%2e/api/pages.py", "..%2f__init__.py", "core", "absent.js", "a%00.js"):
        assert api.get(f"/static/{name}").status_code == 404


def test_plotly_is_compressed_and_fetched_once(api):
    first = api.get("/static/plotly.min.js")
    assert "plotly.js v" in first.text[:100]
    assert first.num_bytes_downloaded < len(first.content) / 2
    assert api.get("/static/plotly.min.js", headers={"If-None-Match": first.headers["etag"]}).status_code == 304
    assert "content-encoding" not in api.get("/static/app.js", headers={"Accept-Encoding": "gzip;q=0"}).headers
