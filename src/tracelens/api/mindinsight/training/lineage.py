"""Model and dataset lineage."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from tracelens.analysers.ordering import ordered
from tracelens.analysers.training.lineage import Values, lineage_of
from tracelens.analysers.training.lineage_search import RunLineage, sortable
from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace, Service
from tracelens.api.many_runs import all_lineage
from tracelens.api.mindinsight.errors import (
    OLD_DATASET_PREFIX,
    PREFIX,
    Code,
    MindInsightError,
    mindinsight_router,
    refused_as,
)
from tracelens.api.mindinsight.runs import run_named, train_id_of
from tracelens.api.mindinsight.training.common import ByRun, Required
from tracelens.api.mindinsight.training.jobs import newest_first
from tracelens.api.mindinsight.training.lineage_requests import LineageSearch, Search
from tracelens.model.queries import Order
from tracelens.model.tensors import Number
from tracelens.model.user_data import Tag
from tracelens.workspace import Workspace

router = mindinsight_router(PREFIX)
searches = mindinsight_router(PREFIX, Code.LINEAGE_SEARCH)
old_searches = mindinsight_router(OLD_DATASET_PREFIX, Code.LINEAGE_SEARCH)

_NO_DATASET_MARK = 1


class Training(BaseModel):
    loss_function: str | None
    train_dataset_path: str | None
    train_dataset_count: int | None
    test_dataset_path: str | None
    test_dataset_count: int | None
    network: str | None
    optimizer: str | None
    learning_rate: Number | None
    epoch: int | None
    batch_size: int | None
    loss: Number | None
    model_size: int | None
    metric: Values
    dataset_mark: str = Field(description="A number that runs with the same data pipeline share.")


class ModelLineage(Training):
    device_num: int | None
    user_defined: Values


class AddedInfo(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tag: Tag | None = None
    remark: str | None = None


class AddedInfoChange(AddedInfo):
    remark: str | None = Field(default=None, max_length=128)


class LineageObject(BaseModel):
    summary_dir: str
    added_info: AddedInfo
    model_lineage: ModelLineage | None = None
    dataset_graph: Values | None = None


class CustomizedField(BaseModel):
    label: str
    required: bool
    type: Literal["int", "float", "str", "mixed"]


class Lineages(BaseModel):
    count: int
    customized: dict[str, CustomizedField]
    object: list[LineageObject]


class DatasetLineage(BaseModel):
    summary_dir: str | None = None
    dataset_graph: Values | None = None


class FlatLineage(Training, DatasetLineage):
    pass


class FlatLineages(BaseModel):
    count: int
    object: list[FlatLineage]


class DatasetLineages(BaseModel):
    count: int
    object: list[DatasetLineage]


class Updated(BaseModel):
    status: Literal["success"] = "success"


class _Row(RunLineage):
    """With what MindInsight has besides."""

    summary_dir: str
    dataset_mark: str


async def found_lineage(service: Service, workspace: Workspace, search: Search) -> tuple[int, list[_Row]]:
    lineages, _ = await all_lineage(service, workspace)
    return await asyncio.to_thread(_searched, workspace, lineages, search)


def _searched(workspace: Workspace, lineages: Sequence[RunLineage], search: Search) -> tuple[int, list[_Row]]:
    marks: dict[str | None, int] = {None: _NO_DATASET_MARK}
    rows = {}
    for each in lineages:
        mark = marks.setdefault(each.dataset_id, len(marks) + 1)
        fields = dict(each, dataset_graph=each.dataset_graph or {})
        rows[each.run_id] = _Row(**fields, summary_dir=train_id_of(each.run), dataset_mark=str(mark))
    conditions = search.conditions
    found = [rows[info.id] for info in newest_first(workspace.runs()) if info.id in rows]
    found = [row for row in found if all(each.holds_for(row.value_of(each.field)) for each in conditions)]
    if search.sorted_name:
        field = search.field_of(search.sorted_name)
        order: Order = "desc" if search.sorted_type == "descending" else "asc"
        found = ordered(found, lambda row: sortable(row.value_of(field)), order, unknown_is_lowest=True)
    return len(found), found[search.rows]


def _customized(rows: Sequence[_Row]) -> dict[str, CustomizedField]:
    types: dict[str, set[str]] = {}
    for group in ("metric", "user_defined"):
        for name, value in (item for row in rows for item in getattr(row, group).items()):
            types.setdefault(f"{group}/{name}", set()).add(type(value).__name__)
    return {
        key: CustomizedField.model_validate(
            {
                "label": key,
                "required": key.startswith("metric/"),
                "type": min(found) if found in ({"int"}, {"float"}, {"str"}) else "mixed",
            }
        )
        for key, found in types.items()
    }


def _object(row: _Row, search: LineageSearch) -> LineageObject:
    added = row.model_dump(include=set(AddedInfo.model_fields), exclude_none=True)
    found = LineageObject(summary_dir=row.summary_dir, added_info=AddedInfo(**added))
    if "model" in search.types:
        found.model_lineage = ModelLineage(**dict(row))
    if "dataset" in search.types:
        found.dataset_graph = row.dataset_graph
    return found


@searches.post("/lineagemgr/lineages", operation_id="mindinsight_search_lineages", response_model=Lineages)
async def search_lineages(
    service: CurrentService, workspace: ScannedWorkspace, body: LineageSearch | None = None
) -> Response:
    """The lineage of the runs that match."""
    search = body or LineageSearch()
    count, rows = await found_lineage(service, workspace, search)
    return await json_answer(
        lambda: Lineages(count=count, customized=_customized(rows), object=[_object(row, search) for row in rows]),
        exclude_unset=True,
    )


@router.put("/lineagemgr/lineages", operation_id="mindinsight_update_lineage")
async def update_lineage(
    workspace: ScannedWorkspace,
    train_id: Required,
    body: Annotated[AddedInfoChange, refused_as(Code.LINEAGE_VALUE, "body")],
) -> Updated:
    """Set a run's tag, its remark or both. They are kept for good."""
    await asyncio.to_thread(run_named(workspace, train_id).annotate, **body.model_dump(exclude_unset=True))
    return Updated()


