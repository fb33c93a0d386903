"""Events without a duration: counters and instants."""

import math

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, JsonValue

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import table_page
from tracelens.analysers.rows import as_models, grouped, matching
from tracelens.analysers.thinning import thinned_rows
from tracelens.analysers.timeline.events import decoded_arguments
from tracelens.analysers.timeline.view import Timeline, TimelineQuery
from tracelens.model.columns import ints, where_text
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import Index, Page, PageQuery, SearchText, TimeRangeQuery
from tracelens.store.reader import RunData


class Counter(BaseModel):
    name: str
    lane: int
    samples: int


class CountersQuery(TimelineQuery, PageQuery):
    search: SearchText = Field(default="", description="A part of the name, in any case.")


class CounterQuery(TimelineQuery, TimeRangeQuery):
    name: SearchText
    lane: Index
    max_points: int = Field(default=2000, ge=4, le=100_000, description="For each series.")


class CounterSeries(BaseModel):
    name: str
    times_ns: list[int]
    values: list[float]
    thinned: bool


class CounterCurves(BaseModel):
    series: list[CounterSeries] = Field(description="One for each argument that holds numbers.")


class Instant(BaseModel):
    name: str
    category: str | None
    lane: int
    time_ns: int = Field(description="Offset from the run's origin.")
    args: dict[str, JsonValue]


class InstantsQuery(CountersQuery, TimeRangeQuery):
    pass


@analyser("timeline/counters", needs=("counters",))
def timeline_counters(run: RunData, query: CountersQuery) -> Page[Counter]:
    """The counters of one recording."""
    samples = matching(Timeline.of(run, query).recording.table("counters"), search=query.search)
    groups, keys = grouped(samples, ["name", "lane"])
    page = table_page(pa.table({**keys, "samples": groups.count()}), "lane", "asc", query.rows)
    return Page[Counter](items=as_models(Counter, page), total=len(groups))


@analyser("timeline/counter", needs=("counters",))
def timeline_counter(run: RunData, query: CounterQuery) -> CounterCurves:
    """The values of one counter over time. Thinning keeps the extremes and the last point."""
    recording = Timeline.of(run, query).recording
    table = recording.table("counters")
    chosen = where_text(table["name"], query.name.__eq__) & (ints(table["lane"]) == query.lane)
    if not chosen.any():
        raise NotFoundError(f"Lane {query.lane} has no counter named {query.name}.")
    offsets = ints(table["time_ns"]) - run.origin_ns
    chosen &= query.contains(offsets)
    points: dict[str, list[tuple[int, float]]] = {}
    for offset, text in zip(offsets[chosen].tolist(), recording.arguments(ints(table["args"])[chosen]), strict=True):
        for name, value in decoded_arguments(text).items():
            if (number := _finite(value)) is not None:
                points.setdefault(name, []).append((offset, number))
    return CounterCurves(series=[_series(name, samples, query.max_points) for name, samples in points.items()])


@analyser("timeline/instants", needs=("instants",))
def timeline_instants(run: RunData, query: InstantsQuery) -> Page[Instant]:
    """The instant events of one recording, earliest first."""
    recording = Timeline.of(run, query).recording
    table = matching(recording.table("instants"), search=query.search)
    table = table.filter(query.contains(ints(table["time_ns"]) - run.origin_ns))
    page = table_page(table, "time_ns", "asc", query.rows)
    items = [
        Instant(**row | {"time_ns": row["time_ns"] - run.origin_ns, "args": decoded_arguments(text)})
        for row, text in zip(page.to_pylist(), recording.arguments(ints(page["args"])), strict=True)
    ]
    return Page[Instant](items=items, total=len(table))


def _finite(value: object) -> float | None:
    try:
        number = float(value) if isinstance(value, int | float | str) else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _series(name: str, samples: list[tuple[int, float]], max_points: int) -> CounterSeries:
    samples.sort(key=lambda sample: sample[0])
    times, values = (np.array(column) for column in zip(*samples, strict=True))
    kept = thinned_rows([values], max_points)
    return CounterSeries(
        name=name, times_ns=times[kept].tolist(), values=values[kept].tolist(), thinned=len(kept) < len(samples)
    )
