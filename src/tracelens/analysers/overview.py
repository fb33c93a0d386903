"""What a run holds: its ranks, their recordings, and the notices from reading them."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser, needs_of
from tracelens.analysers.registry import all_analysers
from tracelens.analysers.rows import rows_of
from tracelens.analysers.steps import device_time_of
from tracelens.model.answers.report import DeviceTime, SpanTotals
from tracelens.model.notices import Notice, Severity
from tracelens.model.queries import Page, PageQuery, Query
from tracelens.model.schemas.profile import SpanTotalsRow
from tracelens.store.reader import Recording, RunData

_NOTICES_SHOWN = 100
_MISSING_RANKS_SHOWN = 1000


class RecordingSummary(BaseModel):
    recording: int
    format: str
    source: str = Field(description="The file or folder, relative to the run.")
    start_ns: int | None = Field(description="Offset from the run's origin.")
    duration_ns: int | None
    facts: dict[str, str]
    table_rows: dict[str, int]


class RankSummary(BaseModel):
    rank: int
    spans: SpanTotals | None
    device_time: DeviceTime | None
    step_count: int
    recordings: list[RecordingSummary]


class Overview(BaseModel):
    name: str
    origin_ns: str = Field(description="The first recorded instant, on the profiler's clock. A string, to stay exact.")
    formats: list[str]
    ranks: list[int]
    world_size: int | None
    missing_ranks: list[int] = Field(description=f"Ranks of the job without data; the first {_MISSING_RANKS_SHOWN}.")
    notices: list[Notice] = Field(description=f"The {_NOTICES_SHOWN} most severe; `notices` pages through all.")
    notice_count: int
    available: dict[str, list[int]] = Field(description="The analyses that the run has data for, each with its ranks.")


class NoticesQuery(PageQuery):
    severity: Severity | None = None


def span_totals_of(recordings: Sequence[Recording]) -> SpanTotals | None:
    rows = rows_of(recordings, SpanTotalsRow)
    if not rows:
        return None
    return SpanTotals(count=sum(row.count for row in rows), total_ns=sum(int(row.total_ns) for row in rows))


def world_size_of(run: RunData) -> int | None:
    return max((recording.info.world_size or 0 for recording in run.recordings), default=0) or None


def missing_ranks_of(run: RunData) -> list[int]:
    expected = range(min(world_size_of(run) or 0, len(run.ranks) + _MISSING_RANKS_SHOWN))
    return [rank for rank in expected if rank not in run.ranks][:_MISSING_RANKS_SHOWN]


@analyser("overview")
def overview(run: RunData, query: Query) -> Overview:
    """The run's formats, ranks and notices, and the analyses that it has data for."""
    return Overview(
        name=run.name,
        origin_ns=str(run.origin_ns),
        formats=sorted({recording.info.format for recording in run.recordings}),
        ranks=list(run.ranks),
        world_size=world_size_of(run),
        missing_ranks=missing_ranks_of(run),
        notices=run.notices[:_NOTICES_SHOWN],
        notice_count=len(run.notices),
        available=_available(run),
    )


@analyser("notices")
def notices(run: RunData, query: NoticesQuery) -> Page[Notice]:
    """What was damaged, missing or assumed while reading, most severe first."""
    found = [notice for notice in run.notices if query.severity in (None, notice.severity)]
    return Page[Notice](items=query.page_of(found), total=len(found))


@analyser("ranks")
def ranks(run: RunData, query: PageQuery) -> Page[RankSummary]:
    """Each rank's recordings and its split of device time."""
    items = [
        RankSummary(
            rank=rank,
            spans=span_totals_of(recordings),
            device_time=device_time_of(recordings),
            step_count=sum(recording.info.table_rows.get("steps", 0) for recording in recordings),
            recordings=[_summary(number, recording, run.origin_ns) for number, recording in enumerate(recordings)],
        )
        for rank, recordings in query.page_of(list(run.ranks.items()))
    ]
    return Page[RankSummary](items=items, total=len(run.ranks))


def _available(run: RunData) -> dict[str, list[int]]:
    holders: dict[str, set[int]] = defaultdict(set)
    for recording in run.recordings:
        for table in recording.info.table_rows:
            holders[table].add(recording.rank)
    ranks_of = {
        name: sorted({rank for table in needs_of(analysis) for rank in holders[table]})
        for name, analysis in all_analysers().items()
    }
    return {name: found for name, found in ranks_of.items() if found}


def _summary(number: int, recording: Recording, origin_ns: int) -> RecordingSummary:
    info = recording.info
    return RecordingSummary(
        recording=number,
        format=info.format,
        source=info.source,
        start_ns=None if info.start_ns is None else info.start_ns - origin_ns,
        duration_ns=None if info.start_ns is None or info.end_ns is None else info.end_ns - info.start_ns,
        facts=info.facts,
        table_rows=info.table_rows,
    )
