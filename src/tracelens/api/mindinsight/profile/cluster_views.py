"""The routes that draw all ranks together: the parallel strategy, the Marey graph and the merged msprof timeline."""

from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import JsonValue

from tracelens.analysers.mindinsight import all_devices
from tracelens.analysers.mindinsight.marey import MareyTimeline, marey_timeline
from tracelens.analysers.mindinsight.msprof_timeline import MsprofChoice, merged_timeline, msprof_options
from tracelens.analysers.mindinsight.strategy import StrategyAnswer, strategy_graph
from tracelens.api.mindinsight.errors import Code, MindInsightError
from tracelens.api.mindinsight.profile.folders import ByDir, ByTrainId, profile_router, serve, streamed_array

router = profile_router()

# The pages send a model's id as the option list gave it, which can be 2.0.
Numbers = Annotated[
    str, Query(pattern=r"^( ?[0-9]{1,15}(\.0*)?(,|$))*$", description="Numbers with commas between them, such as 0,3.")
]
OnAscend = Annotated[str, Query(description="Required: ascend.")]

serve(router, "/communication-data", "mindinsight_communication_data", ByTrainId, all_devices.communication_of_devices)
serve(router, "/marey-graph/overview-time", "mindinsight_marey_steps", ByTrainId, all_devices.step_ticks_of_devices)
serve(router, "/marey-graph/flops-data", "mindinsight_marey_flops", ByTrainId, all_devices.flops_of_devices)
serve(router, "/msprof_timeline_option", "mindinsight_msprof_timeline_option", ByDir, msprof_options)


@router.get("/parallel-strategy/graphs", operation_id="mindinsight_parallel_strategy", response_model=StrategyAnswer)
async def parallel_strategy(
    named: ByTrainId,
    stage_id: Annotated[str, Query(pattern=r"^(metadata|[0-9]{0,15})$", description="A stage, from 0.")] = "metadata",
) -> Response:
    """The ranks of each stage, or the graph of one stage. The request waits for the answer, so nobody need poll."""
    return await named.answer(strategy_graph, int(stage_id) if stage_id.isdecimal() else None)


@router.get(
    "/marey-graph/memory-data",
    operation_id="mindinsight_marey_memory",
    response_model=dict[str, all_devices.DeviceMemory],
)
async def marey_memory(named: ByTrainId, device_type: OnAscend = "") -> Response:
    """Each rank's memory summary, and its memory at every node."""
    _require_ascend(device_type)
    return await named.answer(all_devices.memory_of_devices)


@router.get("/marey-graph/timeline", operation_id="mindinsight_marey_timeline", response_model=MareyTimeline)
async def marey_graph(
    named: ByTrainId,
    device_type: OnAscend = "",
    step: Annotated[int, Query(ge=0, lt=2**53)] = 1,
    device_list: Numbers = "",
) -> Response:
    """One step's operators on the listed ranks, by default the first eight, aligned at an AllReduce."""
    _require_ascend(device_type)
    return await named.answer(marey_timeline, step, _numbers(device_list) or None)


@router.get("/msprof_timeline", operation_id="mindinsight_msprof_timeline", response_model=list[dict[str, JsonValue]])
async def msprof_timeline(
    named: ByDir,
    rank_list: Numbers = "",
    model_list: Numbers = "",
    kind: Literal["summary", "detail"] = "summary",
    merge_model: bool = True,
    scope_name: bool = False,
) -> Response:
    """The ranks' msprof timelines as one, in Chrome's trace format. The answer is streamed."""
    choice = MsprofChoice(
        ranks=_numbers(rank_list),
        models=_numbers(model_list),
        in_detail=kind == "detail",
        merge_models=merge_model,
        with_scopes=scope_name,
    )
    return streamed_array(await named.ask(merged_timeline, choice))


def _require_ascend(device_type: str) -> None:
    if device_type != "ascend":
        raise MindInsightError(Code.PARAMETER_VALUE, "device_type: it must be given as ascend.")


def _numbers(listed: str) -> list[int]:
    return [int(part.partition(".")[0]) for part in listed.split(",") if part.strip()]
