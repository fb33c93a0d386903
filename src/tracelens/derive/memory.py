"""Memory samples in the order that curves need, and each pool's peak."""

import numpy as np
import pyarrow as pa

from tracelens.model.columns import UNKNOWN, codes, ints, nullable
from tracelens.model.nesting import equal_runs
from tracelens.model.tables import Columns


def by_pool_and_time(samples: pa.Table) -> pa.Table:
    return samples.take(np.lexsort((ints(samples["time_ns"]), codes(samples["pool"]))))


def memory_peaks(ordered: pa.Table) -> Columns:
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
