"""The dataset pipeline's operators and their queues."""

from typing import Any

from pydantic import BaseModel

from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.queues import pipeline_of
from tracelens.analysers.mindinsight.units import Listing
from tracelens.model.schemas.mindspore import PipelineOperatorRow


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


def operator_queue(folder: Folder, rank: int, operator: int) -> OperatorQueue | None:
    """None if there is no such operator."""
    rows = {row["op_id"]: row for row in pipeline_table(folder, rank).rows}
    if operator not in rows:
        return None
    parent = rows.get(rows[operator]["parent_id"])
    return OperatorQueue(
        current_op=OperatorName(**rows[operator]),
        parent_op=OperatorName(**parent) if parent else None,
        queue_info=OutputQueue(**rows[operator]) if parent else None,
    )


def pipeline_table(folder: Folder, rank: int) -> Listing:
    pipeline = pipeline_of(folder, rank)
    stored = {row.operator: row for row in folder.rows(rank, PipelineOperatorRow)}
    rows: list[dict[str, Any]] = [
        {
            "op_id": operator.id,
            "op_type": operator.type,
            "num_workers": operator.workers,
            "output_queue_size": row.queue_fills,
            "output_queue_average_size": operator.queue.mean_fill if operator.queue else None,
            "output_queue_length": row.queue_capacity,
            "output_queue_usage_rate": (operator.queue and operator.queue.use) or 0.0,
            "sample_interval": row.sample_interval_ns and row.sample_interval_ns // 10**6,
            "parent_id": operator.parent,
            "children_id": operator.children or None,
        }
        for operator in (pipeline.operators if pipeline else ())
        if (row := stored.get(operator.id))
    ]
    return Listing([*OperatorName.model_fields, *OutputQueue.model_fields, "parent_id", "children_id"], rows)
