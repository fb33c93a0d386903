"""Depths and parents of spans, read off their stored order: by lane, then depth, then time.

Each row of `lane_rows` is one depth of one lane, and its spans never overlap.
"""

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Ints, ints, nullable
from tracelens.store.reader import Recording


def depths_of(recording: Recording, ids: Ints) -> pa.Array:
    depths = ints(recording.table("lane_rows")["depth"])
    return pa.array(depths[_lane_row_of(recording, ids)], pa.int64())


def parents_of(recording: Recording, ids: Ints) -> pa.Array:
    """The nearest span above each that contains it. Only where spans straddle is that more than one depth up."""
    spans, lane_rows = recording.table("spans"), recording.table("lane_rows")
    starts, durations = ints(spans["start_ns"]), ints(spans["duration_ns"])
    firsts, counts, depths = (ints(lane_rows[name]) for name in ("first", "count", "depth"))
    parents = np.full(len(ids), -1)
    above = _lane_row_of(recording, ids)
    searching = np.flatnonzero(depths[above] > 0)
    while len(searching):
        above[searching] -= 1
        for row in np.unique(above[searching]):
            places = searching[above[searching] == row]
            children = ids[places]
            in_row = starts[firsts[row] : firsts[row] + counts[row]]
            candidates = firsts[row] + np.searchsorted(in_row, starts[children], side="right") - 1
            ends_later = starts[candidates] + durations[candidates] >= starts[children] + durations[children]
            contains = (candidates >= firsts[row]) & ends_later
            parents[places[contains]] = candidates[contains]
        searching = searching[(parents[searching] < 0) & (depths[above[searching]] > 0)]
    return nullable(parents, -1)


def _lane_row_of(recording: Recording, ids: Ints) -> Ints:
    return np.searchsorted(ints(recording.table("lane_rows")["first"]), ids, side="right") - 1
