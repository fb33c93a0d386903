"""Moving between Arrow columns and numpy, and grouping with exact integer sums."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
Column: TypeAlias = pa.Array | pa.ChunkedArray

# Stands for null in numpy, where -1 could be a real time or step.
UNKNOWN = int(np.iinfo(np.int64).min)


def whole(column: Column) -> pa.Array:
    """The column as one array, without a copy where it already is one."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def columns_by_name(table: pa.Table) -> dict[str, Column]:
    return dict(zip(table.column_names, table.columns, strict=True))


def ints(column: Column, null: int = UNKNOWN) -> Ints:
    array = whole(column)
    values: Ints = (array.fill_null(null) if array.null_count else array).to_numpy()
    return values


def nullable(values: Ints, null: int = UNKNOWN) -> pa.Array:
    missing = values == null
    return pa.array(values, mask=missing if missing.any() else None)


def codes(column: Column) -> Ints:
    """The dictionary codes of a text column; null is -1."""
    return ints(whole(column).indices, -1)


def words(column: Column) -> list[str]:
    """The dictionary of a text column."""
    dictionary: list[str] = whole(column).dictionary.to_pylist()
    return dictionary


def text_column(indices: NDArray[Any], dictionary: Sequence[str] | pa.Array) -> pa.Array:
    """A text column from codes; -1 is null."""
    values = dictionary if isinstance(dictionary, pa.Array) else pa.array(dictionary, pa.string())
    return pa.DictionaryArray.from_arrays(nullable(indices.astype(np.int32, copy=False), -1), values, safe=False)


def where_text(column: Column, test: Callable[[str], object], among: Mask | None = None) -> Mask:
    """Rows whose text passes a test, which runs once for each distinct text. `among` leaves the other rows out."""
    dictionary, text_of = whole(column).dictionary, codes(column)
    # The last item is for nulls, whose code is -1.
    passes = np.zeros(len(dictionary) + 1, np.bool_)
    if among is None:
        passes[:-1] = [bool(test(word)) for word in dictionary.to_pylist()]
        return passes[text_of]
    passes[text_of[among]] = True
    passes[-1] = False
    used = np.flatnonzero(passes)
    passes[used] = [bool(test(word)) for word in dictionary.take(used).to_pylist()]
    return among & passes[text_of]


def match_keys(wanted: pa.Array, offered: pa.Array) -> Ints:
    """For each wanted key, the position of the first equal one offered, or -1."""
    # The two ends of flows often have the same rising ids. Seeing that saves hashing millions of them.
    if wanted.equals(offered) and not offered.null_count and not pc.less(offered[:-1], offered[1:]).false_count:
        return np.arange(len(wanted), dtype=np.int32)
    return ints(pc.index_in(wanted, value_set=offered, skip_nulls=True), -1)


def is_any(kinds: NDArray[Any], wanted: Iterable[int]) -> Mask:
    """`np.isin` for small non-negative codes, by table look-up."""
    table = np.zeros(128, np.bool_)
    table[list(wanted)] = True
    chosen: Mask = table[kinds]
    return chosen


def exact_sum(values: Ints) -> int:
    """A sum that cannot overflow int64: the high and the low 32 bits are added separately."""
    return (int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())


@dataclass(frozen=True)
class Groups:
    """Rows grouped by equal keys. `of_row` is each row's group, and `sample_row` is one row of each group."""

    of_row: Ints
    sample_row: Ints

    @classmethod
    def by(cls, *keys: NDArray[Any]) -> "Groups":
        """Groups are numbered in the order of their first rows."""
        combined, count = np.zeros(len(keys[0]), np.int64), 1
        for key in keys:
            numbers, width = _numbered(key)
            if count * width >= 2**63:
                combined, count = _dense(combined)
            combined, count = combined * width + numbers, count * width
        combined, count = _dense(combined)
        sample_row = np.empty(count, np.int64)
        sample_row[combined] = np.arange(len(combined))
        return cls(combined, sample_row)

    def __len__(self) -> int:
        return len(self.sample_row)

    def count(self) -> Ints:
        return np.bincount(self.of_row, minlength=len(self))

    def sum(self, values: Ints) -> Ints:
        # np.bincount(weights=) would add in float64 and lose nanoseconds.
        return self._reduce(np.add, values, 0)

    def min(self, values: Ints) -> Ints:
        return self._reduce(np.minimum, values, int(np.iinfo(np.int64).max))

    def max(self, values: Ints) -> Ints:
        return self._reduce(np.maximum, values, UNKNOWN)

    def _reduce(self, operation: np.ufunc, values: Ints, initial: int) -> Ints:
        result = np.full(len(self), initial, np.int64)
        # Arrow's int64 can arrive typed as long long, for which `at` takes a path 20 times slower.
        operation.at(result, self.of_row, values.view(np.int64))
        return result


def _numbered(key: NDArray[Any]) -> tuple[Ints, int]:
    """A number for each distinct value, and a bound on those numbers. Codes need no hashing for that."""
    if key.dtype.kind == "i" and len(key):
        lowest, highest = int(key.min()), int(key.max())
        if highest - lowest < 2**31:
            return key.astype(np.int64) - lowest, highest - lowest + 1
    return _dense(key)


def _dense(key: NDArray[Any]) -> tuple[Ints, int]:
    encoded = pa.array(key).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)
