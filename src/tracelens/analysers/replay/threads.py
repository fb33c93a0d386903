"""Host threads as chains: a piece for each stretch in which the same span is innermost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Axis, greatest, opens_run, previous
from tracelens.analysers.replay.events import Events, Texts
from tracelens.analysers.replay.graph import Part, Pieces
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import Groups, Ints, Mask
from tracelens.model.nesting import nest
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.collectives import is_host_collective, operator_in_label
from tracelens.model.vocabulary.host import is_step_mark
from tracelens.model.vocabulary.waits import is_receive, is_send


@dataclass(frozen=True)
class Threads:
    """Threads are numbered window after window. Their pieces come first in the graph."""

    pieces: Pieces
    thread_of_piece: Ints
    window_of_thread: Ints
    is_main: Mask
    # For each event, the pieces that end where it starts and where it ends. NONE if it is on no thread.
    before: Ints
    last: Ints
    # Collectives that a thread starts, leaves to run beside its other spans, and waits for later.
    is_posted: Mask
    # For each window, the pieces at whose ends its first step begins and each step ends.
    boundaries: dict[int, Ints]
    # The position in its window of the step in which each piece ends.
    step_of_piece: Ints


def cut_threads(windows: Sequence[Window], events: Events, names: Texts) -> Threads:
    rows, thread, window_of_thread = _working_threads(events)
    starts, ends = events.start[rows], events.end[rows]
    is_mark = names.where(events.name[rows], is_step_mark)
    is_main = _main_threads(window_of_thread, thread, ends - starts, is_mark)
    is_posted = names.where(events.name[rows], _is_host_send_or_receive)
    is_posted |= names.where(events.name[rows], is_host_collective) & is_main[thread]

    mains = np.flatnonzero(is_main)
    boundaries = [windows[number].boundaries() for number in window_of_thread[mains].tolist()]
    window_starts = np.array([window.start_ns - window.zero_ns for window in windows])[window_of_thread]
    cut_threads = np.concatenate(
        [thread, thread, np.arange(len(is_main)), np.repeat(mains, [len(each) for each in boundaries])]
    )
    cut_times = np.concatenate([starts, ends, window_starts, *boundaries])
    axis = Axis(cut_threads, cut_times, cut_times)
    cuts, sample, piece_of_cut = np.unique(axis.place(cut_threads, cut_times), return_index=True, return_inverse=True)
    before, last, _, of_boundaries = np.split(piece_of_cut, np.cumsum([len(rows), len(rows), len(is_main)]))

    owns = ~is_mark & ~is_posted & (last > before)
    owner = np.r_[rows[owns], NONE][_innermost(before[owns], last[owns], len(cuts))]
    thread_of_piece, piece_ends = cut_threads[sample], cut_times[sample]
    opens_chain = opens_run(thread_of_piece)
    launches = np.zeros(len(events) + 1, np.bool_)
    launches[events.call[events.call != NONE]] = True
    pieces = Pieces(
        window=window_of_thread[thread_of_piece],
        opens_chain=opens_chain,
        start=np.where(opens_chain, piece_ends, previous(piece_ends, 0)),
        end=piece_ends,
        part=np.where(launches[owner] & (events.kind[owner] == Kind.RUNTIME), Part.LAUNCH, Part.HOST),
        event=owner,
    )

    def of_events(values: Ints) -> Ints:
        column = np.full(len(events), NONE)
        column[rows] = values
        return column

    window_of_piece = pieces.window
    step_windows = np.repeat(np.arange(len(windows)), [len(window.steps) for window in windows])
    step_ends = np.concatenate([window.step_ends - window.zero_ns for window in windows])
    steps = Axis(step_windows, step_ends, step_ends)
    earlier = np.searchsorted(steps.place(step_windows, step_ends), steps.place(window_of_piece, piece_ends))
    by_window = np.split(of_boundaries, np.cumsum([len(each) for each in boundaries]))
    return Threads(
        pieces=pieces,
        thread_of_piece=thread_of_piece,
        window_of_thread=window_of_thread,
        is_main=is_main,
        before=of_events(before),
        last=of_events(last),
        is_posted=of_events(is_posted.astype(np.int64)) == 1,
        boundaries=dict(zip(window_of_thread[mains].tolist(), by_window, strict=False)),
        step_of_piece=earlier - np.searchsorted(step_windows, window_of_piece),
    )


def _is_host_send_or_receive(name: str) -> bool:
    return is_host_collective(name) and (is_send(operator_in_label(name)) or is_receive(operator_in_label(name)))


def _working_threads(events: Events) -> tuple[Ints, Ints, Ints]:
    """The host's events, the thread of each, and the window of each thread.

    A thread that only calls the runtime and launches nothing, such as a watchdog, is left out.
    """
    rows = np.flatnonzero(~events.on_device)
    keys = events.window * (events.track.max(initial=0) + 1) + events.track
    works = events.kind != Kind.RUNTIME
    works[events.call[events.call != NONE]] = True
    threads, sample = np.unique(keys[rows[works[rows]]], return_index=True)
    window_of_thread = events.window[rows[works[rows]]][sample]
    rows = rows[np.isin(keys[rows], threads)]
    return rows, np.searchsorted(threads, keys[rows]), window_of_thread


def _main_threads(window_of_thread: Ints, thread: Ints, durations: Ints, is_mark: Mask) -> Mask:
    """In each window the thread with the step marks or, without those, the one with the most time in spans."""
    count = len(window_of_thread)
    has_marks = greatest(count, thread, is_mark.astype(np.int64), 0)
    order = np.lexsort((-Groups(thread, np.arange(count)).sum(durations), -has_marks, window_of_thread))
    is_main = np.zeros(count, np.bool_)
    is_main[order[opens_run(window_of_thread[order])]] = True
    return is_main


def _innermost(before: Ints, last: Ints, count: int) -> Ints:
    """For each of `count` pieces, the innermost of the spans that cover the pieces after `before` up to `last`."""
    order = np.argsort(before * count - last, kind="stable")
    before, last = before[order], np.r_[last[order], count]
    parent = nest(before, last[:-1] - before).parent
    # The last span to have begun is the innermost, unless it has ended: then it is one of those around it.
    owner = np.searchsorted(before, np.arange(count)) - 1
    ended = np.flatnonzero(last[owner] < np.arange(count))
    while len(ended):
        owner[ended] = parent[owner[ended]]
        ended = ended[last[owner[ended]] < ended]
    return np.append(order, NONE)[owner]
