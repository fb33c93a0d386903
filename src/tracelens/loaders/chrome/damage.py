"""What can be wrong with a Kineto trace whose every event was read."""

from collections import Counter

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Mask, ints, is_any, where_text
from tracelens.model.nesting import equal_runs
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.model.vocabulary.host import is_launch_call
from tracelens.model.vocabulary.places import is_unordered_category
from tracelens.readers.chrome.damage import Damage, Damages


def damage_to_work(spans: pa.Table) -> Damages:
    kinds = ints(spans["kind"])
    work = is_any(kinds, DEVICE_WORK)
    if not work.any():
        has_launches = where_text(spans["name"], is_launch_call, among=kinds == Kind.RUNTIME).any()
        return Counter({Damage.NO_DEVICE_WORK: int(has_launches)})
    # Only a stream runs one thing at a time.
    work &= ~where_text(spans["category"], is_unordered_category)
    return Counter({Damage.STREAM_OVERLAP: _overlaps(spans.select(["lane", "start_ns", "duration_ns"]), work)})


def _overlaps(spans: pa.Table, work: Mask) -> int:
    lanes, starts, durations = (ints(column)[work] for column in spans.columns)
    ends = starts + durations
    return sum(
        int(((starts[run][1:] < np.maximum.accumulate(ends[run])[:-1]) & (durations[run][1:] > 0)).sum())
        for run in equal_runs(lanes)
    )
