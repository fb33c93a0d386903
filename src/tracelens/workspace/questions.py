"""The threads that work out answers for an event loop.

They are not the loop's own threads, which stay free for listing runs and the like.
"""

import asyncio
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from tracelens.model.abandoning import unless_abandoned
from tracelens.model.errors import TimedOutError
from tracelens.model.settings import QUESTIONS_AT_ONCE

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class _Request:
    time_limit_s: float | None = None
    arrived_at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, order=True)
class _Waiting:
    """The oldest request goes first, so that one with several parts does not queue anew for each."""

    arrived_at: float
    number: int
    work: Callable[[], Any] = field(compare=False)
    answer: Future[Any] = field(compare=False, default_factory=Future)


_request: ContextVar[_Request | None] = ContextVar("request", default=None)
_numbers = itertools.count()
_waiting: queue.PriorityQueue[_Waiting] = queue.PriorityQueue()
# One set for the process, since it is the process's interpreter lock that they compete for.
_threads = ThreadPoolExecutor(QUESTIONS_AT_ONCE, thread_name_prefix="tracelens-question")


@contextmanager
def one_request(time_limit_s: float) -> Iterator[None]:
    """The questions asked in this block share a place in the queue, and each has this time limit."""
    token = _request.set(_Request(time_limit_s))
    try:
        yield
    finally:
        _request.reset(token)


async def work_out(work: Callable[[], Answer]) -> Answer:
    """If the caller is cancelled or its time is up, the work is dropped from the queue, or told to stop."""
    request, abandoned = _request.get() or _Request(), threading.Event()
    waiting = _Waiting(request.arrived_at, next(_numbers), partial(unless_abandoned, work, abandoned))
    _waiting.put(waiting)
    _threads.submit(_work_out_next)
    try:
        async with asyncio.timeout(request.time_limit_s) as deadline:
            answer: Answer = await asyncio.wrap_future(waiting.answer)
            return answer
    except TimeoutError:
        if not deadline.expired():
            raise
        raise TimedOutError(
            f"There was no answer within {request.time_limit_s:g} s, the server's --question-timeout. "
            "Ask again when the server is less busy, ask about fewer steps or ranks, or raise the limit."
        ) from None
    finally:
        abandoned.set()


def _work_out_next() -> None:
    waiting = _waiting.get()
    if waiting.answer.set_running_or_notify_cancel():
        try:
            waiting.answer.set_result(waiting.work())
        except BaseException as error:
            waiting.answer.set_exception(error)
