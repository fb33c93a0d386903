"""The routes about all devices of a profile."""

from typing import Annotated

from fastapi import Response
from pydantic import BaseModel, Field, StrictStr

from tracelens.analysers.mindinsight.cluster_advice import cluster_advice
from tracelens.analysers.mindinsight.cluster_steps import COLUMNS, DATA_PARALLEL, PIPELINE_PARALLEL, step_of_ranks
from tracelens.analysers.mindinsight.flops import flops_of_ranks
from tracelens.analysers.mindinsight.folders import (
    USUAL_FOLDER,
    Folder,
)
from tracelens.analysers.mindinsight.memory import peaks_of_ranks
from tracelens.analysers.mindinsight.traffic import (
    Costs,
    LinkInfo,
    OperatorInfo,
    costs_by_rank,
    figures_of,
    operator_figures,
    require_communication,
    steps_by_rank,
)
from tracelens.analysers.mindinsight.units import MEAN, ms
from tracelens.api.mindinsight.errors import Code, refused_as
from tracelens.api.mindinsight.profile.folders import ByProfile, ByTrainId, profile_router, serve
from tracelens.api.mindinsight.profile.search import Search, StepId

router = profile_router()

RankText = Annotated[StrictStr, Field(pattern=r"^[0-9]{0,15}$")]

_LINK_COLUMNS = ("src_dst", "link_type", "communication_cost", "communication_size", "band_width")
_COST_COLUMNS = ("rank_id", "communication_cost", "wait_cost")


class Devices(BaseModel):
    device_list: list[str]
    profiler_mode: str = Field(description="graph or pynative; empty if it was not recorded.")


class ProfileInfo(BaseModel):
    state: bool = Field(description="Always true: every version is read.")
    ms: str = Field(description="The version of MindSpore; empty if it was not recorded.")
    mi: str = Field(description="The version of MindInsight whose routes these are.")


class StepFilter(BaseModel):
    step_id: StepId = Field(default=MEAN, description="0 is the mean of all steps.")


class LinkFilter(StepFilter):
    src_rank: RankText | None = None
    dst_rank: RankText | None = None
    link_type: Annotated[StrictStr, Field(pattern=r"^[A-Za-z0-9_ ]{0,40}$")] | None = None


class StageFilter(StepFilter):
    stage_id: StepId = Field(default=0, description="From 1; 0 is all stages.")


class StepSearch(Search):
    filter_condition: Annotated[StageFilter, refused_as(Code.FILTER_CONDITION, "filter_condition")] = StageFilter()


class LinkSearch(Search):
    filter_condition: Annotated[LinkFilter, refused_as(Code.FILTER_CONDITION, "filter_condition")] = LinkFilter()


class CommunicationSearch(Search):
    filter_condition: Annotated[StepFilter, refused_as(Code.FILTER_CONDITION, "filter_condition")] = StepFilter()


class ClusterLinks(BaseModel):
    cluster_link_info: list[tuple[str, str, float, float, float | None]] = Field(description=", ".join(_LINK_COLUMNS))
    size: int


class RankCommunication(BaseModel):
    rank_id: int
    communication_info: tuple[float | None, float | None, LinkInfo, dict[str, OperatorInfo]] = Field(
        description="Transit and waiting in ms, the links, and the same for each operator."
    )


class ClusterCommunication(BaseModel):
    communication: list[RankCommunication]
    size: int
    total_step_num: int


class RankStep(BaseModel):
    rank_id: int
    profiler_dir: str
    step_trace_info: list[float | None] = Field(default=[], description=", ".join(COLUMNS[DATA_PARALLEL]))
    step_bottleneck_info: list[float | None] = Field(default=[], description=", ".join(COLUMNS[PIPELINE_PARALLEL]))


class ClusterSteps(BaseModel):
    info: list[RankStep]
    size: int
    stage_num: int
    total_step_num: str
    parallel_mode: str = Field(serialization_alias="parallel-mode")


def devices(folder: Folder) -> Devices:
    """The ranks that have any data, or a profiler_info_N.json."""
    return Devices(device_list=list(map(str, sorted(folder.run.ranks))), profiler_mode=folder.fact("mode"))


