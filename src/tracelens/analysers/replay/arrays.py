"""Array helpers that let one numpy call serve every thread and stream of every rank."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tracelens.model.columns import Ints, Mask
from tracelens.model.errors import NotRecordedError
from tracelens.model.units import TIME_LIMIT_NS

Floats = NDArray[np.float64]

# In a column of row numbers or codes.
NONE = -1


@dataclass(frozen=True)
class Table:
    """A dataclass whose fields are arrays of one length."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, rows: Ints | Mask | slice) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @classmethod
    def filled(cls, count: int, **columns: Any) -> Self:
        """A single value stands for a whole column. Columns that are not given are NONE."""
        values = {field.name: columns.get(field.name, NONE) for field in fields(cls)}
        return cls(**{name: np.full(count, value) if np.ndim(value) == 0 else value for name, value in values.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls.filled(0)
        return cls(
            **{field.name: np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)}
        )


class Axis:
    """Lays the time of many groups end to end, so that instants sorted by group and time make one sorted array."""

    def __init__(self, group: Ints, start: Ints, end: Ints) -> None:
        count = int(group.max(initial=0)) + 1
        self._low = np.full(count, TIME_LIMIT_NS)
        self._high = np.full(count, -TIME_LIMIT_NS)
        np.minimum.at(self._low, group, start.view(np.int64) - 1)
        np.maximum.at(self._high, group, end.view(np.int64) + 1)
        self._high = np.maximum(self._high, self._low)
        widths = self._high - self._low + 1
        if widths.sum(dtype=np.float64) >= TIME_LIMIT_NS:
            raise NotRecordedError("The events lie too far apart in time for a replay. Some timestamps must be wrong.")
        self._shift = np.cumsum(widths) - widths - self._low

    def place(self, group: Ints, instants: Ints) -> Ints:
        """An instant outside its group's time is placed just before or after it."""
        placed: Ints = np.clip(instants, self._low[group], self._high[group]) + self._shift[group]
        return placed

    def running_max(self, group: Ints, instants: Ints) -> Ints:
        """The latest instant so far within each group, for rows that are sorted by group."""
        latest: Ints = np.maximum.accumulate(self.place(group, instants)) - self._shift[group]
        return latest


def opens_run(sorted_key: NDArray[Any]) -> Mask:
    """The rows whose key differs from that of the row before."""
    opens = np.ones(len(sorted_key), np.bool_)
    opens[1:] = sorted_key[1:] != sorted_key[:-1]
    return opens


def last_where(chosen: Mask) -> Ints:
    """For each row, the last chosen row at or before it, or NONE."""
    return np.maximum.accumulate(np.where(chosen, np.arange(len(chosen)), NONE))


def place_in_run(sorted_key: NDArray[Any]) -> Ints:
    """0, 1, 2 ... within each stretch of equal keys."""
    return np.arange(len(sorted_key)) - last_where(opens_run(sorted_key))


def previous(values: NDArray[Any], first: Any) -> NDArray[Any]:
    """Each row's value in the row before."""
    return np.concatenate([[first], values])[:-1].astype(values.dtype)


def greatest(count: int, group: Ints, values: Ints, initial: Ints | int = -TIME_LIMIT_NS) -> Ints:
    """The greatest value in each of `count` groups."""
    result = np.full(count, initial, np.int64)
    np.maximum.at(result, group, values.astype(np.int64))
    return result


def medians(group: Ints, values: Ints) -> Ints:
    """The low median of each group. Groups are numbered from 0, and none is empty."""
    counts = np.bincount(group)
    middle = np.cumsum(counts) - counts + (counts - 1) // 2
    return values[np.lexsort((values, group))[middle]]
