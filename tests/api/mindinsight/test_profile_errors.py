from typing import Annotated

import pytest
from fastapi import Query

from tracelens.api.dependencies import ScannedWorkspace
from tracelens.api.mindinsight.errors import PREFIX, Code, mindinsight_router, refused_as
from tracelens.api.mindinsight.runs import run_named, train_id_of
from tracelens.model.errors import DiskFullError, StillLoadingError

router = mindinsight_router(f"{PREFIX}/probe")


@router.get("/run")
async def name_run(
    workspace: ScannedWorkspace,
    train_id: str,
    limit: Annotated[int, Query(le=5)] = 1,
    page: Annotated[int, refused_as(Code.GROUP_CONDITION, "page")] = 0,
):
    return train_id_of(run_named(workspace, train_id).name)


@router.get("/loading")
async def loading():
    raise StillLoadingError("Not yet.")


@router.get("/full")
async def full():
    raise DiskFullError("No room.")


@pytest.fixture
def client(tmp_path, open_api):
    for folder in (tmp_path, tmp_path / "a"):
        folder.mkdir(exist_ok=True)
        (folder / "trace.json").write_text('{"traceEvents": [{"ph": "X", "name": "a", "ts": 1, "dur": 1}]}')
    client = open_api(tmp_path)
    client.app.include_router(router)
    return client


def test_runs_are_named_as_mindinsight_names_them(client):
    for given, name in {"./a": "./a", "a": "./a", "./a/": "./a", "./": "./"}.items():
        assert client.get(f"{PREFIX}/probe/run", params={"train_id": given}).json() == name


def test_failures_have_mindinsights_form(client):
    for path, status, code in [
        ("probe/run", 400, "50540003"),
        ("probe/run?train_id=./b", 400, "50545005"),
        ("probe/run?train_id=/a", 400, "50540002"),
        ("probe/run?train_id=./a/../a", 400, "50540002"),
        ("probe/run?train_id=a&limit=x", 400, "50540001"),
        ("probe/run?train_id=a&limit=6", 400, "50540002"),
        ("probe/run?train_id=a&page=x", 400, "50546184"),
        ("probe/loading", 503, "50540000"),
        ("probe/full", 503, "50540000"),
        ("absent", 404, "50545001"),
    ]:
        response = client.get(f"{PREFIX}/{path}")
        assert (response.status_code, response.json()["error_code"]) == (status, code), path
    assert client.delete(f"{PREFIX}/probe/run").json()["error_code"] == "50545002"
    assert client.get("/v1/minddata/absent").json()["error_code"] == "50545001"
    assert client.get("/api/v1/absent").json()["code"] == "not_found"
