"""The pool: what is known about every run, and the way from a found run to an open one."""

import logging
import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

from tracelens.model.answers.runs import RunStatus
from tracelens.model.errors import NotFoundError, StillLoadingError, StorageError, UnreadableError
from tracelens.model.notices import Notice
from tracelens.model.schemas.mindinsight import MINDSPORE_INFO
from tracelens.model.settings import Settings
from tracelens.pool.finders import WatchedAndUploaded
from tracelens.pool.found import FoundRun, FoundSource
from tracelens.pool.open_runs import OpenRun, OpenRuns
from tracelens.pool.scheduler import Load, Scheduler, changing_notice
from tracelens.store.cache import DiskCache
from tracelens.store.manifest import DamagedCacheError
from tracelens.store.reader import Entry, RunData

logger = logging.getLogger(__name__)


# A file counts as settled when it has not changed for this long: briefly if someone waits, else to be sure.
_SETTLED_FOR_REQUEST_S = 0.3
_SETTLED_FOR_BACKGROUND_S = 2.0
_RETRY_FAILURE_AFTER_S = 10.0


@dataclass(eq=False)
class Opening:
    """A request for a run. It is ready to be completed when every load has an outcome."""

    found: FoundRun
    loads: dict[str, Load] = field(default_factory=dict)
    failures: dict[str, Notice] = field(default_factory=dict)
    data: RunData | None = None
    # The cache entries that it reads, which must stay until it ends.
    keys: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class PoolStatistics:
    runs: int
    open_runs: int
    open_bytes: int
    cache_bytes: int
    loads_waiting: int
    scan_seconds: float
    # "loaded", or the code of the notice that says why not.
    load_outcomes: dict[str, int]


