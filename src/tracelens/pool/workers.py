"""Worker processes behind the Executor interface.

ProcessPoolExecutor would fail every job when one worker dies, re-run a script that has no main guard, and leave its
workers behind when the parent is killed. Here each worker has its own pipes, and ends when they close.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_START = "import sys; sys.path[:] = sys.argv[1:]; from tracelens.pool.workers import serve_stdio; serve_stdio()"
# About a second of work, which is worth what a worker needs for its start.
_BYTES_WORTH_A_WORKER = 100 * 2**20
# Up to here a job takes neither the memory that gets a process killed, nor the time that makes Ctrl-C wait.
_BYTES_SAFE_IN_OWN_PROCESS = 400 * 2**20


class WorkerCrashedError(Exception):
    """The process died during the job, most often for lack of memory."""


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-c", _START, *sys.path]
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert self._process.stdin
        assert self._process.stdout
        self._jobs, self._results = self._process.stdin, self._process.stdout

    def exchange(self, message: bytes) -> bytes:
        try:
            pickle.dump(message, self._jobs)
            self._jobs.flush()
            answer: bytes = pickle.load(self._results)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.stop()
            raise WorkerCrashedError from None
        return answer

    def is_alive(self) -> bool:
        try:
            self.exchange(pickle.dumps(int))
        except WorkerCrashedError:
            return False
        return True

    def terminate(self) -> None:
        self._process.terminate()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()
        for pipe in (self._jobs, self._results):
            with contextlib.suppress(OSError):
                pipe.close()


class WorkerProcesses(Executor):
    """Workers start when first needed."""

    def __init__(self, count: int) -> None:
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        self._all: set[_Worker] = set()
        self._closed = False
        self._count = count
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="tracelens-worker")
        # Has room for one job once this process takes part in the work.
        self._own_process = threading.Semaphore(0)

    def expect_only(self, work_bytes: Sequence[int]) -> None:
        """Before a command's first job, the size of each input. If all is small, it takes a share of the work itself.

        Workers are then started only for what lies beside the largest input. Sharing that one too would save about a
        second, and take half a second more CPU time for each worker.
        """
        if (total := sum(work_bytes)) <= _BYTES_SAFE_IN_OWN_PROCESS:
            at_once = min(self._count, 1 + (total - max(work_bytes, default=0)) // _BYTES_WORTH_A_WORKER)
            self._threads = ThreadPoolExecutor(at_once, thread_name_prefix="tracelens-worker")
            self._own_process.release()

    def submit(
        self, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        return self._threads.submit(self._run, pickle.dumps(partial(function, *args, **kwargs)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Running jobs are ended, not awaited: all that they make can be made again."""
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        workers = list(self._all)
        # All at once, since each takes a while to give its memory back.
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.stop()
        self._threads.shutdown(wait=wait)

    def _run(self, job: bytes) -> Any:
        succeeded, outcome = pickle.loads(self._answer_anywhere(job))
        if not succeeded:
            raise outcome
        return outcome

    def _answer_anywhere(self, job: bytes) -> bytes:
        if self._own_process.acquire(blocking=False):
            try:
                return _answer(job)
            finally:
                self._own_process.release()
        worker = self._take()
        try:
            answer = worker.exchange(job)
        except WorkerCrashedError:
            self._all.discard(worker)
            raise
        self._idle.put(worker)
        return answer

    def _take(self) -> _Worker:
        with contextlib.suppress(queue.Empty):
            # One that died while idle must not cost a load.
            while not (worker := self._idle.get_nowait()).is_alive():
                self._all.discard(worker)
            return worker
        worker = _Worker()
        self._all.add(worker)
        if self._closed:
            worker.stop()
        return worker


def serve_stdio() -> None:
    # Answering requests goes before loading.
    if hasattr(os, "nice"):
        os.nice(5)
    jobs, results = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    # What a plug-in prints must reach neither the pipe nor a JSON report; and Ctrl-C is the parent's to handle.
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_answer(pickle.load(jobs)), results)
            results.flush()


def _answer(job: bytes) -> bytes:
    try:
        return pickle.dumps((True, pickle.loads(job)()))
    except Exception as error:
        error.add_note(traceback.format_exc())
        try:
            answer = pickle.dumps((False, error))
            pickle.loads(answer)
        except Exception:
            return pickle.dumps((False, RuntimeError(traceback.format_exc())))
        return answer
