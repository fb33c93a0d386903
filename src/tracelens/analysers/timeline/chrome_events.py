"""A timeline as the JSON texts of Chrome trace events, made one at a time."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tracelens.analysers.timeline.view import Timeline
from tracelens.model.columns import Ints, ints, where_text
from tracelens.store.reader import Recording

_BATCH = 20_000
_IS_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}").fullmatch
_encode = msgspec.json.Encoder(decimal_format="number").encode


class WrittenSpan(NamedTuple):
    lane: int
    start_ns: int
    duration_ns: int
    name: str | None
    category: str | None
    arguments: bytes | None  # JSON


def written_events(recording: Recording, target: str, scope_depth: int) -> Iterator[bytes] | None:
    """The events of MindSpore's timeline for a target, as its file has them. None if they were not kept."""
    events = recording.table("timeline_events")
    of_target = where_text(events["target"], target.__eq__)
    if not of_target.any():
        return None
    return recording.arguments(ints(events["args"])[of_target & (ints(events["scope_level"], -1) < scope_depth)])


def rebuilt_events(timeline: Timeline, scope_depth: int) -> Iterator[bytes]:
    """The names of the lanes, then every span with its arguments. Times are exact microseconds."""
    lanes = timeline.lanes()
    ids = [{"pid": as_number(lane.pid), "tid": as_number(lane.tid)} for lane in lanes]
    shown = timeline.scope_levels() < scope_depth
    for number in np.flatnonzero(shown).tolist():
        for label, name in (("process_name", lanes[number].process), ("thread_name", lanes[number].thread)):
            yield _encode({"name": label, "ph": "M", **ids[number], "args": {"name": name}})
    for span in spans_with_arguments(timeline, np.flatnonzero(shown[timeline.column("lane")])):
        event: dict[str, Any] = {"name": span.name, "cat": span.category or "", "ph": "X", **ids[span.lane]}
        event |= {"ts": Decimal(span.start_ns).scaleb(-3), "dur": Decimal(span.duration_ns).scaleb(-3)}
        if span.arguments:
            event["args"] = msgspec.Raw(span.arguments)
        yield _encode(event)


def spans_with_arguments(timeline: Timeline, rows: Ints) -> Iterator[WrittenSpan]:
    """In the order of their arguments, so that each block of those is inflated once."""
    arguments = ints(timeline.spans["args"], -1)
    rows = rows[np.argsort(arguments[rows], kind="stable")]
    for first in range(0, len(rows), _BATCH):
        batch = rows[first : first + _BATCH]
        known = arguments[batch][arguments[batch] >= 0]
        texts = [None if text == b"null" else text for text in timeline.recording.arguments(known)]
        lanes, starts, durations = (
            timeline.column(name)[batch].tolist() for name in ("lane", "start_ns", "duration_ns")
        )
        names, categories = timeline.texts("name", batch), timeline.texts("category", batch)
        without = [None] * (len(batch) - len(known))
        yield from map(WrittenSpan, lanes, starts, durations, names, categories, [*without, *texts])


def as_number(text: str) -> int | str:
    """A process or thread id as the trace wrote it."""
    return int(text) if _IS_NUMBER(text) else text
