"""The ranks side by side, by pipeline stage and parallel group."""

import statistics
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.collectives import matched_collectives
from tracelens.analysers.cluster.flops import flops_by_rank
from tracelens.analysers.cluster.layout import Group, layout_of, ranks_by_stage
from tracelens.analysers.cluster.peers import main_pools
from tracelens.analysers.cluster.typical import typical_steps
from tracelens.analysers.memo import per_run
from tracelens.analysers.ordering import sorted_page
from tracelens.analysers.overview import missing_ranks_of, world_size_of
from tracelens.analysers.step_time import step_time_of, step_times_of
from tracelens.model.answers.report import StepTime
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import Index, Order, Page, PageQuery, SearchText
from tracelens.store.reader import RunData

_TIMES = ("busy_ns", "communication_ns", "exposed_communication_ns", "idle_ns", "input_ns")


class ClusterRank(BaseModel):
    """Times are medians over the rank's steps. If none are marked, they are parts of `recording_ns`."""

    rank: int
    stage: int | None = Field(description="The pipeline stage, from 0; null if it is not known.")
    steps: int | None
    step_ns: int | None = Field(description="Its step time; null if no steps are marked or inferred.")
    recording_ns: int | None = Field(description="The length of its recording; null if steps are marked.")
    busy_ns: int | None = Field(description="Device compute; without a device, the host's work without its waiting.")
    communication_ns: int | None
    exposed_communication_ns: int | None
    idle_ns: int | None
    input_ns: int | None = Field(description="The part of the idle time that was spent waiting for input.")
    peak_memory_bytes: int | None
    flops_per_step: float | None
    tflops_per_s: float | None
    delay_caused_ns: int | None = Field(description="How long it kept others waiting in collectives, in all.")
    waited_ns: int | None = Field(description="How long it waited for others in collectives, in all.")


class Summary(BaseModel):
    """Medians over some ranks, and their largest peak."""

    step_ns: int | None
    busy_ns: int | None
    exposed_communication_ns: int | None
    peak_memory_bytes: int | None


class Stage(Summary):
    stage: int | None
    ranks: list[int]


class GroupSummary(Group, Summary):
    missing_ranks: list[int]


class Cluster(Page[ClusterRank]):
    world_size: int | None
    missing_ranks: list[int]
    stages: list[Stage]
    step_time: StepTime | None


class ClusterQuery(PageQuery):
    stage: Index | None = None
    group: SearchText | None = Field(default=None, description="Only the members of this group.")
    sort: Literal[
        "rank",
        "stage",
        "step_ns",
        "recording_ns",
        "busy_ns",
        "exposed_communication_ns",
        "idle_ns",
        "input_ns",
        "peak_memory_bytes",
        "tflops_per_s",
        "delay_caused_ns",
    ] = "rank"
    order: Order = "asc"


class GroupsQuery(PageQuery):
    purpose: SearchText | None = Field(default=None, description="Such as dp or pp.")
    rank: Index | None = Field(default=None, description="Only groups with this member.")


@per_run
def cluster_ranks(run: RunData) -> dict[int, ClusterRank]:
    times = step_times_of(run)
    matched = matched_collectives(run)
    typical, pools, flops = typical_steps(run), main_pools(run), flops_by_rank(run)
    ranks = {}
    for rank in run.ranks:
        arrivals = matched.arrivals.get(rank) if matched else None
        pool, counted = pools.get(rank), flops.get(rank)
        step = typical.get(rank)
        ranks[rank] = ClusterRank(
            rank=rank,
            stage=layout_of(run).stage_of.get(rank),
            steps=len(times.by_rank[rank]) if times and rank in times.by_rank else None,
            step_ns=times.median_on(rank) if times and rank in times.by_rank else None,
            recording_ns=step.step_ns if step and not step.period.is_step else None,
            **{name: getattr(step, name, None) for name in _TIMES},
            peak_memory_bytes=pool and (pool.peak_allocated_bytes or pool.peak_reserved_bytes),
            flops_per_step=counted and counted.per_step,
            tflops_per_s=counted and counted.tflops_per_s,
            delay_caused_ns=arrivals and arrivals.delay_caused_ns,
            waited_ns=arrivals and arrivals.waited_ns,
        )
    return ranks


@analyser("cluster")
def cluster(run: RunData, query: ClusterQuery) -> Cluster:
    """Every rank's step time, its split, peak memory and FLOP rate; the pipeline stages; and the missing ranks."""
    found = [rank for rank in cluster_ranks(run).values() if query.stage in (None, rank.stage)]
    if query.group is not None:
        if query.group not in layout_of(run).groups:
            raise NotFoundError(f"The run has no group {query.group}; cluster/groups lists them.")
        members = set(layout_of(run).groups[query.group].ranks)
        found = [rank for rank in found if rank.rank in members]
    stages = ranks_by_stage(run, list(run.ranks))
    return Cluster(
        items=sorted_page(found, query),
        total=len(found),
        world_size=world_size_of(run),
        missing_ranks=missing_ranks_of(run),
        stages=[Stage(stage=stage, ranks=ranks, **_summary(run, ranks)) for stage, ranks in stages.items()],
        step_time=step_time_of(run),
    )


@analyser("cluster/groups", needs=("groups",))
def cluster_groups(run: RunData, query: GroupsQuery) -> Page[GroupSummary]:
    """The job's communication groups, with their members' step time and memory."""
    found = [
        group
        for group in layout_of(run).groups.values()
        if query.purpose in (None, group.purpose) and (query.rank is None or query.rank in group.ranks)
    ]
    found.sort(key=lambda group: (group.purpose or "", group.ranks[:1], group.group))
    items = [
        GroupSummary(
            **group.model_dump(),
            **_summary(run, group.ranks),
            missing_ranks=[rank for rank in group.ranks if rank not in run.ranks],
        )
        for group in query.page_of(found)
    ]
    return Page[GroupSummary](items=items, total=len(found))


def _summary(run: RunData, ranks: list[int]) -> dict[str, int | None]:
    known = cluster_ranks(run)
    summary: dict[str, int | None] = {}
    for name in Summary.model_fields:
        values = [value for rank in ranks if rank in known and (value := getattr(known[rank], name)) is not None]
        combined = max if name == "peak_memory_bytes" else statistics.median
        summary[name] = round(combined(values)) if values else None
    return summary
