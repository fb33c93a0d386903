"""A Dask cluster behind the Executor interface. Its workers must see the runs and the data folder at the same paths."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

import distributed

from tracelens.model.errors import ParameterError, UnreadableError
from tracelens.pool.workers import WorkerCrashedError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 10
NO_WORKER_TIMEOUT_S = 30
_POLL_S = 1
_MAX_JOBS_AT_ONCE = 1024


class DaskCluster(Executor):
    """Dask's own executor would wait for ever on a cluster without workers, and shares the results of equal calls."""

    def __init__(self, address: str) -> None:
        logging.getLogger("distributed").setLevel(logging.ERROR)
        self._address = address
        try:
            # Checked first, because a client that fails on its address also fails to close.
            distributed.comm.addressing.get_address_host_port(address, strict=False)
            self._client = self._connect()
        except (OSError, ValueError, TypeError) as error:
            raise ParameterError(f"--scheduler {address} cannot be reached: {error}") from None
        self._connecting = threading.Lock()
        self._closing = threading.Event()
        self._threads = ThreadPoolExecutor(_MAX_JOBS_AT_ONCE, thread_name_prefix="tracelens-dask")

    @property
    def threads(self) -> int:
        return int(sum(self._client.nthreads().values()))

    def submit(
        self, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        return self._threads.submit(self._run, partial(function, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closing.set()
        self._threads.shutdown(wait=wait, cancel_futures=True)
        self._client.close()

    def _connect(self) -> Any:
        return distributed.Client(self._address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]

    def _connected(self) -> Any:
        """A client that has missed its scheduler for CONNECT_TIMEOUT_S closes for good, but a server goes on."""
        # Jobs that waited for a failed attempt fail with it, rather than each trying in turn.
        deadline = time.monotonic() + CONNECT_TIMEOUT_S / 2
        with self._connecting:
            while self._client.status in ("connecting", "closing") and not self._closing.wait(_POLL_S / 10):
                pass
            if self._client.status == "closed" and time.monotonic() < deadline and not self._closing.is_set():
                with contextlib.suppress(OSError):
                    self._client = self._connect()
            return self._client

    def _run(self, job: Callable[[], Result]) -> Result:
        try:
            future = self._connected().submit(job, pure=False)
            try:
                self._await(future)
                return future.result()  # type: ignore[no-any-return]
            finally:
                # Otherwise a job that was given up runs when a worker comes.
                future.release()
        except distributed.KilledWorker:
            raise WorkerCrashedError from None
        except (distributed.client.ClosedClientError, CancelledError, distributed.comm.core.CommClosedError):
            raise UnreadableError("The connection to the Dask scheduler was lost.") from None

    def _await(self, future: Any) -> None:
        """The scheduler runs a job again if its worker is lost."""
        seen_workers_at = time.monotonic()
        while not self._closing.is_set():
            # `result` would not tell the end of the wait from a TimeoutError of the job, as NFS raises it.
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=_POLL_S)
                return
            with contextlib.suppress(OSError):
                if self._client.status == "running" and self.threads:
                    seen_workers_at = time.monotonic()
            if time.monotonic() - seen_workers_at > NO_WORKER_TIMEOUT_S:
                raise UnreadableError(f"The Dask cluster has had no worker for {NO_WORKER_TIMEOUT_S} seconds.")
        raise UnreadableError("TraceLens is shutting down.")
