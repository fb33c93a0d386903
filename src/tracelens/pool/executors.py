"""Where jobs run: in worker processes here, or on a Dask cluster."""

from collections.abc import Sequence
from concurrent.futures import Executor

from tracelens.loaders.ascend.raw_loader import RawMsprofLoader
from tracelens.model.errors import ParameterError
from tracelens.model.settings import default_workers
from tracelens.pool.found import FoundSource
from tracelens.pool.workers import WorkerProcesses

# What a source costs whatever its size, and what a gzip file inflates to, roughly.
_BYTES_PER_SOURCE = 2 * 2**20
_GZIP_RATIO = 15


def executor_for(scheduler: str | None, workers: int | None) -> tuple[Executor, int]:
    """The executor, which is the caller's to shut down, and how many jobs it should be given at once."""
    if not scheduler:
        workers = workers or default_workers()
        return WorkerProcesses(workers), workers
    try:
        from tracelens.pool.dask_cluster import DaskCluster
    except ImportError:
        raise ParameterError("--scheduler needs Dask: install TraceLens with the extra `cluster`.") from None
    cluster = DaskCluster(scheduler)
    return cluster, workers or max(cluster.threads, default_workers())


def fit_to_load(executor: Executor, sources: Sequence[FoundSource]) -> None:
    """Spare a command the start of workers that would import for longer than they load."""
    # A plug-in may crash or print, and msprof may run for an hour: these always get a process that can be ended.
    is_built_in = all(type(found.loader).__module__.startswith("tracelens.") for found in sources)
    may_run_msprof = any(isinstance(found.loader, RawMsprofLoader) for found in sources)
    if isinstance(executor, WorkerProcesses) and is_built_in and not may_run_msprof:
        executor.expect_only(list(map(_work_bytes, sources)))


def _work_bytes(found: FoundSource) -> int:
    work = _BYTES_PER_SOURCE
    for file, stamp in zip(found.source.files, found.stamps, strict=True):
        work += stamp.size * _GZIP_RATIO if file.name.endswith(".gz") else stamp.size
    return work
