"""The routes about one device."""

from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field, JsonValue

from tracelens.analysers.mindinsight import advice, cpu_use, flops, memory, pipeline, queues, step_trace, timeline
from tracelens.analysers.mindinsight.dynamic_shapes import DYNAMIC_TABLES, as_written, dynamic_step
from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.operators import TABLES, operator_table
from tracelens.analysers.mindinsight.units import MEAN
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.mindinsight.errors import Code, MindInsightError, refused_as
from tracelens.api.mindinsight.profile.folders import (
    ByDir,
    ByProfile,
    ByTrainId,
    DeviceId,
    by_dir,
    profile_router,
    serve,
    streamed_array,
)
from tracelens.api.mindinsight.profile.search import NAME_FILTER, STEP_FILTER, DeviceBody, StepId, Table, TableSearch

router = profile_router()

DeviceType = Annotated[Literal["ascend", "gpu", "cpu"], Query(description="Which of MindSpore's timeline files.")]
OnlyAscend = Literal["ascend"]
QueueName = Annotated[queues.QueueName, Query(alias="type", description="On the device, or on the host.")]

_TABLE_NAMES = (*TABLES, *DYNAMIC_TABLES)
_OPERATOR_ALIASES = {"op_type": "kernel_type", "percent": "total_percent", "total_percent": "percent"}
# The columns of aicore_detail that a flag can hide.
_FLAG_OF_COLUMN = {"op_name": "is_display_full_op_name", "op_info": "is_display_detail"}


class OperatorSearch(TableSearch):
    op_type: Annotated[str, refused_as(Code.OP_TYPE, "op_type")] = Field(
        default="", description=f"Required: {', '.join(_TABLE_NAMES)}."
    )


class DynamicSearch(OperatorSearch):
    dir: str = Field(default="", description="Required. The run, such as ./name.")
    device_type: Literal["ascend", "gpu"] = "ascend"
    step: int = Field(default=MEAN, alias="type", description="The step of the step trace; 0 is the mean step.")


class OperatorTable(Table):
    all_type: list[str] = Field(default=[], description="With dynamic shapes: the names in the chosen step.")
    filter_type: dict[str, list[float]] = Field(default={}, description="And the chosen names' means in every step.")


class DynamicShapes(BaseModel):
    dynamic_info: OperatorTable
    graph_info: step_trace.DynamicStepGraph


class StepRange(BaseModel):
    start_step: StepId = Field(default=1, ge=1)
    end_step: StepId | None = Field(default=None, description="Default: the last.")


class CpuSearch(DeviceBody):
    filter_condition: Annotated[StepRange, refused_as(Code.FILTER_CONDITION, "filter_condition")] = StepRange()


serve(router, "/summary/propose", "mindinsight_propose", ByProfile, advice.device_advice)
serve(router, "/flops-summary", "mindinsight_flops_summary", ByTrainId, flops.flops_summary)
serve(router, "/flops-scope", "mindinsight_flops_scope", ByTrainId, flops.flops_by_scope)


@router.get("/timeline", operation_id="mindinsight_timeline", response_model=list[dict[str, JsonValue]])
async def timeline_events(
    named: ByDir,
    device_id: DeviceId = 0,
    device_type: DeviceType = "ascend",
    scope_name_num: Annotated[int, Query(ge=0, lt=2**53, description="Levels of name scopes to include.")] = 0,
) -> Response:
    """Every event, in Chrome's trace format. The answer is streamed."""
    events = await named.ask(timeline.events, device_id, device_type, scope_name_num)
    return streamed_array(events)


@router.get("/timeline-summary", operation_id="mindinsight_timeline_summary", response_model=timeline.TimelineCounts)
async def timeline_summary(named: ByDir, device_id: DeviceId = 0, device_type: DeviceType = "ascend") -> Response:
    """The timeline's operator time, streams, operators and scope levels."""
    return await named.answer(timeline.counts, device_id, device_type)


@router.get("/memory-summary", operation_id="mindinsight_memory_summary", response_model=memory.GraphMemoryUse)
async def memory_summary(named: ByDir, device_id: DeviceId = 0, device_type: OnlyAscend = "ascend") -> Response:
    """Capacity, peak and static memory."""
    return await named.answer(memory.memory_use, device_id)


@router.get("/memory-graphics", operation_id="mindinsight_memory_graphics", response_model=memory.DetailsByGraph)
async def memory_graphics(named: ByDir, device_id: DeviceId = 0, device_type: OnlyAscend = "ascend") -> Response:
    """Memory at every node, by graph."""
    return await named.answer(memory.details, device_id)


@router.get("/memory-breakdowns", operation_id="mindinsight_memory_breakdowns", response_model=memory.Breakdowns)
async def memory_breakdowns(
    named: ByDir,
    device_id: DeviceId = 0,
    device_type: OnlyAscend = "ascend",
    graph_id: Annotated[int, refused_as(Code.PARAMETER_VALUE, "graph_id")] = 0,
    node_id: Annotated[int, Query(ge=0, lt=2**53)] = 0,
) -> Response:
    """The nodes' outputs that are alive at one node."""
    return await named.answer(memory.breakdowns, device_id, graph_id, node_id)


@router.get(
    "/training-trace/graph", operation_id="mindinsight_training_trace_graph", response_model=step_trace.StepGraph
)
async def training_trace_graph(
    named: ByDir,
    device_id: DeviceId = 0,
    step: Annotated[int, Query(alias="type", description="The step; 0 is the mean step.")] = MEAN,
) -> Response:
    """One step's phases and communication, as bars."""
    return await named.answer(step_trace.step_graph, device_id, step)


