"""Memory samples in the order that curves need, and each pool's peak."""

import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import UNKNOWN, codes, ints, nullable, where_text, words
from tracelens.model.nesting import equal_runs
from tracelens.model.tables import Columns, make_table, with_all_columns


def add_peaks(tables: Derivation) -> None:
    """A loader's own peak for a pool is kept."""
    samples = tables.as_given("memory_samples")
    tables["memory_samples"] = samples.take(np.lexsort((ints(samples["time_ns"]), codes(samples["pool"]))))
    peaks = with_all_columns("memory_peaks", make_table("memory_peaks", _peaks(tables["memory_samples"])))
    given = tables["memory_peaks"]
    is_given = where_text(peaks["pool"], words(given["pool"]).__contains__)
    tables["memory_peaks"] = pa.concat_tables([peaks.filter(~is_given), given])


def _peaks(ordered: pa.Table) -> Columns:
    allocated, reserved = ints(ordered["allocated_bytes"]), ints(ordered["reserved_bytes"])
    pools = equal_runs(codes(ordered["pool"]))
    # The peak's time is that of allocated memory, or of reserved memory in a pool that records nothing else.
    peaks = [
        pool.start + (allocated if allocated[pool].max() != UNKNOWN else reserved)[pool].argmax() for pool in pools
    ]
    return {
        "pool": ordered["pool"].take(peaks),
        "time_ns": ordered["time_ns"].take(peaks),
        "allocated_bytes": nullable(allocated[peaks]),
        "reserved_bytes": nullable(np.array([reserved[pool].max() for pool in pools])),
    }
