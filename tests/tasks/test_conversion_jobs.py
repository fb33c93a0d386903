import errno
import io
import os
import threading
import time
import zipfile

import numpy as np
import pytest

from commands import eventually
from samples.dumps import blocked, numbered, write_dump, write_npy_operator
from tracelens.model.errors import NotFoundError, StillLoadingError, UnreadableError
from tracelens.tasks import jobs as jobs_module
from tracelens.tasks.convert import archives
from tracelens.tasks.jobs import Jobs

IMAGE = numbered(2, 3, 4, 5)


@pytest.fixture
def jobs():
    started = Jobs()
    yield started
    started.close()


def finished(job):
    eventually(lambda: job.status in ("succeeded", "failed"))
    return job.status, job.message


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (UnreadableError("It is damaged."), "It is damaged."),
        (OSError(errno.ENOSPC, "full", "/secret"), "A file could not be read or written: no space left on device."),
        (KeyError("/secret"), "The job failed (KeyError); the log has the details."),
    ],
)
def test_a_failed_job_says_why_without_a_path(jobs, error, message):
    def work(job, stopping):
        raise error

    assert finished(jobs.start("test", "run", work)) == ("failed", message)


def test_waiting_jobs_are_limited_and_closing_stops_them(jobs, monkeypatch):
    monkeypatch.setattr(jobs_module, "MAX_UNFINISHED_JOBS", 3)
    began = threading.Semaphore(0)

    def work(job, stopping):
        began.release()
        return str(stopping.wait(30))

    started = [jobs.start("test", "run", work) for _ in range(3)]
    assert began.acquire(timeout=30)
    assert began.acquire(timeout=30)
    assert [job.status for job in started] == ["running", "running", "queued"]
    with pytest.raises(StillLoadingError):
        jobs.start("test", "run", work)
    jobs.close()
    assert started[0].message == "True"


def test_only_the_latest_jobs_are_remembered(jobs, monkeypatch):
    monkeypatch.setattr(jobs_module, "_REMEMBERED", 1)
    started = []
    for _ in range(3):
        started.append(jobs.start("test", "run", lambda job, stopping: "Done."))
        assert finished(started[-1]) == ("succeeded", "Done.")
    assert jobs.get(started[1].id) is started[1]
    with pytest.raises(NotFoundError):
        jobs.get(started[0].id)


def converted(api, **body):
    response = api.post("/api/v1/runs/a/dumps/conversions", json=body or None)
    assert response.status_code == 202, response.text
    eventually(lambda: api.get(response.headers["location"]).json()["status"] in ("succeeded", "failed"))
    return api.get(response.headers["location"]).json()


def test_a_conversion_is_downloaded_as_a_zip_file(tmp_path, open_api):
    for iteration in (0, 1):
        good = write_dump(tmp_path / f"a/rank_0/net/0/{iteration}", "Relu-op1", [blocked(IMAGE, "NC1HWC0")])
    (bad := write_dump(good.parent, "Add-op2", [IMAGE], task=2)).write_bytes(b"damaged")
    api = open_api(tmp_path)
    job = converted(api, format="NCHW", iteration=1)
    assert (job["status"], job["done"], job["total"]) == ("succeeded", *[good.stat().st_size + 7] * 2)
    assert bad.name in job["message"]
    assert str(tmp_path) not in job["message"]
    archive = zipfile.ZipFile(io.BytesIO(api.get(job["result"]).content))
    failed, array = archive.namelist()
    assert archive.read(failed).decode() == f"rank_0/net/0/1/{bad.name}\n"
    assert array == f"rank_0/net/0/1/{good.name}.output.0.2x3x4x5.npy"
    np.testing.assert_array_equal(np.load(archive.open(array)), IMAGE)
    assert [api.delete(job["result"]).status_code, api.get(job["result"]).status_code] == [204, 404]


def test_results_do_not_pile_up(tmp_path, open_api, data_dir, monkeypatch):
    monkeypatch.setattr(archives, "KEPT_ARCHIVES", 2)
    write_dump(tmp_path / "a", "Add-op1", [IMAGE])
    (abandoned := data_dir / "conversions/x.work").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    api = open_api(tmp_path)
    results = []
    for minutes_ago in (3, 2, 1):
        results.append(converted(api))
        # A file system's clock may be too coarse to order them.
        os.utime(data_dir / f"conversions/{results[-1]['id']}.zip", (time.time() - 60 * minutes_ago,) * 2)
    assert [api.get(job["result"]).status_code for job in results] == [404, 200, 200]
    os.utime(data_dir / f"conversions/{results[1]['id']}.zip", (0, 0))
    assert api.get(results[1]["result"]).status_code == 404
    assert os.listdir(data_dir / "conversions") == [f"{results[2]['id']}.zip"]


def test_the_server_takes_no_scripts_and_says_when_there_is_nothing_to_convert(tmp_path, open_api):
    write_npy_operator(tmp_path / "a", "Add-op1", [], [1], 0)
    api = open_api(tmp_path)
    assert api.post("/api/v1/runs/a/dumps/conversions", json={"scripts": "."}).status_code == 422
    assert api.post("/api/v1/runs/a/dumps/conversions").json()["code"] == "not_recorded"
    assert api.get("/api/v1/jobs/unknown").status_code == 404
