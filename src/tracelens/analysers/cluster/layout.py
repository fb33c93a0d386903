"""How a job is laid out: its communication groups and pipeline stages."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.cluster.rows import is_point_to_point, of_all_ranks
from tracelens.analysers.memo import per_run
from tracelens.analysers.overview import missing_ranks_of
from tracelens.model.columns import codes, ints, where_text, words
from tracelens.model.schemas.cluster import GroupRow, PlacementRow
from tracelens.model.vocabulary.collectives import is_pipeline_purpose
from tracelens.model.vocabulary.waits import is_receive, is_send
from tracelens.store.reader import RunData


class Group(BaseModel):
    group: str = Field(description="The profiler's id. A string, because it can exceed 64 bits.")
    purpose: str | None = Field(description="What the framework calls it, such as dp or pp.")
    ranks: list[int] = Field(description="Global ranks, in the order of their positions.")


@dataclass(frozen=True)
class Layout:
    groups: dict[str, Group]
    # Only ranks whose stage is known.
    stage_of: dict[int, int]
    # For each rank, the first rank of its pipeline. Only for pipelines that were inferred from sends without a group.
    pipeline_of: dict[int, int]


@per_run
def layout_of(run: RunData) -> Layout:
    groups: dict[str, Group] = {}
    for recording in run.recordings:
        for row in recording.rows_as(GroupRow):
            if row.group is not None and row.group not in groups:
                groups[row.group] = Group(group=row.group, purpose=row.purpose, ranks=row.ranks or [])
    stage_of = {
        rank: stage
        for group in groups.values()
        if is_pipeline_purpose(group.purpose or "")
        for stage, rank in enumerate(group.ranks)
    }
    for recording in run.recordings:
        for placement in recording.rows_as(PlacementRow):
            if placement.stage is not None:
                stage_of.setdefault(recording.rank, placement.stage)
    pipelines = _pipelines_of_unnamed_sends(run, groups)
    stage_of = stage_of or {rank: stage for ranks in pipelines for stage, rank in enumerate(ranks)}
    pipeline_of = {rank: ranks[0] for ranks in pipelines for rank in ranks}
    return Layout(groups, stage_of or _stages_by_sends(run, groups), pipeline_of)


def _pipelines_of_unnamed_sends(run: RunData, groups: dict[str, Group]) -> set[tuple[int, ...]]:
    """Gloo's calls name no group. A group is a pipeline if its first rank starts by sending, and the rest receive."""
    calls = of_all_ranks(run, "collectives")
    if calls is None:
        return set()
    sends = where_text(calls["operator"], is_send)
    rows = np.flatnonzero((sends | where_text(calls["operator"], is_receive)) & (codes(calls["group"]) < 0))
    rows = rows[np.argsort(ints(calls["start_ns"])[rows], kind="stable")]
    ranks, first = np.unique(ints(calls["rank"])[rows], return_index=True)
    begins_by_sending = dict(zip(ranks.tolist(), sends[rows[first]].tolist(), strict=True))
    pipelines = {
        tuple(group.ranks)
        for group in groups.values()
        if len(group.ranks) > 1
        and all(begins_by_sending.get(rank) == (stage == 0) for stage, rank in enumerate(group.ranks))
    }
    return pipelines if sorted(rank for ranks in pipelines for rank in ranks) == list(run.ranks) else set()


def _stages_by_sends(run: RunData, groups: dict[str, Group]) -> dict[int, int]:
    """Ranks that send to each other in one group form a pipeline, if the whole job falls into equal such groups."""
    calls = of_all_ranks(run, "collectives")
    if calls is None:
        return {}
    sends = calls.filter(is_point_to_point(calls) & (codes(calls["group"]) >= 0))
    members: dict[int, list[int]] = defaultdict(list)
    for group, rank in np.unique(np.c_[codes(sends["group"]), ints(sends["rank"])], axis=0).tolist():
        members[group].append(rank)
    if missing_ranks_of(run):
        names = words(sends["group"])
        return _stages_of_listed(run, [groups.get(names[code]) for code in members])
    pipelines = set(map(tuple, members.values()))
    in_pipelines = sorted(rank for ranks in pipelines for rank in ranks)
    covers_job = in_pipelines == list(run.ranks) == list(range(len(run.ranks)))
    lengths = {len(ranks) for ranks in pipelines}
    if not covers_job or len(lengths) != 1 or lengths == {1} or _names_other_ranks(run):
        return {}
    return {rank: stage for ranks in pipelines for stage, rank in enumerate(ranks)}


def _stages_of_listed(run: RunData, sending: list[Group | None]) -> dict[int, int]:
    """Up to half of the ranks may lack a profile, if the groups list their members: each then keeps its place."""
    if None in sending or len(missing_ranks_of(run)) > len(run.ranks):
        return {}
    pipelines = {tuple(sorted(group.ranks)) for group in sending if group}
    in_pipelines = [rank for ranks in pipelines for rank in ranks]
    stage_of = {rank: stage for ranks in pipelines for stage, rank in enumerate(ranks)}
    lengths = {len(ranks) for ranks in pipelines}
    is_regular = len(in_pipelines) == len(stage_of) and len(lengths) == 1 and min(lengths) > 1
    return {rank: stage_of[rank] for rank in run.ranks} if is_regular and stage_of.keys() >= run.ranks.keys() else {}


def _names_other_ranks(run: RunData) -> bool:
    """Whether a group, collective or link involves a rank without a profile. No file may give the job's size."""
    for recording in run.recordings:
        ends = [ints(recording.table("transfers")[end]) for end in ("src", "dst")]
        last_members = ints(recording.table("collectives")["group_size"], 0) - 1
        members = [rank for group in recording.rows_as(GroupRow) for rank in group.ranks or []]
        if np.concatenate([*ends, last_members, members]).max(initial=0) >= len(run.ranks):
            return True
    return False


def ranks_by_stage(run: RunData, ranks: list[int]) -> dict[int | None, list[int]]:
    stage_of = layout_of(run).stage_of
    stages: dict[int | None, list[int]] = defaultdict(list)
    for rank in ranks:
        stages[stage_of.get(rank)].append(rank)
    return dict(sorted(stages.items(), key=lambda item: (item[0] is None, item[0])))
