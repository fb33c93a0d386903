"""The chain of work that decided a step's length."""

from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.replay.arrays import NONE, Table, opens_run
from tracelens.analysers.replay.graph import Part
from tracelens.analysers.replay.replay import NOTHING_TO_REPLAY, Replay
from tracelens.analysers.replay.what_if import step_numbered
from tracelens.analysers.replay.windows import replayable_steps
from tracelens.analysers.step_time import StepId, recorded_step_times
from tracelens.model.columns import Groups, Ints, codes, ints, words
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.queries import Index, PageQuery
from tracelens.store.reader import RunData

PartLabel = Literal["compute", "communication", "copy", "host", "launch", "wait"]

# A kernel that starts later than this after its launch was held by something that the profile does not show.
_LONGEST_LAUNCH_NS = 1_000_000
_MOST_NAMES = 100
_MOST_STRETCHES = 2000


class CriticalPathQuery(PageQuery):
    step: Index | None = Field(default=None, description="Default: the step of median length.")
    rank: Index | None = Field(default=None, description="Where the path ends. Default: where the step is longest.")
    sort: Literal["start_ns", "duration_ns"] = Field(default="start_ns", description="Earliest or longest first.")


class Segment(BaseModel):
    rank: int
    recording: int = Field(description="Which of the rank's recordings, from 0.")
    lane: int | None = Field(description="Its lane in that recording's timeline.")
    name: str | None = Field(description="The kernel or the innermost span. Null for a gap, or for code in no span.")
    kind: PartLabel
    start_ns: int = Field(description="From the run's origin, on the aligned clock: see `offsets`.")
    duration_ns: int


class Stretch(BaseModel):
    """Segments that follow one another on one lane, with the gaps before them."""

    rank: int
    recording: int
    lane: int | None
    start_ns: int
    duration_ns: int


class KindTotal(BaseModel):
    kind: PartLabel
    total_ns: int


class RankTotal(BaseModel):
    rank: int
    total_ns: int


class NameTotal(BaseModel):
    name: str | None
    kind: PartLabel
    count: int
    total_ns: int


class CriticalPath(BaseModel):
    step: int | None = Field(description="Null if the profile marks no steps; the path is then the recording's.")
    rank: int
    start_ns: int
    length_ns: int = Field(description="The recorded step on that rank. The segments tile it.")
    replayed_ns: int = Field(description="The same step in a replay with nothing changed.")
    parts: list[KindTotal]
    ranks: list[RankTotal]
    names: list[NameTotal] = Field(description=f"The largest {_MOST_NAMES}.")
    other_names_ns: int = Field(description="The rest of the path.")
    segments: list[Segment]
    total: int = Field(description="Segments on all pages.")
    stretches: list[Stretch] = Field(
        description=f"The whole path in order of time, to draw it; of more than {_MOST_STRETCHES}, the longest."
    )
    assumptions: list[str]


@dataclass(frozen=True)
class _Segments(Table):
    window: Ints
    event: Ints
    part: Ints
    start: Ints


@analyser("critical-path", needs=("spans", "kernels"))
def critical_path(run: RunData, query: CriticalPathQuery) -> CriticalPath:
    """The chain of work, across threads, streams and ranks, that decided how long one step took."""
    step = _median_step(run) if query.step is None else step_numbered(run, query.step)
    # Where ranks are out of step, the path reaches into a neighbour of the step on another rank.
    neighbours = [(step[0], step[1] + shift) for shift in ((-1, 0, 1) if len(run.ranks) > 1 else (0,))]
    replay = Replay(run, [each for each in replayable_steps(run) if each in neighbours])
    last = _end_of(replay, step, query.rank)
    start_ns, end_ns = int(replay.pieces.start[last]), int(replay.pieces.end[last])
    segments = _segments(replay, last)
    durations = np.diff(segments.start, append=end_ns)
    ranks = np.array([window.rank for window in replay.windows])[segments.window]
    name_codes = np.r_[replay.events.name, NONE][segments.event]
    texts: list[str | None] = [*replay.names.words(), None]
    lanes = _lanes(replay, segments.event)

    names = [
        NameTotal(name=texts[name_codes[row]], kind=_label(segments.part[row]), count=count, total_ns=total)
        for row, count, total in _totals(durations, name_codes, segments.part)[:_MOST_NAMES]
    ]
    order = np.arange(len(segments)) if query.sort == "start_ns" else np.argsort(-durations, kind="stable")
    replayed = replay.graph.ends(replay.own_ns)
    return CriticalPath(
        step=step[1] if replay.has_steps else None,
        rank=int(replay.rank[last]),
        start_ns=start_ns,
        length_ns=end_ns - start_ns,
        replayed_ns=int(replayed[last] - (start_ns if replay.pieces.opens_chain[last] else replayed[last - 1])),
        parts=[
            KindTotal(kind=_label(segments.part[row]), total_ns=ns) for row, _, ns in _totals(durations, segments.part)
        ],
        ranks=[RankTotal(rank=int(ranks[row]), total_ns=ns) for row, _, ns in _totals(durations, ranks)],
        names=names,
        other_names_ns=end_ns - start_ns - sum(name.total_ns for name in names),
        segments=[
            Segment(
                rank=int(ranks[row]),
                recording=replay.windows[segments.window[row]].number,
                lane=None if lanes[row] == NONE else int(lanes[row]),
                name=texts[name_codes[row]],
                kind=_label(segments.part[row]),
                start_ns=int(segments.start[row]),
                duration_ns=int(durations[row]),
            )
            for row in order[query.rows].tolist()
        ],
        total=len(segments),
        stretches=_stretches(replay, segments, lanes, end_ns),
        assumptions=replay.assumptions,
    )


