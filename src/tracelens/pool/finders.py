"""One list of runs from two places: the watched tree, and the uploads in the catalog."""

import logging
import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tracelens.model.errors import StorageError
from tracelens.model.notices import Notice
from tracelens.model.user_data import UPLOADS_FOLDER
from tracelens.pool.discovery import Discovery
from tracelens.pool.found import ROOT_NAME, FoundRun, run_id
from tracelens.pool.listing import Formats
from tracelens.store.catalog import Catalog, UploadRecord

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class UploadedRun(FoundRun):
    record: UploadRecord = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class TrialRun(FoundRun):
    """An upload that is being checked. The pool loads it, but it is never listed."""


@dataclass(frozen=True, eq=False)
class ShadowedRun(FoundRun):
    """A watched run whose id an upload has."""

    original: FoundRun = field(kw_only=True)

    @cached_property
    def id(self) -> str:
        # No folder's name starts with a slash, so this is no other run's id.
        return run_id(f"/{self.name}")


class _Upload:
    """Its files never change, so they are looked at only when the run is asked for."""

    def __init__(self, record: UploadRecord, discovery: Discovery) -> None:
        self.record = record
        self._discovery = discovery
        runs = discovery.scan()
        message = "This subfolder of the upload holds another run, which is not read. Upload it by itself."
        self._found = next((run for run in runs if run.name == ROOT_NAME), None)
        used = self._found.paths if self._found else set()
        self._notices = [
            Notice(code="nested_run", severity="warning", message=message, file=run.name)
            for run in runs
            if run.name != ROOT_NAME and used.isdisjoint(run.paths)
        ]
        self.run = self._named()

    def refresh(self, *, force: bool) -> UploadedRun:
        if self._found:
            found = self._discovery.refresh(self._found, force=force)
        else:
            found = next(iter(self._discovery.scan(deep=False)), None)
        if found is not self._found:
            self._found = found
            self.run = self._named()
        return self.run

    def _named(self) -> UploadedRun:
        if found := self._found:
            return UploadedRun(self.record.name, found.sources, [*found.notices, *self._notices], record=self.record)
        message = "The upload's files are missing from the data folder. Upload it again, or delete it."
        missing = Notice(code="upload_missing", severity="error", message=message)
        return UploadedRun(self.record.name, (), [missing], record=self.record)


class WatchedAndUploaded:
    """Where the pool learns of runs. Until `with_uploads` is set it never reads the catalog.

    It returns the same FoundRun object for as long as a run is unchanged.
    """

    def __init__(self, watched: Discovery, catalog: Catalog, formats: Formats, data_dir: Path) -> None:
        self.with_uploads = False
        self.trials: dict[str, TrialRun] = {}
        self._watched = watched
        self._catalog = catalog
        self._formats = formats
        self._data_dir = data_dir
        self._watched_runs: list[FoundRun] = []
        self._uploads: dict[str, _Upload] = {}
        self._shadowed: dict[str, ShadowedRun] = {}
        self._catalog_fault = ""
        self._lock = threading.Lock()

    def scan(self, *, deep: bool, uploads_only: bool) -> list[FoundRun]:
        if not uploads_only:
            self._watched_runs = self._watched.scan(deep=deep)
        if not self.with_uploads:
            return self._watched_runs
        self._read_catalog()
        uploads = self._uploads
        watched = [self._shadow(run) if run.id in uploads else run for run in self._watched_runs]
        return [*watched, *(upload.run for upload in uploads.values()), *list(self.trials.values())]

    def refresh(self, run: FoundRun, *, force: bool = False) -> FoundRun | None:
        if isinstance(run, TrialRun):
            return run
        if not isinstance(run, UploadedRun):
            found = self._watched.refresh(run, force=force)
            return self._shadow(found) if found and isinstance(run, ShadowedRun) else found
        if not (self._data_dir / UPLOADS_FOLDER / run.record.folder).is_dir():
            # Another process may have replaced it since the last scan.
            self._read_catalog()
        upload = self._uploads.get(run.id)
        return upload.refresh(force=force) if upload else None

    def discovery_of(self, folder: Path) -> Discovery:
        return Discovery(folder, self._formats, self._data_dir)

    def _read_catalog(self) -> None:
        with self._lock:
            try:
                records = self._catalog.uploads()
            except StorageError as error:
                if str(error) != self._catalog_fault:
                    logger.warning("The list of uploads is not being updated: %s", error)
                self._catalog_fault = str(error)
                return
            self._catalog_fault = ""
            known = {upload.record: upload for upload in self._uploads.values()}
            folder = self._data_dir / UPLOADS_FOLDER
            uploads = (
                known.get(record) or _Upload(record, self.discovery_of(folder / record.folder)) for record in records
            )
            self._uploads = {upload.run.id: upload for upload in uploads}

    def _shadow(self, run: FoundRun) -> ShadowedRun:
        shadowed = self._shadowed.get(run.name)
        if shadowed is None or shadowed.original is not run:
            message = f"An upload has the id {run.id}, so this folder has another."
            notices = [*run.notices, Notice(code="name_taken", severity="info", message=message)]
            shadowed = ShadowedRun(run.name, run.sources, notices, run.found_at, original=run)
            self._shadowed[run.name] = shadowed
        return shadowed
