"""Unions of time intervals, and the split of device time that follows from them."""

from dataclasses import dataclass

import numpy as np

from tracelens.model.columns import Ints, is_any
from tracelens.model.tables import DEVICE_WORK, Kind


@dataclass(frozen=True)
class Union:
    """Sorted intervals that do not touch."""

    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, starts: Ints, ends: Ints) -> "Union":
        if not len(starts):
            return cls(starts, ends)
        # Starts and ends can be sorted separately: nothing is open exactly where the k-th end precedes start k + 1.
        # A stream's times are in order already, and the stable sort makes use of that.
        starts, ends = np.sort(starts, kind="stable"), np.sort(ends, kind="stable")
        gap = starts[1:] > ends[:-1]
        return cls(starts[np.r_[True, gap]], ends[np.r_[gap, True]])

    def __or__(self, other: "Union") -> "Union":
        return Union.of(np.r_[self.starts, other.starts], np.r_[self.ends, other.ends])

    def within(self, starts: Ints, ends: Ints) -> Ints:
        """The time covered inside each window."""
        elapsed = np.r_[0, np.cumsum(self.ends - self.starts)]
        return self._before(ends, elapsed) - self._before(starts, elapsed)

    def _before(self, instants: Ints, elapsed: Ints) -> Ints:
        """The time covered before each instant. `elapsed[k]` is the length of the first k intervals."""
        if not len(self.starts):
            return np.zeros(len(instants), np.int64)
        begun = np.searchsorted(self.starts, instants, side="right")
        unspent = np.where(begun > 0, np.maximum(self.ends[begun - 1] - instants, 0), 0)
        covered: Ints = elapsed[begun] - unspent
        return covered


def split_device_time(kinds: Ints, starts: Ints, ends: Ints, opens: Ints, closes: Ints) -> dict[str, Ints]:
    """Divide each window from `opens` to `closes` among compute, exposed communication, exposed copies and idle."""

    def covered_by(*wanted: Kind) -> Ints:
        chosen = is_any(kinds, wanted)
        return Union.of(starts[chosen], ends[chosen]).within(opens, closes)

    computing, communicating = covered_by(Kind.COMPUTE), covered_by(Kind.COMMUNICATION)
    in_kernels = covered_by(Kind.COMPUTE, Kind.COMMUNICATION)
    busy = covered_by(*DEVICE_WORK) if (kinds == Kind.COPY).any() else in_kernels
    return {
        "window_ns": closes - opens,
        "compute_ns": computing,
        "communication_ns": communicating,
        "overlap_ns": computing + communicating - in_kernels,
        "exposed_communication_ns": in_kernels - computing,
        "exposed_memory_ns": busy - in_kernels,
        "idle_ns": closes - opens - busy,
    }