def _median_step(run: RunData) -> StepId:
    steps, times = replayable_steps(run), recorded_step_times(run)
    if not steps:
        raise NotRecordedError(NOTHING_TO_REPLAY)
    return min(steps, key=lambda step: abs(times.slowest_ns[step] - times.median_ns)) if times else steps[0]


def _end_of(replay: Replay, step: StepId, rank: int | None) -> int:
    is_wanted = replay.step_of_end == replay.steps.index(step)
    if rank is not None:
        is_wanted &= replay.rank_of_end == rank
    ends = replay.step_ends[is_wanted]
    if not len(ends):
        raise NotFoundError(f"Rank {rank} has no events to replay in this step.")
    return int(ends[np.argmax(replay.pieces.end[ends] - replay.pieces.start[ends])])


def _segments(replay: Replay, last: int) -> _Segments:
    """Each segment lasts until the next one starts."""
    since_ns, until_ns = int(replay.pieces.start[last]), int(replay.pieces.end[last])
    path, lags = replay.graph.path_to(last, since_ns)
    pieces = replay.pieces.take(path)
    ready = pieces.end - replay.own_ns[path]
    of_work = _Segments(pieces.window, pieces.event, pieces.part, ready)
    lag_parts = np.where(lags > _LONGEST_LAUNCH_NS, Part.WAIT, Part.LAUNCH)
    of_lags = _Segments.filled(len(path), window=pieces.window, part=lag_parts, start=ready - np.maximum(lags, 0))
    # The path may lead to a rank whose recording began later than the step.
    before = _Segments.filled(1, window=replay.pieces.window[last], part=Part.WAIT, start=since_ns)
    in_turn = np.column_stack([np.arange(len(path)), len(path) + np.arange(len(path))]).ravel()
    segments = _Segments.joined([before, _Segments.joined([of_lags, of_work]).take(in_turn)])
    segments = segments.take(segments.window != NONE)

    # Where clocks let two pieces overlap, the earlier one gives way.
    segments.start[:] = np.clip(np.minimum.accumulate(segments.start[::-1])[::-1], since_ns, until_ns)
    segments = segments.take(np.diff(segments.start, append=until_ns) > 0)
    return segments.take(opens_run(segments.event) | opens_run(segments.part) | opens_run(segments.window))


def _totals(durations: Ints, *keys: Ints) -> list[tuple[int, int, int]]:
    """For each distinct key, a segment that has it, their count and their time. The largest comes first."""
    groups = Groups.by(*keys)
    rows = zip(groups.sample_row.tolist(), groups.count().tolist(), groups.sum(durations).tolist(), strict=True)
    return sorted(rows, key=lambda row: -row[2])


def _label(part: int) -> PartLabel:
    return cast("PartLabel", Part(part).name.lower())


def _lanes(replay: Replay, events: Ints) -> Ints:
    lanes = np.full(len(events), NONE)
    windows = np.r_[replay.events.window, NONE][events]
    for number in np.unique(windows[windows != NONE]).tolist():
        is_here = windows == number
        recording, rows = replay.windows[number].recording, replay.events.row[events[is_here]]
        if replay.windows[number].has_host:
            lanes[is_here] = ints(recording.table("spans")["lane"])[rows]
            continue
        # A kernel table that was made from a timeline names its streams as the lanes are named.
        threads = recording.table("lanes")["thread"].to_pylist()
        streams = recording.table("kernels")["stream"]
        lane_of_stream = [threads.index(stream) if stream in threads else NONE for stream in words(streams)]
        lanes[is_here] = np.array([*lane_of_stream, NONE])[codes(streams)[rows]]
    return lanes


def _stretches(replay: Replay, segments: _Segments, lanes: Ints, end_ns: int) -> list[Stretch]:
    lanes = lanes.copy()
    # A gap has no lane, so it takes that of the work that it comes before.
    for row in np.flatnonzero(lanes[:-1] == NONE)[::-1].tolist():
        if segments.window[row] == segments.window[row + 1]:
            lanes[row] = lanes[row + 1]
    first = np.flatnonzero(opens_run(lanes) | opens_run(segments.window))
    durations = np.diff(segments.start[first], append=end_ns)
    longest = np.sort(np.argsort(-durations, kind="stable")[:_MOST_STRETCHES])
    return [
        Stretch(
            rank=replay.windows[segments.window[row]].rank,
            recording=replay.windows[segments.window[row]].number,
            lane=None if lanes[row] == NONE else int(lanes[row]),
            start_ns=int(segments.start[row]),
            duration_ns=duration_ns,
        )
        for row, duration_ns in zip(first[longest].tolist(), durations[longest].tolist(), strict=True)
    ]