@router.get("/datasets/dataset_graph", operation_id="mindinsight_dataset_graph", response_model=DatasetLineage)
async def dataset_graph(named: ByRun) -> Response:
    """A run's data pipeline; an empty object if it has none, or there is no such run."""
    if not named.train_id.startswith("./"):
        raise MindInsightError(Code.PARAMETER_VALUE, "train_id: it is a path that begins with ./")
    try:
        found = await named.ask(lineage_of)
    except MindInsightError as error:
        if error.code != Code.NO_RUN:
            raise
        found = None
    graph = found.dataset_graph if found else None
    answer = DatasetLineage(summary_dir=named.train_id, dataset_graph=graph) if graph else DatasetLineage()
    return await json_answer(lambda: answer, exclude_unset=True)


@old_searches.post("/models/model_lineage", operation_id="minddata_model_lineage", response_model=FlatLineages)
@searches.post("/models/model_lineage", operation_id="mindinsight_model_lineage", response_model=FlatLineages)
async def model_lineage(service: CurrentService, workspace: ScannedWorkspace, body: Search | None = None) -> Response:
    """The search of MindInsight 0.1, with flat rows. A metric is named `metric_<name>`."""
    count, rows = await found_lineage(service, workspace, body or Search())
    return await json_answer(lambda: FlatLineages(count=count, object=[FlatLineage(**dict(row)) for row in rows]))


@old_searches.post("/datasets/dataset_lineage", operation_id="minddata_dataset_lineage", response_model=DatasetLineages)
@searches.post("/datasets/dataset_lineage", operation_id="mindinsight_dataset_lineage", response_model=DatasetLineages)
async def dataset_lineage(service: CurrentService, workspace: ScannedWorkspace, body: Search | None = None) -> Response:
    """The same search, answered with each run's data pipeline."""
    count, rows = await found_lineage(service, workspace, body or Search())
    return await json_answer(lambda: DatasetLineages(count=count, object=[DatasetLineage(**dict(row)) for row in rows]))
