"""Value types shared by the queries and answers of all analysers."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from tracelens.model.errors import ParameterError
from tracelens.model.units import TIME_LIMIT_NS

# The client imports this module, and must not load numpy.
if TYPE_CHECKING:
    from tracelens.model.columns import Ints, Mask

Item = TypeVar("Item")
Model = TypeVar("Model", bound=BaseModel)

Offset = Annotated[int, Field(gt=-TIME_LIMIT_NS, lt=TIME_LIMIT_NS)]
Index = Annotated[int, Field(ge=0, lt=2**53)]
SearchText = Annotated[str, Field(max_length=1000)]
Order = Literal["asc", "desc"]
ExportFormat = Literal["parquet", "csv", "chrome"]


class Query(BaseModel):
    """The parameters of a question. A misspelt one is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int = Field(description="Rows that match, on all pages.")


class PageQuery(Query):
    limit: int = Field(default=100, ge=1, le=1000)
    offset: Index = Field(default=0, description="Rows to skip.")

    @property
    def rows(self) -> slice:
        return slice(self.offset, self.offset + self.limit)

    def page_of(self, items: Sequence[Item]) -> list[Item]:
        return list(items[self.rows])


class RankQuery(Query):
    rank: Index | None = Field(default=None, description="Default: the lowest rank that has this data.")


class TimeRangeQuery(Query):
    start_ns: Offset | None = Field(default=None, description="Offset from the run's origin. Default: the beginning.")
    end_ns: Offset | None = Field(default=None, description="Offset from the run's origin. Default: the end.")

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.start_ns is not None and self.end_ns is not None and self.end_ns <= self.start_ns:
            raise ValueError("end_ns must be greater than start_ns")
        return self

    def contains(self, offsets: "Ints") -> "Mask":
        after = offsets >= (-TIME_LIMIT_NS if self.start_ns is None else self.start_ns)
        return after & (offsets <= (TIME_LIMIT_NS if self.end_ns is None else self.end_ns))


def checked_by(parse: Callable[[Item], object]) -> AfterValidator:
    """In `Annotated`, keeps a value as it was written, if `parse` raises no ValueError for it."""

    def check(value: Item) -> Item:
        parse(value)
        return value

    return AfterValidator(check)


def describe_invalid(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one sentence for each parameter."""
    sentences = []
    for error in errors:
        names = [str(part) for part in error["loc"] if part not in ("query", "path", "body", "header")]
        reason = "there is no such parameter" if error["type"] == "extra_forbidden" else error["msg"]
        sentences.append(f"{'.'.join(names)}{': ' if names else ''}{reason.removeprefix('Value error, ')}.")
    return " ".join(sentences)


def validated(model: type[Model], values: Mapping[str, object] | BaseModel) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise ParameterError(describe_invalid(error.errors())) from None
