"""What a kernel waits for: its launch, and work on other streams."""

from collections.abc import Sequence

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Axis, opens_run, previous
from tracelens.analysers.replay.events import Events, Texts
from tracelens.analysers.replay.graph import Waits
from tracelens.analysers.replay.recorded_waits import recorded_waits
from tracelens.analysers.replay.streams import Streams
from tracelens.analysers.replay.threads import Threads
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import Ints, Mask
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.waits import is_stream_wait_call

# From a launch to its kernel's start on an idle stream, and from one kernel to the next on a busy one.
_LAUNCH_LATENCY_NS = 10_000
_BACK_TO_BACK_NS = 1_000
# A kernel that starts this long after its launch and its stream's last work was held by something else.
_HELD_NS = 20_000
# Where launches are not recorded, ends may have been timed by the host, and lie a little after what they released.
_MOST_OVERLAP_NS = 250_000
_OVERLAP_SHARE = 8


def device_waits(windows: Sequence[Window], events: Events, names: Texts, threads: Threads, streams: Streams) -> Waits:
    launched = np.flatnonzero(streams.call != NONE)
    calls = streams.call[launched]
    # A call can outlast the start of its work, as that of a blocking copy does.
    has_returned = events.end[calls] <= streams.start[launched]
    launch_pieces = np.where(has_returned, threads.last[calls], threads.before[calls])
    could_start = streams.free_since.copy()
    could_start[launched] = np.maximum(could_start[launched], threads.pieces.end[launch_pieces])

    shows_waits = np.array([window.shows_waits for window in windows])[streams.window]
    is_likely = (events.kind[streams.event] == Kind.COMMUNICATION) | _follows_wait_call(events, names, streams)
    with_records, recorded, recorded_awaited = recorded_waits(windows, events, streams)
    np.maximum.at(could_start, recorded, streams.end[recorded_awaited].astype(np.int64))
    may_wait = ~shows_waits | (streams.call == NONE) | (streams.start - could_start > _HELD_NS)
    may_wait |= is_likely & ~np.isin(streams.window, with_records)
    guessed, guessed_awaited = _on_other_streams(streams, np.flatnonzero(may_wait))
    tasks, awaited = np.r_[recorded, guessed], np.r_[recorded_awaited, guessed_awaited]

    device_ready = streams.free_since.copy()
    np.maximum.at(device_ready, tasks, streams.end[awaited].astype(np.int64))
    launch_ends = threads.pieces.end[launch_pieces]
    latency = np.maximum(streams.start[launched] - launch_ends - _BACK_TO_BACK_NS, 0)
    # While the device was still busy, the time since the launch was queueing and not latency.
    was_queued = device_ready[launched] > launch_ends
    latency[was_queued] = np.minimum(device_ready[launched] - launch_ends, _LAUNCH_LATENCY_NS)[was_queued]
    return Waits.joined(
        [
            Waits.of(streams.gap_piece[launched], launch_pieces, latency),
            Waits.of(streams.gap_piece[tasks], streams.piece[awaited]),
        ]
    )


def _follows_wait_call(events: Events, names: Texts, streams: Streams) -> Mask:
    """The tasks that are the first to be launched after a call that makes some stream wait."""
    follows = np.zeros(len(streams), np.bool_)
    calls = np.flatnonzero(names.where(events.name, is_stream_wait_call) & (events.kind == Kind.RUNTIME))
    launched = np.flatnonzero(streams.call != NONE)
    if not len(calls) or not len(launched):
        return follows
    axis = Axis(events.window, events.start, events.end)
    launches = axis.place(streams.window[launched], streams.launched_at[launched])
    order = np.argsort(launches, kind="stable")
    following = np.searchsorted(launches[order], axis.place(events.window[calls], events.start[calls]))
    follows[launched[order[following[following < len(order)]]]] = True
    return follows


def _on_other_streams(streams: Streams, tasks: Ints) -> tuple[Ints, Ints]:
    """Each task waits for what had last ended on each other stream, unless that was launched after it."""
    overlap = np.minimum((streams.end - streams.start) // _OVERLAP_SHARE, _MOST_OVERLAP_NS)
    ends = streams.end - np.where(streams.call == NONE, overlap, 0)
    launched_by = np.where(streams.call == NONE, streams.start, streams.launched_at)
    waiting, awaited = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for asked, found, _ in streams.last_ended(streams.window[tasks], streams.start[tasks], launched_by[tasks], ends):
        stream = streams.stream[tasks[asked]]
        # What an earlier task of the stream has waited for holds the later ones too.
        is_new = (opens_run(stream) | (found != previous(found, NONE))) & (streams.stream[found] != stream)
        waiting.append(tasks[asked[is_new]])
        awaited.append(found[is_new])
    return np.concatenate(waiting), np.concatenate(awaited)
