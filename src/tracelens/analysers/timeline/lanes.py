"""The timeline's extent and its lanes."""

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.rows import KIND_LABELS
from tracelens.analysers.timeline.view import ScopedQuery, Timeline, TimelineQuery
from tracelens.model.columns import ints, nullable
from tracelens.model.queries import Page, PageQuery, SearchText
from tracelens.model.tables import KindLabel
from tracelens.store.reader import RunData


class TimelineSummary(BaseModel):
    rank: int
    recording: int
    origin_ns: str = Field(description="The instant from which offsets count. A string, to stay exact.")
    start_ns: int
    end_ns: int
    lanes: int
    scope_depth: int = Field(description="Levels of MindSpore's name scopes.")
    spans: int
    spans_by_kind: dict[KindLabel, int]
    instants: int
    counter_samples: int
    flow_points: int


class Lane(BaseModel):
    lane: int
    process: str | None
    thread: str | None
    pid: str | None
    tid: str | None
    depth: int = Field(description="Rows needed to draw its nested spans.")
    spans: int
    scope_level: int | None = Field(description="For a lane of MindSpore's name scopes, their depth, from 0.")


class LanesQuery(ScopedQuery, PageQuery):
    search: SearchText = Field(default="", description="A part of the process or thread name, in any case.")


@analyser("timeline", needs=("lanes",))
def timeline_summary(run: RunData, query: TimelineQuery) -> TimelineSummary:
    """The extent of one recording's timeline, and how many events of each sort it holds."""
    timeline = Timeline.of(run, query)
    rows = timeline.recording.info.table_rows
    by_kind = np.bincount(timeline.column("kind")).tolist()
    return TimelineSummary(
        rank=timeline.recording.rank,
        recording=timeline.number,
        origin_ns=str(run.origin_ns),
        start_ns=timeline.bounds[0],
        end_ns=timeline.bounds[1],
        lanes=rows["lanes"],
        scope_depth=int(timeline.scope_levels().max(initial=-1)) + 1,
        spans=rows.get("spans", 0),
        spans_by_kind={KIND_LABELS[kind]: count for kind, count in enumerate(by_kind) if count},
        instants=rows.get("instants", 0),
        counter_samples=rows.get("counters", 0),
        flow_points=rows.get("flows", 0),
    )


@analyser("timeline/lanes", needs=("lanes",))
def timeline_lanes(run: RunData, query: LanesQuery) -> Page[Lane]:
    """The threads and streams of one recording, with their nesting depth."""
    timeline = Timeline.of(run, query)
    names, rows = timeline.recording.rows("lanes"), timeline.recording.table("lane_rows")
    levels, shown = nullable(timeline.scope_levels(), -1).to_pylist(), timeline.shown_lanes(query)
    depths = np.bincount(ints(rows["lane"]), minlength=len(names))
    spans = np.zeros(len(names), np.int64)
    np.add.at(spans, ints(rows["lane"]), ints(rows["count"]))
    found = [
        Lane(lane=number, depth=int(depths[number]), spans=int(spans[number]), scope_level=levels[number], **lane)
        for number, lane in enumerate(names)
        if shown[number] and query.search.casefold() in f"{lane['process']} {lane['thread']}".casefold()
    ]
    return Page[Lane](items=query.page_of(found), total=len(found))
