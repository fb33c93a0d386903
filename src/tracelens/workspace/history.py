"""One metric across the runs that have a label."""

import asyncio
import time
from datetime import datetime

from pydantic import BaseModel, Field

from tracelens.analysers.compare.metrics import metrics_of
from tracelens.analysers.ordering import ordered
from tracelens.model.answers.comparison import MetricName
from tracelens.model.answers.runs import RunInfo
from tracelens.model.errors import NotFoundError, StillLoadingError, UnreadableError
from tracelens.model.queries import Order, Page, PageQuery
from tracelens.model.user_data import LabelTexts
from tracelens.workspace.facade import Workspace
from tracelens.workspace.run_list import modified_ns


class HistoryQuery(PageQuery):
    metric: MetricName = "step_time_ns"
    label: LabelTexts = Field(min_length=1, description="KEY=VALUE, such as branch=main. A run must have all of them.")
    order: Order = Field(default="asc", description="By `modified_at`; asc is the oldest first.")


class HistoryPoint(BaseModel):
    run_id: str
    run_name: str
    modified_at: datetime | None
    labels: dict[str, str]
    value: int | float | None
    missing: str | None = Field(description="Why there is no value: not_recorded, still_loading or unreadable.")


class History(Page[HistoryPoint]):
    metric: MetricName


async def history_of(workspace: Workspace, query: HistoryQuery, timeout_s: float) -> History:
    """Runs that have not loaded within the timeout have no value yet. They go on loading."""
    deadline = time.monotonic() + timeout_s
    infos, total = await asyncio.to_thread(_chosen, workspace, query)
    points = []
    for info in infos:
        value, missing = None, None
        try:
            run = await asyncio.to_thread(workspace.run, info.id)
            value = (await run.ask_async(metrics_of, max(deadline - time.monotonic(), 0)))[query.metric]
        except (StillLoadingError, UnreadableError, NotFoundError) as error:
            missing = error.code if isinstance(error, StillLoadingError) else UnreadableError.code
        point = HistoryPoint(
            run_id=info.id,
            run_name=info.name,
            modified_at=info.modified_at,
            labels=info.labels,
            value=value,
            missing=missing or ("not_recorded" if value is None else None),
        )
        points.append(point)
    return History(metric=query.metric, items=points, total=total)


def _chosen(workspace: Workspace, query: HistoryQuery) -> tuple[list[RunInfo], int]:
    runs = workspace.run_list.with_labels(workspace.run_list.current(), query.label)
    runs = ordered(runs, modified_ns, query.order)
    return workspace.run_list.describe(query.page_of(runs)), len(runs)
