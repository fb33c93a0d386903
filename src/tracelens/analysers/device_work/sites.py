"""Where in the host's code each kernel was launched. Operators, shapes, frames and modules all follow from this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tracelens.analysers.device_work.backward import forward_moments
from tracelens.analysers.device_work.host import NO_SPAN, Host, Moments
from tracelens.analysers.device_work.work import DeviceWork
from tracelens.model.columns import Ints, ints, match_keys, whole


@dataclass(frozen=True)
class Sites:
    """The launches of some rows of a DeviceWork. `calls` and `operators` are spans of `host`."""

    host: Host
    rows: Ints
    calls: Ints
    operators: Ints

    @cached_property
    def moments(self) -> Moments:
        return self.host.beginnings(self.calls)

    @cached_property
    def forward(self) -> Moments:
        """For a launch in the backward pass, where its forward operator began."""
        return forward_moments(self.host, self.moments)


def launch_sites(work: DeviceWork) -> list[Sites]:
    """The sites of the work that has a launch. Of two that name the same row, the first that knows a thing counts."""
    rows = np.flatnonzero(work.calls >= 0)
    launched = [Sites(work.host, rows, work.calls[rows], work.operators[rows])] if len(rows) else []
    return [*_captured_sites(work), *launched]


def _captured_sites(work: DeviceWork) -> list[Sites]:
    """Where the kernels of a graph's replay were launched when the graph was captured."""
    recording = work.recording
    if not recording.has("captured_launches"):
        return []
    launches = recording.table("captured_launches")
    found = match_keys(pa.array(work.spans, pa.int64()), whole(launches["work"]))
    rows = np.flatnonzero(found >= 0)
    if not len(rows):
        return []
    host = Host(recording, np.arange(len(recording.table("captured_spans"))), is_captured=True)
    calls, operators = (ints(launches[name], NO_SPAN)[found[rows]] for name in ("call", "operator"))
    return [Sites(host, rows, calls, operators)]
