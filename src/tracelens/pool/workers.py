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
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import IO, Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_START = "import sys; sys.path[:] = sys.argv[1:]; from tracelens.pool.workers import serve_stdio; serve_stdio()"


class WorkerCrashedError(Exception):
    """The process died during the job, most often for lack of memory."""


class _Worker:
    def __init__(self, pid: int, jobs: IO[bytes], results: IO[bytes], wait: Callable[[], object]) -> None:
        self._pid = pid
        self._jobs = jobs
        self._results = results
        self._wait = wait
        self._stopping = threading.Lock()

    @classmethod
    def start(cls) -> "_Worker":
        command = [sys.executable, "-c", _START, *sys.path]
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert process.stdin
        assert process.stdout
        return cls(process.pid, process.stdin, process.stdout, process.wait)

    @classmethod
    def fork(cls) -> "_Worker":
        (job_reader, job_writer), (result_reader, result_writer) = os.pipe(), os.pipe()
        with warnings.catch_warnings():
            # The only other threads are idle ones of the allocator, which prepares for a fork.
            warnings.simplefilter("ignore", DeprecationWarning)
            pid = os.fork()
        if not pid:
            try:
                os.close(job_writer)
                os.close(result_reader)
                _serve(job_reader, result_writer)
            finally:
                os._exit(0)
        os.close(job_reader)
        os.close(result_writer)
        return cls(pid, os.fdopen(job_writer, "wb"), os.fdopen(result_reader, "rb"), partial(os.waitpid, pid, 0))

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
        # Once it has been waited for, its number may be another process's.
        if not self._stopping.locked():
            with contextlib.suppress(OSError):
                os.kill(self._pid, signal.SIGTERM)

    def stop(self) -> None:
        if not self._stopping.acquire(blocking=False):
            return
        with contextlib.suppress(OSError):
            os.kill(self._pid, signal.SIGTERM)
            self._wait()
        for pipe in (self._jobs, self._results):
            with contextlib.suppress(OSError):
                pipe.close()


class WorkerProcesses(Executor):
    """Workers start when first needed. `fork_now` saves their imports, but only a process without threads may ask."""

    def __init__(self, count: int, *, fork_now: bool = False) -> None:
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        self._all: set[_Worker] = set()
        self._closed = False
        if fork_now and sys.platform == "linux":
            for _ in range(count):
                self._idle.put(self._adopt(_Worker.fork()))
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="tracelens-worker")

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
        worker = self._take()
        try:
            answer = worker.exchange(job)
        except WorkerCrashedError:
            self._all.discard(worker)
            raise
        self._idle.put(worker)
        succeeded, outcome = pickle.loads(answer)
        if not succeeded:
            raise outcome
        return outcome

    def _take(self) -> _Worker:
        with contextlib.suppress(queue.Empty):
            # One that died while idle must not cost a load.
            while not (worker := self._idle.get_nowait()).is_alive():
                self._all.discard(worker)
            return worker
        return self._adopt(_Worker.start())

    def _adopt(self, worker: _Worker) -> _Worker:
        self._all.add(worker)
        if self._closed:
            worker.stop()
        return worker


def serve_stdio() -> None:
    # Answering requests goes before loading.
    if hasattr(os, "nice"):
        os.nice(5)
    _serve(0, os.dup(1))


def _serve(job_descriptor: int, result_descriptor: int) -> None:
    # What a plug-in prints must reach neither the pipe nor a JSON report; and Ctrl-C is the parent's to handle.
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    jobs, results = os.fdopen(job_descriptor, "rb"), os.fdopen(result_descriptor, "wb")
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