class Pool:
    def __init__(
        self,
        discovery: WatchedAndUploaded,
        cache: DiskCache,
        executor: Executor,
        slots: int,
        budget_bytes: int,
        settings: Settings,
    ) -> None:
        self.discovery = discovery
        self._settings = settings
        self.cache = cache
        self.open_runs = OpenRuns(budget_bytes)
        self.runs: dict[str, FoundRun] = {}
        self._load_outcomes: Counter[str] = Counter()
        self._scan_seconds = 0.0
        self.scanned = threading.Event()
        self.is_watching = False
        self._slots = slots
        self._scheduler = Scheduler(cache, executor, slots, self._note_outcome)
        self._lock = threading.RLock()
        self._scan_lock = threading.Lock()
        self._failures: dict[str, tuple[float, Notice]] = {}
        # Weak, since a request that is cancelled while its opening begins never gets to end it.
        self._openings: weakref.WeakSet[Opening] = weakref.WeakSet()
        # Append-only sources whose entries of earlier passes were still in use when last looked at.
        self._grown: set[str] = set()
        self._listed: list[FoundRun] = []
        self._unvisited: dict[str, FoundRun] = {}
        self._ahead: deque[FoundSource] = deque()
        self._stop = threading.Event()

    def scan(self, *, deep: bool = True, uploads_only: bool = False) -> None:
        """`uploads_only` leaves the watched tree alone, which may be large, or meant to be scanned once."""
        with self._scan_lock:
            began = time.monotonic()
            listed = self.discovery.scan(deep=deep, uploads_only=uploads_only)
            if listed != self._listed:
                self._replace_runs(listed)
            self._scan_seconds = time.monotonic() - began
        self.scanned.set()

    def watch(self, interval_s: float) -> None:
        """Scan and load ahead in the background; with an interval of 0, scan once."""
        self.is_watching = True
        threading.Thread(target=self._watch, args=(interval_s,), name="tracelens-watch", daemon=True).start()

    def close(self, stop_workers: Callable[[], None]) -> None:
        self._stop.set()
        self._scheduler.close(stop_workers)
        self._drop_superseded(set)

    def statistics(self) -> PoolStatistics:
        return PoolStatistics(
            runs=len(self.runs),
            open_runs=len(self.open_runs),
            open_bytes=self.open_runs.memory_bytes(),
            cache_bytes=self.cache.used_bytes,
            loads_waiting=len(self._scheduler.loads) + len(self._ahead),
            scan_seconds=self._scan_seconds,
            load_outcomes=dict(self._load_outcomes),
        )

    def load_of(self, key: str) -> Load | None:
        return self._scheduler.loads.get(key)

    def status(self, run: FoundRun) -> RunStatus:
        # A source that is being followed is ready, though it may never stop growing.
        keys = [source.key for source in run.sources if not self._is_followed(source)]
        if any(key in self._scheduler.loads for key in keys):
            return "loading"
        unfailed = [key for key in keys if key not in self._failures]
        if not unfailed and len(keys) == len(run.sources):
            return "failed"
        return "ready" if all(key in self.cache for key in unfailed) else "queued"

    def begin_opening(self, run_id: str) -> Opening:
        """Start what the run needs, ahead of all background work. `end_opening` must follow."""
        listed = self.runs.get(run_id)
        found = self.discovery.refresh(listed) if listed else None
        if found is None:
            raise NotFoundError(f"There is no run with the id {run_id}.")
        if (held := self.open_runs.get(run_id)) and any(each.is_cut_short() for each in held.data.recordings):
            self.open_runs.drop(run_id)
        with self._lock:
            held = self.open_runs.get(run_id)
            opening = Opening(found, keys={*found.keys, *(held.keys if held else ())})
            if run_id in self.runs:  # or it was deleted meanwhile
                self.runs[run_id] = found
            self._openings.add(opening)
        if held and held.found is found and held.is_complete:
            opening.data = held.data
            return opening
        missing = [source for source in found.sources if source.key not in self.cache]
        youngest = min((abs(each.age_s) for each in missing if not each.family), default=_SETTLED_FOR_REQUEST_S)
        time.sleep(max(_SETTLED_FOR_REQUEST_S - youngest, 0))
        for source in sorted(missing, key=lambda source: -source.size):
            failed_at, failure = self._failures.get(source.key, (0.0, None))
            if failure and time.monotonic() - failed_at < _RETRY_FAILURE_AFTER_S:
                opening.failures[source.key] = failure
            elif source.is_unsettled():
                opening.failures[source.key] = changing_notice(source)
            else:
                with self._lock:
                    load = opening.loads[source.key] = self._scheduler.request(source, urgent=True)
                    opening.keys.add(load.found.key)
        return opening

    def complete(self, opening: Opening) -> RunData:
        if opening.data:
            return opening.data
        found, held = opening.found, self.open_runs.get(opening.found.id)
        if held and held.found is found and held.is_complete:
            return held.data  # another request waited for the same loads, and its answers are worth sharing
        entries: dict[str, Entry] = {}
        failures = []
        for source in found.sources:
            load, earlier = opening.loads.get(source.key), held.entries.get(source.source.name) if held else None
            if failure := load.outcome.result() if load else opening.failures.get(source.key):
                failures.append(failure)
            key = load.found.key if load else source.key
            if not failure and not (earlier and earlier.key == key):
                entries[source.source.name] = self.cache.open(key, source.fetch)
            elif earlier and (not failure or failure.code == "still_changing"):
                entries[source.source.name] = earlier
        data = RunData(found.name, list(entries.values()), [*found.notices, *failures], self._settings)
        # A file that only describes a profile does not make up for the loss of the profile itself.
        only_described = all(recording.info.format == MINDSPORE_INFO for recording in data.recordings)
        if not data.recordings or (only_described and data.notices):
            raise _nothing_read(data.notices)
        self.open_runs.put(OpenRun(found, data, entries, is_complete=not failures))
        return data

    def end_opening(self, opening: Opening) -> None:
        with self._lock:
            self._openings.discard(opening)

    def discard_damaged(self, run_id: str, damage: DamagedCacheError) -> None:
        self.open_runs.drop(run_id)
        self.cache.discard(damage.key)
        # Where one entry is damaged others may be, and each would otherwise cost the request another attempt.
        for source in self.runs[run_id].sources if run_id in self.runs else ():
            try:
                self.cache.open(source.key, source.fetch)
            except DamagedCacheError:
                self.cache.discard(source.key)

    def _is_followed(self, source: FoundSource) -> bool:
        if not source.family or source.key in self._failures:
            return False
        return source.key in self.cache or self.cache.newest_of(source.family) is not None

    def _drop_superseded(self, in_use: Callable[[], set[str]], only: str | None = None) -> None:
        with self._lock:
            superseded = {family: self.cache.superseded(family) for family in ([only] if only else self._grown)}
            spared = in_use() if any(superseded.values()) else set()
            self._grown.difference_update(superseded)
            self._grown.update(family for family, keys in superseded.items() if spared.intersection(keys))
            for key in {key for keys in superseded.values() for key in keys} - spared:
                self.cache.discard(key)

    def _replace_runs(self, listed: list[FoundRun]) -> None:
        runs = {run.id: run for run in sorted(listed, key=lambda run: run.name)}
        keys = {key for run in listed for key in run.keys} if self._failures else set()
        with self._lock:
            known = set(self._listed)
            self._unvisited |= {run.id: run for run in listed if run not in known}
            for gone in self.runs.keys() - runs.keys():
                self.open_runs.drop(gone)
                self._unvisited.pop(gone, None)
            self._failures = {key: failure for key, failure in self._failures.items() if key in keys}
            self.runs, self._listed = runs, listed

    def _watch(self, interval_s: float) -> None:
        while not self._stop.is_set():
            try:
                if interval_s or not self.scanned.is_set():
                    self.scan()
                self._queue_settled_runs()
                self._drop_superseded(self._keys_in_use)
            except Exception:
                logger.exception("A scan failed; the next one will try again")
            self._stop.wait(interval_s or _SETTLED_FOR_BACKGROUND_S)

    def _queue_settled_runs(self) -> None:
        with self._lock:
            for run in list(self._unvisited.values()):
                # Its own clock tells the age where the file server's is off.
                unchanged_s = time.monotonic() - run.found_at
                ages = [max(source.age_s, unchanged_s) for source in run.sources if not source.family]
                if all(age > _SETTLED_FOR_BACKGROUND_S for age in ages):
                    self._ahead.extend(run.sources)
                    del self._unvisited[run.id]
        self._load_ahead()

    def _load_ahead(self) -> None:
        """Feed the scheduler a few at a time, and stop before the cache is full: the rest loads on request."""
        while len(self._scheduler.loads) <= self._slots and not self._stop.is_set():
            try:
                source = self._ahead.popleft()
            except IndexError:
                return
            if not self.cache.has_room:
                self._ahead.clear()
            elif source.key not in self.cache and source.key not in self._failures:
                self._scheduler.request(source, urgent=False)

    def _note_outcome(self, source: FoundSource, failure: Notice | None) -> None:
        with self._lock:
            self._load_outcomes[failure.code if failure else "loaded"] += 1
            self._failures.pop(source.key, None)
            if failure and failure.code != "still_changing":
                self._failures[source.key] = time.monotonic(), failure
        if source.family:
            self._drop_superseded(self._keys_in_use, source.family)
        self.cache.trim(lambda: {source.key} | self._keys_in_use())
        self._load_ahead()

    def _keys_in_use(self) -> set[str]:
        with self._lock:
            return self.open_runs.keys() | {key for opening in self._openings for key in opening.keys}


def _nothing_read(notices: Sequence[Notice]) -> Exception:
    reasons = " ".join(f"{notice.file}: {notice.message}" if notice.file else notice.message for notice in notices[:5])
    if len(notices) > 5:
        reasons += f" There are {len(notices) - 5} more notices."
    codes = {notice.code for notice in notices}
    if "still_changing" in codes:
        return StillLoadingError(reasons)
    return (StorageError if "storage_unavailable" in codes else UnreadableError)(f"Nothing could be read. {reasons}")
