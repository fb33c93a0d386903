"""The body of the POST routes, and filtering, sorting and paging by it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictBool, StrictInt, StrictStr, model_validator

from tracelens.analysers.mindinsight.units import NO_VALUE, Listing
from tracelens.analysers.ordering import ordered
from tracelens.api.mindinsight.errors import Code, MindInsightError, refused_as
from tracelens.model.queries import Order

Item = TypeVar("Item")
# Of the tables of dynamic shapes. The misspelling is MindInsight's.
STEP_FILTER, NAME_FILTER = "step_filter", "dispaly_op_type"
StepId = Annotated[StrictInt, Field(ge=0, lt=2**53)]


class SortCondition(BaseModel):
    name: StrictStr | None = None
    type: Literal["ascending", "descending"] = "descending"


class GroupCondition(BaseModel):
    limit: StrictInt = Field(default=10, ge=1)
    offset: StrictInt = Field(default=0, ge=0, description="A page number, from 0.")


class BoundedGroupCondition(GroupCondition):
    limit: StrictInt = Field(default=10, ge=1, le=100)
    offset: StrictInt = Field(default=0, ge=0, le=1_000_000, description="A page number, from 0.")


class ColumnCondition(BaseModel):
    model_config = ConfigDict(extra="forbid")

    among: list[str | int | float | None] | None = Field(default=None, alias="in")
    not_in: list[str | int | float | None] | None = None
    partial_match_str_in: list[str] | None = Field(default=None, description="Any of them, in any case.")

    def test(self) -> Callable[[object], bool]:
        among, excluded = set(self.among or ()), set(self.not_in or ())
        parts = {part.casefold() for part in self.partial_match_str_in or ()}

        def holds(value: object) -> bool:
            key = str(value) if isinstance(value, list | dict) else value
            if key in excluded or (self.among is not None and key not in among):
                return False
            text = "" if key is None else str(key).casefold()
            return self.partial_match_str_in is None or any(part in text for part in parts)

        return holds


class Body(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _is_object(cls, body: object) -> object:
        if not isinstance(body, dict):
            raise MindInsightError(Code.BODY_NOT_OBJECT, "The body must be a JSON object.")
        return {name: value for name, value in body.items() if value is not None and value != {}}


class DeviceBody(Body):
    device_id: Annotated[StrictStr, Field(pattern=r"^[0-9]{1,15}$"), refused_as(Code.DEVICE_ID, "device_id")] = "0"

    @property
    def rank(self) -> int:
        return int(self.device_id)


class Search(Body):
    sort_condition: Annotated[SortCondition, refused_as(Code.SORT_CONDITION, "sort_condition")] = SortCondition()
    group_condition: Annotated[GroupCondition | None, refused_as(Code.GROUP_CONDITION, "group_condition")] = None

    def page(
        self,
        items: Sequence[Item],
        columns: Sequence[str],
        value_of: Callable[[Item, str], object],
        unknown: Code = Code.NO_COLUMN,
    ) -> list[Item]:
        """Ties keep their order both ways, and unknown values are the lowest."""
        if name := self.sort_condition.name:
            _check_column(name, columns, unknown)
            order: Order = "desc" if self.sort_condition.type == "descending" else "asc"
            items = ordered(items, lambda item: _sortable(value_of(item, name)), order, unknown_is_lowest=True)
        if group := self.group_condition:
            items = items[group.offset * group.limit : (group.offset + 1) * group.limit]
        return list(items)


class Table(BaseModel):
    col_name: list[str]
    object: list[list[JsonValue]]
    size: int = Field(description="Rows that match, on all pages.")


class TableSearch(Search, DeviceBody):
    """Keys of `filter_condition` are columns, but for the flags `is_display_*` and the lists of dynamic shapes."""

    filter_condition: Annotated[
        dict[str, ColumnCondition | StrictBool | list[StrictStr]], refused_as(Code.FILTER_CONDITION, "filter_condition")
    ] = {}
    group_condition: Annotated[BoundedGroupCondition | None, refused_as(Code.GROUP_CONDITION, "group_condition")] = None

    def flag(self, name: str, default: bool) -> bool:
        value = self.filter_condition.get(name, default)
        if not isinstance(value, bool):
            raise MindInsightError(Code.FILTER_CONDITION, f"filter_condition.{name} must be true or false.")
        return value

    def listed(self, name: str) -> list[str] | None:
        value = self.filter_condition.get(name)
        if value is not None and not isinstance(value, list):
            raise MindInsightError(Code.FILTER_CONDITION, f"filter_condition.{name} must be a list of texts.")
        return value

    def table(self, listing: Listing, hidden: Sequence[str], aliases: Mapping[str, str]) -> Table:
        """Hidden columns, and the other names in `aliases`, can still be filtered and sorted by."""
        columns, rows = listing
        keys = {name: name for name in columns} | {
            alias: name for alias, name in aliases.items() if alias not in columns and name in columns
        }
        for name, condition in self.filter_condition.items():
            if not name.startswith("is_display_") and name not in (STEP_FILTER, NAME_FILTER):
                _check_column(name, list(keys), Code.FILTER_CONDITION)
                if not isinstance(condition, ColumnCondition):
                    message = f"filter_condition.{name} needs in, not_in or partial_match_str_in."
                    raise MindInsightError(Code.FILTER_CONDITION, message)
                holds = condition.test()
                rows = [row for row in rows if holds(row[keys[name]])]
        page = self.page(rows, list(keys), lambda row, name: row[keys[name]], Code.SORT_CONDITION)
        shown = [name for name in columns if name not in hidden]
        return Table(col_name=shown, object=[[row[name] for name in shown] for row in page], size=len(rows))


def _check_column(name: str, columns: Sequence[str], code: Code) -> None:
    if name not in columns:
        raise MindInsightError(code, f"There is no column {name}. There are: {', '.join(columns)}.")


def _sortable(value: object) -> float | str | None:
    if value is None or value == NO_VALUE:
        return None
    return value if isinstance(value, int | float) else str(value)
