"""The clock at which a device computed."""

import msgspec
import numpy as np

from tracelens.derive.derivation import Derivation
from tracelens.model.arguments import DECODE_ERRORS, read_arguments
from tracelens.model.columns import ints, where_text
from tracelens.model.rows import columns_of
from tracelens.model.schemas.cluster import ClockRow
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.places import CLOCK_COUNTER

_FASTEST_MHZ = 100_000


class _Sample(msgspec.Struct):
    mhz: float = msgspec.field(name="MHz")


def add_clock(tables: Derivation) -> None:
    """A mean over the compute kernels' time, because an idle chip lowers its clock by design."""
    counters, kernels = tables["counters"], tables["kernels"]
    is_clock = where_text(counters["name"], CLOCK_COUNTER.__eq__) & (ints(counters["args"]) >= 0)
    if not is_clock.any():
        return
    samples = counters.filter(is_clock).sort_by("args")
    rates = np.array(list(map(_mhz, read_arguments(tables.draft.arguments, ints(samples["args"])))))
    times = ints(samples["time_ns"])[rates > 0]
    computes = ints(kernels["kind"]) == Kind.COMPUTE
    durations = ints(kernels["duration_ns"])[computes]
    if not len(times) or not durations.any():
        return
    order = np.argsort(times, kind="stable")
    last = np.maximum(np.searchsorted(times[order], ints(kernels["start_ns"])[computes], side="right") - 1, 0)
    tables["clock"] = columns_of([ClockRow(mhz=float(np.average(rates[rates > 0][order][last], weights=durations)))])


def _mhz(arguments: bytes) -> float:
    """0 for a sample that holds no possible clock."""
    try:
        mhz = msgspec.json.decode(arguments, type=_Sample, strict=False).mhz
    except DECODE_ERRORS:
        return 0
    return mhz if mhz < _FASTEST_MHZ else 0
