"""What a workspace shares with its runs."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tracelens.analysers.base import Analyser
from tracelens.analysers.registry import all_analysers
from tracelens.pool.pool import Pool
from tracelens.store.catalog import Catalog
from tracelens.tasks.jobs import Jobs
from tracelens.tasks.sql.processes import QueryProcesses
from tracelens.workspace.run_list import RunList


@dataclass(eq=False)
class Parts:
    """The pool runs for as long as anything holds these, so a run stays usable after its workspace is forgotten."""

    data_dir: Path
    pool: Pool
    catalog: Catalog
    run_list: RunList
    jobs: Jobs
    queries: QueryProcesses
    executor: Executor
    workers: int

    @cached_property
    def analysers(self) -> Mapping[str, Analyser]:
        return all_analysers()
