"""Spans that match a name, in one order across several ranks."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.kernels import KernelFilter
from tracelens.analysers.operators import shared_name
from tracelens.analysers.ordering import table_page
from tracelens.analysers.replay.clocks import clock_offsets
from tracelens.analysers.timeline.events import spans_holding
from tracelens.analysers.timeline.view import NO_TIMELINE, Span, Timeline, TimelineQuery
from tracelens.model.columns import Ints, Mask, ints, is_any, where_text
from tracelens.model.errors import ParameterError
from tracelens.model.queries import Index, Page, PageQuery, SearchText
from tracelens.model.step_marks import step_at
from tracelens.model.tables import DEVICE_WORK, Kind, KindLabel
from tracelens.store.reader import RunData

Clock = Literal["recorded", "collectives", "aligned"]


class MatchesQuery(PageQuery, KernelFilter):
    ranks: list[Index] = Field(default=[], max_length=64, description="Default: the lowest rank with a timeline.")
    search: SearchText = Field(default="", description="A part of the name, in any case.")
    name: str | None = Field(
        default=None, max_length=20_000, description="A whole name, as `kernels` or `operators` gives it."
    )
    kind: KindLabel | None = None
    sort: Literal["start_ns", "duration_ns"] = Field(default="start_ns", description="Earliest or longest first.")
    clock: Clock = Field(
        default="recorded",
        description="What is earliest: as recorded, less each rank's `offsets`, or from each recording's start.",
    )


class Match(Span):
    rank: int
    recording: int


@analyser("timeline/matches", needs=("lanes",))
def timeline_matches(run: RunData, query: MatchesQuery) -> Page[Match]:
    """The spans of several ranks that hold a text, or that make up one row of `kernels` or `operators`."""
    if query.name is None and query.narrows:
        raise ParameterError("name: `step`, `type` and `shapes` narrow the calls of one name, so give that too.")
    ranks = sorted(set(query.ranks)) or [run.rank_with("lanes", None, NO_TIMELINE)]
    timelines = [(rank, timeline) for rank in ranks for timeline in _timelines(run, rank)]
    parts = []
    for position, (rank, timeline) in enumerate(timelines):
        ids = _matching(timeline, query)
        keys = timeline.column(query.sort)[ids]
        if query.sort == "start_ns":
            keys = keys - _shift_ns(run, rank, timeline, query.clock)
        parts.append(pa.table({"timeline": np.full(len(ids), position), "id": ids, "key": keys}))
    found = pa.concat_tables(parts)
    page = table_page(found, "key", "desc" if query.sort == "duration_ns" else "asc", query.rows)
    items = []
    for position, span_id in zip(page["timeline"].to_pylist(), page["id"].to_pylist(), strict=True):
        rank, timeline = timelines[position]
        (span,) = timeline.describe(np.array([span_id]))
        items.append(Match(**span.model_dump(), rank=rank, recording=timeline.number))
    return Page[Match](items=items, total=len(found))


def _timelines(run: RunData, rank: int) -> list[Timeline]:
    recordings = run.ranks[run.rank_with("lanes", rank, NO_TIMELINE)]
    numbers = [number for number, recording in enumerate(recordings) if recording.has("lanes")]
    return [Timeline.of(run, TimelineQuery(rank=rank, recording=number)) for number in numbers]


def _shift_ns(run: RunData, rank: int, timeline: Timeline, clock: Clock) -> int:
    if clock == "collectives":
        return clock_offsets(run)[rank].offset_ns
    return timeline.bounds[0] if clock == "aligned" else 0


def _matching(timeline: Timeline, query: MatchesQuery) -> Ints:
    ids = spans_holding(timeline, query.search)
    if query.kind is not None:
        ids = ids[timeline.column("kind")[ids] == Kind[query.kind.upper()]]
    if query.name is None:
        return ids
    ids = ids[where_text(timeline.spans["name"], lambda name: query.name in (name, shared_name(name)))[ids]]
    if not query.narrows:
        return ids
    starts = timeline.column("start_ns")[ids]
    is_kernel = is_any(timeline.column("kind")[ids], DEVICE_WORK)
    return ids[
        np.where(is_kernel, _is_wanted_kernel(timeline, starts, query), _is_wanted_call(timeline, starts, query))
    ]


def _is_wanted_kernel(timeline: Timeline, starts: Ints, query: MatchesQuery) -> Mask:
    """A span is the kernel of its name that starts nearest to it: a vendor's kernel table may round its times."""
    kernels = timeline.recording.table("kernels")
    kernels = kernels.filter(where_text(kernels["name"], lambda name: name == query.name))
    if not len(kernels):
        return np.zeros(len(starts), np.bool_)
    order = np.argsort(ints(kernels["start_ns"]), kind="stable")
    ascending = ints(kernels["start_ns"])[order]
    halfway = ascending[:-1] + np.diff(ascending) // 2
    return query.keeps(kernels)[order][np.searchsorted(halfway, starts)]


def _is_wanted_call(timeline: Timeline, starts: Ints, query: MatchesQuery) -> Mask:
    if query.type is not None or query.shapes is not None:
        return np.zeros(len(starts), np.bool_)
    in_step: Mask = step_at(timeline.recording.table("step_marks"), starts) == query.step
    return in_step
