"""A scheduler and a worker that come and go, in threads of this process and on loopback."""

import errno
import socket

import pytest

from commands import eventually
from samples.extremes import Inline
from samples.traces import ONE_STEP, write_trace
from tracelens import UnreadableError

distributed = pytest.importorskip("distributed")
dask_cluster = pytest.importorskip("tracelens.pool.dask_cluster")

WAIT_S = 60


def local_cluster(folder, workers, port=0):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        scheduler_port=port,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=folder,
        memory_limit=0,
    )


def test_a_job_that_is_given_up_never_runs_and_a_jobs_own_timeout_is_raised(tmp_path, monkeypatch):
    def stalled():
        raise OSError(errno.ETIMEDOUT, "as on a soft NFS mount")

    with local_cluster(tmp_path, 0) as local, dask_cluster.DaskCluster(local.scheduler_address) as cluster:
        with monkeypatch.context() as patch:
            patch.setattr(dask_cluster, "NO_WORKER_TIMEOUT_S", 0)
            given_up = cluster.submit((tmp_path / "ran").touch)
            assert "no worker" in str(given_up.exception(WAIT_S))
        eventually(lambda: not local.scheduler.tasks)
        local.scale(1)
        assert "soft NFS mount" in str(cluster.submit(stalled).exception(WAIT_S))
    assert not (tmp_path / "ran").exists()


def test_jobs_run_again_when_the_scheduler_is_back(tmp_path, monkeypatch):
    with local_cluster(tmp_path, 0) as local:
        cluster, port = dask_cluster.DaskCluster(local.scheduler_address), local.scheduler.port
        cluster._client._timeout = 0.1  # how long Dask itself tries to connect again
        waiting = cluster.submit(abs, -1)
        eventually(lambda: local.scheduler.tasks)
    with cluster:
        with socket.socket() as reserved, monkeypatch.context() as patch:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", port))
            patch.setattr(dask_cluster, "CONNECT_TIMEOUT_S", 0.2)
            assert "scheduler was lost" in str(waiting.exception(WAIT_S))
            with pytest.raises(UnreadableError, match="scheduler was lost"):
                cluster.submit(abs, -2).result(WAIT_S)
        with local_cluster(tmp_path, 1, port):
            assert cluster.submit(abs, -3).result(WAIT_S) == 3
            cluster.shutdown()


def test_a_load_may_run_twice(tmp_path, open_run):
    """Dask runs a job again if its worker is lost, even after its end, until the result has been fetched."""

    class Twice(Inline):
        def submit(self, function, /, *arguments):
            function(*arguments)
            return super().submit(function, *arguments)

    report = open_run(write_trace(tmp_path / "t.json", ONE_STEP), executor=Twice()).report()
    assert (report.ranks[0].spans.count, report.notices) == (12, [])
