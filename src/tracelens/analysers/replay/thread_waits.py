"""When a thread waits for another. No profiler records that: a thread pauses, and goes on when another stops."""

from collections.abc import Iterator

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Axis, place_in_run, previous
from tracelens.analysers.replay.events import Events, Texts
from tracelens.analysers.replay.graph import Waits
from tracelens.analysers.replay.threads import Threads
from tracelens.model.columns import Ints, Mask
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.collectives import is_host_collective
from tracelens.model.vocabulary.host import is_input
from tracelens.model.vocabulary.waits import is_collective_issue, is_collective_wait, is_garbage_collection

# Handing over to another thread and back takes longer than this.
_SHORTEST_PAUSE_NS = 50_000
_LONG_PAUSE_NS = 500_000
# A thread goes on promptly if it does so within this time, or within this share of its pause.
_PROMPT_NS = 1_000_000
_PROMPT_SHARE = 0.2
_MOST_SEARCHED = 16


class ThreadWaits:
    """`workers` are the threads on which a back end such as gloo runs its collectives."""

    def __init__(self, events: Events, names: Texts, threads: Threads) -> None:
        self._events, self._names, self._threads = events, names, threads
        pieces = self._pieces = threads.pieces
        self._axis = Axis(threads.thread_of_piece, pieces.start, pieces.end)
        self._placed_ends = self._axis.place(threads.thread_of_piece, pieces.end)

        is_collective = names.where(events.name, is_host_collective) & (threads.last != NONE)
        self._collectives = np.flatnonzero(is_collective & ~threads.is_posted)
        self._is_worker = np.zeros(len(threads.is_main), np.bool_)
        self._is_worker[threads.thread_of_piece[threads.last[self._collectives]]] = True
        self.on_worker: Mask = self._is_worker[threads.thread_of_piece]

        self._kinds = np.r_[events.kind, NONE][pieces.event]
        self._owners = np.r_[events.name, NONE][pieces.event]
        is_busy = (self._kinds == Kind.RUNTIME) | names.where(self._owners, _is_known_work)
        self._is_pause = ~is_busy & (pieces.end - pieces.start >= _SHORTEST_PAUSE_NS)
        self._pauses = np.flatnonzero(self._is_pause & ~self.on_worker)

    def waits(self) -> Waits:
        return Waits.joined([*self._handovers(), *self._for_collectives(), self._for_issue()])

    def _handovers(self) -> Iterator[Waits]:
        """A pause waits for another thread that set to work and stopped again within it, as autograd's does."""
        pieces, pauses = self._pieces, self._pauses
        rests = np.r_[self._is_pause | pieces.opens_chain, True]
        for rows, other in self._with_other_threads(pauses, ~self._is_worker):
            start, end = pieces.start[rows], pieces.end[rows]
            idle_until = self._last_ended(other, start) + 1
            stopped = self._last_ended(other, end)
            ran_one_span = (stopped == idle_until) & (pieces.event[stopped] != NONE) & (pieces.event[rows] == NONE)
            worked = (stopped > idle_until) | ran_one_span
            rows, idle_until, stopped = rows[worked], idle_until[worked], stopped[worked]
            began_promptly = self._is_prompt(rows, pieces.end[idle_until] - pieces.start[rows])
            resumed_promptly = self._is_prompt(rows, pieces.end[rows] - pieces.end[stopped])
            # Within an operator, a stretch without other spans is more likely to be its own work.
            is_sure = rests[idle_until] & rests[stopped + 1] & (self._kinds[rows] != Kind.OPERATOR)
            # A stray call can cut one pause in two, so a long one needs only one of the other thread's rests.
            is_long = pieces.end[rows] - pieces.start[rows] >= _LONG_PAUSE_NS
            is_likely = np.where(
                is_long, rests[idle_until] | rests[stopped + 1], rests[idle_until] & rests[stopped + 1]
            )
            chosen = (is_sure & (began_promptly | resumed_promptly)) | (
                is_likely & self._fills(rows, idle_until, stopped)
            )
            yield Waits.of(rows[chosen], stopped[chosen])

    def _for_collectives(self) -> Iterator[Waits]:
        """A pause in which a collective ends waits for it. At the latest, the step's end does."""
        pieces, names = self._pieces, self._names
        collectives = self._collectives[np.argsort(self._threads.last[self._collectives])]
        done, began = np.r_[self._threads.last[collectives], NONE], np.r_[self._events.start[collectives], 0]
        follows_issue = previous(names.where(self._owners, is_collective_issue), False)
        is_wait = (pieces.event == NONE) | follows_issue | names.where(self._owners, is_collective_wait)
        ends_step = np.zeros(len(pieces), np.bool_)
        for boundaries in self._threads.boundaries.values():
            ends_step[boundaries[1:]] = True
        candidates = np.union1d(self._pauses, np.flatnonzero(ends_step))

        found = []
        has_waited = ends_step.copy()
        for rows, worker in self._with_other_threads(candidates, self._is_worker):
            running = np.searchsorted(done[:-1], self._last_ended(worker, pieces.end[rows]), side="right")
            # On a busy machine a worker can wake the thread, and close its own span only some time later.
            shared_ns = pieces.end[rows] - np.maximum(pieces.start[rows], began[running])
            closes_late = (done[running] != NONE) & (self._threads.thread_of_piece[done[running]] == worker)
            closes_late &= is_wait[rows] & (pieces.end[done[running]] - pieces.end[rows] <= shared_ns)
            last = done[np.where(closes_late, running, running - 1)]
            exists = (last != NONE) & (self._threads.thread_of_piece[last] == worker)
            rows, last = rows[exists], last[exists]
            resumed_promptly = self._is_prompt(rows, pieces.end[rows] - pieces.end[last])
            may_wait = is_wait[rows] | ((self._kinds[rows] == Kind.ANNOTATION) & resumed_promptly)
            has_waited[rows[may_wait & (pieces.end[last] > pieces.start[rows])]] = True
            found.append(Waits.of(rows, last))
        # Whoever waits for one collective has also waited for the earlier ones on other workers.
        return (waits.take(has_waited[waits.piece]) for waits in found)

    def _for_issue(self) -> Waits:
        """A worker's collective waits for the operator that issued it: the n-th for the n-th, or else the latest."""
        events, threads = self._events, self._threads
        issues = np.flatnonzero(self._names.where(events.name, is_collective_issue) & (threads.last != NONE))
        calls = np.flatnonzero(self._names.where(events.name, is_host_collective) & (threads.last != NONE))
        if not len(issues) or not len(self._collectives):
            return self._for_main_thread(self._collectives)
        axis = Axis(events.window, events.start, events.end)
        issues, calls = (rows[np.lexsort((events.start[rows], events.window[rows]))] for rows in (issues, calls))
        placed_issues, placed_calls = (axis.place(events.window[rows], events.start[rows]) for rows in (issues, calls))
        latest = np.searchsorted(placed_issues, placed_calls, side="right") - 1
        window = events.window[calls]
        count = len(threads.window_of_thread) + int(events.window.max())
        is_even = np.bincount(events.window[issues], minlength=count) == np.bincount(window, minlength=count)
        nth = np.searchsorted(events.window[issues], window) + place_in_run(window)
        position = np.where(is_even[window], np.minimum(nth, latest), latest)
        issue = issues[position]
        is_found = (position != NONE) & (events.window[issue] == window)
        on_worker = ~threads.is_posted[calls]
        unissued, calls, issue = calls[on_worker & ~is_found], calls[on_worker & is_found], issue[on_worker & is_found]
        source = np.where(events.end[issue] <= events.start[calls], threads.last[issue], threads.before[issue])
        return Waits.joined([Waits.of(threads.before[calls], source), self._for_main_thread(unissued)])

    def _for_main_thread(self, calls: Ints) -> Waits:
        """Where no operator is seen to issue a collective, it follows whatever the main thread last did."""
        rows = self._threads.before[calls]
        found = [
            Waits.of(asked, self._last_ended(main, self._pieces.end[asked]))
            for asked, main in self._with_other_threads(rows, self._threads.is_main)
        ]
        return Waits.joined(found)

    def _with_other_threads(self, rows: Ints, among: Mask) -> Iterator[tuple[Ints, Ints]]:
        """Pairs each piece with each other thread of its window that is among the chosen ones."""
        threads = np.flatnonzero(among)
        windows = self._threads.window_of_thread[threads]
        first = np.searchsorted(windows, self._pieces.window[rows])
        count = np.searchsorted(windows, self._pieces.window[rows], side="right") - first
        for slot in range(min(count.max(initial=0), _MOST_SEARCHED)):
            asked, other = rows[count > slot], threads[first[count > slot] + slot]
            is_other = other != self._threads.thread_of_piece[asked]
            yield asked[is_other], other[is_other]

    def _last_ended(self, thread: Ints, instants: Ints) -> Ints:
        """Every thread's first piece ends at its window's start, so there always is one."""
        return np.searchsorted(self._placed_ends, self._axis.place(thread, instants), side="right") - 1

    def _fills(self, pauses: Ints, first: Ints, last: Ints) -> Mask:
        """Whether the time from the end of `first` to that of `last` is nearly all of the pause."""
        pieces = self._pieces
        return pieces.end[last] - pieces.end[first] >= (1 - _PROMPT_SHARE) * (pieces.end[pauses] - pieces.start[pauses])

    def _is_prompt(self, pauses: Ints, delay_ns: Ints) -> Mask:
        lengths = self._pieces.end[pauses] - self._pieces.start[pauses]
        return delay_ns <= np.maximum(_PROMPT_SHARE * lengths, _PROMPT_NS)


def _is_known_work(name: str) -> bool:
    return is_input(name) or is_garbage_collection(name)
