"""Collectives join the ranks: each member waits for the last to arrive, and only the rest of its time is transfer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.replay.arrays import NONE
from tracelens.analysers.replay.calls import Calls, Role
from tracelens.analysers.replay.graph import Part, Pieces, Waits
from tracelens.analysers.replay.members import Members
from tracelens.analysers.replay.pairing import paired_by_time
from tracelens.model.columns import UNKNOWN, Groups, Ints, Mask
from tracelens.model.units import TIME_LIMIT_NS

# A member may seem to end before the last one arrives, by what is left of the clocks' difference.
_LEAST_ERROR_NS = 20_000
_MOST_ERROR_NS = 5_000_000
_ERROR_SHARE = 10


@dataclass(frozen=True)
class Exchanges:
    """`pieces` has a chain of one piece for each exchange, which ends when its last member arrives."""

    pieces: Pieces
    waits: Waits
    # For each member: whether some of its partners have no profile, or could not be found in it.
    is_incomplete: Mask
    # For each member: whether it was found by time alone, and the time in transit that the profiler gives.
    is_guessed: Mask
    transit_ns: Ints
    # For each member: the piece at which it meets its partners, or NONE; and whether they are other stages.
    meeting: Ints
    is_between_stages: Mask
    role: Ints
    lacks_ranks: bool

    def unseen_waits(self, own_ns: Ints) -> Ints:
        """For each member that lacks a partner: its own time beyond the mean of the complete calls of its role."""
        wait_ns = np.zeros(len(own_ns), np.int64)
        for role in Role if self.lacks_ranks else ():
            complete, lacking = (self.role == role) & ~self.is_incomplete, (self.role == role) & self.is_incomplete
            if complete.any():
                wait_ns[lacking] = np.maximum(own_ns[lacking] - int(own_ns[complete].mean()), 0)
        return wait_ns


def join_ranks(
    members: Members, calls: Calls, pieces: Pieces, absent: Mapping[int, Sequence[int]], *, lacks_ranks: bool
) -> Exchanges:
    """`pieces` are all so far; the new ones follow them."""
    unknown_call = Calls.filled(1, role=Role.ROOTED, is_guessed=False, transit_ns=UNKNOWN, group_size=UNKNOWN)
    calls = Calls.joined([calls, unknown_call]).take(members.call)
    arrived, ended = pieces.end[members.arrival], pieces.end[members.piece]
    groups = _exchanges(members, calls, arrived, ended, absent)
    seen, all_arrived = groups.count(), groups.max(arrived)

    is_shared = seen > 1
    meeting = (len(pieces) + np.cumsum(is_shared) - 1)[groups.of_row]
    arrives = is_shared[groups.of_row]
    # One that ended before the last arrived did not wait for it: a buffered send, or the root of a broadcast.
    error_ns = np.clip((ended - arrived) // _ERROR_SHARE, _LEAST_ERROR_NS, _MOST_ERROR_NS)
    waits = arrives & (ended + error_ns >= all_arrived[groups.of_row])

    expected = np.where(calls.role >= Role.SEND, 2, calls.group_size)
    is_incomplete = np.where(expected == UNKNOWN, lacks_ranks, seen[groups.of_row] < expected)
    meetings = Pieces.filled(
        int(is_shared.sum()), opens_chain=True, start=-TIME_LIMIT_NS // 2, end=all_arrived[is_shared], part=Part.WAIT
    )
    return Exchanges(
        pieces=meetings,
        waits=Waits.joined(
            [Waits.of(meeting[arrives], members.arrival[arrives]), Waits.of(members.piece[waits], meeting[waits])]
        ),
        is_incomplete=is_incomplete,
        is_guessed=calls.is_guessed & arrives,
        transit_ns=calls.transit_ns,
        meeting=np.where(arrives, meeting, NONE),
        is_between_stages=arrives & (calls.role >= Role.SEND),
        role=calls.role,
        lacks_ranks=lacks_ranks,
    )


def _exchanges(
    members: Members, calls: Calls, arrived: Ints, ended: Ints, absent: Mapping[int, Sequence[int]]
) -> Groups:
    numbers = np.where(members.call == NONE, -1 - np.arange(len(members)), calls.exchange)
    guessed = calls.is_guessed
    numbers[guessed] = paired_by_time(calls.take(guessed), arrived[guessed], ended[guessed], absent)
    return Groups.by(numbers, guessed.astype(np.int8))
