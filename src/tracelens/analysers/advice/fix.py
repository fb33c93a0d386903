"""What a piece of advice would change on one rank."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tracelens.analysers.device_work.host import NO_SPAN, Layer
from tracelens.analysers.device_work.work import DeviceWork
from tracelens.model.columns import Mask
from tracelens.model.intervals import Union
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.host import is_torch_operator

Floats = NDArray[np.float64]


def _never() -> Union:
    return Union(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Fix:
    # For each row of the rank's DeviceWork, the time that it would no longer take.
    saved_ns: Floats | None = None
    # Stretches of the host's work, and the share of them that would go.
    host: Union = field(default_factory=_never)
    host_share: float = 1
    # Stretches in which a stream would no longer rest between two kernels.
    rests: Union = field(default_factory=_never)
    # The runtime calls, by name, that would no longer hold the host.
    released: frozenset[str] = frozenset()

    @property
    def most_ns(self) -> float:
        """An upper bound of what the sampled steps could gain together."""
        if self.released:
            return math.inf
        stretches_ns = sum(int((each.ends - each.starts).sum()) for each in (self.host, self.rests))
        return stretches_ns + (0 if self.saved_ns is None else float(self.saved_ns.sum()))


def time_in_operators(work: DeviceWork, rows: Mask) -> Union:
    """When the host is in the outermost PyTorch operators that launch some work."""
    host = work.host
    layer = Layer(host, host.select(Kind.OPERATOR, named=is_torch_operator))
    calls = work.calls[rows & (work.calls >= 0)]
    outermost = np.full(len(calls), NO_SPAN)
    for spans in layer.enclosing(host.beginnings(calls)):
        outermost = np.where(spans >= 0, spans, outermost)
    return host.union(outermost[outermost >= 0])
