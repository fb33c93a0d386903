"""Where jobs run: in worker processes here, or on a Dask cluster."""

from concurrent.futures import Executor

from tracelens.model.errors import ParameterError
from tracelens.model.settings import default_workers
from tracelens.pool.workers import WorkerProcesses


def executor_for(scheduler: str | None, workers: int | None, *, fork_now: bool = False) -> tuple[Executor, int]:
    """The executor, which is the caller's to shut down, and how many jobs it should be given at once."""
    if not scheduler:
        workers = workers or default_workers()
        return WorkerProcesses(workers, fork_now=fork_now), workers
    try:
        from tracelens.pool.dask_cluster import DaskCluster
    except ImportError:
        raise ParameterError("--scheduler needs Dask: install TraceLens with the extra `cluster`.") from None
    cluster = DaskCluster(scheduler)
    return cluster, workers or max(cluster.threads, default_workers())
