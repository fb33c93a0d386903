"""One step's operators on several ranks, on a common clock, for MindInsight's Marey graph. Times are microseconds."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.mindinsight.folders import Folder, NoStepError, is_from_mindspore
from tracelens.analysers.mindinsight.units import device_key
from tracelens.model.columns import ints, where_text
from tracelens.model.vocabulary.collectives import is_all_reduce
from tracelens.model.vocabulary.graph_operators import is_graph_operator, is_housekeeping_operator
from tracelens.store.reader import Recording

_DEFAULT_DEVICES = 8
_FIRST_STEP = 1


class OperatorTime(BaseModel):
    st: float
    ed: float
    dur: float


class OperatorSpread(BaseModel):
    n: int = Field(description="The ranks that ran it.")
    st_min: float
    st_avg: float
    st_max: float
    ed_min: float
    ed_avg: float
    ed_max: float


class StageTimes(BaseModel):
    devices: list[str]
    data: dict[str, OperatorSpread]


class MareyTimeline(BaseModel):
    maps: dict[str, dict[str, OperatorTime]]
    first: float | None = Field(serialization_alias="minT")
    last: float | None = Field(serialization_alias="maxT")
    stage_data: dict[str, StageTimes]


class _Call(NamedTuple):
    name: str
    start_ns: int
    end_ns: int


def marey_timeline(folder: Folder, step: int, ranks: Sequence[int] | None) -> MareyTimeline:
    """Ranks without a timeline, or without the step, are left out."""
    drawn = {
        rank: recording
        for rank, recording in folder.of_each_rank("spans").items()
        if is_from_mindspore(recording) and recording.info.facts.get("target") == "ascend"
    }
    chosen = list(drawn)[:_DEFAULT_DEVICES] if ranks is None else [rank for rank in ranks if rank in drawn]
    calls = {rank: found for rank in chosen if (found := _calls_in(drawn[rank], step)) is not None}
    if chosen and not calls:
        raise NoStepError(f"No timeline has a step {step}.")
    stages = _stages({rank: _calls_in(drawn[rank], _FIRST_STEP) or [] for rank in calls})
    shifts = {rank: shift for stage in stages for rank, shift in stage.items()}
    maps = {rank: {call.name: _shifted(call, shifts[rank]) for call in found} for rank, found in calls.items()}
    times = [time for of_rank in maps.values() for time in of_rank.values()]
    return MareyTimeline(
        maps={device_key(rank): of_rank for rank, of_rank in maps.items()},
        first=min((time.st for time in times), default=None),
        last=max((time.ed for time in times), default=None),
        stage_data={f"stage{number}": _stage_times(list(stage), maps) for number, stage in enumerate(stages)},
    )


def _calls_in(recording: Recording, step: int) -> list[_Call] | None:
    """The operators that start in the span named by the step's number. A timeline without such spans is step 1."""
    spans = recording.table("spans")
    starts = ints(spans["start_ns"])
    ends = starts + ints(spans["duration_ns"])
    chosen = where_text(spans["name"], lambda name: is_graph_operator(name) and not is_housekeeping_operator(name))
    if len(marks := np.flatnonzero(where_text(spans["name"], str(step).__eq__))):
        chosen &= (starts >= starts[marks[0]]) & (starts < ends[marks[0]])
    elif step != _FIRST_STEP or where_text(spans["name"], str.isdecimal).any():
        return None
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(starts[rows], kind="stable")]
    return list(map(_Call, spans["name"].take(rows).to_pylist(), starts[rows].tolist(), ends[rows].tolist()))


def _stages(first_step: dict[int, list[_Call]]) -> list[dict[int, int]]:
    """For each stage, its ranks' shifts in ns. Those that share an AllReduce are a stage, and end it together."""
    ends = {rank: {call.name: call.end_ns for call in reversed(calls)} for rank, calls in first_step.items()}
    unplaced, stages = list(first_step), []
    while unplaced:
        leader = unplaced[0]
        stage = {leader: 0}
        if shared := next((call for call in first_step[leader] if is_all_reduce(call.name)), None):
            stage |= {rank: shared.end_ns - ends[rank][shared.name] for rank in unplaced if shared.name in ends[rank]}
        unplaced = [rank for rank in unplaced if rank not in stage]
        stages.append(stage)
    return sorted(stages, key=lambda stage: next(iter(stage)))


def _shifted(call: _Call, shift_ns: int) -> OperatorTime:
    start_ns, end_ns = call.start_ns + shift_ns, call.end_ns + shift_ns
    return OperatorTime(st=start_ns / 1000, ed=end_ns / 1000, dur=(end_ns - start_ns) / 1000)


def _stage_times(ranks: list[int], maps: dict[int, dict[str, OperatorTime]]) -> StageTimes:
    by_name: dict[str, list[OperatorTime]] = defaultdict(list)
    for rank in ranks:
        for name, time in maps[rank].items():
            by_name[name].append(time)
    return StageTimes(
        devices=list(map(device_key, ranks)), data={name: _spread(times) for name, times in by_name.items()}
    )


def _spread(times: list[OperatorTime]) -> OperatorSpread:
    starts, ends = [time.st for time in times], [time.ed for time in times]
    return OperatorSpread(
        n=len(times),
        st_min=min(starts),
        st_avg=fmean(starts),
        st_max=max(starts),
        ed_min=min(ends),
        ed_avg=fmean(ends),
        ed_max=max(ends),
    )
