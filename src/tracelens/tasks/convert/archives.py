"""Conversions asked for over HTTP. Each result is one zip file in the data folder, kept for a while."""

import contextlib
import os
import re
import shutil
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

from tracelens.loaders.base import Source
from tracelens.loaders.dumps.names import place_of
from tracelens.model.answers.jobs import Job
from tracelens.model.errors import NotFoundError, NotRecordedError, StorageError, TraceLensError
from tracelens.model.file_names import display_name
from tracelens.tasks.convert.batch import FAILED_LIST, Resources, convert_all
from tracelens.tasks.convert.inputs import may_be_container
from tracelens.tasks.convert.options import DumpFile, Options

KEPT_ARCHIVES = 5
KEPT_HOURS = 24

_ID = re.compile(r"[0-9a-f]{32}").fullmatch


def containers_of(sources: Sequence[Source], rank: int | None, iteration: int | None) -> list[DumpFile]:
    """A run's Ascend dump files. The archive has the run's folders."""
    files = []
    for source in sources:
        place = place_of(source.files[0].path.parent)
        if rank in (None, place.rank) and iteration in (None, place.iteration):
            chosen = (file for file in source.files if may_be_container(file.path.name))
            files += [DumpFile(file.path, file.name, file.name.rpartition("/")[0]) for file in chosen]
    if not files:
        where = "" if rank is None and iteration is None else " of this rank and iteration"
        raise NotRecordedError(f"The run holds no Ascend dump file{where}. .npy and .bin files need no conversion.")
    return files


class Archives:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "conversions"

    def convert(self, job: Job, files: Sequence[DumpFile], options: Options, resources: Resources) -> str:
        """The work of a job; returns its closing message."""

        def advance(done: int, total: int) -> None:
            job.advance(done, total)
            # A folder that is being worked in never looks abandoned.
            os.utime(work)

        work = self._folder / f"{job.id}.work"
        work.mkdir(parents=True)
        try:
            self._sweep()
            needed = sum(file.size for file in files)
            if needed > shutil.disk_usage(work).free:
                raise StorageError(f"The data folder has no room for the {needed:,} bytes of these dumps.")
            outcome = convert_all(files, work / "files", options, resources, advance)
            _pack(work / "files", work / "archive", resources)
            (work / "archive").replace(self._folder / f"{job.id}.zip")
        finally:
            shutil.rmtree(work, ignore_errors=True)
        self._sweep()
        message = outcome.summary(len(files))
        if failures := outcome.failures:
            first = f"{failures[0].file}: {failures[0].reason}"
            message += f" They are listed in {FAILED_LIST}. The first: {first}"
        return message

    def path(self, job_id: str) -> Path:
        self._sweep()
        if _ID(job_id) and (path := self._folder / f"{job_id}.zip").is_file():
            return path
        raise NotFoundError(
            "There is no such archive. It appears when its job has succeeded; "
            f"the newest {KEPT_ARCHIVES} are kept for {KEPT_HOURS} hours."
        )

    def delete(self, job_id: str) -> None:
        self.path(job_id).unlink(missing_ok=True)

    def _sweep(self) -> None:
        changed = {}
        for path in (*self._folder.glob("*.zip"), *self._folder.glob("*.work")):
            with contextlib.suppress(OSError):
                changed[path] = path.stat().st_mtime
        archives = sorted((path for path in changed if path.suffix == ".zip"), key=changed.__getitem__)
        expired = [path for path in changed if changed[path] < time.time() - KEPT_HOURS * 3600]
        for path in {*archives[:-KEPT_ARCHIVES], *expired}:
            with contextlib.suppress(OSError):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def _pack(folder: Path, archive: Path, resources: Resources) -> None:
    """Uncompressed, since tensors hardly shrink. Each file goes once it is packed, so the space is needed once."""
    with zipfile.ZipFile(archive, "x") as packed:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            if resources.stopping.is_set():
                raise TraceLensError("The conversion was stopped.")
            packed.write(path, display_name(str(path.relative_to(folder))))
            path.unlink()
