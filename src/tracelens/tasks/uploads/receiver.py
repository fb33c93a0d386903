"""From a request's body to a run in the catalog, and back out of it."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import aiofiles

from tracelens.model.errors import ConflictError, StalledError, TooLargeError, UnreadableError, storage_error
from tracelens.model.settings import UploadLimits
from tracelens.model.user_data import UploadQuery, parse_labels
from tracelens.pool.discovery import Discovery
from tracelens.pool.found import ROOT_NAME
from tracelens.store.catalog import Catalog, UploadRecord
from tracelens.store.syncing import sync_to_disk
from tracelens.tasks.uploads.archives import CHUNK_BYTES, HEAD_BYTES, format_of
from tracelens.tasks.uploads.claims import Claim, end_abandoned_claims
from tracelens.tasks.uploads.unpack import content_digest, require_room, unpack

Outcome = Literal["created", "replaced", "unchanged"]

STALL_TIMEOUT_S = 300.0
_UNPACKED_AT_ONCE = 4
_RUNS_NAMED = 10


class Receiver:
    """`check_readable` loads a folder far enough to know that something in it can be read, and raises if not."""

    def __init__(
        self,
        folder: Path,
        catalog: Catalog,
        limits: UploadLimits,
        discovery_of: Callable[[Path], Discovery],
        check_readable: Callable[[Path], None],
    ) -> None:
        self.limits = limits
        self._folder = folder
        self._catalog = catalog
        self._discovery_of = discovery_of
        self._check_readable = check_readable
        self._stop = threading.Event()
        # Not the event loop's threads: unpacking takes minutes, and other requests need those.
        self._threads = ThreadPoolExecutor(_UNPACKED_AT_ONCE, thread_name_prefix="tracelens-upload")

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(wait=False)

    def sweep(self) -> None:
        end_abandoned_claims(self._folder, self._catalog)

    async def receive(self, query: UploadQuery, body: AsyncIterator[bytes], declared_bytes: int) -> Outcome:
        self._check_size(declared_bytes)
        with _storage_explained():
            claim = await asyncio.to_thread(self._begin, declared_bytes)
            try:
                await self._spool(body, claim.scratch / "archive", must_be_archive=not query.file_name)
            except BaseException:
                await asyncio.shield(asyncio.to_thread(claim.end))
                raise
            # From here the thread owns the claim, whatever becomes of the request.
            return await asyncio.shield(asyncio.wrap_future(self._threads.submit(self._accept, query, claim)))

    def delete(self, record: UploadRecord) -> None:
        with _storage_explained(), Claim.on(self._folder, self._catalog, record.folder):
            self._catalog.delete_upload(record)

    def _check_size(self, size: int) -> None:
        if size > self.limits.archive_mb * 2**20:
            raise TooLargeError(
                f"The body is larger than {self.limits.archive_mb:,} MiB, the server's --max-upload-mb."
            )

    def _begin(self, declared_bytes: int) -> Claim:
        self.sweep()
        with ExitStack() as unless_ready:
            claim = unless_ready.enter_context(Claim.on(self._folder, self._catalog))
            claim.scratch.mkdir()
            require_room(claim.scratch, declared_bytes)
            unless_ready.pop_all()
        return claim

    async def _spool(self, body: AsyncIterator[bytes], path: Path, *, must_be_archive: bool) -> None:
        head, pending, received = b"", bytearray(), 0
        async with aiofiles.open(path, "wb") as file:
            while (chunk := await _next_chunk(body)) is not None:
                received += len(chunk)
                self._check_size(received)
                if must_be_archive and len(head) < HEAD_BYTES and len(head := head + chunk[:HEAD_BYTES]) >= HEAD_BYTES:
                    format_of(head)
                pending += chunk
                if len(pending) >= 4 * CHUNK_BYTES:
                    await asyncio.to_thread(require_room, path, len(pending))
                    await file.write(pending)
                    pending.clear()
            await file.write(pending)

    def _accept(self, query: UploadQuery, claim: Claim) -> Outcome:
        with claim:
            archive, unpacked = claim.scratch / "archive", claim.scratch.resolve() / "files"
            files = unpack(archive, unpacked, self.limits, self._stop, query.file_name)
            archive.unlink()
            top = self._run_folder(unpacked)
            prefix = "" if top == unpacked else top.relative_to(unpacked).as_posix() + "/"
            inner = _lost_folder_name(top)
            files = {inner + name.removeprefix(prefix): file for name, file in files.items() if name.startswith(prefix)}
            (claim.folder / inner).parent.mkdir(exist_ok=True)
            top.rename(claim.folder / inner)
            for folder in (claim.folder, self._folder, self._folder.parent):
                sync_to_disk(folder)
            size = sum(file.size for file in files.values())
            record = UploadRecord(query.name, claim.folder.name, content_digest(files), size, 0)
            while not (outcome := self._commit(query, record)):
                pass
            return outcome

    def _run_folder(self, unpacked: Path) -> Path:
        discovery = self._discovery_of(unpacked)
        names = [run.name for run in discovery.scan()]
        if not names:
            hints = "".join(f" {notice.file}: {notice.message}" for notice in discovery.root_notices)
            raise UnreadableError(f"The upload holds no profile, summary or dump, outside hidden folders.{hints}")
        # Runs come outermost first. One that holds all the others is the upload, as it would be for `report`.
        if names[0] != ROOT_NAME and not all(name.startswith(names[0] + "/") for name in names[1:]):
            shown = ", ".join(sorted(names)[:_RUNS_NAMED])
            if len(names) > _RUNS_NAMED:
                shown += ", ..."
            raise UnreadableError(f"The archive holds {len(names)} runs: {shown}. Upload each by itself.")
        return discovery.folder_of(names[0])

    def _commit(self, query: UploadQuery, record: UploadRecord) -> Outcome | None:
        """None if another request changed the name's upload meanwhile."""
        labels = parse_labels(query.label)
        earlier = self._catalog.upload(query.name)
        is_same = earlier is not None and earlier.content_sha256 == record.content_sha256
        if earlier and is_same and _bytes_below(self._folder / earlier.folder) == record.unpacked_bytes:
            return "unchanged" if self._catalog.put_upload(earlier, labels, earlier) else None
        if earlier and not is_same and not query.replace:
            raise ConflictError(
                f"An upload named {query.name} has other content. Choose another name, or replace it "
                "(replace=true, or push --replace)."
            )
        self._check_readable(self._folder / record.folder)
        with ExitStack() as stack:
            if earlier:
                stack.enter_context(Claim.on(self._folder, self._catalog, earlier.folder))
            uploaded_ns = earlier.uploaded_ns if earlier and is_same else time.time_ns()
            if not self._catalog.put_upload(replace(record, uploaded_ns=uploaded_ns), labels, earlier):
                return None
        if is_same:
            return "unchanged"
        return "replaced" if earlier else "created"


def _lost_folder_name(top: Path) -> str:
    """MindSpore's profiler folder is told by its name. Packed without it, its subfolders would not be read."""
    names = {path.name for path in top.iterdir()}
    is_profiler = names & {"host_info", "framework"} and any(name.startswith("profiler_info") for name in names)
    return "profiler/" if is_profiler else ""


def _bytes_below(folder: Path) -> int:
    """Without the hidden folder of msprof's output. An upload has no hidden files of its own."""
    paths = (path for path in folder.rglob("*") if not path.relative_to(folder).parts[0].startswith("."))
    try:
        return sum(path.stat().st_size for path in paths if path.is_file())
    except FileNotFoundError:
        return 0  # it is being deleted


async def _next_chunk(body: AsyncIterator[bytes]) -> bytes | None:
    try:
        async with asyncio.timeout(STALL_TIMEOUT_S):
            return await anext(body, None)
    except TimeoutError:
        raise StalledError(f"Nothing arrived for {STALL_TIMEOUT_S:g} seconds.") from None


@contextmanager
def _storage_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise storage_error(error) from error
