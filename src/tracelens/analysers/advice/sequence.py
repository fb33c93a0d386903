"""Device work in the order in which each stream ran it."""

from dataclasses import dataclass

import numpy as np

from tracelens.analysers.device_work.origins import Origins
from tracelens.model.columns import Groups, Ints, Mask
from tracelens.model.tables import Kind


@dataclass(frozen=True)
class CallOrder:
    """The calls of operators that computed, stream after stream. One call may have launched several kernels."""

    # For each call, the row of its first kernel, and the time of all.
    rows: Ints
    durations: Ints
    streams: Ints
    # For each row of the work, the position of its call, or -1.
    position: Ints

    @classmethod
    def of(cls, origins: Origins, among: Mask) -> "CallOrder":
        work = origins.work
        rows = np.flatnonzero(among & (work.kinds == Kind.COMPUTE))
        rows = rows[np.lexsort((work.starts[rows], work.streams[rows]))]
        # An operator of unknown kind, such as a server's wrapper, can hold all sorts of kernels.
        keys = (origins.operator_calls.of_row[rows], work.streams[rows], origins.categories.codes[rows])
        opens_call = np.ones(len(rows), np.bool_)
        opens_call[1:] = np.any([np.diff(key) != 0 for key in keys], axis=0)
        position = np.full(len(work), -1)
        position[rows] = np.cumsum(opens_call) - 1
        firsts = rows[opens_call]
        durations = Groups(position[rows], firsts).sum(work.durations[rows])
        return cls(firsts, durations, work.streams[firsts], position)

    def __len__(self) -> int:
        return len(self.rows)

    def of_rows(self, chosen: Mask) -> Mask:
        """From a choice of calls to the rows of their kernels."""
        return np.append(chosen, False)[self.position]
