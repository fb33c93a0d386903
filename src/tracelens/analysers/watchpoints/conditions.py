"""The conditions that a watchpoint can have. Their names and parameters are those of MindInsight's debugger."""

from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import Field, FiniteFloat, ValidationError, model_validator

from tracelens.model.queries import Index, Query, SearchText, describe_invalid

Role = Literal["tensor", "weight", "gradient", "activation"]
Percentage = Annotated[float, Field(ge=0, le=100)]
NotNegative = Annotated[FiniteFloat, Field(ge=0)]

# A parameter whose name ends in one of these is a limit on the measure that the rest of its name gives.
COMPARISONS = ("gt", "lt", "ge")


class Watchpoint(Query):
    """A condition, and the tensors that it is held against. It is hit if any of its limits is passed."""

    needs_limit: ClassVar[bool] = False

    condition: str
    operator: SearchText = Field(default="", description="A part of the operator's name or type, in any case.")
    op_type: SearchText = Field(default="", description="The start of the operator's type, in any case.")
    slot: SearchText | None = None
    rank: Index | None = None
    iteration: Index | None = None

    @property
    def role(self) -> Role:
        roles: tuple[Role, ...] = get_args(Role)
        return next((role for role in roles if self.condition.startswith(role)), "tensor")

    @property
    def limits(self) -> dict[str, float]:
        return {name: value for name, value in self if name.rpartition("_")[2] in COMPARISONS and value is not None}

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.needs_limit and not self.limits:
            names = [name for name in type(self).model_fields if name.rpartition("_")[2] in COMPARISONS]
            raise ValueError(f"give at least one of {', '.join(names)}")
        return self


class NotFinite(Watchpoint):
    condition: Literal["tensor_overflow", "weight_overflow", "gradient_exploding"]


class DeviceOverflow(Watchpoint):
    condition: Literal["operator_overflow"]


class TooLarge(Watchpoint):
    needs_limit = True

    condition: Literal["tensor_too_large", "weight_too_large", "gradient_too_large"]
    abs_mean_gt: NotNegative | None = None
    max_gt: FiniteFloat | None = None
    min_gt: FiniteFloat | None = None
    mean_gt: FiniteFloat | None = None


class TooSmall(Watchpoint):
    needs_limit = True

    condition: Literal["tensor_too_small", "weight_too_small", "gradient_vanishing"]
    abs_mean_lt: NotNegative | None = None
    max_lt: FiniteFloat | None = None
    min_lt: FiniteFloat | None = None
    mean_lt: FiniteFloat | None = None


class AllZero(Watchpoint):
    condition: Literal["tensor_all_zero"]
    zero_percentage_ge: Percentage = 100


class Initialization(Watchpoint):
    """Held against each weight's first dumped value."""

    condition: Literal["weight_initialization"]
    zero_percentage_ge: Percentage = 100
    max_gt: FiniteFloat | None = None
    min_lt: FiniteFloat | None = None


class Range(Watchpoint):
    needs_limit = True

    condition: Literal["tensor_range", "activation_range"]
    range_start_inclusive: FiniteFloat | None = None
    range_end_inclusive: FiniteFloat | None = None
    range_percentage_lt: Percentage | None = None
    range_percentage_gt: Percentage | None = None
    max_min_lt: NotNegative | None = None
    max_min_gt: NotNegative | None = None

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        start, end = self.range_start_inclusive, self.range_end_inclusive
        if start is None and end is None and (self.range_percentage_lt, self.range_percentage_gt) != (None, None):
            raise ValueError("a percentage needs range_start_inclusive or range_end_inclusive")
        if start is not None and end is not None and end < start:
            raise ValueError("range_end_inclusive is below range_start_inclusive")
        return self


class NotChanged(Watchpoint):
    condition: Literal["weight_not_changed"]
    rtol: NotNegative = 1e-5
    atol: NotNegative = 1e-8

    @property
    def limits(self) -> dict[str, float]:
        return {"unchanged_percentage_ge": 100}


class ChangeTooLarge(Watchpoint):
    condition: Literal["weight_change_too_large"]
    abs_mean_update_ratio_gt: NotNegative = 0.1


class ChangeTooSmall(Watchpoint):
    condition: Literal["weight_change_too_small"]
    abs_mean_update_ratio_lt: NotNegative = 1e-4


MODEL_OF_CONDITION: dict[str, type[Watchpoint]] = {
    name: model
    for model in Watchpoint.__subclasses__()
    for name in get_args(model.model_fields["condition"].annotation)
}

# An activation is saturated outside these ranges: they are tanh(8.8) and sigmoid(16.2), where float32 ends.
RECOMMENDED = (
    "tensor_overflow",
    "operator_overflow",
    "tensor_all_zero",
    "weight_change_too_large,abs_mean_update_ratio_gt=1",
    "weight_change_too_small",
    "weight_not_changed",
    "gradient_vanishing,abs_mean_lt=1e-9",
    "activation_range,op_type=tanh,range_start_inclusive=-0.99999995,range_end_inclusive=0.99999995,"
    "range_percentage_lt=0.1",
    "activation_range,op_type=sigmoid,range_start_inclusive=9.2e-8,range_end_inclusive=0.99999991,"
    "range_percentage_lt=0.1",
    "activation_range,op_type=relu,range_start_inclusive=-1,range_end_inclusive=0,range_percentage_gt=99.9",
)


def parse_watchpoint(text: str) -> Watchpoint:
    """From text such as `tensor_too_large,max_gt=100`. Raises ValueError, naming the rule that it breaks."""
    condition, *pairs = (part.strip() for part in text.split(","))
    if condition not in MODEL_OF_CONDITION:
        raise ValueError(f"there is no condition {condition!r}; there are {', '.join(MODEL_OF_CONDITION)}")
    given = {"condition": condition}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or name in given:
            raise ValueError(f"after {condition}, write each parameter once, as NAME=VALUE, and not {pair!r}")
        given[name] = value
    try:
        return MODEL_OF_CONDITION[condition].model_validate(given)
    except ValidationError as error:
        raise ValueError(f"in {condition}, {describe_invalid(error.errors()).removesuffix('.')}") from None
