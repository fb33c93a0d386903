"""MindInsight's units, and the form of its tables."""

from typing import Any, NamedTuple

# The number of the step that stands for the mean of all.
MEAN = 0
NO_VALUE = "-"
GIB = 2**30


class Listing(NamedTuple):
    """A table that a request can filter and sort by the titles of its columns."""

    titles: list[str]
    rows: list[dict[str, Any]]


def device_key(rank: int) -> str:
    return f"device{rank}"


def step_label(step: int) -> str:
    return NO_VALUE if step == MEAN else str(step)


def ms(nanoseconds: float | None, decimals: int = 6) -> float | None:
    return None if nanoseconds is None else round(nanoseconds / 1e6, decimals)


def gib(size_bytes: int | None) -> float | None:
    return None if size_bytes is None else size_bytes / GIB
