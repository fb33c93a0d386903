"""The Python stack at an instant, from the spans that a profile has with with_stack=True."""

from functools import cache

import numpy as np

from tracelens.model.columns import Ints, codes, ints, words
from tracelens.model.nesting import nest
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.stacks import frame_in_span_name
from tracelens.readers.chrome.trace import Trace
from tracelens.readers.stacks import Stacks


def stacks_at(trace: Trace, kinds: Ints, lanes: Ints, times: Ints, stacks: Stacks) -> Ints:
    """For each lane and time, the number of its stack, or -1. A frame's line is the first of its function."""
    found = np.full(len(times), -1)
    python = np.flatnonzero(kinds == Kind.PYTHON)
    if not len(python):
        return found
    span_lanes, names = ints(trace.spans["lane"])[python], words(trace.spans["name"])
    frame_of = cache(lambda code: frame_in_span_name(names[code]))
    for lane in np.intersect1d(lanes, span_lanes):
        spans, rows = python[span_lanes == lane], np.flatnonzero(lanes == lane)
        starts, durations = ints(trace.spans["start_ns"])[spans], ints(trace.spans["duration_ns"])[spans]
        parents = nest(starts, durations).parent
        innermost, of_row = np.unique(_innermost(starts, starts + durations, parents, times[rows]), return_inverse=True)
        name_codes, parent_of = codes(trace.spans["name"])[spans].tolist(), parents.tolist()
        numbers = []
        for span in innermost.tolist():
            frames = []
            while span >= 0:
                frames.append(frame_of(name_codes[span]))
                span = parent_of[span]
            number = stacks.number_of([frame for frame in frames if frame])
            numbers.append(-1 if number is None else number)
        found[rows] = np.array(numbers)[of_row]
    return found


def _innermost(starts: Ints, ends: Ints, parents: Ints, times: Ints) -> Ints:
    """From the last span that had begun, up to the first that had not ended."""
    spans: Ints = np.searchsorted(starts, times, side="right") - 1
    while (is_over := (spans >= 0) & (ends[spans] < times)).any():
        spans[is_over] = parents[spans[is_over]]
    return spans
