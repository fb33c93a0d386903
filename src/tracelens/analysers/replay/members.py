"""Each rank's part in a collective, as it stands on a stream or a thread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Axis, Table, opens_run, place_in_run
from tracelens.analysers.replay.calls import Calls
from tracelens.analysers.replay.events import Events, Texts
from tracelens.analysers.replay.streams import Streams
from tracelens.analysers.replay.threads import Threads
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import UNKNOWN, Groups, Ints
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.collectives import is_host_collective
from tracelens.model.vocabulary.waits import is_collective_issue

# Ascend's timeline and its analysis of collectives begin the same call some microseconds apart.
_SAME_INSTANT_NS = 100_000


@dataclass(frozen=True)
class Members(Table):
    """The rank arrives when the piece `arrival` ends. It waits for the others, and transfers, in `piece`."""

    event: Ints
    arrival: Ints
    piece: Ints
    # Its row in `Calls`, or NONE.
    call: Ints


def calls_of_events(windows: Sequence[Window], events: Events, names: Texts, calls: Calls) -> Ints:
    """For each event, the call in the table of collectives that describes it, or NONE."""
    found = np.full(len(events), NONE)
    rows = np.flatnonzero((events.kind == Kind.COMMUNICATION) | names.where(events.name, is_host_collective))
    if not len(rows) or not len(calls):
        return found
    ranks = np.array([window.rank for window in windows])[events.window[rows]]
    starts = events.start[rows] + np.array([window.zero_ns for window in windows])[events.window[rows]]
    order = np.lexsort((events.end[rows], starts, ranks))
    rows, ranks, starts = rows[order], ranks[order], starts[order]
    found[rows] = _by_start(ranks, starts, calls)
    if (calls.start == UNKNOWN).any():
        numbers = [windows[events.window[row]].number_at(events.step[row]) for row in rows.tolist()]
        found[rows] = np.where(found[rows] == NONE, _by_order(ranks, np.array(numbers), calls), found[rows])
    return found


def members_of(events: Events, names: Texts, threads: Threads, streams: Streams, call_of_event: Ints) -> Members:
    tasks = np.flatnonzero(events.kind[streams.event] == Kind.COMMUNICATION)
    posted = np.flatnonzero(threads.is_posted & (threads.last > threads.before))
    # A worker may copy from and to the device around the exchange itself, which is its longest stretch.
    pieces = threads.pieces
    own = np.flatnonzero(np.r_[names.where(events.name, is_host_collective), False][pieces.event])
    own = own[np.lexsort((pieces.start[own] - pieces.end[own], pieces.event[own]))]
    longest = own[opens_run(pieces.event[own])]
    # The span of a send opens only at the end of the operator that has sent.
    around = pieces.event[threads.before[posted]]
    issued = np.where(names.where(np.r_[events.name, NONE][around], is_collective_issue), around, posted)
    rows = np.r_[streams.event[tasks], posted, pieces.event[longest]]
    return Members(
        event=rows,
        arrival=np.r_[streams.gap_piece[tasks], threads.before[issued], longest - 1],
        piece=np.r_[streams.piece[tasks], threads.last[posted], longest],
        call=call_of_event[rows],
    )


def _by_start(ranks: Ints, starts: Ints, calls: Calls) -> Ints:
    """The events are sorted by rank, start and end."""
    distinct, group = np.unique(ranks, return_inverse=True)
    rows = np.flatnonzero((calls.start != UNKNOWN) & np.isin(calls.rank, distinct))
    if not len(rows):
        return np.full(len(ranks), NONE)
    rows = rows[np.lexsort((calls.duration[rows], calls.start[rows], calls.rank[rows]))]
    axis = Axis(group, starts - 2 * _SAME_INSTANT_NS, starts + 2 * _SAME_INSTANT_NS)
    of_events = axis.place(group, starts)
    of_calls = axis.place(np.searchsorted(distinct, calls.rank[rows]), calls.start[rows])
    nearest = np.searchsorted(of_calls[:-1] + np.diff(of_calls) // 2, of_events, side="left")
    # Calls that start together are taken in turn.
    first_of_equals = np.searchsorted(of_calls, of_calls[nearest])
    position = np.minimum(first_of_equals + place_in_run(of_events), len(rows) - 1)
    return np.where(np.abs(of_calls[position] - of_events) <= _SAME_INSTANT_NS, rows[position], NONE)


def _by_order(ranks: Ints, steps: Ints, calls: Calls) -> Ints:
    """For calls without a start: the n-th of a rank's step is its n-th event, if there are as many of both."""
    untimed = np.flatnonzero(calls.start == UNKNOWN)
    groups = Groups.by(np.r_[ranks, calls.rank[untimed]], np.r_[steps, calls.step[untimed]])
    is_event = np.arange(len(groups.of_row)) < len(ranks)
    is_even = groups.sum(np.where(is_event, 1, -1))[groups.of_row] == 0
    order = np.argsort(groups.of_row, kind="stable")
    order = order[is_even[order]]
    found = np.full(len(ranks), NONE)
    found[order[is_event[order]]] = untimed[order[~is_event[order]] - len(ranks)]
    return found
