"""The workspace: the runs below one root, and the uploads."""

import os
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import platformdirs

from tracelens.analysers.base import Analyser
from tracelens.loaders.ascend.raw_loader import RawMsprofLoader
from tracelens.loaders.base import LoaderSetup
from tracelens.loaders.registry import all_loaders
from tracelens.model.answers.jobs import Job
from tracelens.model.answers.runs import RunInfo
from tracelens.model.errors import NotFoundError, ParameterError, UnreadableError, os_reason
from tracelens.model.file_names import display_name
from tracelens.model.queries import Page
from tracelens.model.settings import DEFAULT_CACHE_MB, DEFAULT_MEMORY_MB, Settings, UploadLimits, default_workers
from tracelens.model.user_data import Annotation
from tracelens.pool.discovery import Discovery
from tracelens.pool.finders import WatchedAndUploaded
from tracelens.pool.found import ROOT_NAME, FoundRun, run_id
from tracelens.pool.listing import Formats
from tracelens.pool.pool import Pool, PoolStatistics
from tracelens.pool.workers import WorkerProcesses
from tracelens.store.cache import DiskCache
from tracelens.store.catalog import Catalog
from tracelens.tasks.jobs import Jobs
from tracelens.tasks.msprof import Decoding, closing_message
from tracelens.tasks.sql.processes import QueryProcesses
from tracelens.workspace.baselines import Baselines
from tracelens.workspace.parts import Parts
from tracelens.workspace.run import Run
from tracelens.workspace.run_list import RunList, RunsQuery

if TYPE_CHECKING:
    from tracelens.workspace.conversions import Conversions
    from tracelens.workspace.uploads import Uploads

_RUNS_NAMED = 20