def profile_info(folder: Folder) -> ProfileInfo:
    """The version that wrote the profile."""
    return ProfileInfo(state=True, ms=folder.fact("mindspore_version"), mi="2.3.1")


serve(router, "/devices", "mindinsight_devices", ByProfile, devices)
serve(router, "/profile_info", "mindinsight_profile_info", ByProfile, profile_info)
serve(router, "/summary/cluster-propose", "mindinsight_cluster_propose", ByTrainId, cluster_advice)
serve(router, "/cluster-peak-memory", "mindinsight_cluster_peak_memory", ByTrainId, peaks_of_ranks)
serve(router, "/cluster-flops", "mindinsight_cluster_flops", ByTrainId, flops_of_ranks)


@router.post("/cluster-step-trace-summary", operation_id="mindinsight_cluster_steps", response_model=ClusterSteps)
async def cluster_step_trace_summary(named: ByTrainId, search: StepSearch | None = None) -> Response:
    """The phases of a data-parallel job's step; for other jobs, its computation and exposed communication."""
    return await named.answer(_steps, search or StepSearch())


@router.post("/search-cluster-link", operation_id="mindinsight_search_cluster_link", response_model=ClusterLinks)
async def search_cluster_link(named: ByTrainId, search: LinkSearch | None = None) -> Response:
    """Each link's time in ms, size in kB, and bandwidth, which is size over time."""
    return await named.answer(_links, search or LinkSearch())


@router.post(
    "/search-cluster-communication",
    operation_id="mindinsight_search_cluster_communication",
    response_model=ClusterCommunication,
)
async def search_cluster_communication(named: ByTrainId, search: CommunicationSearch | None = None) -> Response:
    """Each rank's time in transit and waiting."""
    return await named.answer(_communication, search or CommunicationSearch())


def _steps(folder: Folder, search: StepSearch) -> ClusterSteps:
    found = step_of_ranks(folder, search.filter_condition.step_id, search.filter_condition.stage_id)
    key = "step_trace_info" if found.mode == DATA_PARALLEL else "step_bottleneck_info"
    info = []
    for row in search.page(found.times.rows, found.times.titles, dict.get):
        times = {key: [ms(row[title], 4) for title in COLUMNS[found.mode]]}
        name = USUAL_FOLDER if folder.name == "." else folder.name
        info.append(RankStep(rank_id=row["rank_id"], profiler_dir=name, **times))
    size = len(found.times.rows)
    return ClusterSteps(
        info=info, size=size, stage_num=found.stages, total_step_num=str(found.steps), parallel_mode=found.mode
    )


def _links(folder: Folder, search: LinkSearch) -> ClusterLinks:
    require_communication(folder)
    wanted = search.filter_condition
    rows = [
        (link.name, link.transport, *link.figures)
        for costs in costs_by_rank(folder, wanted.step_id, with_operators=False).values()
        for link in costs[None].links
        if (not wanted.src_rank or int(wanted.src_rank) == link.src)
        and (not wanted.dst_rank or int(wanted.dst_rank) == link.dst)
        and (not wanted.link_type or wanted.link_type.casefold() == link.transport.casefold())
    ]
    page = search.page(rows, _LINK_COLUMNS, lambda row, name: row[_LINK_COLUMNS.index(name)])
    return ClusterLinks.model_validate({"cluster_link_info": page, "size": len(rows)})


def _communication(folder: Folder, search: CommunicationSearch) -> ClusterCommunication:
    require_communication(folder)
    step = search.filter_condition.step_id
    ranks = [
        (rank, costs) for rank, costs in costs_by_rank(folder, step, with_operators=True).items() if rank is not None
    ]

    def value_of(item: tuple[int, Costs], name: str) -> float | None:
        rank, costs = item
        return {"rank_id": rank, "communication_cost": costs[None].transit_ns, "wait_cost": costs[None].wait_ns}[name]

    communication = [
        RankCommunication(rank_id=rank, communication_info=(*figures_of(costs[None]), operator_figures(costs, step)))
        for rank, costs in search.page(ranks, _COST_COLUMNS, value_of)
    ]
    steps = max(map(len, steps_by_rank(folder).values()), default=0)
    return ClusterCommunication(communication=communication, size=len(ranks), total_step_num=steps)
