"""A whole trace in columns, before anything gives it meaning."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tracelens.model.arguments import ArgumentFile
from tracelens.model.columns import Ints, ints
from tracelens.model.vocabulary.places import Lane
from tracelens.readers.chrome.damage import Damages


@dataclass
class Trace:
    """`spans` is in nesting order. `tables` holds the other families of events, and the details read from arguments."""

    lanes: list[Lane]
    spans: pa.Table
    tables: dict[str, pa.Table]
    header: dict[str, bytes]
    arguments: list[ArgumentFile]
    damages: Damages

    def spans_of_events(self, rows: Ints) -> Ints:
        """The span that each event became, or -1."""
        span_of = np.full(sum(sum(file.block_rows) for file in self.arguments), -1, np.int32)
        span_of[ints(self.spans["args"])] = np.arange(len(self.spans), dtype=np.int32)
        return span_of[rows].astype(np.int64)
