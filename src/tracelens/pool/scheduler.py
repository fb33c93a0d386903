"""The queue of loads. Priority applies to single jobs, so an urgent load overtakes a large one in mid-file."""

import contextlib
import logging
import shutil
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path

from tracelens.loaders.base import SplittingLoader
from tracelens.model.errors import UnreadableError, is_storage_failure, os_reason
from tracelens.model.notices import Notice, unreadable_notice
from tracelens.pool.found import FoundSource
from tracelens.pool.job import follow_source, load_source
from tracelens.pool.workers import WorkerCrashedError
from tracelens.store.cache import DiskCache
from tracelens.store.manifest import DamagedCacheError

logger = logging.getLogger(__name__)


class Load:
    """`outcome` is None once the entry is in the cache, or else the notice that says why it is not."""

    def __init__(self, found: FoundSource) -> None:
        self.found = found
        self.outcome: Future[Notice | None] = Future()
        self.urgent = False
        self.has_begun = False
        self.staging: Path | None = None
        self.steps: deque[Callable[[], None]] = deque()
        self.pieces = 0
        self.pieces_done = 0

    @property
    def bytes_done(self) -> int:
        return self.found.size if self.outcome.done() else self.found.size * self.pieces_done // (self.pieces + 1)


def changing_notice(found: FoundSource) -> Notice:
    message = "This is still being written; it will be read once it stops changing."
    return Notice(code="still_changing", severity="warning", message=message, file=found.source.name)


class Scheduler:
    def __init__(
        self, cache: DiskCache, executor: Executor, slots: int, on_done: Callable[[FoundSource, Notice | None], None]
    ) -> None:
        self._cache = cache
        self._executor = executor
        self._on_done = on_done
        self._changed = threading.Condition()
        self._closed = False
        self.loads: dict[str, Load] = {}
        # For each append-only source, the load that is queued or running, and at most one that waits for it to end.
        self._passes: dict[str, list[Load]] = {}
        # The loads that have a step waiting: those that someone has asked for, and those that are loaded ahead.
        self._urgent: OrderedDict[str, Load] = OrderedDict()
        self._background: OrderedDict[str, Load] = OrderedDict()
        self._threads = [threading.Thread(target=self._work, name="tracelens-load", daemon=True) for _ in range(slots)]
        for thread in self._threads:
            thread.start()

    def request(self, found: FoundSource, *, urgent: bool) -> Load:
        """Everyone who asks for the same files shares one load."""
        with self._changed:
            passes = self._passes.setdefault(found.family, []) if found.family else []
            # A pass reads to the end of the file, so one that has yet to begin will see all that was found.
            load = self.loads.get(found.key) or next((each for each in passes if not each.has_begun), None)
            if load is None:
                load = self.loads[found.key] = Load(found)
                passes.append(load)
                if len(passes) == 1:
                    self._offer(load, [partial(self._begin, load)], first=False)
            if urgent:
                for needed in passes or [load]:
                    needed.urgent = True
                    if self._background.pop(needed.found.key, None):
                        self._urgent[needed.found.key] = needed
            return load

    def close(self, stop_workers: Callable[[], None]) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        stop_workers()
        for thread in self._threads:
            thread.join()
        for load in list(self.loads.values()):
            self._end(load, Notice(code="load_cancelled", severity="error", message="TraceLens is shutting down."))

    def _offer(self, load: Load, steps: list[Callable[[], None]], *, first: bool = True) -> None:
        with self._changed:
            load.steps.extend(steps)
            queue = self._urgent if load.urgent else self._background
            queue[load.found.key] = load
            # A load that has begun goes first, so that few are half done at once.
            queue.move_to_end(load.found.key, last=not first)
            self._changed.notify(len(steps))

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._urgent or self._background)
                if self._closed:
                    return
                queue = self._urgent or self._background
                key, load = next(iter(queue.items()))
                step = load.steps.popleft()
                load.has_begun = True
                if not load.steps:
                    del queue[key]
            try:
                step()
            except Exception as error:
                if not self._closed:
                    self._end(load, _failure(load.found, error))

    def _begin(self, load: Load) -> None:
        found = load.found
        if found.key in self._cache:
            self._end(load, None)
            return
        if found.is_unsettled():
            self._end(load, changing_notice(found))
            return
        load.staging = self._cache.new_staging()
        (load.staging / "scratch").mkdir()
        pieces = []
        if isinstance(found.loader, SplittingLoader):
            # The load itself reports a file that cannot be opened.
            with contextlib.suppress(OSError):
                pieces = list(found.loader.split(found.source, load.staging / "scratch"))
        load.pieces = len(pieces)
        self._offer(load, [partial(self._run_piece, load, piece) for piece in pieces] or [partial(self._finish, load)])

    def _run_piece(self, load: Load, piece: Callable[[], object]) -> None:
        # The last step redoes what a piece left undone, and reports the cause if it fails too.
        with contextlib.suppress(Exception):
            self._executor.submit(piece).result()
        with self._changed:
            load.pieces_done += 1
            if load.pieces_done == load.pieces:
                self._offer(load, [partial(self._finish, load)])

    def _finish(self, load: Load) -> None:
        assert load.staging
        found, entry = load.found, load.staging / "entry"
        try:
            self._read(found, load.staging / "scratch", entry)
        except WorkerCrashedError:
            # The cause may have lain outside the file, as when a machine ran short of memory.
            (afresh := load.staging / "retry").mkdir()
            self._read(found, afresh, entry)
        if found.is_unsettled():
            self._end(load, changing_notice(found))
            return
        self._cache.publish(found.key, entry)
        if found.family:
            self._cache.note_newest(found.family, found.key)
        self._end(load, None)

    def _read(self, found: FoundSource, scratch: Path, entry: Path) -> None:
        places = found.source, scratch, entry
        if not found.family:
            self._executor.submit(load_source, found.loader, *places, found.settings).result()
            return
        try:
            self._executor.submit(follow_source, found.loader, *places, self._cache.newest_of(found.family)).result()
        except DamagedCacheError:
            self._executor.submit(follow_source, found.loader, *places, None).result()

    def _end(self, load: Load, failure: Notice | None) -> None:
        if load.staging:
            shutil.rmtree(load.staging, ignore_errors=True)
        try:
            self._on_done(load.found, failure)
        finally:
            with self._changed:
                self.loads.pop(load.found.key, None)
                if load.found.family:
                    self._start_next_pass(load.found.family, load)
            load.outcome.set_result(failure)

    def _start_next_pass(self, family: str, ended: Load) -> None:
        if waiting := [load for load in self._passes.pop(family) if load is not ended]:
            self._passes[family] = waiting
            self._offer(waiting[0], [partial(self._begin, waiting[0])], first=False)


def _failure(found: FoundSource, error: Exception) -> Notice:
    name = found.source.name
    if found.is_unsettled():
        return changing_notice(found)
    if isinstance(error, OSError) and is_storage_failure(error):
        message = f"The data folder cannot be written: {os_reason(error)}."
        return Notice(code="storage_unavailable", severity="error", message=message, file=name)
    if isinstance(error, UnreadableError | OSError):
        return unreadable_notice(error, name)
    if isinstance(error, WorkerCrashedError | MemoryError):
        message = "The worker process died while reading this, perhaps for lack of memory."
        return Notice(code="worker_crashed", severity="error", message=message, file=name)
    logger.error("The loader %s failed on %s: %r", found.loader.name, name, error)
    logger.debug("Where it failed", exc_info=error)
    message = f"The loader {found.loader.name} failed on this ({type(error).__name__}); the log has the details."
    return Notice(code="loader_failed", severity="error", message=message, file=name)
