"""Stopping a question that nobody waits for. A thread cannot be interrupted, so the work asks now and then."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Answer = TypeVar("Answer")

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class Abandoned(BaseException):
    """Not an Exception, so that no handler takes it for a failure of the work and remembers that."""


def stop_if_abandoned() -> None:
    """Call this in long work, where stopping leaves nothing half changed."""
    abandoned = _abandoned.get()
    if abandoned and abandoned.is_set():
        raise Abandoned


def unless_abandoned(work: Callable[[], Answer], abandoned: threading.Event) -> Answer:
    token = _abandoned.set(abandoned)
    try:
        stop_if_abandoned()
        return work()
    finally:
        _abandoned.reset(token)
