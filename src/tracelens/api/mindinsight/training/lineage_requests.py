"""The bodies of lineage searches."""

from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr, model_validator

from tracelens.analysers.training.lineage_search import Condition

Value = TypeVar("Value")
Number = StrictInt | StrictFloat
LineageType = Literal["model", "dataset"]

_PAGE = 10


class Choice(BaseModel, Generic[Value]):
    model_config = ConfigDict(extra="forbid")

    eq: Value | None = None
    among: list[Value | None] = Field(default=[], alias="in")
    not_in: list[Value | None] = []


class Comparison(Choice[Value], Generic[Value]):
    lt: Value | None = None
    le: Value | None = None
    gt: Value | None = None
    ge: Value | None = None


class TypeChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    eq: LineageType | None = None
    among: list[LineageType] = Field(default=["model", "dataset"], alias="in")


class Search(BaseModel):
    """Further keys name a metric or a user-defined value, and hold a comparison."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Comparison[StrictInt | StrictFloat | StrictStr | StrictBool]] = Field(init=False)
    # How such keys begin, and the group that they name.
    groups: ClassVar[dict[str, str]] = {"metric_": "metric"}

    summary_dir: Choice[StrictStr] | None = None
    loss_function: Choice[StrictStr] | None = None
    network: Choice[StrictStr] | None = None
    optimizer: Choice[StrictStr] | None = None
    train_dataset_path: Choice[StrictStr] | None = None
    test_dataset_path: Choice[StrictStr] | None = None
    dataset_mark: Choice[StrictStr] | None = None
    learning_rate: Comparison[Number] | None = None
    loss: Comparison[Number] | None = None
    epoch: Comparison[Number] | None = None
    batch_size: Comparison[Number] | None = None
    device_num: Comparison[Number] | None = None
    model_size: Comparison[Number] | None = None
    train_dataset_count: Comparison[Number] | None = None
    test_dataset_count: Comparison[Number] | None = None
    sorted_name: str | None = None
    sorted_type: Literal["ascending", "descending"] | None = None
    limit: StrictInt | None = Field(default=None, ge=1, le=100)
    offset: StrictInt | None = Field(default=None, ge=0, le=100_000, description="The number of a page, from 0.")

    @model_validator(mode="after")
    def _names_fields(self) -> Self:
        if self.sorted_type and not self.sorted_name:
            raise ValueError("sorted_type needs sorted_name")
        for key in [*self.__pydantic_extra__, *filter(None, [self.sorted_name])]:
            if not key.startswith(tuple(self.groups)) and not self._is_column(key):
                raise ValueError(f"{key[:200]!r} is not a field of a lineage")
        return self

    def _is_column(self, key: str) -> bool:
        not_columns = ("sorted_name", "sorted_type", "limit", "offset", "lineage_type")
        return (key == "tag" or key in Search.model_fields) and key not in not_columns

    def field_of(self, key: str) -> str:
        """A key as TraceLens spells it."""
        prefix = next((prefix for prefix in self.groups if key.startswith(prefix)), None)
        return f"{self.groups[prefix]}/{key.removeprefix(prefix)}" if prefix else key

    @property
    def conditions(self) -> list[Condition]:
        given: dict[str, Any] = {key: value for key, value in self if isinstance(value, Choice)}
        return [
            Condition(self.field_of(key), operator, value)
            for key, choice in given.items()
            for operator, value in choice.model_dump(by_alias=True, exclude_unset=True).items()
        ]

    @property
    def rows(self) -> slice:
        if self.limit is None and self.offset is None:
            return slice(None)
        limit, page = self.limit or _PAGE, self.offset or 0
        return slice(page * limit, (page + 1) * limit)


class LineageSearch(Search):
    groups: ClassVar[dict[str, str]] = {"metric/": "metric", "user_defined/": "user_defined"}

    lineage_type: TypeChoice = TypeChoice()

    @property
    def types(self) -> list[LineageType]:
        return [self.lineage_type.eq] if self.lineage_type.eq else self.lineage_type.among
