"""The runs that are held open, least recently used first."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from tracelens.pool.found import FoundRun
from tracelens.store.reader import Entry, RunData

# Stands for the Python objects of a recording, so that many runs with no table open are evicted too.
_RECORDING_OVERHEAD_BYTES = 16 * 1024


@dataclass(frozen=True)
class OpenRun:
    found: FoundRun
    data: RunData
    # By the name of their source.
    entries: dict[str, Entry]
    is_complete: bool

    @property
    def keys(self) -> set[str]:
        return {entry.key for entry in self.entries.values()}

    @property
    def memory_bytes(self) -> int:
        return sum(recording.open_bytes + _RECORDING_OVERHEAD_BYTES for recording in self.data.recordings)


class OpenRuns:
    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._runs: OrderedDict[str, OpenRun] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._runs)

    def get(self, run_id: str) -> OpenRun | None:
        with self._lock:
            if run_id in self._runs:
                self._runs.move_to_end(run_id)
            return self._runs.get(run_id)

    def put(self, run: OpenRun) -> None:
        with self._lock:
            self._runs[run.found.id] = run
            self._runs.move_to_end(run.found.id)
        self.trim()

    def drop(self, run_id: str) -> None:
        with self._lock:
            self._runs.pop(run_id, None)

    def trim(self) -> None:
        """The most recent run always stays, even if it alone is over the budget."""
        with self._lock:
            excess = sum(run.memory_bytes for run in self._runs.values()) - self._budget_bytes
            while excess > 0 and len(self._runs) > 1:
                excess -= self._runs.popitem(last=False)[1].memory_bytes

    def memory_bytes(self) -> int:
        with self._lock:
            return sum(run.memory_bytes for run in self._runs.values())

    def keys(self) -> set[str]:
        """The cache entries in use."""
        with self._lock:
            return {key for run in self._runs.values() for key in run.keys}
