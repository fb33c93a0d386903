"""The dataset pipeline's operators and their queues."""

from fastapi import Response
from pydantic import BaseModel

from tracelens.analysers.input_pipeline import NO_PIPELINE
from tracelens.api.mindinsight.errors import Code, MindInsightError
from tracelens.api.mindinsight.profile.folders import ByProfile, DeviceId, Folder, profile_router
from tracelens.api.mindinsight.profile.queues import pipeline_of
from tracelens.api.mindinsight.profile.search import Row, Table, TableSearch
from tracelens.model.errors import NotRecordedError

router = profile_router()

_DETAIL = ("num_workers", "output_queue_size")


class OperatorName(BaseModel):
    op_id: int
    op_type: str
    num_workers: int | None


class OutputQueue(BaseModel):
    output_queue_size: list[int] | None
    output_queue_average_size: float | None
    output_queue_length: int | None
    output_queue_usage_rate: float
    sample_interval: int | None


class OperatorQueue(BaseModel):
    current_op: OperatorName
    parent_op: OperatorName | None
    queue_info: OutputQueue | None


_COLUMNS = [*OperatorName.model_fields, *OutputQueue.model_fields, "parent_id", "children_id"]


@router.post("/minddata-pipeline/op-queue", operation_id="mindinsight_pipeline_operators", response_model=Table)
async def pipeline_operators(named: ByProfile, search: TableSearch | None = None) -> Response:
    """The operators with their output queues. The flag is_display_op_detail adds workers and samples."""
    asked = search or TableSearch()
    hidden = () if asked.flag("is_display_op_detail", False) else _DETAIL
    return await named.answer(lambda folder: asked.table(_rows(folder, asked.rank), _COLUMNS, hidden, {}))


@router.get("/minddata-pipeline/queue", operation_id="mindinsight_pipeline_queue", response_model=OperatorQueue)
async def pipeline_queue(named: ByProfile, op_id: int, device_id: DeviceId = 0) -> Response:
    """The queue between an operator and its parent."""

    def queue(folder: Folder) -> OperatorQueue:
        rows = {row["op_id"]: row for row in _rows(folder, device_id)}
        if op_id not in rows:
            raise MindInsightError(Code.NO_PIPELINE_OPERATOR, f"The pipeline has no operator {op_id}.")
        parent = rows.get(rows[op_id]["parent_id"])
        return OperatorQueue(
            current_op=OperatorName(**rows[op_id]),
            parent_op=OperatorName(**parent) if parent else None,
            queue_info=OutputQueue(**rows[op_id]) if parent else None,
        )

    return await named.answer(queue)


def _rows(folder: Folder, rank: int) -> list[Row]:
    pipeline = pipeline_of(folder, rank)
    if not pipeline or not pipeline.operators:
        raise NotRecordedError(f"Device {rank} has no {NO_PIPELINE}")
    stored = {row["operator"]: row for row in folder.rows(rank, "pipeline_operators")}
    return [
        {
            "op_id": operator.id,
            "op_type": operator.type,
            "num_workers": operator.workers,
            "output_queue_size": row["queue_fills"],
            "output_queue_average_size": operator.queue.mean_fill if operator.queue else None,
            "output_queue_length": row["queue_capacity"],
            "output_queue_usage_rate": (operator.queue and operator.queue.use) or 0.0,
            "sample_interval": row["sample_interval_ns"] and row["sample_interval_ns"] // 10**6,
            "parent_id": operator.parent,
            "children_id": operator.children or None,
        }
        for operator in pipeline.operators
        if (row := stored.get(operator.id))
    ]
