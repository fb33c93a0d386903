"""A whole trace in columns, before a dialect gives it meaning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tracelens.model.arguments import ArgumentFile
from tracelens.model.columns import Ints, Mask, ints, where_text
from tracelens.model.spill import release
from tracelens.readers.chrome.damage import Damages


class Lane(NamedTuple):
    process: str
    thread: str
    pid: str
    tid: str


@dataclass
class Trace:
    """`spans` is in nesting order. `tables` holds the other families of events, and the details read from arguments."""

    lanes: list[Lane]
    spans: pa.Table
    tables: dict[str, pa.Table]
    header: dict[str, bytes]
    arguments: list[ArgumentFile]
    damages: Damages

    def on_lanes(self, test: Callable[[Lane], object]) -> Mask:
        return np.array([bool(test(lane)) for lane in self.lanes], np.bool_)[ints(self.spans["lane"])]

    def named(self, test: Callable[[str], object], among: Mask) -> Mask:
        """The spans of `among` whose name passes a test, which sees only the names that occur there."""
        names = self.spans["name"].chunk(0)
        indices = ints(names.indices)
        used = np.flatnonzero(np.bincount(indices[among], minlength=1))
        passes = np.zeros(len(names.dictionary), np.bool_)
        passes[used] = [bool(test(name)) for name in names.dictionary.take(used).to_pylist()]
        return among & passes[indices]

    def in_category(self, *categories: str) -> Mask:
        return where_text(self.spans["category"], lambda category: category in categories)

    def spans_of_events(self, rows: Ints) -> Ints:
        """The span that each event became, or -1."""
        span_of = np.full(sum(sum(file.block_rows) for file in self.arguments), -1, np.int32)
        span_of[ints(self.spans["args"])] = np.arange(len(self.spans), dtype=np.int32)
        release()
        return span_of[rows].astype(np.int64)
