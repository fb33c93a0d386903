"""The runs that are held open, least recently used first."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass

from tracelens.pool.found import FoundRun
from tracelens.pool.held_bytes import remembered_bytes
from tracelens.store.reader import Entry, RunData

# Stands for the Python objects of a recording, so that many runs with no table open are evicted too.
_RECORDING_OVERHEAD_BYTES = 16 * 1024
# Only work makes a run grow. It is measured again after this many times the work that measuring it took.
_WORK_BETWEEN_MEASUREMENTS = 4


@dataclass(eq=False)
class OpenRun:
    found: FoundRun
    data: RunData
    # By the name of their source.
    entries: dict[str, Entry]
    is_complete: bool
    # Its tables and remembered answers, when they were last measured.
    memory_bytes: int = 0
    work_until_measured_s: float = 0.0

    @property
    def keys(self) -> set[str]:
        return {entry.key for entry in self.entries.values()}

    def measure(self) -> int:
        began = time.thread_time()
        tables = sum(recording.open_bytes + _RECORDING_OVERHEAD_BYTES for recording in self.data.recordings)
        answers = remembered_bytes(self.data)
        self.work_until_measured_s = _WORK_BETWEEN_MEASUREMENTS * (time.thread_time() - began)
        return tables + answers


class OpenRuns:
    """The most recent run always stays, even if it alone is over the budget."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._runs: OrderedDict[str, OpenRun] = OrderedDict()
        self._total_bytes = 0
        self._to_measure: set[str] = set()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._runs)

    def get(self, run_id: str) -> OpenRun | None:
        with self._lock:
            if run_id in self._runs:
                self._runs.move_to_end(run_id)
            return self._runs.get(run_id)

    def put(self, run: OpenRun) -> None:
        with self._lock:
            self.drop(run.found.id)
            self._runs[run.found.id] = run
            self._to_measure.add(run.found.id)
        self._trim()

    def drop(self, run_id: str) -> None:
        with self._lock:
            if run := self._runs.pop(run_id, None):
                self._total_bytes -= run.memory_bytes
                self._to_measure.discard(run_id)

    def note_work(self, run_id: str, seconds: float) -> None:
        """After a question, which may have opened tables and left answers."""
        with self._lock:
            if run := self._runs.get(run_id):
                run.work_until_measured_s -= seconds
                if run.work_until_measured_s <= 0:
                    self._to_measure.add(run_id)
        self._trim()

    def memory_bytes(self) -> int:
        self._measure()
        return self._total_bytes

    def keys(self) -> set[str]:
        """The cache entries in use."""
        with self._lock:
            return {key for run in self._runs.values() for key in run.keys}

    def _trim(self) -> None:
        # The size of a single run changes nothing, so a command never pays for measuring it.
        if len(self._runs) > 1:
            self._measure()
        with self._lock:
            while self._total_bytes > self._budget_bytes and len(self._runs) > 1:
                self.drop(next(iter(self._runs)))

    def _measure(self) -> None:
        with self._lock:
            due = {run_id: self._runs[run_id] for run_id in self._to_measure}
            self._to_measure.clear()
        for run_id, run in due.items():
            size = run.measure()
            with self._lock:
                if self._runs.get(run_id) is run:
                    self._total_bytes += size - run.memory_bytes
                    run.memory_bytes = size
