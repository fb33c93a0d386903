"""When the host waits for the device."""

from collections.abc import Sequence

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Axis, greatest
from tracelens.analysers.replay.events import Events, Texts
from tracelens.analysers.replay.graph import Waits
from tracelens.analysers.replay.streams import Streams
from tracelens.analysers.replay.threads import Threads
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import Ints, Mask
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.waits import is_blocking_call, is_blocking_copy, is_blocking_operator

# The device's clock is fitted to the host's, and may be this far off.
_SKEW_NS = 10_000
# A call that returns sooner than this has found nothing to wait for.
_PROMPT_NS = 20_000
# A driver queues about a thousand commands. With this many kernels outstanding, a slow launch is waiting for room.
_DEEP_QUEUE = 400
_SLOW_LAUNCH = 3
_SHORTEST_PAUSE_NS = 100_000
_PAUSE_SKEW_NS = 50_000


def host_waits(windows: Sequence[Window], events: Events, names: Texts, threads: Threads, streams: Streams) -> Waits:
    if not len(streams) or not len(threads.pieces):
        return Waits.filled(0)
    blocks = names.where(events.name, is_blocking_call) & (events.kind == Kind.RUNTIME)
    blocks[_calls_of_blocking_copies(events, names, streams)] = True
    blocks[_calls_on_a_full_queue(events, streams)] = True
    in_calls = np.flatnonzero(np.r_[blocks, False][threads.pieces.event])
    hides_waits = np.array([not window.shows_waits for window in windows])[threads.pieces.window]
    may_block = np.append(names.where(events.name, is_blocking_operator), True)[threads.pieces.event]
    is_pause = may_block & (threads.pieces.end - threads.pieces.start >= _SHORTEST_PAUSE_NS)
    return Waits.joined(
        [
            _in_calls(in_calls, events.start[threads.pieces.event[in_calls]], threads, streams),
            _in_pauses(np.flatnonzero(is_pause & hides_waits), threads, streams),
        ]
    )


def _calls_of_blocking_copies(events: Events, names: Texts, streams: Streams) -> Ints:
    is_copy = (events.kind[streams.event] == Kind.COPY) & names.where(events.name[streams.event], is_blocking_copy)
    copies = np.flatnonzero(is_copy & (streams.call != NONE))
    calls = streams.call[copies]
    return calls[streams.start[copies] <= events.end[calls]]


def _calls_on_a_full_queue(events: Events, streams: Streams) -> Ints:
    launched = np.flatnonzero(streams.call != NONE)
    if len(launched) < _DEEP_QUEUE:
        return np.zeros(0, np.int64)
    calls = streams.call[launched]
    axis = Axis(events.window, events.start, events.end)
    launches = axis.place(streams.window[launched], streams.launched_at[launched])
    ends = axis.place(streams.window[launched], streams.end[launched])
    durations = events.end[calls] - events.start[calls]
    slow = np.flatnonzero(durations > _SLOW_LAUNCH * np.quantile(durations, 0.1))
    outstanding = np.searchsorted(np.sort(launches), launches[slow]) - np.searchsorted(np.sort(ends), launches[slow])
    return calls[slow[outstanding >= _DEEP_QUEUE]]


def _in_calls(rows: Ints, called_at: Ints, threads: Threads, streams: Streams) -> Waits:
    """A call waits for the streams that had run dry when it returned. If none explains it, it waited for an event."""
    pieces = threads.pieces.take(rows)
    asked, tasks, has_run_dry = _last_ended(streams, pieces.window, pieces.end + _SKEW_NS, called_at)
    ended_meanwhile = streams.end[tasks] > pieces.start[asked]
    is_explained = np.zeros(len(rows), np.bool_)
    is_explained[asked[has_run_dry & ended_meanwhile]] = True
    is_unexplained = ~is_explained & (pieces.end - pieces.start >= _PROMPT_NS)
    chosen = has_run_dry | (ended_meanwhile & is_unexplained[asked])
    # A small copy is staged, and runs after its call has returned.
    chosen &= streams.start[tasks] < pieces.end[asked]
    return Waits.of(rows[asked[chosen]], streams.piece[tasks[chosen]])


def _in_pauses(rows: Ints, threads: Threads, streams: Streams) -> Waits:
    """In a profile without blocking calls: a host that does nothing while the device runs dry is waiting for it."""
    pieces = threads.pieces.take(rows)
    asked, tasks, has_run_dry = _last_ended(streams, pieces.window, pieces.end + _PAUSE_SKEW_NS, pieces.start)
    asked, tasks = asked[has_run_dry], tasks[has_run_dry]
    dry_at = greatest(len(rows), asked, streams.end[tasks], initial=pieces.start)
    chosen = (dry_at - pieces.start >= pieces.end - dry_at)[asked]
    return Waits.of(rows[asked[chosen]], streams.piece[tasks[chosen]])


def _last_ended(streams: Streams, window: Ints, ended_by: Ints, launched_by: Ints) -> tuple[Ints, Ints, Mask]:
    asked, tasks, has_run_dry = zip(*streams.last_ended(window, ended_by, launched_by), strict=True)
    return np.concatenate(asked), np.concatenate(tasks), np.concatenate(has_run_dry)
