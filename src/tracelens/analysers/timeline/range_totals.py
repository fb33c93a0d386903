"""What happened within a stretch of the timeline."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import table_page
from tracelens.analysers.rows import as_models, grouped
from tracelens.analysers.timeline.view import Timeline, TimelineQuery
from tracelens.model.answers.report import DeviceTime
from tracelens.model.columns import Ints, is_any, whole
from tracelens.model.intervals import split_device_time
from tracelens.model.queries import Order, Page, PageQuery, TimeRangeQuery
from tracelens.model.tables import DEVICE_WORK, Kind, KindLabel
from tracelens.store.reader import RunData


class NameTotal(BaseModel):
    name: str
    kind: KindLabel
    count: int
    total_ns: int = Field(description="Only the parts inside the range. Spans nest and overlap, so it can exceed it.")
    max_ns: int = Field(description="The longest such part.")


class RangeTotals(Page[NameTotal]):
    start_ns: int = Field(description="The range, cut to the recording.")
    end_ns: int
    span_count: int = Field(description="The spans in all rows that match, on all pages.")
    device_time: DeviceTime | None = Field(
        description="The split of the device's time in the range, whatever `kind` is. Null without device spans."
    )


class RangeTotalsQuery(TimelineQuery, TimeRangeQuery, PageQuery):
    kind: KindLabel | None = None
    sort: Literal["total_ns", "count", "max_ns", "name"] = "total_ns"
    order: Order = "desc"


@analyser("timeline/totals", needs=("lanes",))
def timeline_totals(run: RunData, query: RangeTotalsQuery) -> RangeTotals:
    """The spans that reach into a time range, summed by name, and the split of the device's time in that range."""
    timeline = Timeline.of(run, query)
    first, last = timeline.bounds
    start = first if query.start_ns is None else min(max(query.start_ns, first), last)
    end = last if query.end_ns is None else max(min(query.end_ns, last), start)
    starts, kinds = timeline.column("start_ns") - run.origin_ns, timeline.column("kind")
    ends = starts + timeline.column("duration_ns")
    inside = (ends > start) | (starts >= start)
    if query.start_ns is not None and query.start_ns > last:
        inside[:] = False
    if query.end_ns is not None:
        inside &= starts < query.end_ns
    on_device = is_any(kinds, DEVICE_WORK)
    work = inside & on_device
    device_time = _split(kinds[work], starts[work], ends[work], start, end) if on_device.any() else None

    ids = np.flatnonzero(inside if query.kind is None else inside & (kinds == Kind[query.kind.upper()]))
    parts = np.minimum(ends[ids], end) - np.maximum(starts[ids], start)
    spans = pa.table({"name": whole(timeline.spans["name"]).take(ids), "kind": kinds[ids]})
    groups, keys = grouped(spans, ["name", "kind"])
    keys["name"] = keys["name"].fill_null("")
    totals = pa.table({**keys, "count": groups.count(), "total_ns": groups.sum(parts), "max_ns": groups.max(parts)})
    page = table_page(totals, query.sort, query.order, query.rows)
    return RangeTotals(
        items=as_models(NameTotal, page),
        total=len(totals),
        start_ns=start,
        end_ns=end,
        span_count=len(ids),
        device_time=device_time,
    )


def _split(kinds: Ints, starts: Ints, ends: Ints, start: int, end: int) -> DeviceTime:
    split = split_device_time(kinds, starts, ends, np.array([start]), np.array([end]))
    return DeviceTime(**{name: int(values[0]) for name, values in split.items()})
