"""Looking at single spans: one with all its details, or those whose name matches a search."""

from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field, JsonValue

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import table_page
from tracelens.analysers.timeline.view import ScopedQuery, Span, Timeline, TimelineQuery
from tracelens.model.columns import Ints, codes, ints, whole
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import Index, Page, PageQuery, SearchText, TimeRangeQuery
from tracelens.model.tables import Kind, KindLabel
from tracelens.store.reader import RunData

_LAUNCHED_SHOWN = 1000
_MAX_ARGUMENT_DEPTH = 50


class EventQuery(TimelineQuery):
    id: Index


class Event(BaseModel):
    span: Span
    depth: int = Field(default=0, description="Its row within the lane, from 0.")
    args: dict[str, JsonValue] = Field(description="As recorded. Integers above 2**53 become strings, to stay exact.")
    launch: Span | None = Field(description="For device work, the host span that launched it.")
    operator: Span | None = Field(description="For device work, the innermost operator around that launch.")
    launched: list[Span] = Field(description=f"For a call or operator, its device work; the first {_LAUNCHED_SHOWN}.")
    launched_count: int


class SearchQuery(ScopedQuery, TimeRangeQuery, PageQuery):
    search: SearchText = Field(default="", description="A part of the name, in any case.")
    kind: KindLabel | None = None
    lane: Index | None = None
    sort: Literal["start_ns", "duration_ns"] = Field(default="start_ns", description="Earliest or longest first.")


def decoded_arguments(text: bytes) -> dict[str, Any]:
    try:
        value = _exact(msgspec.json.decode(text), 0)
    except (msgspec.DecodeError, RecursionError):
        return {"unparsed": text.decode("utf-8", "replace")}
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"value": value}


@analyser("timeline/event", needs=("lanes",))
def timeline_event(run: RunData, query: EventQuery) -> Event:
    """One span with its arguments, and the launch or the kernels that belong to it."""
    timeline = Timeline.of(run, query)
    if query.id >= len(timeline.spans):
        raise NotFoundError(f"The recording has no span with the id {query.id}.")
    rows = [timeline.spans[name][query.id].as_py() for name in ("args", "end_args")]
    arguments: dict[str, Any] = {}
    for text in timeline.recording.arguments(np.array([row for row in rows if row is not None], np.int64)):
        arguments |= decoded_arguments(text)
    launches = timeline.recording.table("launches")
    work, calls, operators = (ints(launches[name], -1) for name in ("work", "call", "operator"))
    launched = work[(calls == query.id) | (operators == query.id)]

    def related(spans: Ints) -> Span | None:
        return next(iter(timeline.describe(spans[(work == query.id) & (spans >= 0)][:1])), None)

    return Event(
        span=timeline.describe(np.array([query.id]))[0],
        depth=_depth_of(timeline, query.id),
        args=arguments,
        launch=related(calls),
        operator=related(operators),
        launched=timeline.describe(launched[:_LAUNCHED_SHOWN]),
        launched_count=len(launched),
    )


@analyser("timeline/search", needs=("lanes",))
def timeline_search(run: RunData, query: SearchQuery) -> Page[Span]:
    """The spans whose name holds a text, and that start in a time range."""
    timeline = Timeline.of(run, query)
    ids = spans_holding(timeline, query.search)
    if query.kind is not None:
        ids = ids[timeline.column("kind")[ids] == Kind[query.kind.upper()]]
    if query.scope_depth is not None:
        ids = ids[timeline.shown_lanes(query)[timeline.column("lane")[ids]]]
    if query.lane is not None:
        ids = ids[timeline.column("lane")[ids] == query.lane]
    ids = ids[query.contains(timeline.column("start_ns")[ids] - run.origin_ns)]
    found = pa.table({"id": ids, "key": timeline.column(query.sort)[ids]})
    page = table_page(found, "key", "desc" if query.sort == "duration_ns" else "asc", query.rows)
    return Page[Span](items=timeline.describe(ints(page["id"])), total=len(ids))


def spans_holding(timeline: Timeline, text: str) -> Ints:
    """The ids of the spans whose name holds the text, in any case."""
    names = whole(timeline.spans["name"])
    matches = pc.match_substring(names.dictionary, text, ignore_case=True).to_numpy(zero_copy_only=False)
    # The last entry serves the code -1, which is a span without a name.
    return np.flatnonzero(np.append(matches, False)[codes(names)])


def _depth_of(timeline: Timeline, span_id: int) -> int:
    rows = timeline.recording.table("lane_rows")
    first, count = ints(rows["first"]), ints(rows["count"])
    return int(ints(rows["depth"])[(first <= span_id) & (span_id < first + count)][0])


def _exact(value: Any, depth: int) -> Any:
    if depth > _MAX_ARGUMENT_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {key: _exact(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item, depth + 1) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > 2**53 else value
