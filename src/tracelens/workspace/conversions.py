"""Converting a run's Ascend dump files in the background, into a zip file."""

import threading
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tracelens.loaders.dumps.loader import DumpLoader
from tracelens.model.answers.jobs import Job
from tracelens.model.queries import Index
from tracelens.tasks.convert.archives import KEPT_ARCHIVES, KEPT_HOURS, Archives, containers_of
from tracelens.tasks.convert.batch import Resources
from tracelens.tasks.convert.options import FileType, Options
from tracelens.workspace.parts import Parts
from tracelens.workspace.run import Run

RETENTION = f"The newest {KEPT_ARCHIVES} are kept for {KEPT_HOURS} hours."


class ConversionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["ND", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN", "DHWNC"] | None = Field(
        default=None, description="ND is each tensor's order in the framework. Default: the device's layout."
    )
    type: FileType = "npy"
    rank: Index | None = None
    iteration: Index | None = None


class Conversions:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.archives = Archives(parts.data_dir)

    def start(self, run: Run, asked: ConversionRequest, address_of: Callable[[Job], str]) -> Job:
        """`address_of` says where the finished job's zip file can be downloaded."""
        files = containers_of(run.sources(DumpLoader.name), asked.rank, asked.iteration)

        def work(job: Job, stopping: threading.Event) -> str:
            resources = Resources(self._parts.executor, self._parts.workers, stopping=stopping)
            message = self.archives.convert(job, files, Options(asked.format, asked.type), resources)
            job.result = address_of(job)
            return message

        return self._parts.jobs.start("conversion", run.id, work)
