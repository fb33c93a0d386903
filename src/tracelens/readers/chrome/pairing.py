"""Begin and end events become spans."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from tracelens.model.columns import codes, ints, words
from tracelens.readers.chrome.damage import Damage, Damages


def pair_halves(halves: pa.Table, damages: Damages) -> pa.Table:
    """B and E pair on their lane; b and e by category and id, on any lane."""
    times = ints(halves["time_ns"])
    phase_names = words(halves["phase"])
    phases = [phase_names[code] for code in codes(halves["phase"]).tolist()]
    lanes, categories, ids = ints(halves["lane"]).tolist(), codes(halves["category"]).tolist(), halves["id"].to_pylist()
    begun: dict[object, list[int]] = defaultdict(list)
    begins, ends = [], []
    for row in np.argsort(times, kind="stable").tolist():
        phase = phases[row]
        stack = begun[lanes[row] if phase in "BE" else (categories[row], ids[row])]
        if phase in "Bb":
            stack.append(row)
        elif stack:
            begins.append(stack.pop())
            ends.append(row)
    damages[Damage.UNPAIRED_EVENT] += len(halves) - 2 * len(begins)

    first, last = np.array(begins, np.int64), np.array(ends, np.int64)
    spans = halves.take(first).rename_columns({"time_ns": "start_ns"}).drop_columns(["phase", "id"])
    spans = spans.append_column("duration_ns", pa.array(times[last] - times[first]))
    return spans.append_column("end_args", halves["args"].take(last))
