"""Remembering an answer for as long as its run is open. A loaded run never changes."""

import functools
import threading
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from tracelens.store.reader import RunData

Answer = TypeVar("Answer")


def per_run(function: Callable[[RunData], Answer]) -> Callable[[RunData], Answer]:
    """The answer is shared by all callers, so it must not be changed; and it must not refer to the run."""
    answers: WeakKeyDictionary[RunData, Answer] = WeakKeyDictionary()
    # A page asks several questions at once, and all would work out the same answer, each slowing the others.
    locks: WeakKeyDictionary[RunData, threading.RLock] = WeakKeyDictionary()

    @functools.wraps(function)
    def remembering(run: RunData) -> Answer:
        if run not in answers:
            with locks.setdefault(run, threading.RLock()):
                if run not in answers:
                    answers[run] = function(run)
        return answers[run]

    return remembering


def per_rank(function: Callable[[RunData, int], Answer]) -> Callable[[RunData, int], Answer]:
    """`per_run` for an answer that is as large as a rank's events. Only the last rank asked about is remembered."""
    remembered: Callable[[RunData], tuple[threading.RLock, dict[int, Answer]]] = per_run(
        lambda run: (threading.RLock(), {})
    )

    @functools.wraps(function)
    def remembering(run: RunData, rank: int) -> Answer:
        lock, answers = remembered(run)
        with lock:
            if rank not in answers:
                answers.clear()
                answers[rank] = function(run, rank)
            return answers[rank]

    return remembering
