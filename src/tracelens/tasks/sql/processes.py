"""The processes that run queries, and their limits.

DuckDB can neither be interrupted inside one function call nor count all that it allocates. A process can be ended.
"""

import concurrent.futures
import contextlib
import mmap
import threading
import time
from pathlib import Path

from tracelens.model.abandoning import Abandoned, stop_if_abandoned
from tracelens.model.errors import SqlStoppedError
from tracelens.model.settings import QUERIES_AT_ONCE
from tracelens.pool.workers import WorkerCrashedError, WorkerProcesses
from tracelens.tasks.sql.job import SqlJob, SqlResult, answer, prepare

_POLL_S = 0.02
# Beyond the limit, so that DuckDB's own refusal, which says more, usually comes first.
_MEMORY_MARGIN_BYTES = 128 * 2**20
# A process that holds on to more than this after a query is not kept for the next.
_IDLE_GROWTH_BYTES = 128 * 2**20


class _Process:
    def __init__(self) -> None:
        self._workers = WorkerProcesses(1)
        self._pid = 0
        self._bytes_at_start = 0

    def run(self, job: SqlJob) -> SqlResult:
        # A worker that has died since the last query is replaced here.
        pid = self._workers.submit(prepare, [job.views_of.__module__]).result()
        if pid != self._pid:
            self._pid, self._bytes_at_start = pid, _private_bytes(pid)
        deadline = time.monotonic() + job.seconds
        running = self._workers.submit(answer, job)
        while not concurrent.futures.wait([running], _POLL_S).done:
            stop_if_abandoned()
            if time.monotonic() > deadline:
                raise SqlStoppedError(f"The query was interrupted at its time limit of {job.seconds:g} s.")
            if self.growth_bytes > job.memory_mb * 2**20 + _MEMORY_MARGIN_BYTES:
                raise SqlStoppedError(f"The query was interrupted at its memory limit of {job.memory_mb:,} MiB.")
        return running.result()

    @property
    def growth_bytes(self) -> int:
        return _private_bytes(self._pid) - self._bytes_at_start

    def end(self) -> None:
        self._workers.shutdown()


class QueryProcesses:
    """Each query has a process to itself. A few stay afterwards, so that the next need not wait for imports."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()

    def run(self, job: SqlJob) -> SqlResult:
        with self._lock:
            process = self._idle.pop() if self._idle else _Process()
            self._busy.add(process)
        may_still_run = False
        try:
            return process.run(job)
        except WorkerCrashedError:
            raise SqlStoppedError("The query's process died, perhaps for lack of memory.") from None
        except (SqlStoppedError, Abandoned, KeyboardInterrupt):
            may_still_run = True
            raise
        finally:
            self._put_back(process, is_fit=not may_still_run and process.growth_bytes < _IDLE_GROWTH_BYTES)

    def close(self) -> None:
        with self._lock:
            processes = [*self._idle, *self._busy]
            self._idle.clear()
            self._busy.clear()
        for process in processes:
            process.end()

    def _put_back(self, process: _Process, *, is_fit: bool) -> None:
        with self._lock:
            is_kept = is_fit and process in self._busy and len(self._idle) < QUERIES_AT_ONCE
            self._busy.discard(process)
            if is_kept:
                self._idle.append(process)
        if not is_kept:
            process.end()


def _private_bytes(pid: int) -> int:
    """Without mapped files, such as the store's. 0 where the system does not say, and DuckDB's limit alone holds."""
    with contextlib.suppress(OSError):
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_bytes().split()
        return (int(resident) - int(shared)) * mmap.PAGESIZE
    return 0
