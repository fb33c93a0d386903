"""Idle time by cause, and its longest gaps."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.device_work.labels import Labels
from tracelens.analysers.device_work.window import Window, step_windows, window_of
from tracelens.analysers.device_work.work import device_work
from tracelens.analysers.idle.gaps import CAUSES, Cause, Gaps, gaps_in, siblings_of
from tracelens.analysers.memo import per_rank
from tracelens.analysers.ordering import ordered
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import Index, PageQuery, RankQuery
from tracelens.model.tables import Kind
from tracelens.store.reader import RunData

_NO_TIMES = "device work with start times. Record with ProfilerActivity.CUDA or ProfilerActivity.NPU."
_PLACES_SHOWN = 5


class Place(BaseModel):
    name: str
    total_ns: int


class IdleCause(BaseModel):
    """The places are those that fill most of the gaps in which this cause is the largest."""

    cause: Cause
    total_ns: int
    share: float = Field(description="Of the idle time.")
    after_launch_ns: int | None = Field(
        description="The part of `total_ns` in which the next work was already launched. Null without launches."
    )
    count: int = Field(description="Gaps in which this cause is the largest.")
    frames: list[Place]
    calls: list[Place]
    operators: list[Place]
    annotations: list[Place]


class Gap(BaseModel):
    """The spans are the innermost that fill at least half of the gap, on the thread that launches the next work."""

    recording: int
    start_ns: int = Field(description="Offset from the run's origin.")
    duration_ns: int
    cause: Cause = Field(description="The one that holds most of the gap.")
    call: str | None = Field(description="A call of the runtime, such as cudaMalloc.")
    frame: str | None = Field(description="A Python function outside PyTorch.")
    operator: str | None
    annotation: str | None
    next_work: str | None = Field(description="The kernel or copy that ends the gap.")


class Idle(BaseModel):
    rank: int
    window_ns: int = Field(description="From the first step's mark to the end of the last step's work.")
    steps: int | None = Field(description="In the window. Without any, it runs from the first kernel to the last.")
    idle_ns: int
    causes: list[IdleCause] = Field(description="Largest first. They add up to `idle_ns`.")
    gaps: list[Gap] = Field(description="Longest first.")
    total: int = Field(description="Gaps that match, on all pages.")
    missing: str | None = Field(description="What the profile lacks for a better answer, and how to record it.")


class IdleQuery(PageQuery, RankQuery):
    step: Index | None = Field(default=None, description="Only from this step's mark to the next one's.")
    cause: Cause | None = Field(default=None, description="List only the gaps with this cause.")


# By the number of a recording.
_Found = list[tuple[int, Window, Gaps]]


@analyser("idle", needs=("kernels",))
def idle(run: RunData, query: IdleQuery) -> Idle:
    """Why the device waited: each gap's cause, with the call and the Python function that fill it."""
    rank = run.rank_with("kernels", query.rank, _NO_TIMES)
    found = _of_whole_recordings(run, rank) if query.step is None else _of_step(run, rank, query.step)
    parts = [gaps for _, _, gaps in found]
    longest, total = _longest(found, query, run.origin_ns)
    return Idle(
        rank=rank,
        window_ns=sum(window.duration_ns for _, window, _ in found),
        steps=sum(window.steps or 0 for _, window, _ in found) or None,
        idle_ns=sum(int(gaps.durations.sum()) for gaps in parts),
        causes=_causes(parts),
        gaps=longest,
        total=total,
        missing=_missing(parts),
    )


@per_rank
def _of_whole_recordings(run: RunData, rank: int) -> _Found:
    return [
        (number, window, gaps_in(device_work(recording), window, siblings_of(run, recording)))
        for number, recording in enumerate(run.ranks[rank])
        if (window := window_of(recording))
    ]


def _of_step(run: RunData, rank: int, step: int) -> _Found:
    found = [
        (number, window, gaps_in(device_work(recording, window), window, siblings_of(run, recording)))
        for number, recording in enumerate(run.ranks[rank])
        for marked, window in step_windows(recording)
        if marked == step
    ]
    if not found:
        raise NotFoundError(f"Rank {rank} has no marked step {step} with device work.")
    return found


def _causes(parts: Sequence[Gaps]) -> list[IdleCause]:
    totals = {cause: sum(int(gaps.time_of(cause).sum()) for gaps in parts) for cause in CAUSES}
    after_launch_ns = {cause: sum(int(np.sum(gaps.after_launch.get(cause, 0))) for gaps in parts) for cause in CAUSES}
    has_launches = any((gaps.work.calls >= 0).any() for gaps in parts)
    causes = [
        IdleCause(
            cause=cause,
            total_ns=total_ns,
            share=total_ns / sum(totals.values()),
            after_launch_ns=after_launch_ns[cause] if has_launches else None,
            count=sum(int(gaps.causes.where(cause.__eq__).sum()) for gaps in parts),
            frames=_places(parts, cause, lambda gaps: gaps.frames),
            calls=_places(parts, cause, lambda gaps: gaps.calls),
            operators=_places(parts, cause, lambda gaps: gaps.operators),
            annotations=_places(parts, cause, lambda gaps: gaps.annotations),
        )
        for cause, total_ns in totals.items()
        if total_ns
    ]
    return ordered(causes, "total_ns", "desc")


def _places(parts: Sequence[Gaps], cause: Cause, names_of: Callable[[Gaps], Labels[str]]) -> list[Place]:
    times: Counter[str | None] = Counter()
    for gaps in parts:
        rows = np.flatnonzero(gaps.causes.where(cause.__eq__))
        times.update(names_of(gaps).take(rows).totals(gaps.placed_time_of(cause)[rows]))
    return [Place(name=name, total_ns=total_ns) for name, total_ns in times.most_common() if name and total_ns][
        :_PLACES_SHOWN
    ]


def _longest(found: _Found, query: IdleQuery, origin_ns: int) -> tuple[list[Gap], int]:
    """A page of the gaps that match, and the number of those."""
    candidates, total = [], 0
    for number, _, gaps in found:
        durations = gaps.durations
        rows = np.flatnonzero(gaps.causes.where(lambda cause: query.cause in (None, cause)))
        total += len(rows)
        rows = rows[np.argsort(-durations[rows], kind="stable")[: query.rows.stop]]
        candidates += [(int(durations[row]), number, gaps, row) for row in rows.tolist()]
    page = ordered(candidates, lambda candidate: candidate[0], "desc")[query.rows]
    longest = [
        Gap(
            recording=number,
            start_ns=int(gaps.since.instants[row]) - origin_ns,
            duration_ns=duration_ns,
            cause=gaps.causes[row],
            call=gaps.calls[row],
            frame=gaps.frames[row],
            operator=gaps.operators[row],
            annotation=gaps.annotations[row],
            next_work=gaps.work.names[gaps.next_work[row]] if gaps.next_work[row] >= 0 else None,
        )
        for duration_ns, number, gaps, row in page
    ]
    return longest, total


def _missing(parts: Sequence[Gaps]) -> str | None:
    if not any(gaps.work.recording.has("launches") for gaps in parts):
        return "The profile has no launches, so it cannot show what the host did. Record with ProfilerActivity.CPU too."
    if not any(len(gaps.work.host.select(Kind.PYTHON)) for gaps in parts):
        return "The profile has no Python frames. Record with with_stack=True to see which function fills a gap."
    return None
