"""A run's steps, ready to be computed again."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tracelens.analysers.overview import missing_ranks_of
from tracelens.analysers.replay.arrays import NONE, Floats, last_where, previous
from tracelens.analysers.replay.assumptions import assumptions
from tracelens.analysers.replay.calls import Calls, absent_members, calls_of
from tracelens.analysers.replay.device_waits import device_waits
from tracelens.analysers.replay.events import Events, Texts, gather_events
from tracelens.analysers.replay.exchanges import join_ranks
from tracelens.analysers.replay.graph import Graph, Part, Pieces, Waits
from tracelens.analysers.replay.host_waits import host_waits
from tracelens.analysers.replay.members import calls_of_events, members_of
from tracelens.analysers.replay.step_ends import step_ends
from tracelens.analysers.replay.streams import Streams
from tracelens.analysers.replay.thread_waits import ThreadWaits
from tracelens.analysers.replay.threads import cut_threads
from tracelens.analysers.replay.windows import windows_of
from tracelens.analysers.step_time import StepId
from tracelens.model.abandoning import stop_if_abandoned
from tracelens.model.columns import UNKNOWN, Groups, Ints, Mask
from tracelens.model.errors import NotRecordedError
from tracelens.model.tables import Kind
from tracelens.store.reader import RunData

Value = TypeVar("Value", bound=np.generic)

NOTHING_TO_REPLAY = (
    "This run has no timeline and no kernel table, which a replay needs. Record with the PyTorch profiler, or keep "
    "trace_view.json or kernel_details.csv of an Ascend profile."
)


@dataclass(frozen=True)
class Outcome:
    """The step times of one replay."""

    # The mean step of the slowest rank.
    step_ns: int
    # For each step, its time on the rank where that is longest.
    steps_ns: Ints


class Replay:
    """Arrays that are not named otherwise have a row for each piece of the graph. It is never changed once built."""

    def __init__(self, run: RunData, steps: Sequence[StepId]) -> None:
        self.steps = list(steps)
        self.windows = windows = windows_of(run, set(steps))
        if not windows:
            raise NotRecordedError(NOTHING_TO_REPLAY)
        self.names, calls = Texts(), calls_of(run)
        events = gather_events(windows, self.names, Texts())
        call_of_event = calls_of_events(windows, events, self.names, calls)
        self.events = events = _with_a_stream_for_each_group(events, calls, call_of_event)

        threads = cut_threads(windows, events, self.names)
        self._streams = streams = Streams(windows, events, first_piece=len(threads.pieces))
        between_threads = ThreadWaits(events, self.names, threads)
        pieces = Pieces.joined([threads.pieces, streams.pieces()])
        pieces.part[np.flatnonzero(between_threads.on_worker & (threads.pieces.event == NONE))] = Part.WAIT
        members = members_of(events, self.names, threads, streams, call_of_event)
        pieces.part[members.piece], pieces.event[members.piece] = Part.COMMUNICATION, members.event
        lacks_ranks = bool(missing_ranks_of(run)) or len(self.ranks) < len(run.ranks) or len(run.ranks) == 1
        exchanges = join_ranks(members, calls, pieces, absent_members(run), lacks_ranks=lacks_ranks)
        ends = step_ends(windows, events, threads, streams, first_piece=len(pieces) + len(exchanges.pieces))
        waits = [
            device_waits(windows, events, self.names, threads, streams),
            host_waits(windows, events, self.names, threads, streams),
            between_threads.waits(),
            exchanges.waits,
            ends.waits,
        ]
        self.pieces = pieces = Pieces.joined([pieces, exchanges.pieces, ends.pieces]).narrowed()
        # A view in place of their own copy, which is a tenth of a replay's memory.
        self._threads = threads = replace(threads, pieces=pieces.take(slice(len(threads.pieces))))
        self.graph = Graph(pieces, Waits.joined(waits))
        self.own_ns = self.graph.own_ns
        self._members, self._exchanges = members, exchanges
        self._unseen_wait_ns = exchanges.unseen_waits(self.own_ns[members.piece])
        self.assumptions = assumptions(
            run,
            self.steps,
            windows,
            exchanges,
            self.graph.cycles_cut,
            has_unseen_waits=bool(self._unseen_wait_ns.any()),
        )

        # The pieces at which steps end, with the position of each in `steps` and its rank.
        self.step_ends = ends.rows
        position = {step: index for index, step in enumerate(self.steps)}
        self.step_of_end = np.array([position[step] for window in windows for step in window.steps])
        self.rank_of_end = self._rank_of_window[pieces.window[ends.rows]]

    @cached_property
    def ranks(self) -> list[int]:
        return sorted({window.rank for window in self.windows})

    @property
    def has_steps(self) -> bool:
        """Otherwise each "step" is a whole recording."""
        return self.steps[0][1] != UNKNOWN

    @cached_property
    def rank(self) -> Ints:
        return self._rank_of_window[self.pieces.window]

    @cached_property
    def _rank_of_window(self) -> Ints:
        return np.array([*(window.rank for window in self.windows), NONE])

    @cached_property
    def name(self) -> Ints:
        return np.append(self.events.name, np.int32(NONE))[self.pieces.event]

    @cached_property
    def step(self) -> Ints:
        """The position in `steps` of the step whose work a piece is, or NONE."""
        position = np.full(len(self.pieces), NONE, np.int32)
        first_end = np.searchsorted(self.pieces.window[self.step_ends], np.arange(len(self.windows)))
        in_window = np.r_[self._threads.step_of_piece, np.repeat(self.events.step[self._streams.event], 2)]
        known = np.flatnonzero(in_window != NONE)
        position[known] = self.step_of_end[first_end[self.pieces.window[known]] + in_window[known]]
        return position

    @cached_property
    def on_host(self) -> Mask:
        return np.arange(len(self.pieces)) < len(self._threads.pieces)

    @cached_property
    def on_main_thread(self) -> Mask:
        chosen = np.zeros(len(self.pieces), np.bool_)
        chosen[self.on_host] = self._threads.is_main[self._threads.thread_of_piece]
        return chosen

    @cached_property
    def has_device(self) -> Mask:
        """Whether the piece's recording has device work."""
        with_device = np.bincount(self._streams.window, minlength=len(self.windows) + 1) > 0
        return with_device[self.pieces.window]

    @cached_property
    def is_device_gap(self) -> Mask:
        """Before a kernel: the time that nothing recorded explains."""
        chosen = np.zeros(len(self.pieces), np.bool_)
        chosen[self._streams.gap_piece] = True
        return chosen

    @cached_property
    def rank_position(self) -> Ints:
        """The position of the piece's rank in `ranks`."""
        return np.searchsorted(self.ranks, self._rank_of_window)[self.pieces.window]

    @cached_property
    def call(self) -> Ints:
        """For a collective's piece, its row among the run's matched calls. Otherwise NONE."""
        return self._of_members(self._members.call, NONE)

    @cached_property
    def meeting(self) -> Ints:
        """For a collective's piece, a number that its partners share. NONE if none was found."""
        return self._of_members(self._exchanges.meeting, NONE)

    @cached_property
    def is_incomplete(self) -> Mask:
        """Collectives whose own time may be waiting for a rank that the replay cannot see."""
        return self._of_members(self._exchanges.is_incomplete, False)

    @cached_property
    def transfer_ns(self) -> Ints:
        """A collective's own time or, where that may hold waiting, the profiler's time in transit."""
        transit_ns = self._of_members(self._exchanges.transit_ns, 0)
        own_ns = np.where(self.pieces.part == Part.COMMUNICATION, self.own_ns, 0)
        return np.where(self.is_incomplete & (transit_ns > 0), np.minimum(own_ns, transit_ns), own_ns)

    @cached_property
    def is_between_stages(self) -> Mask:
        """Sends and receives that wait for their partner."""
        return self._of_members(self._exchanges.is_between_stages, False)

    @cached_property
    def joins_its_ranks(self) -> bool:
        """Whether most of the time in collectives was matched between ranks."""
        lengths = (self.pieces.end - self.pieces.start)[self._members.piece]
        return len(self.ranks) == 1 or bool(2 * lengths[self._exchanges.meeting != NONE].sum() > lengths.sum())

    def _of_members(self, values: NDArray[Value], otherwise: int) -> NDArray[Value]:
        column = np.full(len(self.pieces), otherwise, values.dtype)
        column[self._members.piece] = values
        return column

    def on_ranks(self, ranks: Collection[int]) -> Mask:
        return np.append(np.isin([window.rank for window in self.windows], list(ranks)), False)[self.pieces.window]

    def named(self, test: Callable[[str], object]) -> Mask:
        """The events whose name, or whose type in a kernel table, passes the test."""
        passes = self.names.where(np.c_[self.events.name, self.events.type], test)
        return passes[:, 0] | passes[:, 1]

    def within(self, chosen: Mask, *, launched: bool = True) -> Mask:
        """The pieces of the chosen events: a kernel's own, and all inside a span, with the work that it `launched`."""
        threads, streams = self._threads, self._streams
        spans = np.flatnonzero(chosen & (threads.last != NONE) & ~threads.is_posted)
        opened = np.bincount(threads.before[spans] + 1, minlength=len(self.pieces) + 1)
        closed = np.bincount(threads.last[spans] + 1, minlength=len(self.pieces) + 1)
        inside: Mask = np.cumsum(opened - closed)[:-1] > 0
        if launched:
            tasks = np.flatnonzero(streams.call != NONE)
            calls = streams.call[tasks]
            inside[streams.piece[tasks]] = inside[threads.last[calls]] | chosen[calls]
        inside |= np.append(chosen, False)[self.pieces.event]
        return inside

    @cached_property
    def recorded(self) -> Outcome:
        times = (self.pieces.end - self.pieces.start)[self.step_ends]
        ranks = Groups.by(self.rank_of_end)
        # A rank that lacks some of the steps has no mean that could be held against the others'.
        has_all = ranks.count() == ranks.count().max()
        step_ns = int((ranks.sum(times) // ranks.count())[has_all].max())
        return Outcome(step_ns, Groups(self.step_of_end, np.arange(len(self.steps))).max(times))

    @cached_property
    def unchanged(self) -> Outcome:
        return self._outcome(self.graph.ends(self.own_ns), self.pieces.end)

    def outcome(self, own_ns: Floats, released: Mask | None = None) -> Outcome:
        """The steps if each piece took this own time. Work that is left over from before them stays as it was."""
        stop_if_abandoned()
        changed = np.where(self._is_left_over, self.own_ns, np.rint(own_ns).astype(np.int64))
        as_it_waited = self._outcome(self.graph.ends(changed, released), self.pieces.end)
        if not self._unseen_wait_ns.any():
            return as_it_waited
        # A rank without a profile may itself have waited for what is changed, and then waiting for it ends too.
        without = self._without_unseen_waits(changed)
        as_if_ready = self._outcome(self.graph.ends(without, released), self._ends_without_unseen_waits)
        return min(as_it_waited, as_if_ready, key=lambda outcome: outcome.step_ns)

    def _without_unseen_waits(self, own_ns: Ints) -> Ints:
        left_ns: Ints = np.maximum(own_ns - self._of_members(self._unseen_wait_ns, 0), 0)
        return left_ns

    @cached_property
    def _ends_without_unseen_waits(self) -> Ints:
        return self.graph.ends(self._without_unseen_waits(self.own_ns))

    @cached_property
    def _is_left_over(self) -> Mask:
        begins = np.array([*(window.finishes[0] - window.zero_ns for window in self.windows), UNKNOWN])
        is_left_over: Mask = (self.step == NONE) & (self.pieces.start < begins[self.pieces.window])
        return is_left_over

    def _outcome(self, ends: Ints, ends_before: Ints) -> Outcome:
        """A job is as far as its last rank, so a step changes by as much as the job's last finish of it moves.

        Each rank's own time would mislead: a pipeline's first step begins earlier on some stages than on others.
        """
        rows, steps = self.step_ends, Groups(self.step_of_end, np.arange(len(self.steps)))
        opens_window = self.pieces.opens_chain[rows]
        # Ranks that no collective joins may be on any clock, and are taken to begin together.
        zeros = 0 if self.joins_its_ranks else self.pieces.start[rows][last_where(opens_window)]
        delays = steps.max(ends[rows] - zeros) - steps.max(ends_before[rows] - zeros)
        begins_anew = steps.min(opens_window.astype(np.int64)) == 1
        changes = delays - np.where(begins_anew, 0, previous(delays, 0))
        step_ns = self.recorded.step_ns + int(changes.sum()) // len(changes)
        return Outcome(max(step_ns, 0), np.maximum(self.recorded.steps_ns + changes, 0))


def _with_a_stream_for_each_group(events: Events, calls: Calls, call_of_event: Ints) -> Events:
    """Ascend's kernel tables give collectives no stream. Those of different groups run side by side."""
    rows = np.flatnonzero((events.track == NONE) & (call_of_event != NONE))
    tracks = events.track.copy()
    tracks[rows] = NONE - 2 - calls.group[call_of_event[rows]]
    is_lone_collective = (events.track == NONE) & (events.kind == Kind.COMMUNICATION) & (call_of_event == NONE)
    tracks[is_lone_collective] = NONE - 1
    return replace(events, track=tracks)
