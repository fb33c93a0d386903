"""Long work that a request starts and later asks about. Jobs are remembered until the service stops."""

import logging
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tracelens.model.answers.jobs import Job
from tracelens.model.errors import NotFoundError, StillLoadingError, TraceLensError, os_reason

logger = logging.getLogger(__name__)

MAX_UNFINISHED_JOBS = 100
_REMEMBERED = 1000
_AT_ONCE = 2


# Does the work, keeps `done` and `total` current, gives up once the event is set, and returns the closing message.
Work = Callable[[Job, threading.Event], str]


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="tracelens-job")

    def start(self, kind: str, run_id: str, work: Work) -> Job:
        with self._lock:
            finished = [job.id for job in self._jobs.values() if job.status in ("succeeded", "failed")]
            if len(self._jobs) - len(finished) >= MAX_UNFINISHED_JOBS:
                raise StillLoadingError(f"{MAX_UNFINISHED_JOBS} jobs are already waiting.")
            for forgotten in finished[:-_REMEMBERED]:
                del self._jobs[forgotten]
            job = Job(id=uuid.uuid4().hex, kind=kind, run_id=run_id)
            self._jobs[job.id] = job
        self._threads.submit(self._run, job, work)
        return job

    def get(self, job_id: str) -> Job:
        if job := self._jobs.get(job_id):
            return job
        raise NotFoundError("There is no job with this id. Jobs are forgotten when the service stops.")

    def close(self) -> None:
        self._stopping.set()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, job: Job, work: Work) -> None:
        job.status = "running"
        try:
            job.message = work(job, self._stopping)
        except TraceLensError as error:
            job.message = str(error)
        except OSError as error:
            job.message = f"A file could not be read or written: {os_reason(error)}."
        except Exception as error:
            logger.exception("The %s job failed", job.kind)
            job.message = f"The job failed ({type(error).__name__}); the log has the details."
        else:
            job.status = "succeeded"
            return
        job.status = "failed"
