"""Uploads, as runs of a workspace."""

import asyncio
import concurrent.futures
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from tracelens.model.errors import ConflictError, NotFoundError, StorageError, UnreadableError
from tracelens.model.queries import validated
from tracelens.model.settings import UploadLimits
from tracelens.model.user_data import UPLOADS_FOLDER, Named, UploadQuery
from tracelens.pool.discovery import CLOCK_TICK_S
from tracelens.pool.finders import TrialRun, UploadedRun, WatchedAndUploaded
from tracelens.pool.found import age_s, run_id
from tracelens.pool.pool import Opening, Pool
from tracelens.readers.files import Stamp, stamp_of
from tracelens.store.catalog import Catalog, UploadRecord
from tracelens.store.manifest import DamagedCacheError
from tracelens.tasks.uploads.receiver import Outcome, Receiver


class Uploads:
    def __init__(
        self, data_dir: Path, catalog: Catalog, pool: Pool, finder: WatchedAndUploaded, limits: UploadLimits
    ) -> None:
        self.limits = limits
        self._catalog = catalog
        self._pool = pool
        self._finder = finder
        self._caught_up_with: Stamp | None = None
        self._receiver = Receiver(data_dir / UPLOADS_FOLDER, catalog, limits, finder.discovery_of, self._check_readable)

    def include(self) -> None:
        """List the data folder's uploads among the runs from now on. Raises if the catalog cannot be used."""
        self._catalog.uploads()
        self._receiver.sweep()
        self._finder.with_uploads = True

    def catch_up(self) -> None:
        """List what another process has uploaded, replaced or deleted. While nothing changes, this costs one stat."""
        stamp = stamp_of(self._catalog.path)
        if stamp == self._caught_up_with:
            return
        is_settled = age_s(stamp) > CLOCK_TICK_S
        listed = {run.record for run in list(self._pool.runs.values()) if isinstance(run, UploadedRun)}
        # Questions about watched runs need no catalog.
        with suppress(StorageError):
            if listed != set(self._catalog.uploads()):
                self._pool.scan(uploads_only=True)
            self._caught_up_with = stamp if is_settled else None

    def close(self) -> None:
        self._receiver.close()

    async def receive(self, query: UploadQuery, body: AsyncIterator[bytes], declared_bytes: int = 0) -> Outcome:
        """Keep an archive as a run. Once this returns, the run is listed and outlasts a crash."""
        self._check_name(query.name)
        outcome = await self._receiver.receive(query, body, declared_bytes)
        await asyncio.to_thread(self._pool.scan, uploads_only=True)
        return outcome

    def rename(self, run_id: str, name: str) -> None:
        """The run's id follows its name. Its labels, tag, remark and baselines go along."""
        record = self._record(run_id)
        if validated(Named, {"name": name}).name != record.name:
            self._check_name(name)
            self._catalog.rename_upload(record, name)
            self._pool.scan(uploads_only=True)

    def delete(self, run_id: str) -> None:
        found = self._pool.runs.get(run_id)
        self._receiver.delete(self._record(run_id))
        self._pool.scan(uploads_only=True)
        for key in found.keys if found else ():
            self._pool.cache.discard(key)

    def _record(self, run_id: str) -> UploadRecord:
        found = self._pool.runs.get(run_id)
        if found and not isinstance(found, UploadedRun):
            raise ConflictError(f"{found.name} is a watched run. TraceLens never changes the watched folder.")
        record = self._catalog.upload(found.name) if found else None
        if record is None:
            raise NotFoundError(f"There is no upload with the id {run_id}.")
        return record

    def _check_name(self, name: str) -> None:
        """Only an upload of this very name may hold its id."""
        holder = self._pool.runs.get(run_id(name))
        if holder and not (isinstance(holder, UploadedRun) and holder.name == name):
            owner = "The upload" if isinstance(holder, UploadedRun) else "The watched run"
            raise ConflictError(f"{owner} {holder.name} has the name or id {name}. Choose another name.")

    def _check_readable(self, folder: Path) -> None:
        """The loads go on after the first has succeeded, and the listed run finds their results in the cache."""
        runs = self._finder.discovery_of(folder).scan(deep=False)
        if not runs:
            raise UnreadableError("The upload holds nothing that TraceLens reads.")
        trial = self._finder.trials[folder.name] = TrialRun(folder.name, runs[0].sources, runs[0].notices)
        try:
            self._pool.scan(uploads_only=True)
            opening = self._pool.begin_opening(trial.id)
            try:
                if not self._any_is_read(opening):
                    self._pool.complete(opening)
            finally:
                self._pool.end_opening(opening)
        finally:
            del self._finder.trials[folder.name]
            self._pool.scan(uploads_only=True)

    def _any_is_read(self, opening: Opening) -> bool:
        sources = {load.outcome: load.found for load in opening.loads.values()}
        for outcome in concurrent.futures.as_completed(sources):
            source = sources[outcome]
            try:
                if not outcome.result() and self._pool.cache.open(source.key, source.fetch).recordings:
                    return True
            except DamagedCacheError:
                return True  # it was read, and the cache was cleared since
        return False