class Workspace:
    """The runs below `root`, which may also be one run's folder or file. Nothing is ever written there.

    `executor` replaces the worker processes; `workers` jobs run on it at once. Unless `owns_executor` is set, it stays
    the caller's to shut down.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        data_dir: str | os.PathLike[str] | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        owns_executor: bool = False,
        cache_mb: int = DEFAULT_CACHE_MB,
        memory_mb: int = DEFAULT_MEMORY_MB,
        settings: Settings | None = None,
        upload_limits: UploadLimits | None = None,
    ) -> None:
        workers = default_workers() if workers is None else workers
        if workers < 1:
            raise ParameterError("workers must be at least 1.")
        self.root = Path(root).expanduser()
        self.settings = settings or Settings()
        self.data_dir = data_folder(data_dir)
        self._formats = Formats(all_loaders(LoaderSetup(self.settings, self.data_dir)), self.settings)
        self._check_root()
        cache = DiskCache(self.data_dir, cache_mb * 2**20)
        self.executor = executor or WorkerProcesses(workers)
        own = self.executor if owns_executor or not executor else None
        self.workers = workers
        self.jobs = Jobs()
        self.catalog = Catalog(self.data_dir)
        self._discovery = Discovery(self.root, self._formats, self.data_dir)
        self._finder = WatchedAndUploaded(self._discovery, self.catalog, self._formats, self.data_dir)
        self._pool = Pool(self._finder, cache, self.executor, workers, memory_mb * 2**20, self.settings)
        self.run_list = RunList(self.root, self._pool, self.catalog)
        self._upload_limits = upload_limits or UploadLimits()
        queries = QueryProcesses()
        self._parts = Parts(
            self.data_dir, self._pool, self.catalog, self.run_list, self.jobs, queries, self.executor, workers
        )
        self.baselines = Baselines(self._parts)
        self._close_queries = weakref.finalize(self._parts, queries.close)
        self._close = weakref.finalize(self._parts, self._pool.close, own.shutdown if own else lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the workers. This also happens when the workspace is collected or the program ends."""
        if "uploads" in vars(self):
            self.uploads.close()
        self.jobs.close()
        self._close_queries()
        self._close()

    def watch(self, interval_s: float) -> None:
        """Rescan and load in the background from now on; with 0, scan once. Otherwise each call looks for itself."""
        self._pool.watch(interval_s)

    def runs(self) -> list[RunInfo]:
        """Every run, by name. This never waits for loading."""
        return self.run_list.describe(self.run_list.current())

    def page_of_runs(self, query: RunsQuery) -> Page[RunInfo]:
        matches = [found for found in self.run_list.current() if query.search.casefold() in found.name.casefold()]
        matches = self.run_list.with_words(self.run_list.with_labels(matches, query.label), query.words)
        return Page[RunInfo](items=self.run_list.describe(query.page_of(matches)), total=len(matches))

    @property
    def analysers(self) -> Mapping[str, Analyser]:
        return self._parts.analysers

    @cached_property
    def conversions(self) -> "Conversions":
        from tracelens.workspace.conversions import Conversions

        return Conversions(self._parts)

    @cached_property
    def uploads(self) -> "Uploads":
        from tracelens.workspace.uploads import Uploads

        return Uploads(self.data_dir, self.catalog, self._pool, self._finder, self._upload_limits)

    @property
    def is_ready(self) -> bool:
        """Whether the first scan has listed the runs."""
        return self._pool.scanned.is_set()

    def statistics(self) -> PoolStatistics:
        return self._pool.statistics()

    def run(self, name: str | None = None) -> Run:
        """The run with this name or id. Without one: the root itself if it is a run, or else the only run below it."""
        return Run(self._parts, self._only_run() if name is None else self.run_list.named(name))

    def decode_raw(self, run: Run, time_limit_s: float, *, force: bool) -> Job:
        """Run msprof on the run's raw Ascend folders, in the background."""
        decoding = Decoding.of(run.sources(RawMsprofLoader.name), self.data_dir)

        def work(job: Job, stop: threading.Event) -> str:
            outcomes = decoding.run(stop, job.advance, time_limit_s=time_limit_s, force=force)
            run.look_again()
            return closing_message(outcomes)

        return self.jobs.start("msprof-export", run.id, work)

    def annotations(self) -> dict[str, Annotation]:
        """The tag and remark of every listed run that has any, by its id."""
        known = self.catalog.annotations()
        runs = self.run_list.current() if known else []
        return {found.id: known[key] for found in runs if (key := self.run_list.key_of(found)) in known}

    def _only_run(self) -> FoundRun:
        if not self._pool.is_watching and not self._pool.scanned.is_set():
            self._pool.scan(deep=False)
        if top := self._pool.runs.get(run_id(ROOT_NAME)):
            return top
        runs = self.run_list.current()
        if len(runs) == 1 or (runs and runs[0].name == ROOT_NAME):
            return runs[0]
        shown = display_name(str(self.root))
        if runs:
            names = "".join(f"\n  {run.name}" for run in runs[:_RUNS_NAMED])
            if len(runs) > _RUNS_NAMED:
                names += "\n  ..."
            raise ParameterError(f"{shown} holds {len(runs)} runs. Name one of them:{names}")
        is_empty = not self.root.stat().st_size if self.root.is_file() else not os.listdir(self.root)
        hints = "".join(f" {notice.file}: {notice.message}" for notice in self._discovery.root_notices)
        raise UnreadableError(f"{shown} {'is empty' if is_empty else 'holds no profile'}.{hints}{self._looked_for()}")

    def _check_root(self) -> None:
        try:
            self.root.stat()
        except OSError as error:
            raise NotFoundError(f"{display_name(str(self.root))}: {os_reason(error)}.{self._looked_for()}") from None
        if not (self.root.is_dir() or self.root.is_file()):
            raise UnreadableError(f"{display_name(str(self.root))} is neither a folder nor a regular file.")

    def _looked_for(self) -> str:
        return " Looked for:" + "".join(f"\n  - {loader.looks_for}" for loader in self._formats.loaders)


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    folder = given or os.environ.get("TRACELENS_DATA_DIR") or platformdirs.user_data_dir("tracelens")
    return Path(folder).expanduser().absolute()
