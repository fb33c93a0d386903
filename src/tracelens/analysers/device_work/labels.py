"""A label for each of many rows, of which few are distinct."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from tracelens.model.columns import Column, Groups, Ints, Mask, codes, whole

Value = TypeVar("Value", bound=Hashable)
Mapped = TypeVar("Mapped", bound=Hashable)


@dataclass(frozen=True)
class Labels(Generic[Value]):
    """`codes` are positions in `values`, or -1 for a row without a label. Functions run once for each value."""

    codes: Ints
    values: list[Value]

    @classmethod
    def of(cls, labels: Iterable[Value | None]) -> "Labels[Value]":
        code_of: dict[Value, int] = {}
        found = [-1 if label is None else code_of.setdefault(label, len(code_of)) for label in labels]
        return cls(np.array(found, np.int32), list(code_of))

    @classmethod
    def on(cls, rows: Mask, label: Value) -> "Labels[Value]":
        return cls(np.where(rows, 0, -1), [label])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> Value | None:
        return self.values[self.codes[row]] if self.codes[row] >= 0 else None

    def __or__(self, fallback: "Labels[Value]") -> "Labels[Value]":
        """These labels, and the fallback's for the rows that have none."""
        joined = Labels.of([*self.values, *fallback.values])
        return joined.take(np.where(self.known | ~fallback.known, self.codes, fallback.codes + len(self.values)))

    @property
    def known(self) -> Mask:
        return self.codes >= 0

    def take(self, rows: Ints) -> "Labels[Value]":
        """A row of -1 gives no label."""
        return Labels(np.append(self.codes, -1)[rows], self.values)

    def only(self, rows: Mask) -> "Labels[Value]":
        return Labels(np.where(rows, self.codes, -1), self.values)

    def placed(self, rows: Ints, count: int) -> "Labels[Value]":
        """These labels at some rows of `count`."""
        spread = np.full(count, -1, np.int32)
        spread[rows] = self.codes
        return Labels(spread, self.values)

    def map(self, function: Callable[[Value], Mapped | None]) -> "Labels[Mapped]":
        return Labels.of(map(function, self.values)).take(self.codes)

    def where(self, test: Callable[[Value], object]) -> Mask:
        passes: Mask = np.array([*(bool(test(value)) for value in self.values), False])[self.codes]
        return passes

    def totals(self, weights: Ints) -> dict[Value | None, int]:
        """The sum of the weights for each label that occurs."""
        groups = Groups.by(self.codes)
        return dict(zip(map(self.__getitem__, groups.sample_row), groups.sum(weights).tolist(), strict=True))

    def heaviest(self, weights: Ints) -> tuple[Value, int] | None:
        """The label with the largest sum of weights, if any has some, and that sum."""
        sums = [(label, total) for label, total in self.totals(weights).items() if label is not None and total > 0]
        return max(sums, key=lambda pair: pair[1], default=None)


def no_labels(count: int) -> Labels[Any]:
    return Labels(np.full(count, -1, np.int32), [])


def text_labels(column: Column, rows: Ints) -> Labels[str]:
    """Some rows of a text column, where -1 is no row. Only the texts that they use are read."""
    array = whole(column)
    if array.null_count == len(array):
        return no_labels(len(rows))
    wanted = rows >= 0
    chosen = codes(array.take(rows[wanted]))
    used = np.flatnonzero(np.bincount(chosen[chosen >= 0]))
    position = np.full(len(array.dictionary) + 1, -1)
    position[used] = np.arange(len(used))
    texts: Labels[str] = Labels.of(array.dictionary.take(used).to_pylist())
    return texts.take(position[chosen]).placed(np.flatnonzero(wanted), len(rows))
