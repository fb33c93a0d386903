"""Hyperparameter importance."""

from collections.abc import Sequence

import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field

from tracelens.analysers.training.importance import ParameterImportance, Values, numeric_columns, ranked
from tracelens.analysers.training.lineage_search import RunLineage
from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.mindinsight.errors import PREFIX, Code, mindinsight_router
from tracelens.api.mindinsight.runs import train_id_of
from tracelens.api.mindinsight.training.lineage import found_lineage
from tracelens.api.mindinsight.training.lineage_requests import LineageSearch

router = mindinsight_router(f"{PREFIX}/optimizer", Code.LINEAGE_SEARCH)

_BUCKETS = 5
_NOT_NUMERIC = 1
_REASON_CODES = {"too_few_runs": 2, "no_variation": 3}
_PREFIXES = {"metric": "[M]", "user_defined": "[U]"}


class NamedColumn(BaseModel):
    name: str
    data: Values


class UnrecognizedParameter(BaseModel):
    name: str
    unselected: bool
    reason_code: int


class TargetsMetadata(BaseModel):
    train_ids: list[str]
    possible_hyper_parameters: list[NamedColumn]
    unrecognized_params: list[UnrecognizedParameter]


class HyperParameter(BaseModel):
    name: str
    importance: float
    reason_code: int | None = Field(default=None, description="2: fewer than three runs; 3: a value never varies.")


class Target(NamedColumn):
    buckets: list[tuple[float, float, float]]
    hyper_parameters: list[HyperParameter]


class Targets(BaseModel):
    metadata: TargetsMetadata
    targets: list[Target]


@router.post("/targets/search", operation_id="mindinsight_optimizer_targets", response_model=Targets)
async def search_targets(
    service: CurrentService, workspace: ScannedWorkspace, body: LineageSearch | None = None
) -> Response:
    """How strongly each hyperparameter goes with each metric, over the runs that match a lineage search."""
    search = body or LineageSearch()
    _, rows = await found_lineage(service, workspace, search)
    return await json_answer(lambda: _targets(rows, search), exclude_unset=True)


def _targets(rows: Sequence[RunLineage], search: LineageSearch) -> Targets:
    columns = numeric_columns(rows if "model" in search.types else [])
    metadata = TargetsMetadata(
        train_ids=[train_id_of(row.run) for row in rows],
        possible_hyper_parameters=[NamedColumn(name=_name(key), data=data) for key, data in columns.parameters.items()],
        unrecognized_params=[
            UnrecognizedParameter(name=_name(field), unselected=True, reason_code=_NOT_NUMERIC)
            for field in columns.not_numeric
        ],
    )
    targets = [
        Target(
            name=_name(field),
            data=data,
            buckets=_buckets(data),
            hyper_parameters=list(map(_hyper_parameter, ranked(columns.parameters, data))),
        )
        for field, data in columns.targets.items()
    ]
    return Targets(metadata=metadata, targets=targets)


def _name(field: str) -> str:
    group, _, name = field.partition("/")
    return _PREFIXES.get(group, group) + name


def _hyper_parameter(found: ParameterImportance) -> HyperParameter:
    answer = HyperParameter(name=_name(found.field), importance=found.importance or 0)
    if found.problem:
        answer.reason_code = _REASON_CODES[found.problem]
    return answer


def _buckets(data: Values) -> list[tuple[float, float, float]]:
    """Of equal width from the least value to the greatest; the last is closed."""
    values = [value for value in data if value is not None]
    low, high = min(values, default=0), max(values, default=0)
    edges = np.linspace(low, high, _BUCKETS + 1) if low < high else np.linspace(low - 0.5, high + 0.5, _BUCKETS + 1)
    counts = np.bincount(np.searchsorted(edges[1:-1], values, "right"), minlength=_BUCKETS)
    return list(zip(edges[:-1].tolist(), np.diff(edges).tolist(), counts.tolist(), strict=True))
