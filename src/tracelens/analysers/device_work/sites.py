"""Where in the host's code each kernel was launched. Operators, shapes, frames and modules all follow from this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracelens.analysers.device_work.backward import forward_moments
from tracelens.analysers.device_work.host import Host, Moments
from tracelens.analysers.device_work.work import DeviceWork
from tracelens.model.columns import Ints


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
    return [Sites(work.host, rows, work.calls[rows], work.operators[rows])] if len(rows) else []
