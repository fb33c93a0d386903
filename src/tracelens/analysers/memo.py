"""Remembering an answer for as long as its run is open. A loaded run never changes."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import TypeVar

from tracelens.model.abandoning import stop_if_abandoned
from tracelens.store.reader import RunData

Answer = TypeVar("Answer")
Choice = TypeVar("Choice", bound=Hashable)


def per_run(function: Callable[[RunData], Answer]) -> Callable[[RunData], Answer]:
    """The answer is shared by all callers, so it must not be changed; and it must not refer to the run."""

    @functools.wraps(function)
    def remembering(run: RunData) -> Answer:
        if function not in run.remembered:
            # A page asks several questions at once, and all would work out the same answer, each slowing the others.
            with run.locks.setdefault(function, threading.RLock()):
                stop_if_abandoned()
                if function not in run.remembered:
                    run.remembered[function] = function(run)
        answer: Answer = run.remembered[function]
        return answer

    return remembering


def per_choice(function: Callable[[RunData, Choice], Answer]) -> Callable[[RunData, Choice], Answer]:
    """`per_run` for a large answer that depends on a choice, such as a rank. Only the last one's is remembered."""
    remembered: Callable[[RunData], tuple[threading.RLock, dict[Choice, Answer]]] = per_run(
        lambda run: (threading.RLock(), {})
    )

    @functools.wraps(function)
    def remembering(run: RunData, choice: Choice) -> Answer:
        lock, answers = remembered(run)
        with lock:
            if choice not in answers:
                answers.clear()
                answers[choice] = function(run, choice)
            return answers[choice]

    return remembering


per_rank = per_choice
