"""Waits between streams as Kineto records them with `enable_cuda_sync_events`: they name both streams."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from tracelens.analysers.replay.arrays import NONE
from tracelens.analysers.replay.events import Events
from tracelens.analysers.replay.streams import Streams
from tracelens.analysers.replay.windows import Window
from tracelens.model.arguments import DECODE_ERRORS
from tracelens.model.columns import Ints, ints, where_text
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.waits import is_event_record_call, is_stream_wait_record

Arguments = TypeVar("Arguments", bound=msgspec.Struct)


class _Wait(msgspec.Struct):
    stream: int = NONE
    wait_on_stream: int = NONE
    record: int = msgspec.field(default=NONE, name="wait_on_cuda_event_record_corr_id")


class _Call(msgspec.Struct):
    correlation: int = NONE


def recorded_waits(windows: Sequence[Window], events: Events, streams: Streams) -> tuple[list[int], Ints, Ints]:
    """The windows that have such records, the tasks that wait, and the tasks that they wait for."""
    recorded = [number for number, window in enumerate(windows) if window.has_name(is_stream_wait_record)]
    pairs = [pair for number in recorded for pair in _waits_in(windows[number], number, events, streams)]
    waiting, awaited = np.array(pairs, np.int64).reshape(-1, 2).T
    return recorded, waiting, awaited


def _waits_in(window: Window, number: int, events: Events, streams: Streams) -> Iterator[tuple[int, int]]:
    """The next work launched on a stream waits for what had been launched on the other when the event was recorded."""
    tasks = np.arange(*np.searchsorted(streams.window, [number, number + 1]))
    lanes = events.track[streams.event[tasks]]
    ids = window.recording.table("lanes")["tid"].to_pylist()
    on_stream = {ids[lane]: tasks[lanes == lane] for lane in np.unique(lanes).tolist()}
    launches = {stream: np.maximum.accumulate(streams.launched_at[rows]) for stream, rows in on_stream.items()}
    recorded_at = {call.correlation: start for start, call in _arguments(window, Kind.RUNTIME, _Call)}
    for start, wait in _arguments(window, Kind.WAIT, _Wait):
        held, awaited = str(wait.stream), str(wait.wait_on_stream)
        if held != awaited and {held, awaited} <= on_stream.keys() and wait.record in recorded_at:
            following = np.searchsorted(launches[held], start)
            last = np.searchsorted(launches[awaited], recorded_at[wait.record]) - 1
            if following < len(on_stream[held]) and last != NONE:
                yield on_stream[held][following], on_stream[awaited][last]


def _arguments(window: Window, kind: Kind, shape: type[Arguments]) -> Iterator[tuple[int, Arguments]]:
    """The start and the arguments of each record of a wait, or of each call that records an event."""
    spans = window.recording.table("spans")
    starts = ints(spans["start_ns"])
    is_wanted = (ints(spans["kind"]) == kind) & (starts >= window.start_ns) & (starts < window.step_ends[-1])
    test = is_stream_wait_record if kind == Kind.WAIT else is_event_record_call
    rows = np.flatnonzero(where_text(spans["name"], test, among=is_wanted))
    texts = ints(spans["args"].take(rows), NONE)
    order = np.argsort(texts)
    order = order[texts[order] != NONE]
    for start, text in zip(starts[rows[order]].tolist(), window.recording.arguments(texts[order]), strict=True):
        try:
            yield start - window.zero_ns, msgspec.json.decode(text, type=shape, strict=False)
        except DECODE_ERRORS:
            continue
