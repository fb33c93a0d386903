"""A step has ended when the host has ended it, and the device has done the work that was launched in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.replay.arrays import NONE, opens_run, previous
from tracelens.analysers.replay.events import Events
from tracelens.analysers.replay.graph import Part, Pieces, Waits
from tracelens.analysers.replay.streams import Streams
from tracelens.analysers.replay.threads import Threads
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import Groups, Ints


@dataclass(frozen=True)
class StepEnds:
    """A chain for each window, with a piece for each step. `rows` are those pieces' numbers in the graph."""

    pieces: Pieces
    waits: Waits
    rows: Ints


def step_ends(
    windows: Sequence[Window], events: Events, threads: Threads, streams: Streams, first_piece: int
) -> StepEnds:
    counts = [len(window.steps) for window in windows]
    window_of_step = np.repeat(np.arange(len(windows)), counts)
    ends = np.concatenate([window.finishes[1:] - window.zero_ns for window in windows])
    opens_chain = opens_run(window_of_step)
    starts = previous(ends, 0)
    starts[opens_chain] = [window.finishes[0] - window.zero_ns for window in windows]
    pieces = Pieces.filled(
        len(ends), window=window_of_step, opens_chain=opens_chain, start=starts, end=ends, part=Part.WAIT
    )
    first_step = np.flatnonzero(opens_chain)
    on_host = [
        Waits.of(first_piece + first_step[window] + np.arange(counts[window]), boundaries[1:])
        for window, boundaries in threads.boundaries.items()
    ]

    tasks = np.flatnonzero(events.step[streams.event] != NONE)
    steps = first_step[streams.window[tasks]] + events.step[streams.event[tasks]]
    # Work that outlasts its step by the one step time, such as copying a checkpoint, held nothing up.
    is_awaited = streams.end[tasks] <= ends[steps]
    tasks, steps = tasks[is_awaited], steps[is_awaited]
    on_stream = Groups.by(steps, streams.stream[tasks])
    on_device = Waits.of(first_piece + steps[on_stream.sample_row], streams.piece[on_stream.max(tasks)])
    return StepEnds(pieces, Waits.joined([*on_host, on_device]), first_piece + np.arange(len(ends)))
