"""Searching the lineage of many runs."""

import json
import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from tracelens.analysers.ordering import is_unknown, ordered
from tracelens.analysers.training.lineage import Lineage, LineageColumns, Values
from tracelens.model.queries import Order, PageQuery, checked_by

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
OPERATORS = ("eq", *_ORDERINGS, "in", "not_in")
_CONDITION = re.compile(rf"(.+?) +({'|'.join(OPERATORS)}) +(.+)", re.DOTALL).fullmatch
_FIELDS = ("run", "tag", "remark", *LineageColumns.model_fields)
_GROUPS = ("metric", "user_defined", "label")
_TEXT_FIELDS = {"run", "remark"} | {
    name for name, field in LineageColumns.model_fields.items() if field.annotation == str | None
}


class RunLineage(Lineage):
    run_id: str
    run: str
    tag: int | None = None
    remark: str | None = None
    label: dict[str, str] = Field(default={}, description="The run's labels.")

    def value_of(self, field: str) -> Any:
        group, _, name = field.partition("/")
        return getattr(self, group).get(name) if group in _GROUPS else getattr(self, field)


@dataclass(frozen=True)
class Condition:
    field: str
    operator: str
    value: Any

    def holds_for(self, found: Any) -> bool:
        """A missing value equals null, and fails every ordering. So does one of another type."""
        if self.operator in _ORDERINGS:
            mine, theirs = sortable(found), sortable(self.value)
            if mine is None or theirs is None or isinstance(mine, str) != isinstance(theirs, str):
                return False
            return _ORDERINGS[self.operator](mine, theirs)
        choices = [self.value] if self.operator == "eq" else self.value
        is_among = found in choices or (isinstance(found, float) and math.isnan(found) and "NaN" in choices)
        return is_among != (self.operator == "not_in")


def sortable(value: object) -> float | str | None:
    """None for what has no place in an order: a missing value, NaN, a list or an object."""
    return value if isinstance(value, int | float | str) and not is_unknown(value) else None


def _known_field(field: str) -> str:
    group, _, name = field.partition("/")
    if field not in _FIELDS and not (group in _GROUPS and name):
        known = [*_FIELDS, *(f"{group}/NAME" for group in _GROUPS)]
        raise ValueError(f"{field} is no field; there are {', '.join(known)}")
    return field


def parse_condition(text: str) -> Condition:
    """Raises ValueError."""
    if not (match := _CONDITION(text.strip())):
        raise ValueError(f"write FIELD OPERATOR VALUE, such as `loss lt 0.5`, with one of {', '.join(OPERATORS)}")
    field, word, written = _known_field(match[1]), match[2], match[3]
    try:
        value = json.loads(written, parse_constant=lambda name: name if name == "NaN" else float(name))
    except (ValueError, RecursionError):
        value = _number_or_text(written)
    if word in ("in", "not_in"):
        if not isinstance(value, list):
            raise ValueError(f'{word} takes a JSON list, such as ["Adam", "SGD"]')
    elif field in _TEXT_FIELDS or field.startswith("label/"):
        value = value if value is None or written.startswith('"') else written
    elif field in _FIELDS and isinstance(value, str | list | dict) and value != "NaN":
        raise ValueError(f"{field} is a number, and {written} is not")
    return Condition(field, word, value)


def _number_or_text(written: str) -> float | str:
    """JSON has no `.5`."""
    return float(written) if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", written) else written


class LineageFilter(PageQuery):
    where: list[Annotated[str, Field(max_length=2000), checked_by(parse_condition)]] = Field(
        default=[],
        max_length=100,
        description=f"Conditions that must all hold: FIELD OPERATOR VALUE, with {', '.join(OPERATORS)}. "
        "The value is JSON or plain text.",
        examples=[["metric/Accuracy ge 0.9", 'optimizer in ["Adam", "SGD"]']],
    )

    def matches(self, rows: Sequence[RunLineage]) -> list[RunLineage]:
        conditions = list(map(parse_condition, self.where))
        return [row for row in rows if all(each.holds_for(row.value_of(each.field)) for each in conditions)]


class LineageQuery(LineageFilter):
    sort: Annotated[str, Field(max_length=1000), AfterValidator(_known_field)] = Field(
        default="run", description="Any field. Runs that lack it come last."
    )
    order: Order = "asc"


class SkippedRun(BaseModel):
    run_id: str
    run: str
    reason: str


class LineageTable(BaseModel):
    items: list[RunLineage]
    total: int = Field(description="Runs that match, on all pages.")
    metrics: list[str] = Field(description="The names in `metric`, over all runs.")
    user_defined: list[str] = Field(description="The names in `user_defined`, over all runs.")
    skipped: list[SkippedRun] = Field(description="Runs that could not be read.")


class SharedDataset(BaseModel):
    dataset_id: str
    dataset_graph: Values
    runs: list[str]
    run_ids: list[str]


class SharedDatasets(BaseModel):
    items: list[SharedDataset]
    total: int
    skipped: list[SkippedRun] = Field(description="Runs that could not be read.")


def search_lineage(rows: Sequence[RunLineage], query: LineageQuery, skipped: list[SkippedRun]) -> LineageTable:
    """Ties keep the order of `rows`."""
    found = ordered(query.matches(rows), lambda row: sortable(row.value_of(query.sort)), query.order)
    return LineageTable(
        items=query.page_of(found),
        total=len(found),
        metrics=sorted({name for row in rows for name in row.metric}),
        user_defined=sorted({name for row in rows for name in row.user_defined}),
        skipped=skipped,
    )


def shared_datasets(rows: Sequence[RunLineage], query: LineageFilter, skipped: list[SkippedRun]) -> SharedDatasets:
    datasets: dict[str, SharedDataset] = {}
    for row in query.matches(rows):
        if row.dataset_id and row.dataset_graph:
            empty = SharedDataset(dataset_id=row.dataset_id, dataset_graph=row.dataset_graph, runs=[], run_ids=[])
            dataset = datasets.setdefault(row.dataset_id, empty)
            dataset.runs.append(row.run)
            dataset.run_ids.append(row.run_id)
    most_used_first = ordered(datasets.values(), lambda dataset: len(dataset.runs), "desc")
    return SharedDatasets(items=query.page_of(most_used_first), total=len(datasets), skipped=skipped)