@router.get(
    "/training-trace/target-time-info",
    operation_id="mindinsight_training_trace_times",
    response_model=step_trace.PhaseTimes,
)
async def training_trace_times(
    named: ByDir,
    device_id: DeviceId = 0,
    phase: Annotated[
        Literal["iteration_interval", "fp_and_bp", "fp", "tail"] | None,
        refused_as(Code.PROFILER_PARAMETER, "type"),
        Query(alias="type", description="Required."),
    ] = None,
) -> Response:
    """One phase's duration in every step."""
    if phase is None:
        raise MindInsightError(Code.PROFILER_PARAMETER, "The parameter type is required.")
    return await named.answer(step_trace.phase_times, device_id, phase)


@router.post("/ops/search", operation_id="mindinsight_search_operators", response_model=OperatorTable)
async def search_operators(named: ByProfile, search: OperatorSearch | None = None) -> Response:
    """One of the tables of operators and their types. Shares are computed from the times."""
    if search is None or search.op_type not in _TABLE_NAMES:
        raise MindInsightError(Code.OP_TYPE, f"op_type: the body needs one of {', '.join(_TABLE_NAMES)}.")
    if search.op_type in DYNAMIC_TABLES:
        return await named.answer(_dynamic_table, search)
    flags = _FLAG_OF_COLUMN if search.op_type == "aicore_detail" else {}
    hidden = [column for column, flag in flags.items() if not search.flag(flag, True)]
    return await named.answer(
        lambda folder: search.table(operator_table(folder, search.rank, search.op_type), hidden, _OPERATOR_ALIASES)
    )


@router.get("/queue_info", operation_id="mindinsight_queue_info", response_model=queues.QueueInfo)
async def queue_info(named: ByProfile, device_id: DeviceId, queue: QueueName) -> Response:
    """A queue's fill at each batch."""
    return await named.answer(queues.queue_fills, device_id, queue)


@router.get("/minddata_op", operation_id="mindinsight_minddata_op", response_model=queues.QueueTimes)
async def minddata_op(named: ByProfile, device_id: DeviceId, queue: QueueName) -> Response:
    """The time taken to get and push each batch."""
    return await named.answer(queues.get_next_times if queue == "get_next" else queues.host_times, device_id)


@router.get("/process_summary", operation_id="mindinsight_process_summary", response_model=queues.ProcessSummary)
async def process_summary(named: ByProfile, device_id: DeviceId) -> Response:
    """The stage of feeding the device that needs attention."""
    return await named.answer(queues.process_summary, device_id)


@router.post("/minddata-pipeline/op-queue", operation_id="mindinsight_pipeline_operators", response_model=Table)
async def pipeline_operators(named: ByProfile, search: TableSearch | None = None) -> Response:
    """The operators with their output queues. The flag is_display_op_detail adds workers and samples."""
    asked = search or TableSearch()
    hidden = () if asked.flag("is_display_op_detail", False) else ("num_workers", "output_queue_size")
    return await named.answer(lambda folder: asked.table(pipeline.pipeline_table(folder, asked.rank), hidden, {}))


@router.get(
    "/minddata-pipeline/queue", operation_id="mindinsight_pipeline_queue", response_model=pipeline.OperatorQueue
)
async def pipeline_queue(named: ByProfile, op_id: int, device_id: DeviceId = 0) -> Response:
    """The queue between an operator and its parent."""
    if queue := await named.ask(pipeline.operator_queue, device_id, op_id):
        return Response(queue.model_dump_json(), media_type="application/json")
    raise MindInsightError(Code.NO_PIPELINE_OPERATOR, f"The pipeline has no operator {op_id}.")


@router.post(
    "/minddata-cpu-utilization-summary", operation_id="mindinsight_cpu_use", response_model=cpu_use.CpuUtilisation
)
async def cpu_utilization_summary(named: ByProfile, search: CpuSearch | None = None) -> Response:
    """The samples of the host, the process and each dataset operator in a range of steps."""
    asked = search or CpuSearch()
    steps = asked.filter_condition
    return await named.answer(cpu_use.cpu_utilisation, asked.rank, steps.start_step, steps.end_step)


@router.post(
    "/dynamic-shape-detail",
    operation_id="mindinsight_dynamic_shapes",
    response_model=DynamicShapes | dict[str, JsonValue],
)
async def dynamic_shape_detail(
    workspace: ScannedWorkspace, service: CurrentService, search: DynamicSearch | None = None
) -> Response:
    """For a GPU, one step's operators or kernels, with the step trace. For Ascend, the file as it is."""
    asked = search or DynamicSearch()
    named = await by_dir(workspace, service, asked.dir)
    if asked.device_type == "ascend":
        return await named.answer(as_written, asked.rank)
    if asked.op_type not in DYNAMIC_TABLES:
        raise MindInsightError(Code.OP_TYPE, f"op_type: the body needs one of {', '.join(DYNAMIC_TABLES)}.")
    return await named.answer(
        lambda folder: DynamicShapes(
            dynamic_info=_dynamic_table(folder, asked),
            graph_info=step_trace.dynamic_step_graph(folder, asked.rank, asked.step),
        )
    )


def _dynamic_table(folder: Folder, search: OperatorSearch) -> OperatorTable:
    step, *_ = search.listed(STEP_FILTER) or ["1"]
    found = dynamic_step(folder, search.rank, search.op_type, step, search.listed(NAME_FILTER))
    return OperatorTable(**dict(search.table(found.calls, (), {})), all_type=found.names, filter_type=found.means)
